//! Checks which memory a launch or a replay can access, and that it leaves the rest unchanged.

use cugl::{
    Auto, Backend, Cpu, Cuda, Error, Format, Launch, Pool, ReadOnly, ReadWrite, Recording, Region, WriteDiscard,
};
use dev_kernels::format_1;
use glium::texture::Texture2dArray;

use super::{Checked, typed};
use crate::rig::Rig;

on_cpu_and!(
    both:
    a_launch_leaves_the_rest_of_a_discarding_map,
    a_replay_leaves_the_rest_of_a_discarding_map,
    a_replay_follows_an_arrays_id,
    a_replay_may_use_a_whole_pool,
);

without_gl!(
    an_index_counts_every_thread_of_any_shape,
    ptx_of_format_1_runs,
    ptx_loads_whatever_its_version_and_encoding,
);

fn an_index_counts_every_thread_of_any_shape(device: &Auto) {
    let (kernels, len) = (typed(device), 64 * 64 * 64);
    let mut words = device.array::<u32>(len).unwrap();
    let whole = [Launch::from([64, 64, 64]), Launch::from([513, 513]), Launch::from([1, 1, 4096]).block([4, 16, 1])];
    whole.into_iter().for_each(|launch| kernels.add_to_slice(launch, &mut words.view(), 1).unwrap());
    let few = [Launch::from([3, 5, 7]), Launch::from([33, 20]), Launch::from(1000)];
    few.into_iter().for_each(|launch| kernels.visit(launch, &mut words.view()).unwrap());
    assert!(words.view().to_vec().unwrap() == vec![6; len]);
}

fn a_launch_leaves_the_rest_of_a_discarding_map(rig: &Rig<Auto>) {
    let kernels = typed(&rig.device);
    let mut buffer = rig.device.buffer_from_slice(&[9u32; 8]).unwrap();
    let mut mapped = buffer.map(WriteDiscard).unwrap();
    kernels.spin(2, 0, &mut mapped.view().slice(2..4).unwrap(), 1).unwrap();
    let refused = kernels.spin(Launch::from(1).block([0]), 0, &mut mapped.view(), 1);
    assert_fails!(refused, Error::InvalidArgument { .. });
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [9, 9, 1, 1, 9, 9, 9, 9]);
}

fn a_replay_leaves_the_rest_of_a_discarding_map(rig: &Rig<Auto>) {
    let (device, kernels) = (&rig.device, typed(&rig.device));
    let mut buffer = device.buffer_from_slice(&[9u32; 8]).unwrap();
    let mut ones = device.array::<u32>(2).unwrap();
    let mut layers = device.texture::<Texture2dArray>(Format::R32F, (1, 1, 3)).unwrap();
    ones.view().fill(1).unwrap();
    let mut mapped = device.map((buffer.with(WriteDiscard), layers.with(WriteDiscard))).unwrap();
    let mut recording = Recording::new((mapped.view(), ones.view()), |((mut words, image), ones)| {
        let column = Region::new([0; 3], [1, 2, 1]);
        words.reborrow().slice(4..)?.copy_region_from(column.with_pitches(2, 0), &ones, column)?;
        kernels.spin(1, 0, &mut words.slice(1..2)?, 2)?;
        image.layer(1)?.copy_from(&ones.slice(..1)?.reinterpret::<f32>()?)
    })
    .unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [9; 8]);

    let mut mapped = device.map((buffer.with(WriteDiscard), layers.with(WriteDiscard))).unwrap();
    recording.replay((mapped.view(), ones.view())).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [9, 2, 9, 9, 1, 9, 1, 9]);
    assert_eq!(layers.map(ReadOnly).unwrap().view().to_vec::<f32>().unwrap(), [0, 1, 0].map(f32::from_bits));
}

type Words = Pool<glium::buffer::Buffer<[u32]>>;

fn firsts(pool: &Words) -> Vec<u32> {
    pool.ranges().map(|(_, range)| pool.gl().slice(range).unwrap().read().unwrap()[0]).collect()
}

/// One array is removed before the recorded one and another is added, so the count is the same but the order differs.
fn a_replay_follows_an_arrays_id(rig: &Rig<Auto>) {
    let kernels = typed(&rig.device);
    let mut pool = Pool::new(rig.device.buffer_zeroed::<u32>(0).unwrap());
    let [a, b, c] = [1, 2, 3].map(|word| pool.insert(&[word]).unwrap());
    let mut on_one = Recording::new(pool.map(ReadWrite).unwrap().view(), |mut arrays| {
        kernels.add_to_slice(1, &mut arrays.get_mut(b, ..)?, 100)
    })
    .unwrap();
    let mut on_all = Recording::new(pool.map(ReadWrite).unwrap().view(), |mut arrays| {
        arrays.iter_mut().try_for_each(|(_, mut array)| array.fill(0))
    })
    .unwrap();
    let replay = |recording: &mut Recording, pool: &mut Words| recording.replay(pool.map(ReadWrite)?.view());

    let d = pool.insert(&[4]).unwrap();
    assert_fails!(replay(&mut on_all, &mut pool), Error::ReplayMismatch { .. }, "3 arrays, and has 4");
    pool.remove(a).unwrap();
    assert_fails!(replay(&mut on_all, &mut pool), Error::ReplayMismatch { .. }, "lacks an array");
    replay(&mut on_one, &mut pool).unwrap();
    assert_eq!(firsts(&pool), [102, 3, 4]);
    pool.append(c, &[0; 1000]).unwrap();
    pool.remove(d).unwrap();
    pool.compact().unwrap();
    replay(&mut on_one, &mut pool).unwrap();
    assert_eq!(firsts(&pool), [202, 3]);

    pool.append(b, &[0]).unwrap();
    assert_fails!(replay(&mut on_one, &mut pool), Error::ReplayMismatch { .. }, "4 bytes", "now 8");
    pool.remove(b).unwrap();
    assert_fails!(replay(&mut on_one, &mut pool), Error::ReplayMismatch { .. }, "lacks an array");
}

fn a_replay_may_use_a_whole_pool(rig: &Rig<Auto>) {
    let kernels = typed(&rig.device);
    let mut pool = Pool::new(rig.device.buffer_zeroed::<u32>(64).unwrap());
    let [a, _] = [1, 2].map(|word| pool.insert(&[word]).unwrap());
    let mut recording = Recording::new(pool.map(ReadWrite).unwrap().view(), |mut arrays| {
        kernels.add_to_slice(64, &mut arrays.whole_mut()?, 10)
    })
    .unwrap();
    recording.replay(pool.map(ReadWrite).unwrap().view()).unwrap();
    assert_eq!(firsts(&pool), [11, 12]);

    // The array moves within the buffer, and has its old length again.
    pool.resize(a, 20).unwrap();
    pool.resize(a, 1).unwrap();
    assert_fails!(recording.replay(pool.map(ReadWrite).unwrap().view()), Error::ReplayMismatch { .. });
}

fn ptx_of_format_1_runs(device: &Auto) {
    cugl::kernels! { struct Old { fn add_to_slice(values: &mut [u32], amount: u32); } }
    let old = Old::load(device, format_1::TYPED).unwrap();
    let checked = Checked::load(device, format_1::CHECKED).unwrap();
    let mut words = device.array::<u32>(300).unwrap();
    unsafe {
        old.add_to_slice(300, &mut words.view(), 5).unwrap();
        checked.move_word(1, &mut words.view(), 299, 0).unwrap();
        let beyond = checked.move_word(1, &mut words.view().slice(..2).unwrap(), 0, 2);
        assert_fails!(beyond, Error::InvalidAccess { .. }, "index 2");
    }
    assert_eq!(words.view().to_vec().unwrap()[..3], [105, 5, 5]);

    let mut words = device.array::<u32>(64 * 64 * 64).unwrap();
    for launch in [Launch::from([64, 64, 64]), Launch::from([513, 513])] {
        unsafe { old.add_to_slice(launch, &mut words.view(), 1) }.unwrap();
    }
    assert!(words.view().to_vec().unwrap().iter().all(|&word| word == 2));
}

/// The build's PTX, marked as newer than the driver, as CUDA 12.1's, and as an editor on Windows saves it.
fn ptx_loads_whatever_its_version_and_encoding(device: &Auto) {
    let (mut words, own) = (device.array::<u32>(1).unwrap(), dev_kernels::TYPED.split("//| ").next().unwrap());
    let version = own.lines().find(|line| line.starts_with(".version")).unwrap();
    let saved = format!("\u{feff}// Größe\n{own}").replace('\n', "\r\n");
    for ptx in [own.replace(version, ".version 99.9"), own.replace(version, ".version 8.1"), saved] {
        super::Typed::load(device, &ptx).unwrap().add_to_slice(1, &mut words.view(), 1).unwrap();
    }
    assert_eq!(words.view().to_vec().unwrap(), [3]);
}

#[test]
#[ignore = "needs NVRTC, and an NVIDIA GPU that has clusters"]
fn a_count_of_threads_becomes_whole_clusters() {
    cugl::kernels! { struct Clustered { fn mark(words: &mut [u32]); } }
    let source = "#include <cugl.cuh>
        __global__ void __cluster_dims__(2, 1, 1) mark(cugl::Slice<unsigned> words) {
            if (cugl::index() < words.len()) words[cugl::index()] = gridDim.x;
        }";
    let cuda = Cuda::without_gl().unwrap();
    let kernels = Clustered::compile(&cuda, source).unwrap();
    let mut words = cuda.array::<u32>(1100).unwrap();
    unsafe { kernels.mark(1100, &mut words.view()) }.unwrap();
    assert!(words.view().to_vec().unwrap() == [6; 1100]);
}

/// One variable of the file holds a pointer. Each kernel makes a pointer out of an integer, which only one that uses
/// that variable may follow.
#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_a_pointer_in_a_variable_lets_only_its_users_reach_arrays() {
    cugl::kernels! {
        struct Strays {
            fn unrelated(address: u64);
            fn direct(address: u64);
            fn by_virtual_call(address: u64);
        }
    }
    let source = "__device__ unsigned *stored;
        struct Base { __device__ virtual unsigned amount() const = 0; };
        struct Derived : Base { __device__ unsigned amount() const override { return stored ? 0 : 10; } };
        __device__ __noinline__ unsigned amount_of(const Base *base) { return base->amount(); }
        __global__ void unrelated(unsigned long long address) { *(unsigned *)address += 100; }
        __global__ void direct(unsigned long long address) { *(unsigned *)address += stored ? 0 : 1; }
        __global__ void by_virtual_call(unsigned long long address) {
            Derived derived;
            *(unsigned *)address += amount_of(&derived);
        }";
    let device = Cpu::without_gl().unwrap();
    let kernels = Strays::compile(&device, source).unwrap();
    let mut word = device.array::<u32>(1).unwrap();
    let address: u64 = bytemuck::cast(word.pointer());
    unsafe {
        assert_fails!(kernels.unrelated(1, address), Error::InvalidAccess { .. });
        kernels.direct(Launch::grid([1], [1]), address).unwrap();
        kernels.by_virtual_call(Launch::grid([1], [1]), address).unwrap();
    }
    assert_eq!(word.view().to_vec().unwrap(), [11]);
}

/// The arguments of `printf("%ld%lu")` are packed as this host's compiler packs them, and end where the memory does. On
/// Windows, reading them as 64 bits would be out of bounds.
#[test]
fn printf_takes_a_long_of_the_hosts_size() {
    cugl::kernels! { struct Printing { fn print(arguments: *const u8, count: *mut i32); } }
    let ptx = ".version 8.1\n.target sm_75\n.address_size 64
        .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);
        .global .b8 text[] = {37, 108, 100, 37, 108, 117, 10, 0};
        .entry print(.param .u64 arguments, .param .u64 count) {
            .reg .b64 address; .reg .b32 printed; .param .b64 format; .param .b64 list; .param .b32 result;
            cvta.global.u64 address, text; st.param.b64 [format], address;
            ld.param.u64 address, [arguments]; st.param.b64 [list], address;
            call (result), vprintf, (format, list);
            ld.param.b32 printed, [result]; ld.param.u64 address, [count]; st.global.u32 [address], printed;
        }";
    let device = Cpu::without_gl().unwrap();
    let kernels = Printing::load(&device, ptx).unwrap();
    let mut count = device.array::<i32>(1).unwrap();
    let mut print = |bytes: usize| unsafe {
        kernels.print(Launch::grid([1], [1]), &device.array::<u8>(bytes)?.view(), &mut count.view())
    };
    let both = 2 * size_of::<std::ffi::c_long>();
    assert_fails!(print(both - 1), Error::InvalidAccess { .. });
    print(both).unwrap();
    assert_eq!(count.view().to_vec().unwrap(), [2]);
}
