//! Checks the bindings of nested, derived and packed structs, and PTX in the description format of an earlier release.

use cugl::kernel::Unaligned;
use cugl::{Auto, Backend, Cpu, Error, Format, Launch, List, WriteDiscard};
use dev_kernels::format_2::{motion, picking};
use dev_kernels::nested::*;
use glium::Texture2d;

use super::bindings::array;
use crate::rig::Rig;

on_cpu_and!(direct: a_surface_of_structs_needs_texels_of_their_size);

without_gl!(types_nested_in_two_instances_stay_apart, no_field_is_lost, ptx_of_format_2_runs);

fn one_thread() -> Launch {
    Launch::grid([1], [1])
}

/// `Tree<float>::Node` and `Tree<int>::Node` have one name and one line, and differ only two levels down.
fn types_nested_in_two_instances_stay_apart(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let mut floats = array(device, &[0.0]);
    let node = Tree_f32_Node { r#box: Tree_f32_Box { low: 1.0, high: 3.5 } };
    kernels.float_extent(one_thread(), node, &mut floats).unwrap();
    assert_eq!(floats.view().to_vec().unwrap(), [2.5]);

    let mut integers = array(device, &[0]);
    let node = Tree_i32_Node { r#box: Tree_i32_Box { low: 1, high: 3 } };
    kernels.int_extent(one_thread(), node, &mut integers).unwrap();
    assert_eq!(integers.view().to_vec().unwrap(), [2]);
}

/// A base's fields, the structs in a packed struct, and bit-fields.
fn no_field_is_lost(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let mut result = array(device, &[0.0]);
    kernels.charge_per_mass(one_thread(), Ion { mass: 4.0, charge: 2.0 }, &mut result).unwrap();
    assert_eq!(result.view().to_vec().unwrap(), [0.5]);

    let corner = Corner { x: 1.0, y: 0.0, z: 20.0 };
    let triangle = Triangle { normal: corner, corners: [corner; 3], attributes: 300 };
    let triangles = array(device, &[Triangle::default(), triangle]);
    let tinted = Tinted { tag: 0, tint: Unaligned(Tint { color: [0.0, 0.0, 0.0, 4000.0] }) };
    kernels.sum_packed(one_thread(), &triangles, tinted, &mut result).unwrap();
    assert_eq!((size_of::<Triangle>(), result.view().to_vec().unwrap()[0]), (50, 4321.0));

    let mut flags = Flags::default();
    flags.set_phase(Phase::Liquid);
    flags.set_offset(-900);
    let mut flags = array(device, &[flags]);
    kernels.advance_flags(one_thread(), &mut flags).unwrap();
    let flags = flags.view().to_vec().unwrap()[0];
    assert_eq!((flags.is_alive(), flags.phase(), flags.offset()), (true, Phase::Gas, -1000));
}

/// Without the check the kernel would write the first 4 of the texel's 16 bytes.
fn a_surface_of_structs_needs_texels_of_their_size(rig: &Rig<Auto>) {
    let kernels = Kernels::load(&rig.device).unwrap();
    let mut fitting = rig.device.texture::<Texture2d>(Format::Rgba8, (1, 1)).unwrap();
    kernels.paint_pixel(one_thread(), &mut fitting.map(WriteDiscard).unwrap().view()).unwrap();
    let mut wider = rig.device.texture::<Texture2d>(Format::Rgba32F, (1, 1)).unwrap();
    let outcome = kernels.paint_pixel(one_thread(), &mut wider.map(WriteDiscard).unwrap().view());
    assert_fails!(outcome, Error::TypeMismatch { .. }, "16 bytes", "have 4");
}

/// The bindings and the PTX come from `tests/format_2`, with no nvcc.
fn ptx_of_format_2_runs(device: &Auto) {
    let mut kernels = motion::Kernels::load(device).unwrap();
    kernels.heights().unwrap().fill(motion::Range_f32 { low: 1.0, high: 9.0 }).unwrap();
    let particle = |id, mode| {
        let mut particle = motion::Particle { id, mode, position: [0.0, 5.0, 0.0, 0.0], ..Default::default() };
        particle.bits[0] = 2 << 3;
        particle
    };
    let mut particles = array(device, &[particle(10, motion::Mode::Falling), particle(20, motion::Mode::Frozen)]);
    kernels.fall(2, &mut particles, 8.0).unwrap();
    let seen = particles.view().to_vec().unwrap();
    assert_eq!(Vec::from_iter(seen.iter().map(|it| (it.id, it.position[1]))), [(12, 1.0), (22, 5.0)]);

    let mut ids = array(device, &[0; 2]);
    let mut count = array(device, &[0]);
    let picking = picking::Kernels::load(device).unwrap();
    picking.frozen_ids(2, &particles, &mut List(ids.view(), count.view())).unwrap();
    assert_eq!(ids.view().to_vec().unwrap(), [22, 0]);

    kernels.width(1, motion::Range_i32 { low: 3, high: 10 }, &mut ids).unwrap();
    assert_eq!(ids.view().to_vec().unwrap()[0], 7);
}

/// That description merged two `Node` types into one, of floats. It also merged the `Key`s, but those are identical and
/// still work.
#[test]
fn a_description_of_format_2_with_merged_types_is_refused() {
    const PTX: &str = include_str!("../../format_2/faulty/portable/merged.ptx");
    cugl::kernels! {
        struct Wrong {
            fn second(node: Tree_f32_Node, to: *mut i32);
        }
        struct Unaffected {
            fn keys(a: [i32; 1], b: [i32; 1], to: *mut i32);
        }
    }
    assert_fails!(Wrong::check(PTX), Error::KernelMismatch { .. }, "`Node` as one", "CUGL_WRITE_PTX=1");
    Unaffected::check(PTX).unwrap();
}

/// A by-value `long` of 32 bits shows that PTX with no description is from Windows.
#[test]
fn a_long_has_the_size_that_the_ptx_gives_it() {
    cugl::kernels! {
        struct Windows {
            fn set(to: *mut i32, value: i32);
        }
        struct Linux {
            fn set(to: *mut i64, value: i64);
        }
        struct Mixed {
            fn set(to: *mut i64, value: i32);
        }
    }
    let [windows, linux] = [32, 64].map(|bits| {
        let entry = format!(".visible .entry _Z3setPll(.param .u64 to, .param .u{bits} value) {{ ret; }}");
        format!(".version 8.1\n.target sm_50\n.address_size 64\n{entry}")
    });
    Windows::check(&windows).unwrap();
    Linux::check(&linux).unwrap();
    assert_fails!(Mixed::check(&windows), Error::KernelMismatch { .. }, "`to`");
    assert_fails!(Windows::check(&linux), Error::KernelMismatch { .. }, "`to`");
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_describes_nested_types_and_refuses_a_moved_bit_field() {
    const SOURCE: &str = include_str!("../../../dev-kernels/kernels/nested.cu");
    let device = Cpu::without_gl().unwrap();
    Kernels::compile(&device, SOURCE).unwrap();
    let moved = SOURCE.replace("Phase phase : 2", "Phase phase : 3");
    assert_fails!(Kernels::compile(&device, &moved), Error::KernelMismatch { .. }, "bit-field `phase`");
}

/// An error that follows 70 warnings is the first thing in the message.
#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_puts_an_error_before_its_warnings() {
    let idle = String::from_iter((0..70).map(|number| format!("__global__ void idle{number}() {{ int unused; }}\n")));
    let error =
        Kernels::compile(&Cpu::without_gl().unwrap(), &(idle + "__global__ void last() { missing(); }")).unwrap_err();
    let Error::InvalidSource { log, .. } = &error else { panic!("{error}") };
    assert!(log.starts_with("source.cu(71): error") && log.lines().count() < 10, "{log}");
}
