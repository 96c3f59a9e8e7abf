//! The set-up that cugl and the baselines share: the contexts, the kernels, the draw, the timers and the result checks.

use std::ffi::{CStr, c_char, c_void};
use std::{rc::Rc, time::Instant};

use anyhow::{Context, Result, ensure};
use cugl::cust::event::{Event, EventFlags};
use cugl::cust::function::Function;
use cugl::cust::{launch, module::Module, stream::Stream};
use cugl::{Auto, Backend, Cuda, Headless, Shared};
use glium::backend::{Facade, glutin::SimpleWindowBuilder};
use glium::index::{IndicesSource, NoIndices, PrimitiveType};
use glium::{Program, Surface, Texture2d, VertexBuffer, uniform};

use crate::contexts;

pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;
pub const UHD: (u32, u32) = (3840, 2160);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Point {
    pub position: [f32; 2],
}
glium::implement_vertex!(Point, position);

pub type Points = VertexBuffer<Point>;

pub struct Rig {
    pub cuda: Cuda,
    /// The same backend as `cuda`.
    pub auto: Auto,
    pub gl: Rc<glium::backend::Context>,
    /// OpenGL without glium.
    pub raw: glow::Context,
    pub testing: &'static Module,
    /// The library's own doubling kernel, for the baselines to launch.
    pub double: Function<'static>,
    program: Program,
    target: Texture2d,
    blank: Texture2d,
}

impl Rig {
    pub fn headless() -> Result<Self> {
        let gl = Headless::new()?;
        Self::new(gl.get_context().clone(), |name| gl.get_proc_address(name))
    }

    pub fn es() -> Result<Self> {
        Self::new(contexts::Gl::new(contexts::Profile::Es).get_context().clone(), contexts::address)
    }

    /// Calls `work` with a rig in the window that glium makes by default.
    pub fn in_window(work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let events = glium::winit::event_loop::EventLoop::new()?;
        let (_window, display) = SimpleWindowBuilder::new().build(&events);
        // SAFETY: GLX's library runs only its own initialisers, and this is its function's signature.
        let (_glx, address) = unsafe {
            let glx = libloading::Library::new("libGL.so.1")?;
            let address = *glx.get::<extern "C" fn(*const c_char) -> *const c_void>(b"glXGetProcAddress")?;
            (glx, address)
        };
        work(&Self::new(display.get_context().clone(), |name| address(name.as_ptr()))?)
    }

    fn new(gl: Rc<glium::backend::Context>, loader: impl Fn(&CStr) -> *const c_void) -> Result<Self> {
        // SAFETY: the context is current.
        let raw = unsafe { glow::Context::from_loader_function_cstr(loader) };
        let auto = Auto::new(&gl)?;
        let cuda = auto.cuda().context("the benchmark needs an NVIDIA GPU")?.clone();
        let testing = Box::leak(Box::new(cuda.load_ptx(dev_kernels::TESTING)?));
        let double = cuda.load_ptx(include_str!(concat!(env!("OUT_DIR"), "/double.ptx")))?;
        let double = Box::leak(Box::new(double)).get_function("_Z15double_exponentN4cugl5SliceIjEE")?;

        let (version, size) = match glow::HasContext::version(&raw).is_embedded {
            true => ("#version 300 es\nprecision highp float;", "gl_PointSize = 1.0;"),
            false => ("#version 330", ""),
        };
        let vertex =
            format!("{version}\nin vec2 position; void main() {{ gl_Position = vec4(fract(position), 0, 1); {size} }}");
        let fragment =
            "uniform sampler2D image; out vec4 color; void main() { color = texelFetch(image, ivec2(0), 0); }";
        let program = Program::from_source(&gl, &vertex, &format!("{version}\n{fragment}"), None)?;
        let target = Texture2d::empty(&gl, 64, 64)?;
        let blank = Texture2d::empty(&gl, 1, 1)?;
        Ok(Self { cuda, auto, gl, raw, testing, double, program, target, blank })
    }

    /// A buffer in OpenGL's own memory.
    pub fn points(&self, bytes: usize) -> Result<Points> {
        Ok(Points::empty(&self.gl, bytes / size_of::<Point>())?)
    }

    pub fn shared_points(&self, bytes: usize) -> Result<Shared<Points, Cuda>> {
        Ok(self.cuda.share(self.points(bytes)?)?)
    }

    /// Draws 32 points. That costs almost nothing, but makes OpenGL use the buffer and the image after the unmap.
    pub fn draw(&self, points: &Points, image: Option<&Texture2d>) -> Result<()> {
        let first = points.slice(..32).expect("32 points");
        let uniforms = uniform! { image: image.unwrap_or(&self.blank) };
        Ok(self.target.as_surface().draw(
            first,
            NoIndices(PrimitiveType::Points),
            &self.program,
            &uniforms,
            &Default::default(),
        )?)
    }

    pub fn draw_indexed(&self, points: &Points, indices: IndicesSource) -> Result<()> {
        let uniforms = uniform! { image: &self.blank };
        Ok(self.target.as_surface().draw(points, indices, &self.program, &uniforms, &Default::default())?)
    }

    /// Waits for both OpenGL and CUDA.
    pub fn finish(&self) -> Result<()> {
        self.gl.get_context().finish();
        Ok(cugl::cust::context::CurrentContext::synchronize()?)
    }

    /// Wall-clock seconds for each of `count` frames, from an idle GPU to an idle GPU.
    pub fn wall_time(&self, count: u32, mut frame: impl FnMut() -> Result<()>) -> Result<f64> {
        self.finish()?;
        let start = Instant::now();
        (0..count).try_for_each(|_| frame())?;
        self.finish()?;
        Ok(start.elapsed().as_secs_f64() / f64::from(count))
    }

    /// Fills device memory with the floats of [`random_word`].
    ///
    /// # Safety
    /// The `bytes` at `address` are writable on `stream`.
    pub unsafe fn randomise(&self, stream: &Stream, address: u64, bytes: usize) -> Result<()> {
        let module = self.testing;
        // SAFETY: the caller vouches for the memory.
        Ok(unsafe { launch!(module.randomise<<<2048, 256, 0, stream>>>(address, bytes / 4)) }?)
    }
}

/// Seconds of the GPU's time for each of `count` runs of `work` on `stream`, after one that is not timed.
pub fn gpu_time(stream: &Stream, count: u32, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Event::new(EventFlags::DEFAULT)?;
    let end = Event::new(EventFlags::DEFAULT)?;
    work()?;
    start.record(stream)?;
    (0..count).try_for_each(|_| work())?;
    end.record(stream)?;
    end.synchronize()?;
    Ok(f64::from(end.elapsed_time_f32(&start)?) / 1e3 / f64::from(count))
}

/// What the `randomise` kernel writes at `index`.
pub fn random_word(index: usize) -> u32 {
    let x = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    0x3f80_0000 | ((x ^ x >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 41) as u32
}

/// The expected word at each index after `randomise` and `times` doublings. `times` must be less than 128.
pub fn doubled(times: u32) -> impl Fn(usize) -> u32 {
    move |index| random_word(index) + (times << 23)
}

/// Checks the start, middle and end of `len` words, which `read` fetches by range.
pub fn check(
    len: usize,
    expected: impl Fn(usize) -> u32,
    mut read: impl FnMut(std::ops::Range<usize>) -> Result<Vec<u32>>,
) -> Result<()> {
    for start in [0, (len / 2) & !1, len - 64] {
        let range = start..start + 64;
        let wrong = read(range.clone())?.into_iter().zip(range).find(|&(found, index)| found != expected(index));
        ensure!(wrong.is_none(), "a wrong value and its index, among {len} words: {wrong:x?}");
    }
    Ok(())
}

/// [`check`], as OpenGL sees a buffer. It is copied on the GPU first, as a direct read may move it to host memory.
pub fn check_points(rig: &Rig, points: &Points, expected: impl Fn(usize) -> u32) -> Result<()> {
    check(points.len() * 2, expected, |words| {
        let mut part = rig.points(words.len() * 4)?;
        points.slice(words.start / 2..words.end / 2).expect("in range").copy_to(&part)?;
        Ok(bytemuck::pod_collect_to_vec(&part.map_read()))
    })
}
