//! Makes, writes and reads GL objects through glow, sharing no code with the library.
//!
//! Every function expects the context to be current, and leaves its bindings as they were.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::{num::NonZeroU32, ops::Range};

use cugl::Format;
use cugl::resource::Kind;
use glow::*;

/// Looks up a format's `internalformat`, `format` and `type` arguments by its name.
pub fn enums(format: Format) -> (u32, u32, u32) {
    macro_rules! table {
        ($($scalar:ident: $one:ident $two:ident $four:ident;)+) => {
            [$(
                (stringify!($one), $one, 0, $scalar),
                (stringify!($two), $two, 1, $scalar),
                (stringify!($four), $four, 2, $scalar)
            ),+]
        };
    }
    let table = table! {
        UNSIGNED_BYTE: R8 RG8 RGBA8; UNSIGNED_BYTE: R8 RG8 SRGB8_ALPHA8; UNSIGNED_SHORT: R16 RG16 RGBA16;
        HALF_FLOAT: R16F RG16F RGBA16F; FLOAT: R32F RG32F RGBA32F;
        BYTE: R8I RG8I RGBA8I; SHORT: R16I RG16I RGBA16I; INT: R32I RG32I RGBA32I;
        UNSIGNED_BYTE: R8UI RG8UI RGBA8UI; UNSIGNED_SHORT: R16UI RG16UI RGBA16UI; UNSIGNED_INT: R32UI RG32UI RGBA32UI;
    };
    let (name, internal, layout, scalar) = table.into_iter().find(|row| row.0 == format.to_string()).unwrap();
    let layouts = if name.ends_with('I') { [RED_INTEGER, RG_INTEGER, RGBA_INTEGER] } else { [RED, RG, RGBA] };
    (internal, layouts[layout], scalar)
}

pub fn targets(kind: Kind) -> (u32, u32) {
    match kind {
        Kind::Texture2d => (TEXTURE_2D, TEXTURE_BINDING_2D),
        Kind::Texture2dArray => (TEXTURE_2D_ARRAY, TEXTURE_BINDING_2D_ARRAY),
        Kind::Texture3d => (TEXTURE_3D, TEXTURE_BINDING_3D),
        Kind::Cubemap => (TEXTURE_CUBE_MAP, TEXTURE_BINDING_CUBE_MAP),
        Kind::Rectangle => (TEXTURE_RECTANGLE, TEXTURE_BINDING_RECTANGLE),
        _ => unreachable!(),
    }
}

fn name(name: u32) -> NonZeroU32 {
    NonZeroU32::new(name).unwrap()
}

/// Runs `work` with the texture bound and pixels packed tightly.
pub fn with_texture<R>(gl: &Context, kind: Kind, texture: u32, work: impl FnOnce(u32) -> R) -> R {
    let (target, binding) = targets(kind);
    unsafe {
        let found = (
            gl.get_parameter_texture(binding),
            [PACK_ALIGNMENT, UNPACK_ALIGNMENT].map(|it| (it, gl.get_parameter_i32(it))),
        );
        gl.bind_texture(target, Some(NativeTexture(name(texture))));
        found.1.iter().for_each(|&(parameter, _)| gl.pixel_store_i32(parameter, 1));
        let result = work(target);
        gl.bind_texture(target, found.0);
        found.1.iter().for_each(|&(parameter, value)| gl.pixel_store_i32(parameter, value));
        assert_eq!(gl.get_error(), NO_ERROR);
        result
    }
}

/// A texture with no storage.
pub fn texture(gl: &Context, kind: Kind) -> u32 {
    let texture = unsafe { gl.create_texture() }.unwrap().0.get();
    with_texture(gl, kind, texture, |_| texture)
}

#[derive(Clone, Copy, Debug)]
pub struct Picture {
    pub name: u32,
    pub kind: Kind,
    pub format: Format,
    pub size: [u32; 3],
}

impl Picture {
    pub fn new(gl: &Context, kind: Kind, format: Format, size: [u32; 3], levels: u32) -> Self {
        Self::stored_as(gl, enums(format).0, kind, format, size, levels)
    }

    /// Creates immutable storage in any `internal` format. Its texels are read and written with the size of those of
    /// `format`.
    pub fn stored_as(gl: &Context, internal: u32, kind: Kind, format: Format, size: [u32; 3], levels: u32) -> Self {
        let [width, height, depth] = size.map(|side| side as i32);
        let name = unsafe {
            if kind == Kind::Renderbuffer {
                let renderbuffer = gl.create_renderbuffer().unwrap();
                gl.bind_renderbuffer(RENDERBUFFER, Some(renderbuffer));
                gl.renderbuffer_storage(RENDERBUFFER, internal, width, height);
                gl.bind_renderbuffer(RENDERBUFFER, None);
                renderbuffer.0.get()
            } else {
                let texture = gl.create_texture().unwrap().0.get();
                with_texture(gl, kind, texture, |target| {
                    match kind {
                        Kind::Texture2dArray | Kind::Texture3d => {
                            gl.tex_storage_3d(target, levels as i32, internal, width, height, depth)
                        }
                        _ => gl.tex_storage_2d(target, levels as i32, internal, width, height),
                    }
                    [TEXTURE_MIN_FILTER, TEXTURE_MAG_FILTER]
                        .into_iter()
                        .for_each(|filter| gl.tex_parameter_i32(target, filter, NEAREST as i32));
                });
                texture
            }
        };
        Self { name, kind, format, size }
    }

    /// A texture from `glTexImage*`, with OpenGL's default parameters.
    pub fn mutable(
        gl: &Context,
        enums: (u32, u32, u32),
        kind: Kind,
        format: Format,
        size: [u32; 3],
        levels: u32,
    ) -> Self {
        let picture = Self { name: texture(gl, kind), kind, format, size };
        for level in 0..levels {
            let faces = if kind == Kind::Cubemap { 6 } else { 1 };
            (0..faces).for_each(|face| picture.specify(gl, enums, level, face, picture.size_at(level)));
        }
        picture
    }

    pub fn specify(
        &self,
        gl: &Context,
        (internal, layout, scalar): (u32, u32, u32),
        level: u32,
        face: u32,
        size: [u32; 3],
    ) {
        let [w, h, d] = size.map(|side| side as i32);
        let level = level as i32;
        let internal = internal as i32;
        let nothing = PixelUnpackData::Slice(None);
        with_texture(gl, self.kind, self.name, |target| unsafe {
            match self.kind {
                Kind::Texture2dArray | Kind::Texture3d => {
                    gl.tex_image_3d(target, level, internal, w, h, d, 0, layout, scalar, nothing)
                }
                Kind::Cubemap => gl.tex_image_2d(
                    TEXTURE_CUBE_MAP_POSITIVE_X + face,
                    level,
                    internal,
                    w,
                    h,
                    0,
                    layout,
                    scalar,
                    nothing,
                ),
                _ => gl.tex_image_2d(target, level, internal, w, h, 0, layout, scalar, nothing),
            }
        });
    }

    pub fn size_at(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|side| (side >> level).max(1));
        [width, height, if self.kind == Kind::Texture3d { depth } else { self.size[2] }]
    }

    pub fn bytes_at(&self, level: u32) -> usize {
        self.size_at(level).iter().product::<u32>() as usize * self.format.texel_bytes()
    }

    pub fn copy_to(&self, gl: &Context, other: &Self) {
        let [from, to] = [self, other].map(|it| if it.kind == Kind::Renderbuffer { RENDERBUFFER } else { TEXTURE_2D });
        let [source, target] = [self, other].map(|it| NativeTexture(name(it.name)));
        let [width, height, _] = self.size;
        unsafe {
            gl.copy_image_sub_data(source, from, 0, 0, 0, 0, target, to, 0, 0, 0, 0, width as i32, height as i32, 1)
        };
    }

    fn staging(&self, gl: &Context, internal: u32) -> Self {
        Self::stored_as(gl, internal, Kind::Texture2d, self.format, self.size, 1)
    }

    pub fn write(&self, gl: &Context, level: u32, bytes: &[u8]) {
        self.write_as(gl, enums(self.format), level, bytes);
    }

    pub fn write_as(&self, gl: &Context, enums: (u32, u32, u32), level: u32, bytes: &[u8]) {
        assert_eq!(bytes.len(), self.bytes_at(level));
        if self.kind == Kind::Renderbuffer {
            let staging = self.staging(gl, enums.0);
            staging.write_as(gl, enums, level, bytes);
            staging.copy_to(gl, self);
            return staging.delete(gl);
        }
        let (_, layout, scalar) = enums;
        let [w, h, d] = self.size_at(level).map(|side| side as i32);
        let level = level as i32;
        let data = |bytes| PixelUnpackData::Slice(Some(bytes));
        with_texture(gl, self.kind, self.name, |target| unsafe {
            match self.kind {
                Kind::Texture2dArray | Kind::Texture3d => {
                    gl.tex_sub_image_3d(target, level, 0, 0, 0, w, h, d, layout, scalar, data(bytes))
                }
                Kind::Cubemap => {
                    (TEXTURE_CUBE_MAP_POSITIVE_X..).zip(bytes.chunks(bytes.len() / 6)).for_each(|(face, bytes)| {
                        gl.tex_sub_image_2d(face, level, 0, 0, w, h, layout, scalar, data(bytes));
                    })
                }
                _ => gl.tex_sub_image_2d(target, level, 0, 0, w, h, layout, scalar, data(bytes)),
            }
        });
    }

    pub fn read(&self, gl: &Context, level: u32) -> Vec<u8> {
        self.read_as(gl, enums(self.format), level)
    }

    pub fn read_as(&self, gl: &Context, enums: (u32, u32, u32), level: u32) -> Vec<u8> {
        if self.kind == Kind::Renderbuffer {
            let staging = self.staging(gl, enums.0);
            self.copy_to(gl, &staging);
            let bytes = staging.read_as(gl, enums, level);
            staging.delete(gl);
            return bytes;
        }
        let (_, layout, scalar) = enums;
        let mut bytes = vec![0; self.bytes_at(level)];
        if gl.version().is_embedded {
            self.read_pixels(gl, enums, level, &mut bytes);
            return bytes;
        }
        with_texture(gl, self.kind, self.name, |target| {
            let (first, parts) =
                if self.kind == Kind::Cubemap { (TEXTURE_CUBE_MAP_POSITIVE_X, 6) } else { (target, 1) };
            for (target, part) in (first..).zip(bytes.chunks_mut(self.bytes_at(level) / parts)) {
                unsafe { gl.get_tex_image(target, level as i32, layout, scalar, PixelPackData::Slice(Some(part))) };
            }
        });
        bytes
    }

    /// Reads each layer through a framebuffer, which is the only way on ES. Mesa and NVIDIA allow that for depth too.
    fn read_pixels(&self, gl: &Context, (internal, layout, scalar): (u32, u32, u32), level: u32, bytes: &mut [u8]) {
        let [w, h, d] = self.size_at(level).map(|side| side as i32);
        let level = level as i32;
        let texture = NativeTexture(name(self.name));
        let layer_bytes = bytes.len() / d as usize;
        let point = match layout {
            DEPTH_COMPONENT => DEPTH_ATTACHMENT,
            DEPTH_STENCIL => DEPTH_STENCIL_ATTACHMENT,
            _ => COLOR_ATTACHMENT0,
        };
        // These formats are not renderable, or are converted when read, so they are first copied to an integer texture.
        let words = matches!(internal, RG16 | RGB9_E5 | RGBA8_SNORM | R11F_G11F_B10F)
            .then(|| Self::new(gl, Kind::Texture2d, Format::R32Ui, [w as u32, h as u32, 1], 1));
        with_texture(gl, self.kind, self.name, |target| unsafe {
            let found = [(READ_FRAMEBUFFER, READ_FRAMEBUFFER_BINDING), (DRAW_FRAMEBUFFER, DRAW_FRAMEBUFFER_BINDING)]
                .map(|(target, binding)| (target, gl.get_parameter_framebuffer(binding)));
            let framebuffer = gl.create_framebuffer().unwrap();
            let parameters =
                [TEXTURE_BASE_LEVEL, TEXTURE_MAX_LEVEL].map(|it| (it, gl.get_tex_parameter_i32(target, it)));
            let mut is_changed = false;
            // Bind it for drawing too: until then, NVIDIA's driver waits for the GPU at each row or pixel that it
            // reads.
            gl.bind_framebuffer(FRAMEBUFFER, Some(framebuffer));
            for (z, layer) in (0..).zip(bytes.chunks_mut(layer_bytes)) {
                let flat = |target| gl.framebuffer_texture_2d(READ_FRAMEBUFFER, point, target, Some(texture), level);
                match self.kind {
                    Kind::Texture2d => flat(target),
                    Kind::Cubemap => flat(TEXTURE_CUBE_MAP_POSITIVE_X + z as u32),
                    _ => gl.framebuffer_texture_layer(READ_FRAMEBUFFER, point, Some(texture), level, z),
                }
                // Only a complete texture's levels can be attached or copied. The range of levels is narrowed only if
                // necessary, because it cannot change while CUDA has the texture registered.
                let is_mutable = gl.get_tex_parameter_i32(target, TEXTURE_IMMUTABLE_FORMAT) == 0;
                if is_mutable
                    && (words.is_some() || gl.check_framebuffer_status(READ_FRAMEBUFFER) != FRAMEBUFFER_COMPLETE)
                {
                    parameters.iter().for_each(|&(parameter, _)| gl.tex_parameter_i32(target, parameter, level));
                    is_changed = true;
                }
                if let Some(words) = words {
                    let to = NativeTexture(name(words.name));
                    gl.copy_image_sub_data(texture, target, level, 0, 0, z, to, TEXTURE_2D, 0, 0, 0, 0, w, h, 1);
                    layer.copy_from_slice(&words.read(gl, 0));
                    continue;
                }
                gl.read_pixels(0, 0, w, h, layout, scalar, PixelPackData::Slice(Some(layer)));
            }
            found.into_iter().for_each(|(target, framebuffer)| gl.bind_framebuffer(target, framebuffer));
            gl.delete_framebuffer(framebuffer);
            parameters
                .iter()
                .filter(|_| is_changed)
                .for_each(|&(parameter, value)| gl.tex_parameter_i32(target, parameter, value));
        });
        words.into_iter().for_each(|words| words.delete(gl));
    }

    pub fn delete(self, gl: &Context) {
        match self.kind {
            Kind::Renderbuffer => unsafe { gl.delete_renderbuffer(NativeRenderbuffer(name(self.name))) },
            _ => unsafe { gl.delete_texture(NativeTexture(name(self.name))) },
        }
    }

    pub fn raw(&self) -> cugl::RawImage {
        unsafe {
            if self.kind == Kind::Renderbuffer {
                cugl::RawImage::renderbuffer(self.name)
            } else {
                cugl::RawImage::texture(self.name)
            }
        }
    }
}

/// Gives a 2D texture new, mutable storage, as egui does.
pub fn respecify(gl: &Context, texture: u32, internal: u32, [width, height]: [i32; 2]) {
    let layout = if internal == DEPTH_COMPONENT24 { DEPTH_COMPONENT } else { RGBA };
    with_texture(gl, Kind::Texture2d, texture, |target| unsafe {
        gl.tex_image_2d(
            target,
            0,
            internal as i32,
            width,
            height,
            0,
            layout,
            UNSIGNED_BYTE,
            PixelUnpackData::Slice(None),
        );
    });
}

fn with_buffer<R>(gl: &Context, buffer: u32, work: impl FnOnce(u32) -> R) -> R {
    unsafe {
        let found = gl.get_parameter_buffer(COPY_READ_BUFFER_BINDING);
        gl.bind_buffer(COPY_READ_BUFFER, Some(NativeBuffer(name(buffer))));
        let result = work(COPY_READ_BUFFER);
        gl.bind_buffer(COPY_READ_BUFFER, found);
        result
    }
}

/// A buffer with no storage.
pub fn buffer(gl: &Context) -> u32 {
    let buffer = unsafe { gl.create_buffer() }.unwrap().0.get();
    with_buffer(gl, buffer, |_| buffer)
}

pub fn buffer_data(gl: &Context, buffer: u32, values: &[u32]) {
    with_buffer(gl, buffer, |target| unsafe {
        gl.buffer_data_u8_slice(target, bytemuck::cast_slice(values), DYNAMIC_DRAW)
    });
}

/// Reads a buffer through `glMapBufferRange`, where glium uses `glGetBufferSubData`.
pub fn read_buffer(gl: &Context, buffer: u32, words: Range<usize>) -> Vec<u32> {
    bytemuck::pod_collect_to_vec(&map(gl, buffer, 4 * words.start..4 * words.end))
}

fn map(gl: &Context, buffer: u32, bytes: Range<usize>) -> Vec<u8> {
    with_buffer(gl, buffer, |target| unsafe {
        let start = gl.map_buffer_range(target, bytes.start as i32, bytes.len() as i32, MAP_READ_BIT);
        assert!(!start.is_null());
        let values = std::slice::from_raw_parts(start, bytes.len()).to_vec();
        gl.unmap_buffer(target);
        values
    })
}

/// Reads a buffer through a copy, which works even if the buffer cannot be mapped.
pub fn read_bytes(gl: &Context, from: u32, bytes: Range<usize>) -> Vec<u8> {
    if bytes.is_empty() {
        return Vec::new();
    }
    let (copy, len) = (buffer(gl), bytes.len() as i32);
    unsafe {
        let found = gl.get_parameter_buffer(COPY_WRITE_BUFFER_BINDING);
        gl.bind_buffer(COPY_WRITE_BUFFER, Some(NativeBuffer(name(copy))));
        gl.buffer_data_size(COPY_WRITE_BUFFER, len, STREAM_READ);
        with_buffer(gl, from, |target| gl.copy_buffer_sub_data(target, COPY_WRITE_BUFFER, bytes.start as i32, 0, len));
        gl.bind_buffer(COPY_WRITE_BUFFER, found);
    }
    let values = map(gl, copy, 0..bytes.len());
    delete_buffer(gl, copy);
    values
}

pub fn delete_buffer(gl: &Context, buffer: u32) {
    unsafe { gl.delete_buffer(NativeBuffer(name(buffer))) };
}

/// The targets to test, each with an odd size and a number of mip levels.
pub const TARGETS: [(Kind, [u32; 3], u32); 7] = [
    (Kind::Texture2d, [37, 5, 1], 6),
    (Kind::Texture2d, [1, 1, 1], 1),
    (Kind::Texture2dArray, [7, 9, 3], 2),
    (Kind::Texture3d, [3, 11, 5], 4),
    (Kind::Cubemap, [5, 5, 6], 3),
    (Kind::Rectangle, [13, 3, 1], 1),
    (Kind::Renderbuffer, [9, 7, 1], 1),
];

/// Random bytes for texels. For float formats they form normal numbers, even after 1 is added to each byte, so OpenGL
/// does not flush or canonicalise them.
pub fn noise(rng: &mut fastrand::Rng, format: Format, len: usize) -> Vec<u8> {
    let range = if format.to_string().ends_with('F') { 0x04..=0x70 } else { 0..=0xff };
    (0..len).map(|_| rng.u8(range.clone())).collect()
}
