//! Checks launches through the bindings that cugl-build generates.

use std::fs;
use std::mem::offset_of;

use cugl::kernel::{Bool, Pointer};
use cugl::{Auto, Backend, Cpu, Cuda, DeviceArray, Error, Live, ReadOnly, ReadWrite, Recording, half::f16};
use dev_kernels::bound::*;

use crate::rig::Rig;

on_cpu_and!(both: structs_arrive_as_cpp_lays_them_out, inputs_may_be_missing_or_have_no_const);

without_gl!(names_lead_to_their_kernels, one_kernel_stores_pointers_for_another, one_recorded_launch_gets_a_new_value);

pub fn array<T: bytemuck::Pod>(device: &Auto, values: &[T]) -> DeviceArray<T> {
    let mut array = device.array(values.len()).unwrap();
    array.view().copy_from_slice(values).unwrap();
    array
}

#[test]
fn types_have_the_layouts_of_cpp() {
    assert_eq!((size_of::<Particle>(), align_of::<Particle>(), offset_of!(Particle, color)), (32, 16, 16));
    assert_eq!((align_of::<Everything>(), align_of::<Inner>(), align_of::<Material>()), (32, 16, 8));
    assert_eq!((size_of::<Packed>(), size_of::<Empty>(), size_of::<Mode>()), (9, 1, 2));
    assert_eq!(format!("{:?}", Params::default()), "Params { gravity: [0.0, 0.0, 0.0], dt: 0.0 }");
    assert_eq!((Mode::Frozen.0, Wide::TOP.0), (-1i16, u64::MAX));
    let _is_one_type: dev_kernels::tables::Particle = Particle::default();
}

fn structs_arrive_as_cpp_lays_them_out(rig: &Rig<Auto>) {
    let kernels = Kernels::load(&rig.device).unwrap();
    let mut all = rig.device.buffer_zeroed(1).unwrap();
    let mut with = Everything { id: 1, mode: Mode::Falling, wide: Wide::TOP, letter: 65, ..Default::default() };
    (with.bits, with.real.0, with.tally.count) = ((300u16 << 3 | 5).to_le_bytes(), 4000i32.to_le_bytes(), 50_000);
    (with.inner[1].self_[2], with.inner[1].half) = (20, f16::from_f32(7.0));
    let packed = Packed { tag: 3, value: 1.5 };
    let private = Private::default();
    // The kernel does not check its index, so more threads would race.
    let one_thread = cugl::Launch::grid([1], [1]);
    kernels
        .change(one_thread, &mut all.map(ReadWrite).unwrap().view(), with, packed, private, Empty::default(), true)
        .unwrap();
    let seen = all.gl().read().unwrap()[0];
    assert_eq!((seen.id, seen.is_on.into(), seen.mode, seen.letter), (54_328, true, Mode::Frozen, 65));
    assert_eq!(seen.matrix[1][39], 6.0);

    let mut first = array(&rig.device, &[0.0]);
    let mut rows = array(&rig.device, &[[1.0, 2.0, 3.0]]);
    kernels.odd_f64(1, &mut first, &mut rows, &array(&rig.device, &[[0.0, 0.0, 0.0, 4.0]]), None).unwrap();
    assert_eq!(first.view().to_vec().unwrap(), [7.0]);
}

fn inputs_may_be_missing_or_have_no_const(rig: &Rig<Auto>) {
    let device = &rig.device;
    let kernels = Kernels::load(&rig.device).unwrap();
    let mut input = device.buffer_from_slice(&[5f32]).unwrap();
    let mut sum = array(device, &[0.0]);
    let mut mapped = input.map(ReadOnly).unwrap();
    let input = mapped.view();
    for (optional, expected) in [(None, 105.0), (Some(&input), 10.0)] {
        kernels.add(1, &mut input.only_read(), optional, &mut sum).unwrap();
        assert_eq!(sum.view().to_vec().unwrap(), [expected]);
    }
    if device.cuda().is_none() {
        let wrong = kernels.add(1, &mut sum, None, &mut input.only_read());
        assert_fails!(wrong, Error::InvalidAccess { .. }, "`sum` is read-only");
    }
    let three = array(device, &[3.0]);
    kernels.product(1u32, &three, &three, &mut sum).unwrap();
    assert_eq!(sum.view().to_vec().unwrap(), [9.0]);

    let mut particles = device.array::<Particle>(6).unwrap();
    let mut count = array(device, &[0]);
    let mut view = particles.view().with_shape([3, 2]).unwrap();
    let params = Params { gravity: [0.0, -10.0, 0.0], dt: 0.5 };
    kernels.fall(view.shape(), &mut view, 6, params, None).unwrap();
    kernels.fall(6, &mut view, 6, params, Some(&mut count.view())).unwrap();
    assert_fails!(kernels.fall(-1, &mut view, 6, params, None), Error::LaunchLimit { .. });
    assert_eq!((view.to_vec().unwrap()[5].position[1], count.view().to_vec().unwrap()[0]), (-10.0, 6));
}

fn names_lead_to_their_kernels(device: &Auto) {
    let mut kernels = Kernels::load(device).unwrap();
    let mut to = array(device, &[0]);
    kernels.settings().unwrap().fill(Params { dt: 30.0, ..Default::default() }).unwrap();
    macro_rules! marks {
        ($($kernel:ident($($argument:expr),*)),+) => {
            [$({
                kernels.$kernel(cugl::Launch::grid([1], [1]), &mut to $(, $argument)*).unwrap();
                to.view().to_vec().unwrap()[0]
            }),+]
        };
    }
    let marks = marks!(
        left_mark(left_Tag { value: 10 }),
        right_mark(right_Tag { value: 20 }),
        alone(),
        fill_f32(0.0),
        fill_u8(0),
        step_u32_2(),
        step_f64_minus_1(),
        r#move(1, 3, 4),
        load_(),
        hidden()
    );
    assert_eq!(marks, [11, 22, 33, 4, 5, 6, 7, 8, 9, 10]);
    assert!(bool::from(kernels.is_seen().unwrap().to_vec().unwrap()[0]) && !bool::from(Bool::default()));
}

fn one_kernel_stores_pointers_for_another(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let mut shapes = array(device, &[1.0, 10.0, 100.0].map(|size| Shape { size, ..Default::default() }));
    let mut table = device.array::<Pointer<Shape>>(3).unwrap();
    let mut sizes = array(device, &[0.0; 3]);
    let scene = Scene { shapes: table.pointer(), count: 3, ..Default::default() };
    unsafe { kernels.link(3, &mut shapes, &mut table).and(kernels.measure(3, scene, &mut sizes)) }.unwrap();
    assert_eq!(sizes.view().to_vec().unwrap(), [100.0, 110.0, 11.0]);
    assert_eq!(
        Vec::from_iter(shapes.view().to_vec().unwrap().iter().map(|it| it.next.is_null())),
        [false, false, true]
    );
    if device.cuda().is_none() {
        let too_many = Scene { count: 4, ..scene };
        assert_fails!(
            unsafe { kernels.measure(4, too_many, &mut array(device, &[0.0; 4])) },
            Error::InvalidAccess { .. }
        );
    }
}

fn one_recorded_launch_gets_a_new_value(device: &Auto) {
    let kernels = dev_kernels::typed::Kernels::load(device).unwrap();
    let mut words = array(device, &[0; 10]);
    let mut recording = Recording::new(words.view(), |words| {
        (0..).zip(words.chunks(1)?).try_for_each(|(step, mut word)| kernels.add_to_slice(1, &mut word, step))
    })
    .unwrap();
    recording.set_nth("amount", 3, 30u32).unwrap();
    recording.set_nth("add_to_slice.amount", 9, 90u32).unwrap();
    assert_fails!(recording.set_nth("amount", 10, 0u32), Error::InvalidArgument { .. }, "10 recorded launches");
    recording.replay(words.view()).unwrap();
    assert_eq!(words.view().to_vec().unwrap(), [0, 1, 2, 30, 4, 5, 6, 7, 8, 90]);
}

/// Edits a live kernel's source. Edits to a signature or a layout must be refused, and an edit to the code must load.
fn edit(device: &Auto) {
    const SOURCE: &str = include_str!("../../../dev-kernels/kernels/tables.cu");
    const HEADER: &str = include_str!("../../../dev-kernels/kernels/shapes.cuh");
    let folder = tempfile::tempdir().unwrap();
    let save = |from: &str, to: &str| {
        assert!(SOURCE.contains(from) || HEADER.contains(from));
        for (name, text) in [("tables.cu", SOURCE), ("shapes.cuh", HEADER)] {
            fs::write(folder.path().join(name), text.replace(from, to)).unwrap();
        }
    };
    save("", "");
    let mut live = Live::<dev_kernels::tables::Kernels>::open(device, folder.path().join("tables.cu")).unwrap();
    let row = array(device, &[1f32, 2.0, 3.0]);
    let mut seen = array(device, &[0.0]);
    let mut last =
        |kernels: &dev_kernels::tables::Kernels| kernels.last(1, &row, &mut seen).and(seen.view().to_vec()).unwrap()[0];
    for (from, to, part) in [
        ("float3 position;", "float3 position; float mass;", "Particle.mass"),
        ("float3 position;", "int3 position;", "`int`"),
        ("float3 position;", "double4 more; float3 position;", "32 bytes against 64"),
        ("struct Particle", "struct alignas(32) Particle", "aligned to 16 bytes against 32"),
        (
            "cugl::Slice<Particle> particles, cudaTextureObject_t transfer) {",
            "cugl::Slice<double4>, cudaTextureObject_t) {}\n__device__ void old(cugl::Slice<Particle> particles, \
            cudaTextureObject_t transfer) {",
            "`particles`",
        ),
        ("int first", "unsigned first", "`first`"),
        ("places, cudaTextureObject_t curve", "curve, cudaTextureObject_t places", "`places` is parameter 1"),
    ] {
        save(from, to);
        assert_fails!(live.reload(), Error::KernelMismatch { .. }, part);
        assert_eq!(last(&live), 3.0);
    }
    save("row.width() - 1", "row.width() - 2");
    assert!(live.reload().unwrap());
    assert_eq!(last(&live), 2.0);
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_refuses_an_edit_of_a_signature_or_a_layout() {
    let device = Auto::from(Cpu::without_gl().unwrap());
    edit(&device);

    cugl::kernels! {
        struct One {
            fn change(
                all: &mut [Everything], with: Everything, packed: Packed, private: Private, empty: Empty, twice: bool
            );
            fn measure(scene: Scene, sizes: *mut f32);
        }
    }
    let header = include_str!("../../../dev-kernels/kernels/shapes.cuh").replace("#pragma once", "");
    let source = include_str!("../../../dev-kernels/kernels/bound.cu").replace("#include \"shapes.cuh\"", &header);
    One::compile(&device, &source).unwrap();
    for (from, to, part) in [
        ("Falling = 7", "Falling = 6", "`Falling` is 7 in Rust, and 6 in C++"),
        ("int first, second;", "int second, first;", "field `first`"),
        ("float2 shine;", "int2 shine;", "Scene.shapes.material.shine"),
    ] {
        assert_fails!(One::compile(&device, &source.replace(from, to)), Error::KernelMismatch { .. }, part);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU and NVRTC"]
fn edits_are_refused_on_a_gpu() {
    edit(&Cuda::without_gl().unwrap().into());
}
