//! A picture in GL objects that cugl does not own: a buffer of ours, and a texture of egui's.

use std::sync::Arc;

use anyhow::{Error, Result};
use cugl::{ArrayLayout, Auto, Backend, RawBuffer, RawImage, ReadWrite, Shared, Style, WriteDiscard};
use eframe::egui::TextureId;
use eframe::glow::{self, HasContext};

use crate::julia::{Kernels, Settings};

pub struct Picture {
    means: Shared<RawBuffer<[f32; 3]>>,
    image: Shared<RawImage>,
    buffer: glow::Buffer,
    texture: glow::Texture,
    gl: Arc<glow::Context>,
    device: Auto,
    julia: Kernels,
    style: Style,
    settings: Settings,
    pub id: TextureId,
    pub samples: u32,
}

impl Picture {
    pub fn new(gl: Arc<glow::Context>, device: &Auto, frame: &mut eframe::Frame) -> Result<Self> {
        // SAFETY: eframe keeps its context current while it calls the app.
        let (buffer, texture) = unsafe { (gl.create_buffer(), gl.create_texture()) };
        let (buffer, texture) = (buffer.map_err(Error::msg)?, texture.map_err(Error::msg)?);
        allocate(&gl, buffer, texture, [1, 1]);
        // SAFETY: egui draws only after `refine` has unmapped both, and `follow` shares them again.
        let (means, image) = unsafe { (RawBuffer::new(buffer.0.get()), RawImage::texture(texture.0.get())) };
        Ok(Self {
            means: device.share(means)?,
            image: device.share(image)?,
            // From here on the texture is egui's to delete.
            id: frame.register_native_glow_texture(texture),
            device: device.clone(),
            julia: Kernels::load(device)?,
            style: Style::new(),
            settings: Settings::default(),
            samples: 0,
            buffer,
            texture,
            gl,
        })
    }

    /// Starts again if the settings or the size in pixels, which is not zero, have changed.
    pub fn follow(&mut self, size: [u32; 2], settings: Settings) -> Result<()> {
        if self.image.size()[..2] != size {
            self.means.unregister()?;
            self.image.unregister()?;
            allocate(&self.gl, self.buffer, self.texture, size);
            self.means.reshare()?;
            self.image.reshare()?;
            self.samples = 0;
        }
        if self.settings != settings {
            (self.settings, self.samples) = (settings, 0);
        }
        Ok(())
    }

    /// Adds a sample to each pixel.
    pub fn refine(&mut self) -> Result<()> {
        let [width, height, _] = self.image.size().map(|side| side as usize);
        let mut mapped = self.device.map((self.means.with(ReadWrite), self.image.with(WriteDiscard)))?;
        let (mut means, mut image) = mapped.view();
        self.julia.refine(means.reborrow().with_shape([width, height])?, self.samples, self.settings)?;
        means.reinterpret::<f32>()?.show(ArrayLayout::interleaved(width, height, 3), &mut image, &self.style)?;
        mapped.unmap()?;
        self.samples += 1;
        Ok(())
    }

    /// Must come before egui deletes the texture.
    pub fn close(mut self) -> Result<()> {
        self.image.unregister()?;
        self.means.unregister()?;
        // SAFETY: the context is current, and the buffer is ours and no longer shared.
        unsafe { self.gl.delete_buffer(self.buffer) };
        Ok(())
    }
}

/// Gives both objects new storage.
fn allocate(gl: &glow::Context, buffer: glow::Buffer, texture: glow::Texture, size: [u32; 2]) {
    let [width, height] = size.map(|side| side as i32);
    let no_texels = glow::PixelUnpackData::Slice(None);
    // SAFETY: the context is current, neither object is mapped, and no host memory is passed.
    unsafe {
        gl.bind_buffer(glow::COPY_WRITE_BUFFER, Some(buffer));
        gl.buffer_data_size(glow::COPY_WRITE_BUFFER, width * height * size_of::<[f32; 3]>() as i32, glow::DYNAMIC_COPY);
        gl.bind_texture(glow::TEXTURE_2D, Some(texture));
        gl.tex_parameter_i32(glow::TEXTURE_2D, glow::TEXTURE_MIN_FILTER, glow::LINEAR as i32);
        let (internal, format, channel) = (glow::RGBA8 as i32, glow::RGBA, glow::UNSIGNED_BYTE);
        gl.tex_image_2d(glow::TEXTURE_2D, 0, internal, width, height, 0, format, channel, no_texels);
    }
}
