//! The opcodes of instructions that only compute, such as `fma.rn.ftz.f32`. `math` defines their results.

use super::types::{Type, Types};

/// Defines an enum whose variants stand for words of PTX.
macro_rules! ptx_words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name {
            $($variant,)+
        }

        impl $name {
            pub fn named(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)+
                    _ => None,
                }
            }

            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }
    };
}

ptx_words! {
    /// The first word of an opcode.
    Op {
        Abs = "abs", Add = "add", Addc = "addc", And = "and", Bfe = "bfe", Bfi = "bfi", Bfind = "bfind", Bmsk = "bmsk",
        Brev = "brev", Clz = "clz", Cnot = "cnot", Copysign = "copysign", Cos = "cos", Cvt = "cvt", Div = "div",
        Dp2a = "dp2a", Dp4a = "dp4a", Ex2 = "ex2", Fma = "fma", Fns = "fns", Lg2 = "lg2", Lop3 = "lop3", Mad = "mad",
        Mad24 = "mad24", Max = "max", Min = "min", Mov = "mov", Mul = "mul", Mul24 = "mul24", Neg = "neg", Not = "not",
        Or = "or", Popc = "popc", Prmt = "prmt", Rcp = "rcp", Rem = "rem", Rsqrt = "rsqrt", Sad = "sad", Selp = "selp",
        Set = "set", Setp = "setp", Shf = "shf", Shl = "shl", Shr = "shr", Sin = "sin", Slct = "slct", Sqrt = "sqrt",
        Sub = "sub", Subc = "subc", Szext = "szext", Tanh = "tanh", Testp = "testp", Vabsdiff = "vabsdiff",
        Vabsdiff2 = "vabsdiff2", Vabsdiff4 = "vabsdiff4", Vadd = "vadd", Vadd2 = "vadd2", Vadd4 = "vadd4",
        Vavrg2 = "vavrg2", Vavrg4 = "vavrg4", Vmax = "vmax", Vmax2 = "vmax2", Vmax4 = "vmax4", Vmin = "vmin",
        Vmin2 = "vmin2", Vmin4 = "vmin4", Vset = "vset", Vset2 = "vset2", Vset4 = "vset4", Vshl = "vshl", Vshr = "vshr",
        Vsub = "vsub", Vsub2 = "vsub2", Vsub4 = "vsub4", Xor = "xor",
    }
}

ptx_words! {
    /// A word of an opcode that is neither its first nor a type. Modifiers are printed in the order of this list.
    Modifier {
        Pack = "pack", Eq = "eq", Ne = "ne", Lt = "lt", Le = "le", Gt = "gt", Ge = "ge", Ls = "ls", Hs = "hs",
        Equ = "equ", Neu = "neu", Ltu = "ltu", Leu = "leu", Gtu = "gtu", Geu = "geu", Num = "num", Nan = "nan",
        Finite = "finite", Infinite = "infinite", Number = "number", Notanumber = "notanumber", Normal = "normal",
        Subnormal = "subnormal", Lo = "lo", Hi = "hi", Wide = "wide", Left = "l", Right = "r", Clamp = "clamp",
        Wrap = "wrap", Shiftamt = "shiftamt", F4e = "f4e", B4e = "b4e", Rc8 = "rc8", Ecl = "ecl", Ecr = "ecr",
        Rc16 = "rc16", Approx = "approx", Full = "full", Rn = "rn", Rna = "rna", Rz = "rz", Rm = "rm", Rp = "rp",
        Rni = "rni", Rzi = "rzi", Rmi = "rmi", Rpi = "rpi", Ftz = "ftz", Sat = "sat", Satfinite = "satfinite",
        Relu = "relu", PropagateNan = "NaN", Xorsign = "xorsign", Abs = "abs", Cc = "cc", And = "and", Or = "or",
        Xor = "xor", Add = "add", Min = "min", Max = "max", U2 = "u2", S2 = "s2", U4 = "u4", S4 = "s4",
    }
}

/// An operation with its modifiers and types.
///
/// Code that interprets an opcode works on a copy, and takes out each modifier that it implements. A modifier that is
/// left over means that the code cannot handle the instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Opcode {
    pub name: Op,
    pub types: Types,
    /// The modifiers, sorted and without duplicates.
    modifiers: smallvec::SmallVec<[Modifier; 8]>,
}

impl Opcode {
    pub fn new(name: Op, types: &[Type]) -> Self {
        Self { name, types: Types::from_slice(types), modifiers: Default::default() }
    }

    /// Adds a modifier, unless the opcode has it already.
    pub fn with(mut self, modifier: Modifier) -> Self {
        if let Err(index) = self.modifiers.binary_search_by_key(&(modifier as u8), |&known| known as u8) {
            self.modifiers.insert(index, modifier);
        }
        self
    }

    pub fn modifiers(&self) -> &[Modifier] {
        &self.modifiers
    }

    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub fn has_no_modifiers(&self) -> bool {
        self.modifiers.is_empty()
    }

    /// Removes a modifier, and returns whether it was there.
    pub fn take(&mut self, modifier: Modifier) -> bool {
        let Some(index) = self.modifiers.iter().position(|&known| known == modifier) else { return false };
        self.modifiers.remove(index);
        true
    }

    /// Removes the first modifier of `choices` that the opcode has, and returns the value beside it.
    pub fn choose<T: Copy>(&mut self, choices: &[(Modifier, T)]) -> Option<T> {
        choices.iter().find(|&&(modifier, _)| self.take(modifier)).map(|&(_, choice)| choice)
    }

    /// Removes and returns the first of `modifiers` that the opcode has.
    pub fn one_of(&mut self, modifiers: &[Modifier]) -> Option<Modifier> {
        modifiers.iter().copied().find(|&modifier| self.take(modifier))
    }
}

/// An opcode that is known to be supported, with the types of its operands and of its one result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operation {
    pub opcode: Opcode,
    pub inputs: Types,
    pub output: Type,
}
