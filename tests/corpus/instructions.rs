//! Runs each instruction form of `forms.rs` on edge values and random values, and compares with a GPU's stored answers.

use std::collections::BTreeMap;
use std::rc::Rc;

use cugl::{Backend, Cpu, Cuda, Launch};

use crate::HEADER;
use crate::answers::{Judge, Outcome, are_close, assert_matches_stored, check_or_store};
use crate::builds::Build;
use crate::forms::{Form, bits, edges, floats, forms, random};

const STORED: &[u8] = include_bytes!("answers/instructions.gz");

cugl::kernels! {
    struct Kernels {
        fn run(operands: *const u64, results: *mut u64);
    }
}

/// The operands to test: every combination of edge values, followed by random ones.
fn cases(types: &[String]) -> Vec<[u64; 3]> {
    let (mut all, rng) = (vec![[0; 3]], &mut fastrand::Rng::with_seed(20));
    for (index, of) in types.iter().enumerate() {
        let with = |case: [u64; 3], edge| std::array::from_fn(|at| if at == index { edge } else { case[at] });
        let edges = Vec::from_iter(edges(of).into_iter().take([usize::MAX, 22, 8][types.len() - 1]));
        all = all.into_iter().flat_map(|case| edges.iter().map(move |&edge| with(case, edge))).collect();
    }
    all.extend((0..32).map(|_| std::array::from_fn(|index| types.get(index).map_or(0, |of| random(of, rng)))));
    all
}

fn register(of: &str) -> String {
    if of == "pred" { of.into() } else { format!("b{}", bits(of).max(16)) }
}

/// Builds a kernel in which each thread runs all the forms on one case. With `by_block`, each block takes one case.
fn kernel(forms: &[Form], cases: usize, by_block: bool) -> String {
    let mut body = String::new();
    for ((of, name), index) in forms[0].types[1..].iter().zip(["a", "b", "c"]).zip(0..) {
        body += &format!(".reg .{} {name}; ", register(of));
        body += &match &**of {
            "pred" => format!("ld.global.u32 word, [in+{}]; setp.ne.u32 {name}, word, 0;\n", 8 * index),
            _ => format!("ld.global.{} {name}, [in+{}];\n", register(of), 8 * index),
        };
    }
    for (index, Form { code, types }) in forms.iter().enumerate() {
        let of = register(&types[0]);
        let place = format!("[out+{}]", 8 * cases * index);
        let operands = &["d", "a", "b", "c"][..types.len()];
        let code = match code.split('.').collect::<Vec<_>>()[..] {
            ["atom", space, ..] => {
                let place = if space == "shared" { "[own]" } else { &place };
                let operands = operands[2..].join(", ");
                format!("st.{space}.{of} {place}, a; {code} d, {place}, {operands}; ld.{space}.{of} d, {place};")
            }
            _ if code.ends_with(';') => code.clone(),
            _ => format!("{code} {};", operands.join(", ")),
        };
        let store = if of == "pred" {
            format!("selp.u32 word, 1, 0, d; st.global.u32 {place}, word;")
        } else {
            format!("st.global.{of} {place}, d;")
        };
        body += &format!("{{ .reg .{of} d; {code} {store} }}\n");
    }
    let index = if by_block {
        "mov.u32 index, %ctaid.x;"
    } else {
        "mov.u32 index, %ctaid.x; mad.lo.u32 index, index, 64, word;"
    };
    format!(
        "{HEADER}.visible .entry run(.param .u64 operands, .param .u64 results) {{
        .shared .align 8 .b8 cells[512]; .reg .pred q; .reg .b32 index, word, own; .reg .b64 in, out;
        mov.u32 word, %tid.x; mov.u32 own, cells; mad.lo.u32 own, word, 8, own; {index}
        setp.ge.u32 q, index, {cases}; @q ret;
        ld.param.u64 in, [operands]; ld.param.u64 out, [results]; cvta.to.global.u64 in, in; \
        cvta.to.global.u64 out, out;
        mad.wide.u32 in, index, 24, in; mad.wide.u32 out, index, 8, out;\n{body}ret; }}"
    )
}

/// Accepts the differences that PTX allows: a NaN's bits, an approximation's error, and the result of dividing by zero.
fn judge(Form { code, types }: &Form, cases: Rc<Vec<[u64; 3]>>) -> Judge {
    let name = code.split('.').next().unwrap().to_owned();
    let of = types[0].clone();
    let steps = |count: f64, mantissa: i32| count * 2f64.powi(-mantissa);
    let (relative, absolute) = match (&*name, of.trim_end_matches("x2")) {
        _ if !code.contains(".approx") && !code.contains(".full") => (0.0, 0.0),
        (_, "f16") => (steps(2.0, 10), steps(1.0, 24)),
        (_, "bf16") => (steps(2.0, 7), 0.0),
        (_, "f64") => (steps(1.0, if code.contains(".ftz") { 19 } else { 51 }), 0.0),
        ("sin" | "cos", _) => (0.0, steps(1.0, 20)),
        ("lg2", _) => (steps(2.0, 23), steps(1.0, 22)),
        ("tanh", _) => (steps(1.0, 11), 0.0),
        _ => (steps(3.0, 23), steps(1.0, 148)),
    };
    let has_divisor = types.len() == 3;
    Box::new(move |at, ours, theirs| match floats(&of, ours).zip(floats(&of, theirs)) {
        Some((ours, theirs)) => ours.into_iter().zip(theirs).all(|(ours, theirs)| match relative + absolute {
            0.0 => ours.is_nan() && theirs.is_nan() || ours.to_bits() == theirs.to_bits(),
            _ => are_close(ours, theirs, relative, absolute),
        }),
        None => matches!(&*name, "div" | "rem") && has_divisor && cases[at][1] == 0,
    })
}

/// Groups the forms by their operand types, with at most 64 in a group. Each group becomes one kernel.
fn groups() -> Vec<Vec<Form>> {
    let mut groups = BTreeMap::<_, Vec<Vec<_>>>::new();
    for form in forms() {
        let alike = groups.entry(form.types[1..].to_vec()).or_default();
        match alike.last_mut().filter(|group| group.len() < 64) {
            Some(group) => group.push(form),
            None => alike.push(vec![form]),
        }
    }
    groups.into_values().flatten().collect()
}

fn outcomes(device: &impl Backend, by_block: bool) -> Vec<Outcome> {
    let mut all = Vec::new();
    for forms in groups() {
        let cases = Rc::new(cases(&forms[0].types[1..]));
        let mut operands = device.array(3 * cases.len()).unwrap();
        let mut results = device.array(forms.len() * cases.len()).unwrap();
        operands.view().copy_from_slice(cases.as_flattened()).unwrap();
        let ptx = kernel(&forms, cases.len(), by_block);
        let launch = Launch::from(cases.len()).block([if by_block { 1 } else { 64 }]);
        Build::Unchecked
            .load(device, &ptx)
            .and_then(|kernels: Kernels| unsafe { kernels.run(launch, &operands.view(), &mut results.view()) })
            .unwrap_or_else(|error| panic!("{error}\n{ptx}"));
        for (form, values) in forms.iter().zip(results.view().to_vec().unwrap().chunks(cases.len())) {
            let name = format!("{} on {}", form.code, form.types.join(" "));
            let count = form.types.len() - 1;
            let cases = cases.clone();
            // An 8-bit result is in a 16-bit register, so the upper bits are masked off.
            let values = values.iter().map(|value| value & (u64::MAX >> (64 - bits(&form.types[0])))).collect();
            let judge = judge(form, cases.clone());
            all.push(Outcome { name, values, judge, case: Box::new(move |at| format!("{:x?}", &cases[at][..count])) });
        }
    }
    all
}

#[test]
fn cpu_in_vectors() {
    assert_matches_stored(STORED, &outcomes(&Cpu::without_gl().unwrap(), false));
}

/// Operands that are uniform across the lanes are compiled to scalar code, which needs a test of its own.
#[test]
fn cpu_in_scalars() {
    assert_matches_stored(STORED, &outcomes(&Cpu::without_gl().unwrap(), true));
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 9.0 or more"]
fn gpu() {
    check_or_store("instructions.gz", STORED, &outcomes(&Cuda::without_gl().unwrap(), false));
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_takes_every_form() {
    let folder = tempfile::tempdir().unwrap();
    let kernels = groups()
        .into_iter()
        .enumerate()
        .map(|(index, forms)| kernel(&forms, 1, false).replace(HEADER, "").replace(" run(", &format!(" run{index}(")));
    let ptx = HEADER.to_owned() + &String::from_iter(kernels);
    std::fs::write(folder.path().join("all.ptx"), &ptx).unwrap();
    let output = crate::kernels::nvcc("NVCC")
        .args(["-cubin", "-arch=sm_90", "-Xptxas=-O0", "all.ptx"])
        .current_dir(&folder)
        .output()
        .unwrap();
    let line = |complaint: &str| {
        ptx.lines().nth(complaint.split_once("line ")?.1.split_once(';')?.0.parse::<usize>().ok()? - 1)
    };
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{}",
        String::from_iter(log.lines().map(|it| format!("{it} {}\n", line(it).unwrap_or_default())))
    );
}
