//! Defines `Rig`, the test fixture: a GL context with a backend on it. Also has small helpers that many tests use.

use std::cell::RefCell;

use cugl::backend::GlContext;
use cugl::resource::Kind;
use cugl::{Auto, Backend, Cpu, Cuda, CudaBuilder, Natives, RawContext, ReadWrite, Transport, View};
use glium::buffer::{Buffer, BufferMode, BufferSlice, BufferType};

use crate::contexts::{Gl, Profile, address};
use crate::raw_gl::{self, TARGETS};

type Open<B> = Box<dyn Fn(&dyn GlContext) -> B>;

pub struct Rig<B> {
    pub device: B,
    /// Direct access to OpenGL, for checking results independently of glium and cugl.
    pub raw: glow::Context,
    pub gl: Gl,
    pub profile: Profile,
    /// Whether the backend works on a copy of each object.
    pub copies: bool,
    /// The number of words to add to a buffer so that it is large enough for the kind of storage that this rig tests.
    pub padding: usize,
    /// Makes another backend of the same kind.
    pub open: Open<B>,
}

impl<B: Backend> Rig<B> {
    fn new(profile: Profile, copies: bool, open: Open<B>) -> Self {
        let gl = Gl::new(profile);
        // SAFETY: the context is current.
        let raw = unsafe { glow::Context::from_loader_function_cstr(address) };
        Self { device: open(&gl), raw, gl, profile, copies, padding: 0, open }
    }

    pub fn auto(self) -> Rig<Auto>
    where
        B: Into<Auto>,
    {
        let Self { device, raw, gl, profile, copies, padding, open } = self;
        Rig { device: device.into(), raw, gl, profile, copies, padding, open: Box::new(move |gl| open(gl).into()) }
    }

    pub fn is_es(&self) -> bool {
        self.profile == Profile::Es
    }

    /// Whether glium can create buffers of indirect draw commands in this context.
    pub fn has_draw_commands(&self) -> bool {
        !self.is_es() || glow::HasContext::supported_extensions(&self.raw).contains("GL_EXT_multi_draw_indirect")
    }

    /// Adds this context's `#version` line to a shader that is valid in both desktop GLSL and GLSL ES.
    pub fn glsl(&self, source: &str) -> String {
        let start = if self.is_es() { "310 es\nprecision highp float; precision highp int;" } else { "430" };
        format!("#version {start}\n{source}")
    }

    pub fn program(&self, vertex: &str, fragment: &str) -> glium::Program {
        glium::Program::from_source(&self.gl, &self.glsl(vertex), &self.glsl(fragment), None).unwrap()
    }

    /// The entries of [`TARGETS`] that this context supports.
    pub fn targets(&self) -> impl Iterator<Item = (Kind, [u32; 3], u32)> + Clone + use<B> {
        let is_es = self.is_es();
        TARGETS.into_iter().filter(move |&(kind, ..)| !is_es || kind != Kind::Rectangle)
    }

    pub fn make_current(&self) {
        glium::backend::Facade::get_context(&self.gl).flush();
    }

    /// Makes a backend of the same kind from a `RawContext`, without glium. It must be dropped before the rig.
    pub fn without_glium(&self) -> B {
        self.make_current();
        // SAFETY: the context is current, and outlives what tests make from it.
        (self.open)(&unsafe { RawContext::new(address) }.unwrap())
    }
}

pub fn cpu() -> Rig<Cpu> {
    Rig::new(Profile::Core, true, Box::new(|gl| Cpu::new(gl).unwrap()))
}

pub fn cpu_compatibility() -> Rig<Cpu> {
    Rig::new(Profile::Compatibility, true, Box::new(|gl| Cpu::new(gl).unwrap()))
}

pub fn cpu_es() -> Rig<Cpu> {
    Rig::new(Profile::Es, true, Box::new(|gl| Cpu::new(gl).unwrap()))
}

fn cuda(profile: Profile, transport: Transport, builder: CudaBuilder) -> Rig<Cuda> {
    let open = move |gl: &dyn GlContext| builder.clone().transport(transport).build(gl).unwrap();
    Rig::new(profile, transport == Transport::Staged, Box::new(open))
}

macro_rules! cuda_rigs {
    ($($name:ident: $profile:ident $transport:ident;)+) => {$(
        pub fn $name() -> Rig<Cuda> {
            cuda(Profile::$profile, Transport::$transport, Cuda::builder())
        }
    )+};
}

cuda_rigs! {
    direct: Core Direct;
    staged: Core Staged;
    direct_compatibility: Compatibility Direct;
    staged_compatibility: Compatibility Staged;
    direct_es: Es Direct;
    staged_es: Es Staged;
}

/// A rig with the direct transport, in which every buffer that is eligible gets its storage from CUDA.
pub fn cuda_storage() -> Rig<Cuda> {
    Rig { padding: (2 << 20) / 4, ..cuda(Profile::Core, Transport::Direct, Cuda::builder().storage_threshold(0)) }
}

/// Reads a buffer's contents through OpenGL. Unlike glium's `read`, it also works on OpenGL ES.
pub trait Contents<T> {
    fn contents(&self) -> Vec<T>;
}

impl<T: Copy> Contents<T> for Buffer<[T]> {
    fn contents(&self) -> Vec<T> {
        self.read().unwrap_or_else(|_| {
            // SAFETY: the failed `read` has made the context current.
            let gl = unsafe { glow::Context::from_loader_function_cstr(address) };
            let bytes = raw_gl::read_bytes(&gl, glium::GlObject::get_id(self), 0..self.get_size());
            // SAFETY: the tests' elements are numbers, though glium's tuples and commands are not `Pod`.
            bytes
                .chunks(size_of::<T>())
                .map(|element| unsafe { element.as_ptr().cast::<T>().read_unaligned() })
                .collect()
        })
    }
}

impl<T: Copy> Contents<T> for BufferSlice<'_, [T]> {
    fn contents(&self) -> Vec<T> {
        self.read().unwrap_or_else(|_| {
            let copy =
                Buffer::empty_array(self.get_context(), BufferType::ArrayBuffer, self.len(), BufferMode::Default)
                    .unwrap();
            self.copy_to(&copy).map(|()| copy.contents()).unwrap()
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Vertex {
    pub position: [f32; 2],
}
glium::implement_vertex!(Vertex, position);

/// The warnings and errors that `work` logs on this thread.
pub fn logged(work: impl FnOnce()) -> Vec<String> {
    thread_local!(static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });
    struct Recorder;
    impl log::Log for Recorder {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            LINES.with_borrow_mut(|lines| lines.push(record.args().to_string()));
        }
        fn flush(&self) {}
    }
    _ = log::set_logger(&Recorder);
    log::set_max_level(log::LevelFilter::Warn);
    LINES.take();
    work();
    LINES.take()
}

/// Fills a view through its native slice or address, as third-party code would, so that cugl cannot track the write.
pub fn fill_unseen(view: View<u32, ReadWrite, impl Backend>, value: u32) {
    match cugl::native(view).unwrap() {
        Natives::Cpu(mut view) => view.as_mut_slice().map(|words| words.fill(value)),
        // SAFETY: it is the view's own memory, which is used through nothing else meanwhile.
        Natives::Cuda(view) => unsafe { View::from_raw_parts(view.stream(), view.address(), view.len(), ReadWrite) }
            .and_then(|mut same| same.fill(value)),
    }
    .unwrap();
}
