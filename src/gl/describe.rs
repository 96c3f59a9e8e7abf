//! Queries the kind, size and format of the object behind a GL name, and rejects objects that CUDA cannot use before
//! the CUDA driver sees them.

use super::formats::{self, Class, GlFormat};
use super::{CurrentContext, PackedBytes, check_transferable, out, sys};
use crate::error::{Error, Result};
use crate::host::zeroed_vec;
use crate::types::object::{GlLayout, Image, Kind, Object, Part, Storage};

/// The kinds of object whose names OpenGL allocates independently. Buffer 1 and texture 1 are different objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Namespace {
    Buffer,
    Texture,
    Renderbuffer,
}

impl From<Kind> for Namespace {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Buffer => Self::Buffer,
            Kind::Renderbuffer => Self::Renderbuffer,
            _ => Self::Texture,
        }
    }
}

/// The GL target for a kind of object that is not multisampled.
pub(crate) fn target(kind: Kind) -> u32 {
    match kind {
        Kind::Buffer | Kind::DeviceArray | Kind::DeviceImage => sys::ARRAY_BUFFER,
        Kind::Texture2d => sys::TEXTURE_2D,
        Kind::Texture2dArray => sys::TEXTURE_2D_ARRAY,
        Kind::Texture3d => sys::TEXTURE_3D,
        Kind::Cubemap => sys::TEXTURE_CUBE_MAP,
        Kind::Rectangle => sys::TEXTURE_RECTANGLE,
        Kind::Renderbuffer => sys::RENDERBUFFER,
    }
}

/// Converts the description of an image into one for sharing it without a twin. The error says why the image needs one.
pub(crate) fn without_twin(object: Object) -> Result<Object> {
    let Some(GlLayout { internal, samples, base_level }) = object.twinned else { return Ok(object) };
    let format = GlFormat::of(internal);
    let (kind, name) = object.key();
    let unsupported = |found| Err(Error::UnsupportedFormat { found, nearest: format.nearest });
    match format.class {
        _ if samples > 0 => unsupported(format!("multisampled {format} ({samples} samples)")),
        Class::Shareable if base_level == 0 => Ok(Object { twinned: None, ..object }),
        Class::Shareable => {
            Err(Error::NeedsTwin { problem: format!("{kind} {name} has a base level of {base_level}") })
        }
        _ => unsupported(format.to_string()),
    }
}

/// Describes an object's storage, for error messages.
pub(crate) fn storage_text(object: &Object) -> String {
    let Some(GlLayout { internal, samples, base_level }) = object.twinned else { return object.storage.to_string() };
    format!(
        "{} (stored as {}, with {samples} samples, from level {base_level})",
        object.storage,
        GlFormat::of(internal)
    )
}

/// Describes one level of an image, in the format that its twin would have.
fn image_object(name: u32, kind: Kind, size: [u32; 3], layout: GlLayout) -> Object {
    let image = Image { kind, format: GlFormat::of(layout.internal).nearest, size, levels: 1 };
    Object { name, storage: Storage::Image(image), twinned: Some(layout) }
}

/// The kind of texture that has this target. The error for a target that CUDA cannot share names an alternative.
fn kind_of(name: u32, target: u32) -> Result<Kind> {
    let (what, remedy) = match target {
        sys::TEXTURE_2D | sys::TEXTURE_2D_MULTISAMPLE => return Ok(Kind::Texture2d),
        sys::TEXTURE_2D_ARRAY | sys::TEXTURE_2D_MULTISAMPLE_ARRAY => return Ok(Kind::Texture2dArray),
        sys::TEXTURE_3D => return Ok(Kind::Texture3d),
        sys::TEXTURE_CUBE_MAP => return Ok(Kind::Cubemap),
        sys::TEXTURE_RECTANGLE => return Ok(Kind::Rectangle),
        sys::TEXTURE_1D => ("a 1D texture", "use a 2D texture of one row"),
        sys::TEXTURE_1D_ARRAY => ("a 1D array texture", "use a 2D texture with a row for each layer"),
        sys::TEXTURE_BUFFER => ("a buffer texture", "share the buffer behind it"),
        sys::TEXTURE_CUBE_MAP_ARRAY => ("a cube map array", "share a 2D array view of it, from glTextureView"),
        _ => ("of an unknown target", "use a 2D, 2D array, 3D, cube map or rectangle texture"),
    };
    Err(Error::UnsupportedImage { problem: format!("CUDA cannot share texture {name}, which is {what}"), remedy })
}

impl CurrentContext<'_> {
    pub(super) fn exists(self, namespace: Namespace, name: u32) -> bool {
        // SAFETY: the context is current, and these accept any name.
        let answer = unsafe {
            match namespace {
                Namespace::Buffer => self.api.IsBuffer(name),
                Namespace::Texture => self.api.IsTexture(name),
                Namespace::Renderbuffer => self.api.IsRenderbuffer(name),
            }
        };
        answer == sys::TRUE
    }

    /// Calls [`describe`](Self::describe) for a raw name, whose object any context of the share group may have written.
    /// It also [rebinds](Self::rebind) the object, so that this context sees those writes.
    pub fn describe_raw(self, namespace: Namespace, name: u32) -> Result<Object> {
        // `describe` itself binds textures, and on ES it binds every object.
        if namespace != Namespace::Texture && !self.api.is_es {
            self.rebind(namespace, name);
        }
        self.describe(namespace, name)
    }

    /// Queries the storage of an object. An image is described as its twin would be: see [`without_twin`].
    pub fn describe(self, namespace: Namespace, name: u32) -> Result<Object> {
        if name == 0 {
            return Err(Error::ZeroName);
        }
        let what = match namespace {
            Namespace::Buffer => "buffer",
            Namespace::Texture => "texture",
            Namespace::Renderbuffer => "renderbuffer",
        };
        match namespace {
            _ if !self.exists(namespace, name) => Err(Error::NoSuchObject { what, name }),
            Namespace::Buffer => Ok(Object::new(name, self.describe_buffer(name)?)),
            Namespace::Texture => self.describe_texture(name),
            Namespace::Renderbuffer => match self.describe_renderbuffer(name) {
                empty if empty.storage.bytes() == 0 => Err(Error::NoStorage { kind: Kind::Renderbuffer, name }),
                object => Ok(object),
            },
        }
    }

    /// Whether a buffer has `GL_DYNAMIC_STORAGE_BIT`, which allows `glBufferSubData`, and whether it has
    /// `GL_CLIENT_STORAGE_BIT`, which asks for host memory.
    pub fn buffer_usage(self, name: u32) -> [bool; 2] {
        let flags = self.buffer_parameter(name, sys::BUFFER_STORAGE_FLAGS) as u32;
        [sys::DYNAMIC_STORAGE_BIT, sys::CLIENT_STORAGE_BIT].map(|bit| flags & bit != 0)
    }

    pub(super) fn buffer_parameter(self, name: u32, parameter: u32) -> i64 {
        // SAFETY: the context is current, and every buffer parameter is one value.
        out(|value| unsafe { self.api.GetNamedBufferParameteri64v(name, parameter, value) })
    }

    fn describe_buffer(self, name: u32) -> Result<Storage> {
        match self.buffer_parameter(name, sys::BUFFER_SIZE) {
            ..=0 => Err(Error::NoStorage { kind: Kind::Buffer, name }),
            _ if self.buffer_parameter(name, sys::BUFFER_MAPPED) != 0 => Err(Error::MappedByGl { name }),
            bytes => Ok(Storage::Buffer { bytes: bytes as usize }),
        }
    }

    /// Queries the storage of a renderbuffer. Unlike [`describe`](Self::describe), this accepts an empty one.
    pub fn describe_renderbuffer(self, name: u32) -> Object {
        // SAFETY: the context is current, and every renderbuffer parameter is one value.
        let get = |parameter| out(|value| unsafe { self.api.GetNamedRenderbufferParameteriv(name, parameter, value) });
        let bits = |query| match query {
            sys::TEXTURE_DEPTH_SIZE => get(sys::RENDERBUFFER_DEPTH_SIZE),
            sys::TEXTURE_ALPHA_SIZE => get(sys::RENDERBUFFER_ALPHA_SIZE),
            sys::TEXTURE_RED_TYPE | sys::TEXTURE_ALPHA_TYPE => sys::UNSIGNED_NORMALIZED as i32,
            _ => get(sys::RENDERBUFFER_RED_SIZE),
        };
        let internal = formats::sized_format(get(sys::RENDERBUFFER_INTERNAL_FORMAT) as u32, bits);
        let size = [get(sys::RENDERBUFFER_WIDTH) as u32, get(sys::RENDERBUFFER_HEIGHT) as u32, 1];
        let layout = GlLayout { internal, samples: get(sys::RENDERBUFFER_SAMPLES) as u32, base_level: 0 };
        image_object(name, Kind::Renderbuffer, size, layout)
    }

    pub(super) fn texture_parameter(self, name: u32, parameter: u32) -> i32 {
        // SAFETY: the context is current, and callers pass only parameters that have one value.
        out(|value| unsafe { self.api.GetTextureParameteriv(name, parameter, value) })
    }

    fn describe_texture(self, name: u32) -> Result<Object> {
        let target = self.texture_target(name).unwrap_or(sys::NONE);
        let kind = kind_of(name, target)?;
        // OpenGL reports on a cube map's other five faces only through a binding. On ES every query needs a binding,
        // and this one serves them all.
        if kind == Kind::Cubemap || self.api.is_es {
            self.with_texture(target, name, || self.describe_levels(name, kind))
        } else {
            self.describe_levels(name, kind)
        }
    }

    /// A texture's base level and maximum level, clamped to the levels that it can have.
    fn level_range(self, name: u32, kind: Kind) -> (u32, u32) {
        let get = |parameter| self.texture_parameter(name, parameter) as u32;
        let base = get(sys::TEXTURE_BASE_LEVEL);
        let last = get(sys::TEXTURE_MAX_LEVEL);
        // A view has fewer levels than `GL_TEXTURE_IMMUTABLE_LEVELS` says.
        let stored = if self.features.texture_views { get(sys::TEXTURE_VIEW_NUM_LEVELS) } else { 0 };
        if stored > 0 {
            return (base.min(stored - 1), last.min(stored - 1));
        }
        let widest =
            self.get_integer(if kind == Kind::Texture3d { sys::MAX_3D_TEXTURE_SIZE } else { sys::MAX_TEXTURE_SIZE });
        let highest = (widest as u32).max(1).ilog2();
        (base.min(highest), last.min(highest))
    }

    /// Describes the levels of a texture that form a complete mip chain from its base level. A cube map must be bound.
    fn describe_levels(self, name: u32, kind: Kind) -> Result<Object> {
        let level_parameter = |level: u32, face: u32, parameter| {
            // SAFETY: the context is current, and each parameter of a level is one value.
            out(|value| unsafe {
                match kind {
                    Kind::Cubemap => self.api.GetTexLevelParameteriv(
                        sys::TEXTURE_CUBE_MAP_POSITIVE_X + face,
                        level as i32,
                        parameter,
                        value,
                    ),
                    _ => self.api.GetTextureLevelParameteriv(name, level as i32, parameter, value),
                }
            })
        };
        let shape_at = |level, face| {
            let get = |parameter| level_parameter(level, face, parameter);
            let depth = if kind == Kind::Cubemap { 6 } else { get(sys::TEXTURE_DEPTH) };
            let size = [get(sys::TEXTURE_WIDTH), get(sys::TEXTURE_HEIGHT), depth].map(|side| side as u32);
            // ES has no query for the size of luminance, which always has 8 bits there.
            let bits =
                |parameter| if self.api.is_es && parameter == sys::TEXTURE_LUMINANCE_SIZE { 8 } else { get(parameter) };
            (size, formats::sized_format(get(sys::TEXTURE_INTERNAL_FORMAT) as u32, bits))
        };
        let (base_level, last) = self.level_range(name, kind);
        let (size, internal) = shape_at(base_level, 0);
        let layout =
            GlLayout { internal, samples: level_parameter(base_level, 0, sys::TEXTURE_SAMPLES) as u32, base_level };
        let object = image_object(name, kind, size, layout);
        let image = object.storage.image();
        // The first face of a level whose size or format does not continue the chain.
        let mismatched_face = |level| {
            (0..image.faces()).find(|&face| shape_at(base_level + level, face) != (image.level_size(level), internal))
        };

        let has_texels = |face| !shape_at(base_level, face).0.contains(&0);
        if !(0..image.faces()).any(has_texels) {
            return Err(Error::NoStorage { kind, name });
        }
        if let Some(face) = (0..image.faces()).find(|&face| !has_texels(face)).or_else(|| mismatched_face(0)) {
            let flaw = if has_texels(face) { "differs from +X in size or format" } else { "has no storage" };
            let face = ["+X", "-X", "+Y", "-Y", "+Z", "-Z"][face as usize];
            let problem = format!("face {face} of cube map {name} {flaw}");
            return Err(Error::UnsupportedImage { problem, remedy: "give all six faces one size and format" });
        }
        if self.is_compatibility.get() && level_parameter(base_level, 0, sys::TEXTURE_BORDER) != 0 {
            return Err(Error::UnsupportedImage {
                problem: format!("{kind} {name} has a border"),
                remedy: "pass a border of 0 to glTexImage*",
            });
        }
        let max_levels =
            if layout.samples > 0 { 1 } else { image.max_levels().min(last.saturating_sub(base_level) + 1) };
        let levels = 1 + (1..max_levels).take_while(|&level| mismatched_face(level).is_none()).count() as u32;
        Ok(Object { storage: Storage::Image(Image { levels, ..image }), ..object })
    }

    /// Whether a texture is a view (from `glTextureView`) that skips the first levels or layers of its original.
    pub(super) fn starts_inside_another(self, name: u32) -> bool {
        let starts = [sys::TEXTURE_VIEW_MIN_LEVEL, sys::TEXTURE_VIEW_MIN_LAYER];
        self.features.texture_views && starts.into_iter().any(|parameter| self.texture_parameter(name, parameter) != 0)
    }

    /// Prepares a texture for registration with CUDA. Rejects a texture that CUDA would accept, but map the wrong
    /// memory for.
    pub fn prepare_for_cuda(self, object: &Object) -> Result<()> {
        let (kind, name) = object.key();
        if Namespace::from(kind) == Namespace::Texture && self.starts_inside_another(name) {
            let cause = "is a view that starts inside another texture, and CUDA would map the start of that one";
            return Err(Error::NeedsTwin { problem: format!("{kind} {name} {cause}") });
        }
        // NVIDIA's OpenGL ignores CUDA's writes to a mutable cube map that was never given texels. Reading the texels
        // and writing them back counts as giving it some.
        if kind == Kind::Cubemap && self.texture_parameter(name, sys::TEXTURE_IMMUTABLE_FORMAT) == 0 {
            check_transferable(&object.storage)?;
            let mut texels = zeroed_vec::<u8>(object.storage.bytes())?;
            let bytes = PackedBytes::Host(texels.as_mut_ptr());
            let parts = Vec::from_iter(object.storage.subresources().map(Part::whole));
            // SAFETY: the vector has the object's size, which passed `check_transferable`, and the parts are the
            // object's.
            unsafe {
                self.read(object, bytes, &parts)?;
                self.write(object, bytes, &parts)?;
            }
        }
        Ok(())
    }
}
