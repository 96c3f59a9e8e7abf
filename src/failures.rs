//! Tests that no driver error loses data or leaks a handle.
//!
//! Each scenario runs once for every driver call that its operation makes, with that call made to return an error. The
//! errors are injected over the real driver, so no kernel faults and no memory is filled.

use glium::backend::Facade;
use glium::buffer::{Buffer, BufferMode, BufferType};
use glium::texture::{DepthTexture2d, Texture2d};
use glium::{GlObject, Surface};

use crate::cuda::faults::{failing, held};
use crate::kernel::Sampling;
use crate::*;

const OUT_OF_MEMORY: u32 = 2;
const ILLEGAL_ADDRESS: u32 = 700;

/// A number of `u32`s that is large enough for a buffer to be moved into memory that CUDA allocates.
const LARGE: usize = (2 << 20) / 4;

/// One run of a scenario, in which driver call number `index` returns `code`.
struct Trial<'a> {
    gl: &'a Headless,
    builder: CudaBuilder,
    cuda: &'a Cuda,
    index: usize,
    code: u32,
    failed_call: Option<&'static str>,
}

impl Trial<'_> {
    /// Runs the operation under test, and checks that any error it returns is the injected one.
    fn fail<T>(&mut self, operation: impl FnOnce() -> Result<T>) -> Option<T> {
        let (outcome, failed_call) = failing(self.index, self.code, operation);
        self.failed_call = failed_call;
        match (&outcome, self.code) {
            (Ok(_), _) => {}
            (Err(Error::OutOfMemory { .. } | Error::Driver { code: OUT_OF_MEMORY, .. }), OUT_OF_MEMORY) => {}
            (Err(Error::KernelFault { .. }), ILLEGAL_ADDRESS) => {}
            (Err(Error::DirectUnavailable { .. }), _) if self.failed_call.is_some() => {}
            (Err(error), _) => panic!("{:?} became: {error}", self.failed_call),
        }
        outcome.ok()
    }

    fn had_sticky_error(&self) -> bool {
        self.code == ILLEGAL_ADDRESS && self.failed_call.is_some()
    }
}

/// Counts the GL buffers, GL textures and file descriptors. OpenGL reuses names, so it is enough to try the low ones.
fn census(gl: &Headless) -> [usize; 3] {
    gl.get_context().finish();
    let [buffers, textures] = [c"glIsBuffer", c"glIsTexture"].map(|name| {
        // SAFETY: the context is current, and both functions have this signature and take any name.
        let exists: extern "system" fn(u32) -> u8 = unsafe { std::mem::transmute(gl.get_proc_address(name)) };
        (1..2000).filter(|&name| exists(name) != 0).count()
    });
    [buffers, textures, std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count)]
}

fn draws(gl: &Headless) -> bool {
    let texture = Texture2d::empty(gl, 1, 1).unwrap();
    texture.as_surface().clear_color(1.0, 0.0, 0.0, 1.0);
    texture.read::<Vec<Vec<(u8, u8, u8, u8)>>>() == [[(255, 0, 0, 255)]]
}

fn every_call_fails(scenario: fn(&mut Trial)) {
    let gl = &Headless::new().unwrap();
    for transport in [Transport::Direct, Transport::Staged] {
        let builder = Cuda::builder().transport(transport).storage_threshold(0);
        let run = |index, code| {
            let cuda = &builder.clone().build(gl).unwrap();
            let mut trial = Trial { gl, builder: builder.clone(), cuda, index, code, failed_call: None };
            scenario(&mut trial);
            assert_eq!(cuda.resources(), []);
            trial.failed_call
        };
        // A first run with no failure allocates what the drivers and glium keep permanently.
        assert!(run(usize::MAX, 0).is_none() && draws(gl));
        let before = census(gl);
        for code in [OUT_OF_MEMORY, ILLEGAL_ADDRESS] {
            let mut calls = Vec::new();
            while let Some(call) = run(calls.len(), code) {
                calls.push(call);
                assert_eq!(held(), [].into(), "{transport}, code {code} in the last of {calls:?}");
                assert_eq!(census(gl), before, "{transport}, code {code} in the last of {calls:?}");
            }
            assert!(calls.len() > 2 && draws(gl), "{calls:?}");
            println!("{transport}, code {code}: {} calls", calls.len());
        }
    }
}

macro_rules! scenarios {
    ($($name:ident),+) => {$(
        mod $name {
            #[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn every_call_fails() {
                super::every_call_fails(super::$name);
            }
        }
    )+};
}

scenarios!(
    open,
    create,
    share,
    map,
    unmap,
    resize,
    ring,
    array,
    image,
    pool,
    queued_copies,
    record,
    concurrent_replay,
    sort,
    drop_everything
);

fn filled(cuda: &Cuda, value: u8) -> Shared<Texture2d, Cuda> {
    let mut texture = cuda.texture_with_levels::<Texture2d>(Format::Rgba8, (2, 1), 2).unwrap();
    texture.map(ReadWrite).unwrap().view().copy_from_slice(&[[value; 4]; 2]).unwrap();
    texture
}

fn first_texel(texture: &Texture2d) -> u8 {
    texture.read::<glium::texture::RawImage2d<u8>>().data[0]
}

fn open(trial: &mut Trial) {
    let builder = trial.builder.clone();
    let gl = trial.gl;
    trial.fail(|| builder.build(gl));
}

fn create(trial: &mut Trial) {
    let cuda = trial.cuda;
    let made = trial.fail(|| {
        let texture = cuda.texture_with_levels::<Texture2d>(Format::Rgba8, (2, 2), 2)?;
        Ok((
            cuda.buffer_from_slice(&[7u32])?,
            cuda.buffer_zeroed::<u32>(LARGE)?,
            texture,
            HostBlock::filled(cuda, 1, 9u8)?,
        ))
    });
    if let Some((small, large, texture, block)) = made {
        assert!(small.gl().read().unwrap() == [7] && large.gl().slice(..1).unwrap().read().unwrap() == [0]);
        assert_eq!((first_texel(texture.gl()), block[0]), (0, 9));
    }
}

fn share(trial: &mut Trial) {
    let cuda = trial.cuda;
    let values = Vec::from_iter(0..LARGE as u32);
    let buffer = Buffer::new(trial.gl, &values[..], BufferType::ArrayBuffer, BufferMode::Default).unwrap();
    let name = buffer.get_id();
    let depth = Twin(DepthTexture2d::empty(trial.gl, 1, 1).unwrap());
    let mut refused = None;
    let shared = trial.fail(|| {
        let buffer = cuda.try_share(buffer).map_err(|(error, buffer)| {
            refused = Some(buffer);
            error
        })?;
        Ok((buffer, cuda.share(depth)))
    });
    let buffer = shared.map(|(buffer, _)| buffer.into_gl()).or(refused).unwrap();
    assert!(buffer.get_id() == name && buffer.read().unwrap() == values);
}

fn map(trial: &mut Trial) {
    let cuda = trial.cuda;
    let mut buffer = cuda.buffer_from_slice(&[1u32, 2]).unwrap();
    let mut texture = filled(cuda, 3);
    let batch = (buffer.with(ReadWrite), texture.with(ReadOnly));
    drop(trial.fail(|| cuda.map(batch)));
    assert!(!buffer.info().mapped && !texture.info().mapped);
    assert_eq!((buffer.gl().read().unwrap(), first_texel(texture.gl())), (vec![1, 2], 3));
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap(), [1, 2]);
}

fn unmap(trial: &mut Trial) {
    let cuda = trial.cuda;
    let mut buffer = cuda.buffer_from_slice(&[1u32; 2]).unwrap();
    let mut texture = filled(cuda, 1);
    let mut mapped = cuda.map((buffer.with(ReadWrite), texture.with(ReadWrite))).unwrap();
    let (mut view, mut image) = mapped.view();
    view.fill(2).unwrap();
    image.copy_from_slice(&[[2u8; 4]; 2]).unwrap();
    image.surface().unwrap();
    image.texture(Sampling::new()).unwrap();
    let succeeded = trial.fail(|| mapped.unmap()).is_some();

    // CUDA's writes may be lost only after a sticky error, and only if the unmap returned that error.
    let allowed = if trial.had_sticky_error() && !succeeded { 1..=2 } else { 2..=2 };
    assert!(allowed.contains(&buffer.gl().read().unwrap()[1]), "{:?}", trial.failed_call);
    assert!(allowed.contains(&first_texel(texture.gl()).into()), "{:?}", trial.failed_call);
}

fn resize(trial: &mut Trial) {
    let mut buffer = trial.cuda.buffer_from_slice(&[1u32, 2]).unwrap();
    let mut texture = filled(trial.cuda, 3);
    buffer.attach_mirror(HostBlock::filled(trial.cuda, 2, 4).unwrap()).unwrap();
    let succeeded = trial.fail(|| buffer.resize(LARGE).and_then(|()| texture.resize((4, 4)))).is_some();

    assert_eq!(texture.size(), if succeeded { [4, 4, 1] } else { [2, 1, 1] });
    assert_eq!((buffer.gl().slice(..2).unwrap().read().unwrap(), first_texel(texture.gl())), (vec![1, 2], 3));
    assert_eq!((buffer.mirror().unwrap().len(), buffer.mirror().unwrap()[1]), (buffer.len(), 4));
    assert_eq!(buffer.map(ReadOnly).unwrap().view().slice(..2).unwrap().to_vec().unwrap(), [1, 2]);
}

fn ring(trial: &mut Trial) {
    let resource = trial.cuda.buffer_zeroed::<u32>(2).unwrap();
    let mut ends = None;
    let mut published = false;
    trial.fail(|| {
        let (producer, ring) = ends.insert(Ring::in_order(vec![resource])?);
        let mut slot = producer.begin()?;
        slot.view().fill(5)?;
        slot.publish("frame")?;
        published = true;
        ring.take().map(drop)
    });
    // A published frame must arrive, at the latest at the next `take`.
    if let Some((_, ring)) = ends.as_mut().filter(|_| published) {
        // A sticky error also fails the unmap of the guard that the first error dropped. That is returned once.
        let deferred = trial.cuda.synchronize();
        assert!(
            deferred.is_ok() || trial.had_sticky_error() && matches!(deferred, Err(Error::KernelFault { .. })),
            "{deferred:?}"
        );
        ring.take().map(drop).unwrap();
        assert_eq!(ring.current().map(|(buffer, &value)| (buffer.read().unwrap(), value)), Some((vec![5; 2], "frame")));
    }
}

fn image(trial: &mut Trial) {
    let cuda = trial.cuda;
    let made = trial.fail(|| {
        let mut image = cuda.image_with_levels(crate::resource::Kind::Texture2d, Format::R8, [2, 1, 1], 2)?;
        image.view().fill(6u8)?;
        Ok(image)
    });
    if let Some(mut image) = made {
        assert_eq!(image.view().to_vec::<u8>().unwrap(), [6, 6]);
    }
}

fn array(trial: &mut Trial) {
    let mut array = trial.cuda.array::<u32>(2).unwrap();
    array.view().fill(6).unwrap();
    let expected = if trial.fail(|| array.resize(3)).is_some() { &[6, 6, 0][..] } else { &[6, 6] };
    assert_eq!(array.view().to_vec().unwrap(), expected);
}

fn pool(trial: &mut Trial) {
    let mut pool = Pool::new(trial.cuda.buffer_zeroed::<u32>(4).unwrap());
    let id = pool.insert(&[1, 2]).unwrap();
    let grown = trial.fail(|| pool.resize(id, LARGE)).is_some();
    assert_eq!(pool.range(id).unwrap().len(), if grown { LARGE } else { 2 });
    assert_eq!(pool.map(ReadOnly).unwrap().view().get(id).unwrap().slice(..2).unwrap().to_vec().unwrap(), [1, 2]);
}

fn queued_copies(trial: &mut Trial) {
    let mut array = trial.cuda.array::<u32>(1).unwrap();
    let read = trial.fail(|| array.view().queue_write(&[3]).and_then(|_| Ok(array.view().queue_read()?.wait()?[0])));
    assert!(read.is_none_or(|word| word == 3));
}

fn record(trial: &mut Trial) {
    let mut first = trial.cuda.array::<f32>(1).unwrap();
    let mut second = trial.cuda.array::<f32>(1).unwrap();
    let replayed = trial.fail(|| {
        let mut recording =
            Recording::new(first.view(), |mut view| view.fill(1.0).and_then(|()| double_exponent(view)))?;
        recording.replay(second.view())
    });
    assert_eq!(first.view().to_vec().unwrap(), [0.0]);
    assert!(second.view().to_vec().unwrap() == [2.0] || replayed.is_none());
}

fn sort(trial: &mut Trial) {
    let builder = trial.builder.clone();
    // A backend keeps its scratch memory, which would look like a leak, so this scenario has a backend of its own.
    let cuda = &builder.build(trial.gl).unwrap();
    let [mut keys, mut sorted, mut starts] = [(); 3].map(|()| cuda.array::<u32>(3).unwrap());
    keys.view().copy_from_slice(&[2, 0, 1]).unwrap();
    trial.fail(|| {
        algorithms::sort(&mut keys.view().slice(..0)?)?;
        algorithms::run_starts(&sorted, &mut starts)
    });
    algorithms::gather(&keys, &keys, &mut sorted).unwrap();
    algorithms::sort(&mut sorted).unwrap();
    assert_eq!(sorted.view().to_vec().unwrap(), [0, 1, 2]);
}

fn concurrent_replay(trial: &mut Trial) {
    let mut array = trial.cuda.array::<f32>(12).unwrap();
    array.view().fill(1.0).unwrap();
    let replayed = trial.fail(|| {
        let mut recording = Recording::concurrent(array.view(), |view| view.chunks(4)?.try_for_each(double_exponent))?;
        recording.replay(array.view())
    });
    let values = array.view().to_vec().unwrap();
    assert!(values.chunks(4).all(|part| part == [2.0; 4] || (part == [1.0; 4] && replayed.is_none())), "{values:?}");
}

fn drop_everything(trial: &mut Trial) {
    let cuda = trial.builder.clone().build(trial.gl).unwrap();
    let mut texture = filled(&cuda, 1);
    let buffer = cuda.buffer_from_slice(&[1u32]).unwrap();
    let mut mapped = texture.map(ReadWrite).unwrap();
    mapped.view().surface().unwrap();
    let ends = Ring::<_, (), _>::newest(cuda.buffer_zeroed::<u8>(1).unwrap()).unwrap();
    let block = HostBlock::<u8>::zeroed(&cuda, 1).unwrap();
    let (kept, failed_call) = failing(trial.index, trial.code, || {
        drop((mapped, ends, block));
        buffer.into_gl()
    });
    let (_, later) = failing(trial.index, trial.code, || drop((texture, cuda)));
    trial.failed_call = failed_call.or(later);
    assert_eq!(kept.read().unwrap(), [1]);
}

/// A kernel faults while a guard is held, and the guard is dropped or forgotten rather than unmapped.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_fault_at_a_drop_is_logged_and_then_returned() {
    thread_local!(static ERRORS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
    struct Counter;
    impl log::Log for Counter {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            ERRORS.set(ERRORS.get() + usize::from(record.args().to_string().contains("kernel launch faulted")));
        }
        fn flush(&self) {}
    }
    log::set_logger(&Counter).unwrap();
    log::set_max_level(log::LevelFilter::Error);

    let gl = &Headless::new().unwrap();
    for (transport, is_forgotten) in
        [Transport::Direct, Transport::Staged].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let cuda = Cuda::builder().transport(transport).build(gl).unwrap();
        let mut buffer = cuda.buffer_zeroed::<u32>(1).unwrap();
        type Call<'a> = &'a dyn Fn(&mut Shared<Buffer<[u32]>, Cuda>) -> Result<()>;
        let next_calls: [Call; 4] =
            [&|buffer| buffer.map(ReadOnly).map(drop), &|buffer| buffer.resize(2), &|_| cuda.synchronize(), &|_| {
                cuda.array::<u8>(1).map(drop)
            }];
        for next in next_calls {
            let mapped = buffer.map(ReadWrite).unwrap();
            if is_forgotten {
                std::mem::forget(mapped);
                failing(0, ILLEGAL_ADDRESS, || _ = buffer.gl());
            } else {
                // The first call only queries the current context.
                failing(1, ILLEGAL_ADDRESS, || drop(mapped));
            }
            assert_eq!((ERRORS.take(), buffer.info().mapped), (1, false));
            assert!(matches!(next(&mut buffer), Err(Error::KernelFault { code: ILLEGAL_ADDRESS, .. })));
        }
    }
}

/// The transfer keeps the producer's stream alive, and that stream owns the surface object.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_rings_surface_objects_are_destroyed_before_its_arrays() {
    let cuda = Cuda::new(&Headless::new().unwrap()).unwrap();
    let (mut producer, ring) = Ring::<_, (), _>::newest(filled(&cuda, 1)).unwrap();
    let mut slot = producer.begin().unwrap();
    slot.view().surface().unwrap();
    let _transfer = slot.view().queue_read::<[u8; 4]>([0; 3], [1; 3]).unwrap();
    assert_eq!(held().get("cuSurfObjectDestroy"), Some(&1));
    drop(slot);
    drop((producer, ring));
    assert_eq!(["cuSurfObjectDestroy", "cuMipmappedArrayDestroy"].map(|call| held().get(call).copied()), [None; 2]);
}
