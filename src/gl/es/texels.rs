//! Pixel transfers of any format on ES, which has no `glGetTexImage`.
//!
//! A shareable format is read bit for bit: it is copied to a renderable texture with the same texel size, which
//! `glReadPixels` can read. Any other format is sampled by a compute shader and converted on the host.

use std::ffi::{CString, c_void};
use std::ptr;

use super::convert::{self, Texel};
use crate::error::{Error, Result};
use crate::gl::bind::{BindingPoint, with_binding_replaced};
use crate::gl::formats::{Class, GlFormat, internal_format};
use crate::gl::image::GlImage;
use crate::gl::state::{PACK, UNPACK, with_state};
use crate::gl::{CurrentContext, out, sys};
use crate::host::zeroed_vec;
use crate::types::format::{ChannelType, Format};
use crate::types::object::{GlLayout, Image, Kind};

/// The compute shader that samples one layer into a storage buffer. `SAMPLER`, `FETCH` and `BINDING` are defined before
/// it. `towards` returns the direction that selects a texel of a cube map's face.
const READER: &str = "
    layout(local_size_x = 8, local_size_y = 8) in;
    layout(location = 0) uniform highp SAMPLER source;
    layout(location = 1) uniform ivec3 size_and_layer;
    layout(location = 2) uniform int level;
    layout(std430, binding = BINDING) writeonly buffer Texels { uvec4 texels[]; };
    vec3 towards(ivec3 at) {
        vec2 p = 2.0 * (vec2(at.xy) + 0.5) / vec2(size_and_layer.xy) - 1.0;
        float side = at.z % 2 == 0 ? 1.0 : -1.0;
        return at.z < 2 ? vec3(side, -p.y, -side * p.x)
            : at.z < 4 ? vec3(p.x, side, side * p.y) : vec3(side * p.x, -p.y, side);
    }
    void main() {
        ivec3 at = ivec3(gl_GlobalInvocationID.xy, size_and_layer.z);
        if (all(lessThan(at.xy, size_and_layer.xy))) texels[at.x + size_and_layer.x * at.y] = FETCH;
    }";

impl CurrentContext<'_> {
    /// Runs `work` with these parameters set on texture `name`, and then restores their values.
    fn with_parameters<const N: usize, T>(self, name: u32, wanted: [(u32, u32); N], work: impl FnOnce() -> T) -> T {
        let set = |all: [(u32, u32); N]| {
            for (parameter, value) in all {
                // SAFETY: the context is current.
                unsafe { self.api.TextureParameteri(name, parameter, value as i32) };
            }
        };
        with_state(
            wanted.map(|(parameter, _)| (parameter, self.texture_parameter(name, parameter) as u32)),
            wanted,
            set,
            work,
        )
    }

    /// Runs `work` with parameters that make the texture complete, whatever its own filters are, and even if it lacks
    /// levels beyond the shared ones.
    fn with_complete_texture<T>(self, texture: &GlImage, work: impl FnOnce() -> T) -> T {
        let wanted = [
            (sys::TEXTURE_MIN_FILTER, sys::NEAREST_MIPMAP_NEAREST),
            (sys::TEXTURE_MAG_FILTER, sys::NEAREST),
            (sys::TEXTURE_MAX_LEVEL, texture.level(texture.shape.levels - 1) as u32),
        ];
        self.with_parameters(texture.name, wanted, work)
    }

    /// The ES implementation of [`download_level`](Self::download_level).
    ///
    /// # Safety
    /// As for `download_level`.
    pub(in crate::gl) unsafe fn download_level_on_es(
        self,
        texture: &GlImage,
        level: u32,
        to: *mut c_void,
    ) -> Result<()> {
        let is_as_stored = texture.format().class == Class::Shareable && texture.transfer_override.is_none();
        let read_bits = || {
            if !self.may_try_copy(texture) {
                return false;
            }
            // SAFETY: the caller vouches for `to`.
            unsafe { self.read_bits(texture, level, to) };
            true
        };
        // The first attempt leaves the parameters alone. A twin must be read that way, because NVIDIA's driver refuses
        // a new maximum level for a texture that CUDA has registered.
        if is_as_stored && self.attempt(read_bits) {
            return Ok(());
        }
        self.with_complete_texture(texture, || {
            if is_as_stored && self.attempt(read_bits) {
                return Ok(());
            }
            // SAFETY: the caller vouches for `to`.
            unsafe { self.sample_level(texture, level, to) }
        })
    }

    /// Reads a level bit for bit. This raises a GL error if ES cannot copy the texture, or cannot read texels of its
    /// size unchanged.
    ///
    /// # Safety
    /// As for [`download_level_on_es`](Self::download_level_on_es).
    unsafe fn read_bits(self, texture: &GlImage, level: u32, to: *mut c_void) {
        let [width, height, depth] = texture.shape.level_size(level);
        let bytes = texture.shape.format.texel_bytes();
        let format =
            [Format::R8Ui, Format::R16Ui, Format::Rgba8, Format::Rg32Ui, Format::Rgba32Ui][bytes.ilog2() as usize];
        let shape = Image { kind: Kind::Texture2d, format, size: [width, height, 1], levels: 1 };
        let layout = GlLayout { internal: internal_format(format), samples: 0, base_level: 0 };
        let temporary = self.create_texture(GlImage { name: 0, shape, layout, transfer_override: None });
        let (pixel_format, pixel_type) = GlFormat::of(layout.internal).transfer_format();
        let [w, h] = [width, height].map(|side| side as i32);
        let from = texture.target();
        let number = texture.level(level);
        // The result can be ignored. Shareable formats can all be attached unless the texture is incomplete, and then
        // the copy fails too.
        self.prepare_for_copy(texture, level);
        // SAFETY: the context is current, the framebuffer is new, and each layer goes to its part of `to`.
        self.with_new_framebuffer(|framebuffer| unsafe {
            self.api.NamedFramebufferTexture(framebuffer, sys::COLOR_ATTACHMENT0, temporary.name, 0);
            for z in 0..depth as i32 {
                self.api.CopyImageSubData(
                    texture.name,
                    from,
                    number,
                    0,
                    0,
                    z,
                    temporary.name,
                    sys::TEXTURE_2D,
                    0,
                    0,
                    0,
                    0,
                    w,
                    h,
                    1,
                );
                let layer = to.wrapping_byte_add(z as usize * shape.level_bytes(0));
                self.api.ReadPixels(0, 0, w, h, pixel_format, pixel_type, layer);
            }
        });
        self.delete_texture(temporary.name);
    }

    /// Reads a level by sampling each layer in a compute shader, and converting the texels on the host.
    ///
    /// # Safety
    /// As for [`download_level_on_es`](Self::download_level_on_es).
    unsafe fn sample_level(self, texture: &GlImage, level: u32, to: *mut c_void) -> Result<()> {
        let [width, height, depth] = texture.shape.level_size(level);
        let format = texture.format();
        let transfer_format = texture.transfer_format();
        let layer_len = width as usize * height as usize;
        let mut texels = zeroed_vec::<Texel>(layer_len)?;
        let mut stencils = Vec::new();
        let mut bytes = zeroed_vec::<u8>(layer_len * texture.shape.format.texel_bytes())?;
        let prefix = match format.nearest.channel_type() {
            _ if !format.nearest.is_integer() => "",
            ChannelType::I8 | ChannelType::I16 | ChannelType::I32 => "i",
            _ => "u",
        };
        for layer in 0..depth {
            self.sample_layer(texture, [level, layer], (prefix, sys::DEPTH_COMPONENT), &mut texels)?;
            if transfer_format.0 == sys::DEPTH_STENCIL {
                stencils.resize(layer_len, [0; 4]);
                self.sample_layer(texture, [level, layer], ("u", sys::STENCIL_INDEX), &mut stencils)?;
                for (texel, stencil) in texels.iter_mut().zip(&stencils) {
                    texel[1] = stencil[0];
                }
            }
            convert::pack_sampled(&texels, format, transfer_format, &mut bytes);
            let to = to.wrapping_byte_add(layer as usize * bytes.len());
            // SAFETY: this is the layer's part of `to`, which is an offset if a buffer is bound.
            unsafe {
                match self.get_integer(PACK.buffer.query) as u32 {
                    0 => to.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
                    buffer => self.write_buffer((buffer, to.addr()), bytes.as_ptr(), bytes.len()),
                }
            }
        }
        Ok(())
    }

    /// The program that samples a texture of this kind into the shader storage buffer at index `binding`. `prefix` is
    /// that of the GLSL sampler type: `""`, `"i"` or `"u"`.
    fn reader_program(self, prefix: &str, kind: Kind, binding: u32) -> u32 {
        let (shape, fetch) = match kind {
            Kind::Cubemap => ("Cube", "textureLod(source, towards(at), float(level))"),
            Kind::Texture2dArray => ("2DArray", "texelFetch(source, at, level)"),
            Kind::Texture3d => ("3D", "texelFetch(source, at, level)"),
            _ => ("2D", "texelFetch(source, at.xy, level)"),
        };
        let bits = if prefix.is_empty() { "floatBitsToUint" } else { "uvec4" };
        let definitions =
            format!("#define SAMPLER {prefix}sampler{shape}\n#define FETCH {bits}({fetch})\n#define BINDING {binding}");
        *self.api.readers.borrow_mut().entry(definitions).or_insert_with_key(|definitions| {
            let source = format!("#version 310 es\n{definitions}\n{READER}");
            self.link(&[(sys::COMPUTE_SHADER, &CString::new(source).unwrap_or_default())])
        })
    }

    /// Samples one layer of a level into `texels`. `prefix` is that of the GLSL sampler type. For a depth-stencil
    /// texture, `aspect` selects depth or stencil.
    fn sample_layer(
        self,
        texture: &GlImage,
        [level, layer]: [u32; 2],
        (prefix, aspect): (&str, u32),
        texels: &mut [Texel],
    ) -> Result<()> {
        let binding =
            self.empty_index(sys::SHADER_STORAGE_BUFFER_BINDING, sys::MAX_SHADER_STORAGE_BUFFER_BINDINGS).unwrap_or(0);
        let program = self.reader_program(prefix, texture.shape.kind, binding);
        if !self.program_has(program, sys::LINK_STATUS)
            || !self.can_change_program()
            || self.is_rendering_conditionally()
        {
            return Err(Error::UnsupportedImage {
                problem: format!(
                    "OpenGL ES reads {} only with a compute shader, which cannot run now",
                    texture.format()
                ),
                remedy: "end transform feedback and conditional rendering first, and keep the program that is in use",
            });
        }
        let plain = [
            (sys::TEXTURE_SWIZZLE_R, sys::RED),
            (sys::TEXTURE_SWIZZLE_G, sys::GREEN),
            (sys::TEXTURE_SWIZZLE_B, sys::BLUE),
            (sys::TEXTURE_SWIZZLE_A, sys::ALPHA),
            (sys::TEXTURE_COMPARE_MODE, sys::NONE),
            (sys::DEPTH_STENCIL_TEXTURE_MODE, aspect),
        ];
        let bytes = size_of_val(texels);
        let [width, height, _] = texture.shape.level_size(level);
        // SAFETY: the context is current. The shader stays within the layer and the buffer, which has the size of
        // `texels`.
        unsafe {
            let buffer = self.create_buffer(bytes, ptr::null(), 0);
            self.api.ProgramUniform3i(program, 1, width as i32, height as i32, layer as i32);
            self.api.ProgramUniform1i(program, 2, level as i32);
            let dispatch = || {
                self.with_storage_buffer(binding, buffer, || {
                    self.api.DispatchCompute(width.div_ceil(8), height.div_ceil(8), 1)
                })
            };
            let sample = |unit| {
                self.api.ProgramUniform1i(program, 0, unit as i32);
                self.with_program(program, dispatch);
            };
            self.with_parameters(texture.name, plain, || {
                self.with_texture_and_sampler(texture.target(), texture.name, 0, sample)
            });
            self.barrier();
            self.api.GetNamedBufferSubData(buffer, 0, bytes as isize, texels.as_mut_ptr().cast());
            self.delete_buffer(buffer);
        }
        Ok(())
    }

    /// Runs `work` with `buffer` bound to shader storage binding `index`.
    fn with_storage_buffer(self, index: u32, buffer: u32, work: impl FnOnce()) {
        let point = BindingPoint::new(sys::SHADER_STORAGE_BUFFER, sys::SHADER_STORAGE_BUFFER_BINDING);
        let queries = [point.query, sys::SHADER_STORAGE_BUFFER_START, sys::SHADER_STORAGE_BUFFER_SIZE];
        // Binding to an index changes the general binding point too, which `with_buffer` restores.
        // SAFETY: the context is current, and each answer is one value.
        self.with_buffer(point, buffer, || unsafe {
            let [found, start, bytes] = queries.map(|query| out(|value| self.api.GetInteger64i_v(query, index, value)));
            let bind = |name| {
                if name == buffer || name == 0 || bytes == 0 {
                    self.api.BindBufferBase(point.target, index, name);
                } else {
                    self.api.BindBufferRange(point.target, index, name, start as isize, bytes as isize);
                }
            };
            with_binding_replaced(found as u32, buffer, |name| self.api.IsBuffer(name), bind, work);
        });
    }

    /// Calls `write` with a `format`, a `type` and pixels that ES accepts for a box of this size. The pixels are
    /// `from`, or a converted copy of them.
    ///
    /// # Safety
    /// `from` is readable for the box, as the pixel storage state lays it out.
    pub(in crate::gl) unsafe fn with_es_pixels(
        self,
        texture: &GlImage,
        [width, height, depth]: [u32; 3],
        from: *mut c_void,
        write: impl FnOnce((u32, u32), *mut c_void),
    ) -> Result<()> {
        let transfer_format = texture.transfer_format();
        let texel_bytes = texture.shape.format.texel_bytes();
        let (accepted, convert) = convert::upload_format(texture.layout.internal, texture.format(), transfer_format);
        let Some(convert) = convert else {
            write(accepted, from);
            return Ok(());
        };
        let pitch = |parameter, side: u32| (self.get_integer(parameter) as usize).max(side as usize);
        let row = pitch(sys::UNPACK_ROW_LENGTH, width);
        let rows = pitch(sys::UNPACK_IMAGE_HEIGHT, height);
        let spanned_texels = ((depth as usize - 1) * rows + height as usize - 1) * row + width as usize;
        let mut source = zeroed_vec::<u8>(spanned_texels * texel_bytes)?;
        let buffer = self.get_integer(sys::PIXEL_UNPACK_BUFFER_BINDING) as u32;
        // SAFETY: the context is current. The vector spans the box from its first texel to its last, and the caller
        // vouches that `from` is readable for that.
        unsafe {
            match buffer {
                0 => source.as_mut_ptr().copy_from_nonoverlapping(from.cast(), source.len()),
                _ => self.api.GetNamedBufferSubData(
                    buffer,
                    from.addr() as isize,
                    source.len() as isize,
                    source.as_mut_ptr().cast(),
                ),
            }
        }
        let mut converted = Vec::with_capacity(source.len());
        for texel in source.chunks(texel_bytes) {
            convert(texel, &mut converted);
        }
        self.with_buffer(UNPACK.buffer, 0, || write(accepted, converted.as_mut_ptr().cast()));
        Ok(())
    }
}
