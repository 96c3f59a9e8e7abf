//! Finds out what a GL name refers to, and refuses what CUDA cannot use before the driver sees it.

use super::formats::{self, Class, GlFormat};
use super::{Bytes, CurrentContext, check_transferable, out, sys};
use crate::error::{Error, Result};
use crate::host::zeroed_vec;
use crate::types::object::{GlLayout, Image, Kind, Object, Part, Storage};

/// OpenGL numbers each of these separately.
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

pub(crate) fn target(kind: Kind) -> u32 {
    match kind {
        Kind::Buffer | Kind::DeviceArray => sys::ARRAY_BUFFER,
        Kind::Texture2d => sys::TEXTURE_2D,
        Kind::Texture2dArray => sys::TEXTURE_2D_ARRAY,
        Kind::Texture3d => sys::TEXTURE_3D,
        Kind::Cubemap => sys::TEXTURE_CUBE_MAP,
        Kind::Rectangle => sys::TEXTURE_RECTANGLE,
        Kind::Renderbuffer => sys::RENDERBUFFER,
    }
}

/// An image as it is shared with no twin, or why it needs one.
pub(crate) fn without_twin(object: Object) -> Result<Object> {
    let Some(GlLayout { internal, samples, base_level }) = object.twinned else { return Ok(object) };
    let (format, (kind, name)) = (GlFormat::of(internal), object.key());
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

/// An object's storage, for messages.
pub(crate) fn storage_text(object: &Object) -> String {
    let Some(GlLayout { internal, samples, base_level }) = object.twinned else { return object.storage.to_string() };
    format!(
        "{} (stored as {}, with {samples} samples, from level {base_level})",
        object.storage,
        GlFormat::of(internal)
    )
}

fn described(name: u32, kind: Kind, size: [u32; 3], layout: GlLayout) -> Object {
    let image = Image { kind, format: GlFormat::of(layout.internal).nearest, size, levels: 1 };
    Object { name, storage: Storage::Image(image), twinned: Some(layout) }
}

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

    /// [`describe`](Self::describe) for a raw name, which any context of the share group may have written. It also
    /// [rebinds](Self::rebind) the object, so that this context sees those writes.
    pub fn describe_raw(self, namespace: Namespace, name: u32) -> Result<Object> {
        // Describing binds a texture in any case, and on ES every object.
        if namespace != Namespace::Texture && !self.api.is_es {
            self.rebind(namespace, name);
        }
        self.describe(namespace, name)
    }

    /// An image comes as a twin would share it. See [`without_twin`].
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

    /// Whether a buffer's storage takes `glBufferSubData`, and whether it was asked to be in host memory.
    pub fn buffer_usage(self, name: u32) -> [bool; 2] {
        let flags = self.buffer_parameter(name, sys::BUFFER_STORAGE_FLAGS) as u32;
        [sys::DYNAMIC_STORAGE_BIT, sys::CLIENT_STORAGE_BIT].map(|bit| flags & bit != 0)
    }

    pub(super) fn buffer_parameter(self, name: u32, which: u32) -> i64 {
        // SAFETY: the context is current, and every buffer parameter is one value.
        out(|value| unsafe { self.api.GetNamedBufferParameteri64v(name, which, value) })
    }

    fn describe_buffer(self, name: u32) -> Result<Storage> {
        match self.buffer_parameter(name, sys::BUFFER_SIZE) {
            ..=0 => Err(Error::NoStorage { kind: Kind::Buffer, name }),
            _ if self.buffer_parameter(name, sys::BUFFER_MAPPED) != 0 => Err(Error::MappedByGl { name }),
            bytes => Ok(Storage::Buffer { bytes: bytes as usize }),
        }
    }

    /// Accepts an empty renderbuffer, unlike [`describe`](Self::describe).
    pub fn describe_renderbuffer(self, name: u32) -> Object {
        // SAFETY: the context is current, and every renderbuffer parameter is one value.
        let get = |which| out(|value| unsafe { self.api.GetNamedRenderbufferParameteriv(name, which, value) });
        let bits = |query| match query {
            sys::TEXTURE_DEPTH_SIZE => get(sys::RENDERBUFFER_DEPTH_SIZE),
            sys::TEXTURE_ALPHA_SIZE => get(sys::RENDERBUFFER_ALPHA_SIZE),
            sys::TEXTURE_RED_TYPE | sys::TEXTURE_ALPHA_TYPE => sys::UNSIGNED_NORMALIZED as i32,
            _ => get(sys::RENDERBUFFER_RED_SIZE),
        };
        let internal = formats::sized(get(sys::RENDERBUFFER_INTERNAL_FORMAT) as u32, bits);
        let size = [get(sys::RENDERBUFFER_WIDTH) as u32, get(sys::RENDERBUFFER_HEIGHT) as u32, 1];
        let layout = GlLayout { internal, samples: get(sys::RENDERBUFFER_SAMPLES) as u32, base_level: 0 };
        described(name, Kind::Renderbuffer, size, layout)
    }

    pub(super) fn texture_parameter(self, name: u32, which: u32) -> i32 {
        // SAFETY: the context is current, and this module asks only for single values.
        out(|value| unsafe { self.api.GetTextureParameteriv(name, which, value) })
    }

    fn describe_texture(self, name: u32) -> Result<Object> {
        let target = self.texture_target(name).unwrap_or(sys::NONE);
        let kind = kind_of(name, target)?;
        // OpenGL tells of a cube map's other five faces only through a binding. On ES, one binding serves all the
        // queries.
        if kind == Kind::Cubemap || self.api.is_es {
            self.with_texture(target, name, || self.describe_levels(name, kind))
        } else {
            self.describe_levels(name, kind)
        }
    }

    /// The first level that a texture samples and the last that it may.
    fn level_range(self, name: u32, kind: Kind) -> (u32, u32) {
        let get = |which| self.texture_parameter(name, which) as u32;
        let (base, last) = (get(sys::TEXTURE_BASE_LEVEL), get(sys::TEXTURE_MAX_LEVEL));
        // A view has fewer levels than `GL_TEXTURE_IMMUTABLE_LEVELS` says.
        let stored = if self.features.texture_views { get(sys::TEXTURE_VIEW_NUM_LEVELS) } else { 0 };
        if stored > 0 {
            return (base.min(stored - 1), last.min(stored - 1));
        }
        let widest =
            self.integer(if kind == Kind::Texture3d { sys::MAX_3D_TEXTURE_SIZE } else { sys::MAX_TEXTURE_SIZE });
        let highest = (widest as u32).max(1).ilog2();
        (base.min(highest), last.min(highest))
    }

    /// Finds the levels that make a complete chain from the base level. A cube map must be bound.
    fn describe_levels(self, name: u32, kind: Kind) -> Result<Object> {
        let at = |level: u32, face: u32, which| {
            // SAFETY: the context is current, and each parameter of a level is one value.
            out(|value| unsafe {
                match kind {
                    Kind::Cubemap => self.api.GetTexLevelParameteriv(
                        sys::TEXTURE_CUBE_MAP_POSITIVE_X + face,
                        level as i32,
                        which,
                        value,
                    ),
                    _ => self.api.GetTextureLevelParameteriv(name, level as i32, which, value),
                }
            })
        };
        let shape_at = |level, face| {
            let get = |which| at(level, face, which);
            let depth = if kind == Kind::Cubemap { 6 } else { get(sys::TEXTURE_DEPTH) };
            let size = [get(sys::TEXTURE_WIDTH), get(sys::TEXTURE_HEIGHT), depth].map(|side| side as u32);
            // ES cannot tell the size of luminance, which has only one there.
            let bits = |which| if self.api.is_es && which == sys::TEXTURE_LUMINANCE_SIZE { 8 } else { get(which) };
            (size, formats::sized(get(sys::TEXTURE_INTERNAL_FORMAT) as u32, bits))
        };
        let (base_level, last) = self.level_range(name, kind);
        let (size, internal) = shape_at(base_level, 0);
        let layout = GlLayout { internal, samples: at(base_level, 0, sys::TEXTURE_SAMPLES) as u32, base_level };
        let object = described(name, kind, size, layout);
        let image = object.storage.image();
        let odd_face = |level| {
            (0..image.faces()).find(|&face| shape_at(base_level + level, face) != (image.level_size(level), internal))
        };

        let has_texels = |face| !shape_at(base_level, face).0.contains(&0);
        if !(0..image.faces()).any(has_texels) {
            return Err(Error::NoStorage { kind, name });
        }
        if let Some(face) = (0..image.faces()).find(|&face| !has_texels(face)).or_else(|| odd_face(0)) {
            let flaw = if has_texels(face) { "differs from +X in size or format" } else { "has no storage" };
            let face = ["+X", "-X", "+Y", "-Y", "+Z", "-Z"][face as usize];
            let problem = format!("face {face} of cube map {name} {flaw}");
            return Err(Error::UnsupportedImage { problem, remedy: "give all six faces one size and format" });
        }
        if self.is_compatibility.get() && at(base_level, 0, sys::TEXTURE_BORDER) != 0 {
            return Err(Error::UnsupportedImage {
                problem: format!("{kind} {name} has a border"),
                remedy: "pass a border of 0 to glTexImage*",
            });
        }
        let most = if layout.samples > 0 { 1 } else { image.max_levels().min(last.saturating_sub(base_level) + 1) };
        let levels = 1 + (1..most).take_while(|&level| odd_face(level).is_none()).count() as u32;
        Ok(Object { storage: Storage::Image(Image { levels, ..image }), ..object })
    }

    /// Whether a texture is a view that leaves out the first levels or layers of the one that it views.
    pub(super) fn starts_inside_another(self, name: u32) -> bool {
        let starts = [sys::TEXTURE_VIEW_MIN_LEVEL, sys::TEXTURE_VIEW_MIN_LAYER];
        self.features.texture_views && starts.into_iter().any(|which| self.texture_parameter(name, which) != 0)
    }

    /// Makes a texture fit for CUDA to register, or refuses one that CUDA would accept and then use the wrong memory of.
    pub fn prepare_for_cuda(self, object: &Object) -> Result<()> {
        let (kind, name) = object.key();
        if Namespace::from(kind) == Namespace::Texture && self.starts_inside_another(name) {
            let cause = "is a view that starts inside another texture, and CUDA would map the start of that one";
            return Err(Error::NeedsTwin { problem: format!("{kind} {name} {cause}") });
        }
        // NVIDIA's OpenGL ignores what CUDA writes to a mutable cube map that it has never been given texels for.
        if kind == Kind::Cubemap && self.texture_parameter(name, sys::TEXTURE_IMMUTABLE_FORMAT) == 0 {
            check_transferable(&object.storage)?;
            let mut texels = zeroed_vec::<u8>(object.storage.bytes())?;
            let (bytes, all) =
                (Bytes::Host(texels.as_mut_ptr()), Vec::from_iter(object.storage.subresources().map(Part::whole)));
            // SAFETY: the vector has the object's size, which was checked.
            unsafe { self.read(object, bytes, &all).and_then(|()| self.write(object, bytes, &all)) }?;
        }
        Ok(())
    }
}
