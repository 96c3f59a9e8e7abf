//! An instruction's name, types and modifiers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
    Brain,
    Tensor,
    E4m3,
    E5m2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub kind: Kind,
    /// Of one half, if it is a pair.
    pub bits: u32,
    pub is_pair: bool,
}

pub(crate) const PREDICATE: Type = Type::new(Kind::Predicate, 1);
pub(crate) const U32: Type = Type::new(Kind::Unsigned, 32);
pub(crate) const S32: Type = Type::new(Kind::Signed, 32);
pub(crate) const U64: Type = Type::new(Kind::Unsigned, 64);
pub(crate) const F32: Type = Type::new(Kind::Float, 32);
pub(crate) const F64: Type = Type::new(Kind::Float, 64);

impl Type {
    pub const fn new(kind: Kind, bits: u32) -> Self {
        Self { kind, bits, is_pair: false }
    }

    pub fn named(name: &str) -> Option<Self> {
        let (half, is_pair) = name.strip_suffix("x2").map_or((name, false), |half| (half, true));
        let (kind, bits) = match (half, half.split_at_checked(1)?) {
            ("pred", _) => (Kind::Predicate, 1),
            ("bf16", _) => (Kind::Brain, 16),
            ("tf32", _) => (Kind::Tensor, 32),
            ("e4m3", _) if is_pair => (Kind::E4m3, 8),
            ("e5m2", _) if is_pair => (Kind::E5m2, 8),
            (_, ("b", bits @ ("8" | "16" | "32" | "64" | "128"))) => (Kind::Bits, bits.parse().ok()?),
            (_, ("u", bits @ ("8" | "16" | "32" | "64"))) => (Kind::Unsigned, bits.parse().ok()?),
            (_, ("s", bits @ ("8" | "16" | "32" | "64"))) => (Kind::Signed, bits.parse().ok()?),
            (_, ("f", bits @ ("16" | "32" | "64"))) => (Kind::Float, bits.parse().ok()?),
            _ => return None,
        };
        (!is_pair || (2..=16).contains(&bits)).then_some(Self { kind, bits, is_pair })
    }

    pub fn half(self) -> Self {
        Self { is_pair: false, ..self }
    }

    pub fn all_bits(self) -> u32 {
        self.bits << u32::from(self.is_pair)
    }

    pub fn bytes(self) -> usize {
        self.all_bits() as usize / 8
    }

    /// Whether its registers have 64 bits. All others are kept in 32, of which those above the type's mean nothing.
    pub fn is_wide(self) -> bool {
        self.bits > 32
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Bits | Kind::Unsigned | Kind::Signed)
    }

    pub fn is_float(self) -> bool {
        !self.is_integer() && self.kind != Kind::Predicate
    }

    /// A true predicate is all ones.
    pub fn is_signed(self) -> bool {
        matches!(self.kind, Kind::Signed | Kind::Predicate) && !self.is_pair
    }

    /// Fills the bits above the type's with its sign, or with zeros.
    pub fn extend(self, bits: u64) -> u64 {
        let spare = 64u32.saturating_sub(self.all_bits());
        if self.is_signed() { ((bits << spare) as i64 >> spare) as u64 } else { bits << spare >> spare }
    }

    /// The number that extended bits stand for.
    pub fn number(self, bits: u64) -> i128 {
        if self.is_signed() { (bits as i64).into() } else { bits.into() }
    }

    pub fn saturate(self, number: i128) -> u64 {
        let top = 1i128 << (self.bits - u32::from(self.is_signed()));
        number.clamp(if self.is_signed() { -top } else { 0 }, top - 1) as u64
    }
}

/// Whoever decodes it takes each modifier that it knows, and the instruction is refused if any is left.
#[derive(Clone, Debug)]
pub(crate) struct Opcode<'a> {
    pub name: &'a str,
    pub types: Vec<Type>,
    modifiers: Vec<&'a str>,
}

impl<'a> Opcode<'a> {
    pub fn new(text: &'a str) -> Self {
        let (name, rest) = text.split_once('.').unwrap_or((text, ""));
        let types = rest.split('.').filter_map(Type::named).collect();
        let modifiers = rest.split('.').filter(|word| !word.is_empty() && Type::named(word).is_none()).collect();
        Self { name, types, modifiers }
    }

    pub fn on(self, types: &[Type]) -> Self {
        Self { types: types.into(), ..self }
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub fn take(&mut self, modifier: &str) -> bool {
        let place = self.modifiers.iter().position(|&known| known == modifier);
        place.map(|place| self.modifiers.remove(place)).is_some()
    }

    /// Takes the first of these that it has.
    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(modifier, _)| self.take(modifier)).map(|&(_, choice)| choice)
    }

    pub fn one_of(&mut self, modifiers: &[&'static str]) -> Option<&'static str> {
        modifiers.iter().copied().find(|modifier| self.take(modifier))
    }

    /// Drops those that mean nothing on a CPU.
    pub fn ignore(&mut self, is_idle: impl Fn(&str) -> bool) {
        self.modifiers.retain(|modifier| !is_idle(modifier));
    }

    pub fn is_spent(&self) -> bool {
        self.modifiers.is_empty()
    }
}
