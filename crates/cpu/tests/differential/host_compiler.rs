//! Compiles the same random CUDA source with nvcc and with g++, and compares what this crate makes of the PTX with what
//! the host program prints.

use std::path::Path;
use std::process::Command;

use cugl_cpu::{Addressing, ChannelType, Image, Kernel, Module, Sampling, TexelFormat};

use crate::programs::{BLOCKS, N, Program, SECTION_BYTES, SECTIONS, generate};
use crate::{Memory, Parameter, launch, seeds, surface};

const OUTPUT_BYTES: usize = SECTIONS * SECTION_BYTES;

/// The bytes in a row and the rows of the images that the kernels read, and of the one that they write.
const READ_SIZE: [u32; 2] = [208, 9];
const WRITTEN_SIZE: [u32; 2] = [1040, SECTIONS as u32];

fn area([width, height]: [u32; 2]) -> usize {
    (width * height) as usize
}

fn sampling(seed: u64) -> Sampling {
    let addressing = if seed.is_multiple_of(3) { Addressing::Border } else { Addressing::Clamp };
    Sampling { is_linear: seed % 4 != 3, addressing, ..Sampling::default() }
}

/// Runs a command in a folder, and returns what it prints.
fn output_of(folder: &Path, command: &mut Command) -> Vec<u8> {
    let output = command.current_dir(folder).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// A `main` that launches each kernel, and prints the bytes of `out` and `to`.
fn host_main(programs: &[(u64, Program)], input: &[u8], texels: &[f32]) -> String {
    let [width, height] = READ_SIZE;
    let [written_width, written_height] = WRITTEN_SIZE;
    let list = |items: String| items.replace('[', "{").replace(']', "}");
    let mut launches = String::new();
    for (seed, Program { block, .. }) in programs {
        let Sampling { is_linear, addressing, .. } = sampling(*seed);
        launches += &format!(
            "texture.is_linear = {is_linear}, texture.has_border = {};
            memset(results, 0, sizeof results);
            launch({{{BLOCKS}, 1, 1}}, {},
                [] {{ kernel_{seed}((char *)in, (char *)results, &from, &to, &texture, {N}); }});
            fwrite(results, 1, sizeof results, stdout);\n",
            addressing == Addressing::Border,
            list(format!("{block:?}"))
        );
    }
    format!(
        "#include \"kernels.cu\"
        alignas(16) unsigned char in[] = {}, results[{}];
        float texels[] = {};
        Image from = {{in, {width}, {height}}}, texture = {{(unsigned char *)texels, {width}, {height}}};
        Image to = {{results + {OUTPUT_BYTES}, {written_width}, {written_height}}};
        int main() {{ {launches} }}",
        list(format!("{input:?}")),
        OUTPUT_BYTES + area(WRITTEN_SIZE),
        list(format!("{texels:?}"))
    )
}

/// Runs one kernel, and returns the bytes of `out` and `to`.
fn run(kernel: &Kernel, (seed, program): &(u64, Program), input: &[u8], texels: &[f32], is_checked: bool) -> Vec<u8> {
    let format = TexelFormat { channel_type: ChannelType::F32, channels: 1, bytes: 4, is_srgb: false };
    let size = [READ_SIZE[0] / 4, READ_SIZE[1], 1];
    let texture = Image { size, format, sampling: Some(sampling(*seed)), writes: false, ..surface(READ_SIZE) };
    let mut output = Memory::new(&vec![0; OUTPUT_BYTES]);
    let mut written = Memory::new(&vec![0; area(WRITTEN_SIZE)]);
    let parameters = &mut [
        Parameter::Pointer(&mut Memory::new(&input[..program.input_bytes])),
        Parameter::Pointer(&mut output),
        Parameter::Image(&mut Memory::new(&input[..area(READ_SIZE)]), surface(READ_SIZE)),
        Parameter::Image(&mut written, surface(WRITTEN_SIZE)),
        Parameter::Image(&mut Memory::new(bytemuck::cast_slice(texels)), texture),
        Parameter::Value(N),
    ];
    let outcome = launch(kernel, [[BLOCKS, 1, 1], program.block], parameters, is_checked);
    outcome.unwrap_or_else(|error| panic!("{error}:\n{}", program.source));
    [output.bytes(), written.bytes()].map(|bytes| &*bytes).concat()
}

#[test]
#[ignore = "needs nvcc and g++"]
fn nvcc_kernels_match_the_host_compiler() {
    let programs = Vec::from_iter(seeds(20).map(|seed| (seed, generate(seed))));
    let mut rng = fastrand::Rng::with_seed(1);
    let input = Vec::from_iter((0..SECTION_BYTES).map(|_| rng.u8(..)));
    let texels = Vec::from_iter((0..area(READ_SIZE) / 4).map(|_| f32::from(rng.u8(..))));

    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let kernels: String = programs.iter().map(|(_, program)| program.source.as_str()).collect();
    std::fs::write(folder.join("kernels.cu"), [include_str!("common.h"), &kernels].concat()).unwrap();
    std::fs::write(folder.join("host.h"), include_str!("host.h")).unwrap();
    std::fs::write(folder.join("main.cpp"), host_main(&programs, &input, &texels)).unwrap();
    let nvcc = std::env::var_os("NVCC").unwrap_or("nvcc".into());
    output_of(folder, Command::new(nvcc).args(["-w", "-ptx", "-arch=compute_75", "kernels.cu"]));
    output_of(folder, Command::new("g++").args(["-w", "-o", "host", "main.cpp"]));
    let printed = output_of(folder, &mut Command::new(folder.join("host")));
    let expected = printed.chunks(OUTPUT_BYTES + area(WRITTEN_SIZE));
    assert_eq!(expected.len(), programs.len());

    let module = Module::new(&std::fs::read_to_string(folder.join("kernels.ptx")).unwrap());
    for (case @ (seed, program), expected) in programs.iter().zip(expected) {
        let kernel = Kernel::new(&module, "random", &format!("kernel_{seed}"));
        for is_checked in [false, true] {
            let actual = run(&kernel, case, &input, &texels, is_checked);
            let wrong = actual.iter().zip(expected).position(|(actual, expected)| actual != expected);
            assert_eq!(wrong, None, "a byte differs, with is_checked = {is_checked}:\n{}", program.source);
        }
    }
}
