//! Shows an array in a GTK 4 `GLArea` that uses OpenGL ES, through a texture that the app owns.
//!
//! Run it with `cargo run --manifest-path examples/gtk/Cargo.toml`.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::rc::Rc;

use anyhow::{Error, Result};
use cugl::{Auto, Backend, DeviceArray, RawContext, RawImage, Shared, Style, WriteDiscard};
use glow::HasContext;
use gtk4::prelude::*;
use gtk4::{GLArea, Window, glib};

const SIDE: i32 = 400;

/// Two rows of two RGB pixels.
const COLORS: [u8; 12] = [255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 0];

struct Painter {
    picture: Shared<RawImage>,
    colors: DeviceArray<u8>,
    framebuffer: glow::Framebuffer,
    gl: glow::Context,
}

impl Painter {
    /// Call this while the `GLArea`'s context is current.
    fn new() -> Result<Self> {
        // SAFETY: GTK creates its contexts with EGL, so it keeps the library loaded. This is the function's signature.
        let address = unsafe {
            *libloading::Library::new("libEGL.so.1")?
                .get::<extern "C" fn(*const c_char) -> *const c_void>(b"eglGetProcAddress")?
        };
        let loader = |name: &CStr| address(name.as_ptr());
        // SAFETY: the context is current, and the painter is dropped before it.
        unsafe {
            let gl = glow::Context::from_loader_function_cstr(loader);
            let device = Auto::new(&RawContext::new(loader)?)?;
            println!("{device}, with {}", gl.get_parameter_string(glow::VERSION));
            let texture = gl.create_texture().map_err(Error::msg)?;
            let framebuffer = gl.create_framebuffer().map_err(Error::msg)?;
            gl.bind_texture(glow::TEXTURE_2D, Some(texture));
            gl.tex_storage_2d(glow::TEXTURE_2D, 1, glow::RGBA8, SIDE, SIDE);
            gl.bind_framebuffer(glow::READ_FRAMEBUFFER, Some(framebuffer));
            gl.framebuffer_texture_2d(
                glow::READ_FRAMEBUFFER,
                glow::COLOR_ATTACHMENT0,
                glow::TEXTURE_2D,
                Some(texture),
                0,
            );

            let mut colors = device.array(COLORS.len())?;
            colors.view().copy_from_slice(&COLORS)?;
            Ok(Self { picture: device.share(RawImage::texture(texture.0.get()))?, colors, framebuffer, gl })
        }
    }

    /// Writes the colours to the texture, and stretches the texture over the area.
    fn paint(&mut self, [width, height]: [i32; 2]) -> Result<()> {
        let mut mapped = self.picture.map(WriteDiscard)?;
        self.colors.view().show([2, 2, 3], &mut mapped.view(), &Style::new().flip_vertically(true))?;
        mapped.unmap()?;
        // SAFETY: the context is current, and GTK has bound the area's framebuffer for drawing.
        unsafe {
            self.gl.bind_framebuffer(glow::READ_FRAMEBUFFER, Some(self.framebuffer));
            self.gl.blit_framebuffer(0, 0, SIDE, SIDE, 0, 0, width, height, glow::COLOR_BUFFER_BIT, glow::NEAREST);
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    gtk4::init()?;
    let area = GLArea::builder().use_es(true).build();
    let painter = Rc::new(RefCell::new(None));
    area.connect_realize(glib::clone!(
        #[strong]
        painter,
        move |area| {
            area.make_current();
            painter.replace(Painter::new().inspect_err(|error| eprintln!("{error}")).ok());
        }
    ));
    area.connect_render(glib::clone!(
        #[strong]
        painter,
        move |area, _| {
            let size = [area.width(), area.height()].map(|side| side * area.scale_factor());
            if let Some(Err(error)) = painter.borrow_mut().as_mut().map(|painter| painter.paint(size)) {
                eprintln!("{error}");
            }
            glib::Propagation::Stop
        }
    ));
    area.connect_unrealize(move |area| {
        area.make_current();
        painter.take();
    });

    Window::builder().title("cugl").default_width(SIDE).default_height(SIDE).child(&area).build().present();
    while Window::toplevels().n_items() > 0 {
        glib::MainContext::default().iteration(true);
    }
    Ok(())
}
