//! A GL context with a backend on it, and other things that many tests need.

use std::cell::RefCell;

use cugl::{Backend, Cpu, Headless, RawContext};
#[cfg(feature = "cuda")]
use cugl::{Cuda, CudaBuilder, Transport};

pub struct Rig<B> {
    pub device: B,
    /// OpenGL without glium or cugl, to check on both.
    pub raw: glow::Context,
    pub gl: Headless,
    /// Whether the backend works on a copy of each object.
    pub copies: bool,
    /// How many words a buffer needs, beyond those that a test uses, to get the storage under test.
    pub padding: usize,
    /// Makes another backend of the same kind.
    pub open: Box<dyn Fn(&Headless) -> B>,
    open_raw: Box<dyn Fn(&RawContext) -> B>,
}

impl<B: Backend> Rig<B> {
    fn new(copies: bool, open: Box<dyn Fn(&Headless) -> B>, open_raw: Box<dyn Fn(&RawContext) -> B>) -> Self {
        let gl = Headless::new().unwrap();
        // SAFETY: the context is current.
        let raw = unsafe { glow::Context::from_loader_function_cstr(|name| gl.get_proc_address(name)) };
        Self { device: open(&gl), raw, gl, copies, padding: 0, open, open_raw }
    }

    pub fn make_current(&self) {
        glium::backend::Facade::get_context(&self.gl).flush();
    }

    /// A backend of the same kind that knows the context only by its loader. It must be dropped before the rig.
    pub fn without_glium(&self) -> B {
        self.make_current();
        // SAFETY: the context is current, and outlives what tests make from it.
        (self.open_raw)(&unsafe { RawContext::new(|name| self.gl.get_proc_address(name)) }.unwrap())
    }
}

pub fn cpu() -> Rig<Cpu> {
    Rig::new(true, Box::new(|gl| Cpu::new(gl).unwrap()), Box::new(|gl| Cpu::new(gl).unwrap()))
}

#[cfg(feature = "cuda")]
fn cuda(transport: Transport, builder: CudaBuilder) -> Rig<Cuda> {
    let builder = builder.transport(transport);
    let twin = builder.clone();
    let open = Box::new(move |gl: &Headless| builder.clone().build(gl).unwrap());
    Rig::new(transport == Transport::Staged, open, Box::new(move |gl| twin.clone().build(gl).unwrap()))
}

#[cfg(feature = "cuda")]
pub fn direct() -> Rig<Cuda> {
    cuda(Transport::Direct, Cuda::builder())
}

/// Direct, with every buffer that can be in memory from CUDA.
#[cfg(feature = "cuda")]
pub fn cuda_storage() -> Rig<Cuda> {
    Rig { padding: (2 << 20) / 4, ..cuda(Transport::Direct, Cuda::builder().storage_threshold(0)) }
}

#[cfg(feature = "cuda")]
pub fn staged() -> Rig<Cuda> {
    cuda(Transport::Staged, Cuda::builder())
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
