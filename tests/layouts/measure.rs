//! Generates CUDA and Rust code that take the same measurements of a struct, in the same order.

use crate::structs::{Kind, Structs, Type};

const PRELUDE: &str = "#include <cugl.cuh>
struct Inspector;

// The number of the lowest bit that is set, and how many are set.
__device__ __noinline__ void report_bits(const unsigned char *bytes, unsigned len, unsigned *&to) {
    unsigned first = 0, count = 0;
    for (unsigned bit = 0; bit < 8 * len; ++bit)
        if (bytes[bit / 8] >> bit % 8 & 1 && count++ == 0) first = bit;
    *to++ = first;
    *to++ = count;
}
";

#[derive(Default)]
struct Program {
    cuda: String,
    rust: String,
}

pub struct Cases {
    pub cuda: String,
    /// For each kernel, its name and the Rust that runs it and compares what it reports.
    pub cases: Vec<(String, String)>,
}

/// Generates a kernel for about half of the structs, so that the others are reached only through fields, or not at all.
pub fn cases(structs: &Structs) -> Cases {
    let mut rng = structs.rng.clone();
    let mut inspector = String::new();
    let mut kernels = String::new();
    let mut cases = Vec::new();
    for (number, of) in structs.all.iter().enumerate() {
        if rng.bool() {
            continue;
        }
        let mut steps = Program::default();
        steps.measure(of, 0);
        let name = &of.name;
        inspector += &format!("static __device__ void inspect({name} *at0, unsigned *to) {{\n{}}}\n", steps.cuda);

        let (parameter, pointer, argument) = match rng.usize(..4) {
            0 => (format!("{name} *given"), "given", "&mut array"),
            1 => (format!("{name} &given"), "&given", "&mut array"),
            2 => (format!("cugl::Slice<{name}> given"), "given.data()", "&mut array"),
            _ => (format!("cugl::List<{name}> given"), "given.data()", "&mut cugl::List(array.view(), count.view())"),
        };
        let linkage = if rng.bool() { "extern \"C\" " } else { "" };
        let kernel = format!(
            "{linkage}__global__ void report{number}({parameter}, unsigned *to) {{ Inspector::inspect({pointer}, to); \
            }}"
        );
        kernels += &if rng.bool() { format!("namespace kernels {{ {kernel} }}\n") } else { kernel + "\n" };
        let case = format!(
            "{{
    // nvcc reads a bit-field as a whole word, which may run past the end of a packed struct.
    let mut array = comparison.device.array(16).unwrap();
    // SAFETY: the kernel writes one number for each measurement, and `reported` has more than any struct needs.
    unsafe {{ kernels.report{number}(cugl::Launch::grid([1], [1]), {argument}, &mut reported) }}.unwrap();
    comparison.start({name:?}, reported.view().to_vec().unwrap());
    array.view().fill(bytemuck::Zeroable::zeroed()).unwrap();
    let at0 = array.view().to_vec().unwrap()[0];
{}}}
",
            steps.rust
        );
        cases.push((format!("report{number}"), case));
    }
    Cases { cuda: format!("{PRELUDE}{}struct Inspector {{\n{inspector}}};\n{kernels}", structs.declarations), cases }
}

impl Cases {
    /// The function `run_cases`. It leaves out the kernels that `bindings` refuse because nvcc contradicts itself.
    pub fn rust(&self, bindings: &str) -> String {
        let refusals = Vec::from_iter(bindings.lines().filter(|line| line.contains("in two ways")));
        let is_refused = |name: &str| refusals.iter().any(|line| line.split(['`', '(', ':']).any(|word| word == name));
        let cases = Vec::from_iter(self.cases.iter().filter(|(name, _)| !is_refused(name)).map(|(_, case)| &**case));
        format!(
            "cugl::include_kernels!(\"random\");

fn run_cases(comparison: &mut Comparison) {{
    let kernels = Kernels::load(&comparison.device).unwrap();
    let mut reported = comparison.device.array::<u32>(4096).unwrap();
    let mut count = comparison.device.array::<u32>(1).unwrap();
    comparison.refused = {};
{}}}
",
            self.cases.len() - cases.len(),
            cases.concat()
        )
    }
}

impl Program {
    /// Measures the value `at{depth}`, to which C++ has a pointer and of which Rust has a copy.
    fn measure(&mut self, of: &Type, depth: usize) {
        let at = format!("at{depth}");
        let name = &of.name;
        if let Kind::Number(in_rust) = of.kind {
            self.cuda += &format!("*to++ = sizeof(*{at});\n");
            self.rust += &format!("comparison.number::<{in_rust}>({at});\n");
            return;
        }
        self.cuda += &format!("*to++ = sizeof({name}); *to++ = alignof({name});\n");
        self.rust += &format!("comparison.defined({name:?}, {at});\n");
        if let Kind::Enum = of.kind {
            self.cuda += &format!("*to++ = unsigned({name}::first);\n");
            self.rust += &format!("comparison.constant({name:?}, {at});\n");
        }
        let Kind::Struct(fields) = &of.kind else { return };
        for field in fields.iter() {
            let member = &field.name;
            if let Kind::BitField = field.of.kind {
                self.cuda += &format!(
                    "memset({at}, 0, sizeof(*{at})); {at}->{member} = -1; \
                    report_bits((unsigned char *){at}, sizeof(*{at}), to);
                    *to++ = {at}->{member};\n"
                );
                self.rust += &format!(
                    "let mut ones = {at}; ones.set_{member}(!0); \
                    comparison.bit_field({member:?}, ones, ones.{member}() as u32);\n"
                );
                continue;
            }
            let inner = format!("at{}", depth + 1);
            let element = if field.is_array { "[1]" } else { "" };
            self.cuda += &format!("*to++ = (char *)&{at}->{member} - (char *){at}; *to++ = sizeof({at}->{member});\n");
            self.rust += &format!("comparison.field({member:?}, &raw const {at}, &raw const {at}.{member});\n");
            // A packed field may be misaligned, so the next level is measured at the start of the memory.
            self.cuda += &format!("{{ auto *{inner} = (decltype(&{at}->{member}{element}))at0;\n");
            self.rust += &format!("{{ let {inner} = Member({at}.{member}).value(){element};\n");
            self.measure(&field.of, depth + 1);
            self.cuda += "}\n";
            self.rust += "}\n";
        }
    }
}
