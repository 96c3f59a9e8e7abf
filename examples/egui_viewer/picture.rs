//! The picture, kept in two GL objects that cugl does not own: the app's buffer, and egui's texture.

use std::sync::Arc;

use anyhow::{Error, Result};
use cugl::{ArrayLayout, Auto, Backend, RawBuffer, RawImage, ReadWrite, Shared, Style, WriteDiscard};
use eframe::egui::TextureId;
use eframe::glow::{self, HasContext};

use crate::julia::{Kernels, Settings};

pub struct Picture {
    /// The mean colour of each pixel's samples so far.
    means: Shared<RawBuffer<[f32; 3]>>,
    /// The texture that egui draws.
    image: Shared<RawImage>,
    buffer: glow::Buffer,
    texture: glow::Texture,
    gl: Arc<glow::Context>,
    device: Auto,
    kernels: Kernels,
    style: Style,
    settings: Settings,
    pub id: TextureId,
    pub samples: u32,
}

impl Picture {
    pub fn new(gl: Arc<glow::Context>, device: &Auto, frame: &mut eframe::Frame) -> Result<Self> {
        // SAFETY: eframe keeps its context current while it calls the app.
        let buffer = unsafe { gl.create_buffer() }.map_err(Error::msg)?;
        // SAFETY: as above.
        let texture = unsafe { gl.create_texture() }.map_err(Error::msg)?;
        allocate(&gl, buffer, texture, [1, 1]);
        // SAFETY: egui draws only after `refine` has unmapped both objects, and they are unregistered before their
        // storage is replaced or deleted.
        let (means, image) = unsafe { (RawBuffer::new(buffer.0.get()), RawImage::texture(texture.0.get())) };
        Ok(Self {
            means: device.share(means)?,
            image: device.share(image)?,
            // From here on, egui owns the texture and will delete it.
            id: frame.register_native_glow_texture(texture),
            device: device.clone(),
            kernels: Kernels::load(device)?,
            style: Style::new(),
            settings: Settings::default(),
            samples: 0,
            buffer,
            texture,
            gl,
        })
    }

    /// Restarts the picture if the settings or the size have changed. The size is in pixels, and must not be zero.
    pub fn configure(&mut self, size: [u32; 2], settings: Settings) -> Result<()> {
        if self.image.size()[..2] != size {
            self.means.unregister()?;
            self.image.unregister()?;
            allocate(&self.gl, self.buffer, self.texture, size);
            self.means.reshare()?;
            self.image.reshare()?;
            self.samples = 0;
        }
        if self.settings != settings {
            self.settings = settings;
            self.samples = 0;
        }
        Ok(())
    }

    /// Adds a sample to each pixel, and writes the means to the texture.
    pub fn refine(&mut self) -> Result<()> {
        let [width, height, _] = self.image.size().map(|side| side as usize);
        let mut mapped = self.device.map((self.means.with(ReadWrite), self.image.with(WriteDiscard)))?;
        let (mut means, mut image) = mapped.view();
        self.kernels.refine(means.reborrow().with_shape([width, height])?, self.samples, self.settings)?;
        means.reinterpret::<f32>()?.show(ArrayLayout::interleaved(width, height, 3), &mut image, &self.style)?;
        mapped.unmap()?;
        self.samples += 1;
        Ok(())
    }

    /// Unregisters both objects, and deletes the buffer. Call this before egui deletes the texture.
    pub fn close(mut self) -> Result<()> {
        self.image.unregister()?;
        self.means.unregister()?;
        // SAFETY: the context is current, and the buffer is ours and no longer shared.
        unsafe { self.gl.delete_buffer(self.buffer) };
        Ok(())
    }
}

/// Allocates new storage for both objects.
fn allocate(gl: &glow::Context, buffer: glow::Buffer, texture: glow::Texture, size: [u32; 2]) {
    let [width, height] = size.map(|side| side as i32);
    let no_texels = glow::PixelUnpackData::Slice(None);
    // SAFETY: the context is current, neither object is mapped, and no host memory is passed.
    unsafe {
        gl.bind_buffer(glow::COPY_WRITE_BUFFER, Some(buffer));
        gl.buffer_data_size(glow::COPY_WRITE_BUFFER, width * height * size_of::<[f32; 3]>() as i32, glow::DYNAMIC_COPY);
        gl.bind_texture(glow::TEXTURE_2D, Some(texture));
        gl.tex_parameter_i32(glow::TEXTURE_2D, glow::TEXTURE_MIN_FILTER, glow::LINEAR as i32);
        let internal = glow::RGBA8 as i32;
        let format = glow::RGBA;
        let channel = glow::UNSIGNED_BYTE;
        gl.tex_image_2d(glow::TEXTURE_2D, 0, internal, width, height, 0, format, channel, no_texels);
    }
}
