//! PTX's scalar types, such as `.u32` and `.f16x2`.

use smallvec::SmallVec;

/// The types of an instruction or of its operands. No instruction has more than four, so the list does not allocate.
pub(crate) type Types = SmallVec<[Type; 4]>;

/// How a type's bits are interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TypeKind {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
    /// `.bf16`.
    BFloat,
    /// `.tf32`.
    TensorFloat,
    E4m3,
    E5m2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub kind: TypeKind,
    /// The size of the type, or of one half if it is a pair.
    pub bits: u32,
    /// Whether the type packs two values, as `.f16x2` does.
    pub is_pair: bool,
}

pub(crate) const PREDICATE: Type = Type::new(TypeKind::Predicate, 1);
pub(crate) const U32: Type = Type::new(TypeKind::Unsigned, 32);
pub(crate) const S32: Type = Type::new(TypeKind::Signed, 32);
pub(crate) const U64: Type = Type::new(TypeKind::Unsigned, 64);
pub(crate) const F16: Type = Type::new(TypeKind::Float, 16);
pub(crate) const F32: Type = Type::new(TypeKind::Float, 32);
pub(crate) const F64: Type = Type::new(TypeKind::Float, 64);

impl Type {
    pub const fn new(kind: TypeKind, bits: u32) -> Self {
        Self { kind, bits, is_pair: false }
    }

    /// Parses a type's name without its leading dot.
    pub fn named(name: &str) -> Option<Self> {
        let (half, is_pair) = name.strip_suffix("x2").map_or((name, false), |half| (half, true));
        let (kind, bits) = match (half, half.split_at_checked(1)?) {
            ("pred", _) => (TypeKind::Predicate, 1),
            ("bf16", _) => (TypeKind::BFloat, 16),
            ("tf32", _) => (TypeKind::TensorFloat, 32),
            ("e4m3", _) if is_pair => (TypeKind::E4m3, 8),
            ("e5m2", _) if is_pair => (TypeKind::E5m2, 8),
            (_, ("b", bits @ ("8" | "16" | "32" | "64" | "128"))) => (TypeKind::Bits, bits.parse().ok()?),
            (_, ("u", bits @ ("8" | "16" | "32" | "64"))) => (TypeKind::Unsigned, bits.parse().ok()?),
            (_, ("s", bits @ ("8" | "16" | "32" | "64"))) => (TypeKind::Signed, bits.parse().ok()?),
            (_, ("f", bits @ ("16" | "32" | "64"))) => (TypeKind::Float, bits.parse().ok()?),
            _ => return None,
        };
        if is_pair && !(2..=16).contains(&bits) {
            return None;
        }
        Some(Self { kind, bits, is_pair })
    }

    /// The type of one half of a pair. Any other type is returned unchanged.
    pub fn half(self) -> Self {
        Self { is_pair: false, ..self }
    }

    #[inline(always)]
    pub fn all_bits(self) -> u32 {
        self.bits << u32::from(self.is_pair)
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.all_bits() as usize / 8
    }

    /// Whether values of this type are kept in 64-bit registers. All others are kept in 32-bit registers, whose bits
    /// above the type's size are unspecified.
    pub fn is_wide(self) -> bool {
        self.bits > 32
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, TypeKind::Bits | TypeKind::Unsigned | TypeKind::Signed)
    }

    pub fn is_float(self) -> bool {
        !self.is_integer() && self.kind != TypeKind::Predicate
    }

    /// Whether values are sign-extended. Predicates are, because a true predicate is all ones.
    pub fn is_signed(self) -> bool {
        matches!(self.kind, TypeKind::Signed | TypeKind::Predicate) && !self.is_pair
    }

    /// Sign-extends or zero-extends a value of this type to 64 bits.
    pub fn extend(self, bits: u64) -> u64 {
        let spare = 64u32.saturating_sub(self.all_bits());
        if self.is_signed() { ((bits << spare) as i64 >> spare) as u64 } else { bits << spare >> spare }
    }

    /// The integer that the result of [`extend`](Self::extend) stands for.
    pub fn number(self, bits: u64) -> i128 {
        if self.is_signed() { (bits as i64).into() } else { bits.into() }
    }

    /// Clamps an integer to the range of this type.
    pub fn saturate(self, number: i128) -> u64 {
        let top = 1i128 << (self.bits - u32::from(self.is_signed()));
        number.clamp(if self.is_signed() { -top } else { 0 }, top - 1) as u64
    }
}
