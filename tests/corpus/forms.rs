//! Lists the forms of PTX's arithmetic instructions, and the edge values of each type, for `instructions.rs` to test. A
//! form is an opcode with one choice of modifiers and types.

use cugl::half::{bf16, f16};

/// Each line is the result's type, the operands' types, and code in which `d` is the result and `a`, `b`, `c` and `e`
/// are the operands. An opcode alone takes them in that order. `(x y)` stands for either, `_` for nothing, and `T` for
/// each type before the first colon.
const FORMS: &str = "
s16 u16 s32 u32 s64 u64: T T T: (add sub min max div rem mul.lo mul.hi).T
s16 u16 s32 u32 s64 u64: T T T T: (mad.lo mad.hi sad).T
s16 s32 s64: T T: (abs neg).T
s32: T T T: (add.sat sub.sat min.relu max.relu).T
s16x2 u16x2: T T T: (add min max).T
s16x2: T T T: (min max).relu.T
s32: T T T T: (mad.hi.sat mad24.hi.sat).T
s32 u32: T T T: mul24.(lo hi).T
s32 u32: T T T T: mad24.(lo hi).T
s16 u16: u32 T T: mul.wide.T
s32 u32: u64 T T: mul.wide.T
s16 u16: u32 T T u32: mad.wide.T
s32 u32: u64 T T u64: mad.wide.T
s32 u32 s64 u64: T T: (div rem mul.lo mul.hi add).T d, a, (1 -1 7 16 -1000);
u32 u64: T T T T: (add sub).cc.T d, a, b; (addc subc).T d, c, 0;
u32 u64: T T T T: add.cc.T d, a, b; addc.cc.T d, c, d; addc.T d, 0, 0;
u32 u64: T T T T: sub.cc.T d, a, b; subc.cc.T d, c, d; subc.T d, 0, 0;
s32 u32 u64: T T T T: mad.(lo hi).cc.T d, a, b, c; madc.(lo hi)(_ .cc).T d, a, c, d; addc.T d, d, 0;
u32: T T T T: dp4a.(u32 s32).(u32 s32)
u32: T T T T: dp2a.(lo hi).(u32 s32).(u32 s32)
b16 b32 b64 pred: T T T: (and or xor).T
b16 b32 b64 pred: T T: (not mov).T
b16 b32 b64: T T: cnot.T
b32: T T T T: lop3.T d, a, b, c, (0x96 0xe8 0x1e 0xca);
b16 b32 b64: T T count: (shl shr).T
s16 s32 s64: T T count: shr.T
b16 b32 b64: T T: (shl shr).T d, a, (0 1 15 16 31 32 63 64);
s16 s32 s64: T T: shr.T d, a, (1 15 16 31 32 63 64);
b32: T T T count: shf.(l r).(clamp wrap).T
b32 b64: u32 T: (popc clz).T
b32 b64: T T: brev.T
s32 u32 s64 u64: u32 T: bfind(_ .shiftamt).T
s32 u32 s64 u64: T T count count: bfe.T
b32 b64: T T T count: bfi.T d, a, b, c, (0 5 32 60);
u32 s64 u64: T T: bfe.T d, a, (0 5 24 60), (0 4 8 32);
s32: T T: bfe.T d, a, (0 5 24), (0 4 8 32);
b64: T T T: bfi.T d, a, b, (0 10 32), (1 22 32);
b32: T T T: bfi.T d, a, b, (0 32), (1 22 32);
b32: T T T: bfi.T d, a, b, 10, (1 22);
b32: T T T: shf.(l r).(clamp wrap).T d, a, b, (0 7 31 32);
b32: T T T: prmt.T d, a, b, (0x3210 0x0123 0x5410 0x7632 0x8a41);
b32: T T lane offset: fns.T
b32: T count count: bmsk.(clamp wrap).T
s32 u32: T T count: szext.(clamp wrap).T
b32: T T T T: prmt.T(_ .f4e .b4e .rc8 .ecl .ecr .rc16)
b32: T b16 b16: mov.T d, {a, b};
b64: T b32 b32: mov.T d, {a, b};
b64: T b16 b16 b16: mov.T d, {a, b, c, a};
b32: b16 T: mov.T {(d,_ _,d)}, a;
b64: b32 T: mov.T {(d,_ _,d)}, a;
b64: b16 T: mov.T {(_,d,_,_ _,_,_,d)}, a;
s16 u16 s32 u32 s64 u64: pred T T: setp.(eq ne lt le gt ge).T
u32 u64: pred T T: setp.(lo ls hi hs).T
s32 f32: pred T T pred: setp.lt.(and or xor).T (d d|q q|d), a, b, (c !c);
s32 f32 f64: (u32 f32) T T: set.(le ne).D.T
s32: u32 T T pred: set.gt.(and or xor).u32.T
b16 b32 b64 f32 f64: T T T pred: selp.T
b32 f64: T T T s32: slct.T.s32
b32: T T T f32: slct(_ .ftz).T.f32
b32: T T T pred: mov.T d, a; @(c !c) add.u32 d, a, b;
f32: T T T: (add sub mul)(_ .rn .rz .rm .rp)(_ .ftz .sat).T
f64: T T T: (add sub mul div).(rn rz rm rp).T
f32: T T T: div.(rn rz rm rp approx full)(_ .ftz).T
f32: T T T T: fma.(rn rz rm rp)(_ .ftz .sat).T
f64: T T T T: (fma.rn fma.rz fma.rm fma.rp mad.rn).T
f32: T T: (rcp sqrt).(rn rz rm rp approx)(_ .ftz).T
f64: T T: (rcp sqrt).(rn rz rm rp).T
f64: T T: (rcp.approx.ftz rsqrt.approx rsqrt.approx.ftz).T
f32: T T: (rsqrt lg2 ex2).approx(_ .ftz).T
f32: T angle: (sin cos).approx(_ .ftz).T
f32 f16 f16x2 bf16 bf16x2: T T: tanh.approx.T
f16 f16x2: T T: ex2.approx.T
bf16 bf16x2: T T: ex2.approx.ftz.T
f32 f16 f16x2: T T: (abs neg)(_ .ftz).T
f64 bf16 bf16x2: T T: (abs neg).T
f32 f16 f16x2: T T T: (min max)(_ .ftz .NaN .xorsign.abs).T
bf16 bf16x2: T T T: (min max)(_ .NaN).T
f64: T T T: (min max).T
f32 f64: T T T: copysign.T
f32 f64: pred T: testp.(finite infinite number notanumber normal subnormal).T
f32 f64 f16: pred T T: setp.(eq ne lt le gt ge equ neu ltu leu gtu geu num nan).T
f32 f16: pred T T: setp.(eq lt).ftz.T
bf16: pred T T: setp.(eq lt geu).T
f16x2 bf16x2: pred T T: setp.(lt neu).T (d|q q|d), a, b;
f16 f16x2 bf16 bf16x2: (T u32) T T: set.(lt neu).D.T
f16 f16x2: T T T: (add sub mul)(_ .ftz .sat).T
bf16 bf16x2: T T T: (add sub mul).T
f16 f16x2: T T T T: fma.rn(_ .ftz .sat .relu).T
bf16 bf16x2: T T T T: fma.rn(_ .relu).T
s8 u8 s16 u16 s32 u32 s64 u64: (s8 u8 s16 u16 s32 u32 s64 u64) T: cvt.D.T
s64: (s8 u8 s16 u16 s32 u32 u64) T: cvt.sat.D.T
s32: (s8 u8 s16 u16 u32 u64) T: cvt.sat.D.T
u32 u64: (s8 u8 s16 u16 s32) T: cvt.sat.D.T
b32 b64: T T: cvt.(s32.s8 u32.u8 s32.s16 s16.s8 s8.s32 u16.s32)
s8 u8 s16 u16 s32 u32 s64 u64: (f16 f32 f64) T: cvt.(rn rz rm rp).D.T
s16 s32 u32 s64: bf16 T: cvt.(rn rz rm rp).bf16.T
f16 f32 f64: (s8 u8 s16 u16 s32 u32 s64 u64) T: cvt.(rni rzi rmi rpi).D.T
bf16: (s16 s32 u32 s64) T: cvt.(rni rzi rmi rpi).D.T
f32: (s32 u32) T: cvt.(rmi.ftz rpi.ftz rzi.sat).D.T
f16 bf16 f32 f64: T T: cvt.(rni rzi rmi rpi).T.T
f32: T T: cvt.(ftz sat ftz.sat rmi.ftz).T.T
f64: T T: cvt.sat.T.T
f32 f64: (f16 bf16) T: cvt.(rn rz rm rp).D.T
f64: f32 T: cvt.(rn rz rm rp)(_ .ftz .sat).f32.T
f16 bf16: (f32 f64) T: cvt.D.T
f32: f64 T: cvt(_ .ftz).f64.T
f32: (f16 bf16) T: cvt.(rn rz).(relu satfinite).D.T
f32: (f16x2 bf16x2) T T: cvt.(rn rz)(_ .relu).D.T
f32: b32 T: cvt.(rna rn rz).tf32.T
f32: b16 T T: cvt.rn.satfinite(_ .relu).(e4m3x2 e5m2x2).T
f16x2: b16 T: cvt.rn.satfinite.(e4m3x2 e5m2x2).T
b16: f16x2 T: cvt.rn.f16x2.(e4m3x2 e5m2x2)
s32: u32 T T: cvt.pack.sat.(u16 s16).T
s32: u32 T T b32: cvt.pack.sat.(u8 s8 u4 s2).T.b32
u32 s32: T T T: (vsub vabsdiff vmin vmax).T.T.T(_ .sat)
u32 s32: T T T: vadd.T.T.T
s32: T T T: vadd.T.T.T.sat
u32 s32: T T T T: (vadd.T.T.T.add vabsdiff.T.T.T.add vabsdiff.T.T.T.min)
u32 s32: T T count T: (vshl vshr).T.T.u32.(clamp wrap).add
u32 s32: T T T T: (vadd vsub vavrg vabsdiff vmin vmax)(2 4).T.T.T(_ .sat .add)
u32 s32: u32 T T T: vset(2 4).T.T.(eq lt ge)
u32 s32 u64: T T T: ATOM.(global shared).(add min max).T
u32: T T T: ATOM.(global shared).(inc dec).T
s64: T T T: ATOM.global.(min max).T
b32 b64: T T T: ATOM.(global shared).(and or xor exch).T
b16 b32 b64: T T T T: ATOM.(global shared).cas.T
f32 f64: T T T: ATOM.(global shared).add.T
f16 f16x2 bf16 bf16x2: T T T: ATOM.global.add.noftz.T
";

pub struct Form {
    pub code: String,
    /// The type of the result, followed by the types of the operands.
    pub types: Vec<String>,
}

fn expand(pattern: &str) -> Vec<String> {
    let Some((before, (choices, after))) =
        pattern.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)))
    else {
        return vec![pattern.into()];
    };
    let choices = choices.split(' ').map(|choice| if choice == "_" { "" } else { choice });
    choices.flat_map(|choice| expand(&format!("{before}{choice}{after}"))).collect()
}

pub fn forms() -> Vec<Form> {
    let mut all = Vec::new();
    for (each, rest) in FORMS.lines().filter_map(|line| line.split_once(": ")) {
        for line in each.split(' ').flat_map(|of| expand(&rest.replace("ATOM", "atom").replace('T', of))) {
            let (types, code) = line.split_once(": ").unwrap();
            let types = Vec::from_iter(types.split(' ').map(String::from));
            all.push(Form { code: code.replace('D', &types[0]), types });
        }
    }
    all
}

pub fn bits(of: &str) -> u32 {
    match of {
        "pred" => 1,
        "count" | "lane" | "offset" | "angle" => 32,
        _ if of.ends_with("x2") => 32,
        _ => of.trim_start_matches(char::is_alphabetic).parse().unwrap(),
    }
}

/// Decodes a float, or both halves of a packed pair. Returns `None` for other types.
pub fn floats(of: &str, bits: u64) -> Option<Vec<f64>> {
    let one = |bits: u64| match of.trim_end_matches("x2") {
        "f16" => Some(f16::from_bits(bits as u16).to_f64()),
        "bf16" => Some(bf16::from_bits(bits as u16).to_f64()),
        "f32" | "angle" => Some(f32::from_bits(bits as u32).into()),
        "f64" => Some(f64::from_bits(bits)),
        _ => None,
    };
    (0..=u64::from(of.ends_with("x2"))).map(|half| one(bits >> (16 * half))).collect()
}

/// The edge values of a type. The most important come first, because instructions with more operands use only a prefix.
pub fn edges(of: &str) -> Vec<u64> {
    let (bits, top) = (bits(of), 1u64 << (bits(of) - 1));
    let mantissa = match of {
        "pred" => return vec![0, 1],
        "count" => return vec![0, 1, 7, 16, 31, 32, 33, 64, 15, 63, 65, 255, 256, 257, 0xffff_ffff],
        "lane" => return vec![0, 1, 7, 16, 30, 31],
        "offset" => return [0, 1, -1, 2, -3, 17, -17, 31].map(|it: i32| u64::from(it as u32)).into(),
        "angle" => {
            return [0.0, -0.0, 1e-40, 1e-9, 0.5, 1.0, -1.5, 3.1, f32::INFINITY, f32::NAN]
                .map(|it| it.to_bits().into())
                .into();
        }
        _ if let Some(half) = of.strip_suffix("x2") => {
            let halves = edges(half);
            return (0..halves.len()).map(|at| halves[at] | halves[(at + 3) % halves.len()] << 16).collect();
        }
        "f16" => 10,
        "bf16" => 7,
        "f32" => 23,
        "f64" => 52,
        _ => {
            let middle = 1 << (bits / 2);
            let all = [
                0,
                1,
                u64::MAX,
                top,
                top - 1,
                0x9e37_79b9_7f4a_7c15,
                3,
                !6,
                2,
                top + 1,
                middle,
                middle - 1,
                127,
                128,
                255,
                256,
            ];
            let rounded = [
                !127,
                0x7fff,
                0x8000,
                0x80_0000,
                65519,
                65520,
                2049,
                2051,
                (1 << 24) + 1,
                (1 << 24) + 3,
                (1 << 53) + 1,
                !(1 << 24),
            ];
            return all.into_iter().chain(rounded).map(|value| value & (u64::MAX >> (64 - bits))).collect();
        }
    };
    let (least, infinity) = (1 << mantissa, top - (1 << mantissa));
    let one = (infinity >> 1) & !(least - 1);
    let of_value = |value: f64| match of {
        "f16" => f16::from_f64(value).to_bits().into(),
        "bf16" => bf16::from_f64(value).to_bits().into(),
        "f32" => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    };
    let special = [0, top | one, one + 1, infinity - 1, least - 1, infinity, top, infinity | least >> 1];
    let more = [
        one,
        one - 1,
        least,
        top | 1,
        top | infinity,
        top | (infinity - 1),
        least + 1,
        infinity | 1,
        one - mantissa * least - least,
    ];
    let values = [
        3.0, -0.1, 0.5, -2.5, 1e-3, 1.5, -0.5, 2.5, 127.5, -128.5, 255.5, 448.0, 465.0, 32767.5, 65519.0, 65520.0,
        6e-8, 3e-8,
    ];
    let large = [31, 32, 63, 64, 126, 127].into_iter().flat_map(|power| [2f64.powi(power), -(2f64.powi(power))]);
    special.into_iter().chain(more).chain(values.into_iter().chain(large).chain([1e-40, 1e-46]).map(of_value)).collect()
}

/// A random value of a type. Most floats get a moderate exponent.
pub fn random(of: &str, rng: &mut fastrand::Rng) -> u64 {
    let any = rng.u64(..) >> (64 - bits(of));
    match of {
        "count" | "lane" | "offset" => rng.choice(edges(of)).unwrap(),
        "angle" => (6.2 * rng.f32() - 3.1).to_bits().into(),
        "f32" if rng.u8(..8) > 0 => any & 0x807f_ffff | rng.u64(120..134) << 23,
        "f64" if rng.u8(..8) > 0 => any & !(0x7ff << 52) | rng.u64(1010..1040) << 52,
        _ => any,
    }
}
