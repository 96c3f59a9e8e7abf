//! Pixel transfers of any format on ES.
//!
//! A shareable format is read bit for bit, through an integer texture that can be drawn to. Any other is sampled by a
//! compute shader and converted on the host.

use std::ffi::{CString, c_void};
use std::ptr;

use super::convert::{self, Texel};
use crate::error::{Error, Result};
use crate::gl::bind::{Slot, in_place_of};
use crate::gl::formats::{Class, GlFormat, internal_format};
use crate::gl::image::GlImage;
use crate::gl::state::{PACK, UNPACK, changed};
use crate::gl::{CurrentContext, out, sys};
use crate::host::zeroed_vec;
use crate::types::format::{ChannelType, Format};
use crate::types::object::{GlLayout, Image, Kind};

/// `SAMPLER`, `FETCH` and `BINDING` are defined before it.
const READER: &str = "
    layout(local_size_x = 8, local_size_y = 8) in;
    layout(location = 0) uniform highp SAMPLER source;
    layout(location = 1) uniform ivec3 size_and_layer;
    layout(location = 2) uniform int level;
    layout(std430, binding = BINDING) writeonly buffer Texels { uvec4 texels[]; };
    vec3 towards(ivec3 at) {
        vec2 p = 2.0 * (vec2(at.xy) + 0.5) / vec2(size_and_layer.xy) - 1.0;
        float side = at.z % 2 == 0 ? 1.0 : -1.0;
        return at.z < 2 ? vec3(side, -p.y, -side * p.x) : at.z < 4 ? vec3(p.x, side, side * p.y) : vec3(side * p.x, -p.y, side);
    }
    void main() {
        ivec3 at = ivec3(gl_GlobalInvocationID.xy, size_and_layer.z);
        if (all(lessThan(at.xy, size_and_layer.xy))) texels[at.x + size_and_layer.x * at.y] = FETCH;
    }";

impl CurrentContext<'_> {
    /// Runs `work` with the texture's parameters changed.
    fn with_parameters<const N: usize, T>(self, name: u32, wanted: [(u32, u32); N], work: impl FnOnce() -> T) -> T {
        let set = |all: [(u32, u32); N]| {
            // SAFETY: the context is current.
            all.into_iter().for_each(|(which, value)| unsafe { self.api.TextureParameteri(name, which, value as i32) })
        };
        changed(wanted.map(|(which, _)| (which, self.texture_parameter(name, which) as u32)), wanted, set, work)
    }

    /// Makes the texture complete, whatever its filters are and whichever levels it lacks beyond the shared ones.
    fn completed<T>(self, texture: &GlImage, work: impl FnOnce() -> T) -> T {
        let wanted = [
            (sys::TEXTURE_MIN_FILTER, sys::NEAREST_MIPMAP_NEAREST),
            (sys::TEXTURE_MAG_FILTER, sys::NEAREST),
            (sys::TEXTURE_MAX_LEVEL, texture.level(texture.shape.levels - 1) as u32),
        ];
        self.with_parameters(texture.name, wanted, work)
    }

    /// [`get_level`](Self::get_level) on ES, with the same safety contract.
    pub(in crate::gl) unsafe fn read_level(self, texture: &GlImage, level: u32, to: *mut c_void) -> Result<()> {
        let is_as_stored = texture.format().class == Class::Shareable && texture.packing.is_none();
        let read_bits = || {
            if !self.may_try_copy(texture) {
                return false;
            }
            // SAFETY: the caller vouches for `to`.
            unsafe { self.read_bits(texture, level, to) };
            true
        };
        // A twin is read as it is, for NVIDIA refuses a new last level for a texture that CUDA has registered.
        if is_as_stored && self.attempt(read_bits) {
            return Ok(());
        }
        self.completed(texture, || match is_as_stored && self.attempt(read_bits) {
            true => Ok(()),
            // SAFETY: as above.
            false => unsafe { self.sample_level(texture, level, to) },
        })
    }

    /// It raises an error unless ES copies the texture, and reads texels of its size as they are.
    ///
    /// # Safety
    /// As for [`read_level`](Self::read_level).
    unsafe fn read_bits(self, texture: &GlImage, level: u32, to: *mut c_void) {
        let ([width, height, depth], bytes) = (texture.shape.level_size(level), texture.shape.format.texel_bytes());
        let format =
            [Format::R8Ui, Format::R16Ui, Format::Rgba8, Format::Rg32Ui, Format::Rgba32Ui][bytes.ilog2() as usize];
        let shape = Image { kind: Kind::Texture2d, format, size: [width, height, 1], levels: 1 };
        let layout = GlLayout { internal: internal_format(format), samples: 0, base_level: 0 };
        let carrier = self.create_texture(GlImage { name: 0, shape, layout, packing: None });
        let ((layout, scalar), [w, h]) = (GlFormat::of(layout.internal).client(), [width as i32, height as i32]);
        let (from, number) = (texture.target(), texture.level(level));
        // These formats can all be attached, unless the texture is incomplete, and then the copy fails too.
        self.settle(texture, level);
        // SAFETY: the context is current, the framebuffer is new, and each layer goes to its part of `to`.
        self.with_new_framebuffer(|framebuffer| unsafe {
            self.api.NamedFramebufferTexture(framebuffer, sys::COLOR_ATTACHMENT0, carrier.name, 0);
            for z in 0..depth as i32 {
                self.api.CopyImageSubData(
                    texture.name,
                    from,
                    number,
                    0,
                    0,
                    z,
                    carrier.name,
                    sys::TEXTURE_2D,
                    0,
                    0,
                    0,
                    0,
                    w,
                    h,
                    1,
                );
                self.api.ReadPixels(
                    0,
                    0,
                    w,
                    h,
                    layout,
                    scalar,
                    to.wrapping_byte_add(z as usize * shape.level_bytes(0)),
                );
            }
        });
        self.delete_texture(carrier.name);
    }

    /// # Safety
    /// As for [`read_level`](Self::read_level).
    unsafe fn sample_level(self, texture: &GlImage, level: u32, to: *mut c_void) -> Result<()> {
        let ([width, height, depth], format) = (texture.shape.level_size(level), texture.format());
        let (client, layer_len) = (texture.client(), width as usize * height as usize);
        let (mut texels, mut stencils) = (zeroed_vec::<Texel>(layer_len)?, Vec::new());
        let mut bytes = zeroed_vec::<u8>(layer_len * texture.shape.format.texel_bytes())?;
        let prefix = match format.nearest.channel_type() {
            _ if !format.nearest.is_integer() => "",
            ChannelType::I8 | ChannelType::I16 | ChannelType::I32 => "i",
            _ => "u",
        };
        for layer in 0..depth {
            self.sample_layer(texture, [level, layer], (prefix, sys::DEPTH_COMPONENT), &mut texels)?;
            if client.0 == sys::DEPTH_STENCIL {
                stencils.resize(layer_len, [0; 4]);
                self.sample_layer(texture, [level, layer], ("u", sys::STENCIL_INDEX), &mut stencils)?;
                texels.iter_mut().zip(&stencils).for_each(|(texel, stencil)| texel[1] = stencil[0]);
            }
            convert::from_sampled(&texels, format, client, &mut bytes);
            let to = to.wrapping_byte_add(layer as usize * bytes.len());
            // SAFETY: this is the layer's part of `to`, which is an offset if a buffer is bound.
            unsafe {
                match self.integer(PACK.buffer.query) as u32 {
                    0 => to.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
                    buffer => self.write_buffer((buffer, to.addr()), bytes.as_ptr(), bytes.len()),
                }
            }
        }
        Ok(())
    }

    /// The program that samples such a texture into the shader storage buffer at index `binding`.
    fn reader(self, prefix: &str, kind: Kind, binding: u32) -> u32 {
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

    /// Reads a layer of a level, with a sampler whose type has `prefix`, and of depth and stencil the `aspect`.
    fn sample_layer(
        self,
        texture: &GlImage,
        [level, layer]: [u32; 2],
        (prefix, aspect): (&str, u32),
        texels: &mut [Texel],
    ) -> Result<()> {
        let binding =
            self.empty_index(sys::SHADER_STORAGE_BUFFER_BINDING, sys::MAX_SHADER_STORAGE_BUFFER_BINDINGS).unwrap_or(0);
        let program = self.reader(prefix, texture.shape.kind, binding);
        if !self.program_has(program, sys::LINK_STATUS) || !self.can_change_program() || self.is_conditional() {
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
        // SAFETY: the context is current. The shader stays within the layer and the buffer, which has the size of `texels`.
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
            self.with_parameters(texture.name, plain, || self.with_sampled(texture.target(), texture.name, 0, sample));
            self.barrier();
            self.api.GetNamedBufferSubData(buffer, 0, bytes as isize, texels.as_mut_ptr().cast());
            self.delete_buffer(buffer);
        }
        Ok(())
    }

    /// Binds a buffer as shader storage at `index`.
    fn with_storage_buffer(self, index: u32, buffer: u32, work: impl FnOnce()) {
        let slot = Slot::new(sys::SHADER_STORAGE_BUFFER, sys::SHADER_STORAGE_BUFFER_BINDING);
        let queries = [slot.query, sys::SHADER_STORAGE_BUFFER_START, sys::SHADER_STORAGE_BUFFER_SIZE];
        // Binding to an index changes the general binding point too, which this puts back.
        // SAFETY: the context is current, and each answer is one value.
        self.with_buffer(slot, buffer, || unsafe {
            let [found, start, bytes] = queries.map(|query| out(|value| self.api.GetInteger64i_v(query, index, value)));
            let bind = |name| {
                if name == buffer || name == 0 || bytes == 0 {
                    self.api.BindBufferBase(slot.target, index, name);
                } else {
                    self.api.BindBufferRange(slot.target, index, name, start as isize, bytes as isize);
                }
            };
            in_place_of(found as u32, buffer, |name| self.api.IsBuffer(name), bind, work);
        });
    }

    /// Gives `write` the `format`, `type` and pixels under which ES takes a box of this size.
    ///
    /// # Safety
    /// `from` is readable for the box, as the pixel storage state lays it out.
    pub(in crate::gl) unsafe fn with_accepted(
        self,
        texture: &GlImage,
        [width, height, depth]: [u32; 3],
        from: *mut c_void,
        write: impl FnOnce((u32, u32), *mut c_void),
    ) -> Result<()> {
        let (client, texel_bytes) = (texture.client(), texture.shape.format.texel_bytes());
        let (accepted, convert) = convert::for_writing(texture.layout.internal, texture.format(), client);
        let Some(convert) = convert else {
            write(accepted, from);
            return Ok(());
        };
        let pitch = |which, side: u32| (self.integer(which) as usize).max(side as usize);
        let (row, rows) = (pitch(sys::UNPACK_ROW_LENGTH, width), pitch(sys::UNPACK_IMAGE_HEIGHT, height));
        let mut given = zeroed_vec::<u8>(
            (((depth as usize - 1) * rows + height as usize - 1) * row + width as usize) * texel_bytes,
        )?;
        let buffer = self.integer(sys::PIXEL_UNPACK_BUFFER_BINDING) as u32;
        // SAFETY: the context is current, and that is all from the box's first texel to its last.
        unsafe {
            match buffer {
                0 => given.as_mut_ptr().copy_from_nonoverlapping(from.cast(), given.len()),
                _ => self.api.GetNamedBufferSubData(
                    buffer,
                    from.addr() as isize,
                    given.len() as isize,
                    given.as_mut_ptr().cast(),
                ),
            }
        }
        let mut converted = Vec::with_capacity(given.len());
        given.chunks(texel_bytes).for_each(|texel| convert(texel, &mut converted));
        self.with_buffer(UNPACK.buffer, 0, || write(accepted, converted.as_mut_ptr().cast()));
        Ok(())
    }
}
