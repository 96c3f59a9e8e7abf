//! A viewer for 3D Gaussian Splatting scenes. Pass it a `.ply` file, or it generates a scene. Drag to turn the scene,
//! scroll to zoom, and press P to print where the time goes.
//!
//! This example is a whole renderer: kernels, sorts and a prefix sum whose sizes only the device knows, OpenGL's depth
//! buffer as an input, and a `Profiler`.

#![forbid(unsafe_code)]

pub mod garden;
mod hoop;
pub mod model;
mod orbit;
pub mod ply;
pub mod renderer;

use std::path::Path;

use anyhow::Result;
use common::pass::{Pass, smooth};
use common::{Gl, Input, Scene};
use cugl::{Auto, Backend, Error, Format, ImageView, Profiler, ReadOnly, Shared, Twin, WriteDiscard};
use glium::{Surface, Texture2d, framebuffer::SimpleFrameBuffer, texture::DepthTexture2d, uniform};
use renderer::{Camera, Renderer};

const COMBINE: &str = "
    uniform sampler2D splats, mesh;
    vec3 shade(vec2 at) { return texture(splats, at).rgb + texture(splats, at).a * texture(mesh, at).rgb; }";

pub struct Splats {
    pub renderer: Renderer,
    pub orbit: orbit::Orbit,
    /// The scene turns by itself until the user turns it.
    is_turning: bool,
    hoop: hoop::Hoop,
    mesh: Shared<Texture2d>,
    pub mesh_depth: Shared<Twin<DepthTexture2d>>,
    /// The splats' light in RGB, and their transmittance in alpha.
    pub picture: Shared<Texture2d>,
    combine: Pass,
    pub profiler: Option<Profiler>,
    device: Auto,
    gl: Gl,
}

impl Splats {
    pub fn showing(gl: &Gl, device: &Auto, model: &model::Model) -> Result<Self> {
        let orbit = orbit::Orbit::new(model.middle_and_radius());
        Ok(Self {
            renderer: Renderer::new(device, model)?,
            hoop: hoop::Hoop::new(gl, orbit.middle, orbit.radius)?,
            orbit,
            is_turning: true,
            mesh: device.texture(Format::Rgba8, (0, 0))?,
            mesh_depth: device.share(Twin(DepthTexture2d::empty(gl, 0, 0)?))?,
            picture: device.texture(Format::Rgba8, (0, 0))?,
            combine: Pass::new(gl, COMBINE)?,
            profiler: Some(Profiler::new(device)),
            device: device.clone(),
            gl: gl.clone(),
        })
    }

    /// Maps the images, and calls `render` to draw the splats into the picture.
    pub fn with_images<T, E: From<Error>>(
        &mut self,
        render: impl FnOnce(&mut Renderer, Camera, ImageView<ReadOnly>, ImageView<WriteDiscard>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (camera, _) = self.orbit.camera(self.picture.gl().dimensions());
        let mut mapped = self.device.map((self.mesh_depth.with(ReadOnly), self.picture.with(WriteDiscard)))?;
        let (mesh_depth, picture) = mapped.view();
        let rendered = render(&mut self.renderer, camera, mesh_depth, picture)?;
        mapped.unmap()?;
        Ok(rendered)
    }
}

impl Scene for Splats {
    const NAME: &str = "splats";
    const FRAMES: u64 = 10;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        Self::showing(gl, device, &garden::generate(if device.cuda().is_some() { 1_000_000 } else { 30_000 }))
    }

    fn open(gl: &Gl, device: &Auto, file: &Path) -> Result<Self> {
        Self::showing(gl, device, &ply::open(file)?)
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        if self.is_turning {
            self.orbit.turn(0.2 * seconds, 0.0);
        }
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let size = target.get_dimensions();
        let is_new_size = self.picture.gl().dimensions() != size;
        self.mesh.resize_discard(size)?;
        self.mesh_depth.resize_discard(size)?;
        self.picture.resize_discard(size)?;
        let mut framebuffer = SimpleFrameBuffer::with_depth_buffer(&self.gl, self.mesh.gl(), self.mesh_depth.gl())?;
        self.hoop.draw(&mut framebuffer, self.orbit.camera(size).1)?;
        loop {
            // At a new size the entries are unlikely to fit, so that frame waits to find out. No other frame waits.
            let rendered = self.with_images(Renderer::render);
            match rendered.and_then(|()| if is_new_size { self.device.synchronize() } else { Ok(()) }) {
                Err(Error::Overflow { wanted, .. }) => self.renderer.reserve(wanted)?,
                outcome => break outcome?,
            }
        }
        self.combine.draw(target, &uniform! { splats: smooth(self.picture.gl()), mesh: smooth(self.mesh.gl()) })
    }

    fn input(&mut self, input: Input) {
        match (input, &self.profiler) {
            (Input::Drag([right, up]), _) => {
                self.is_turning = false;
                self.orbit.turn(2.0 * right, 2.0 * up);
            }
            (Input::Scroll(lines), _) => self.orbit.zoom(1.1f32.powf(lines)),
            (Input::Key("p" | "P"), Some(profiler)) => println!("{}\n", profiler.take()),
            _ => {}
        }
    }

    fn status(&self) -> String {
        format!("{} splats of degree {}", self.renderer.splats.len(), self.renderer.degree)
    }
}

fn main() -> Result<()> {
    common::run::<Splats>()
}
