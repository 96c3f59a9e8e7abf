//! Finds out what a GL name refers to, and refuses what CUDA cannot use before the driver sees it.

use super::{Current, api, formats};
use crate::error::{Error, Result};
use crate::object::{Image, Kind, Object, Storage};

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
        Kind::Buffer => api::ARRAY_BUFFER,
        Kind::Texture2d => api::TEXTURE_2D,
        Kind::Texture2dArray => api::TEXTURE_2D_ARRAY,
        Kind::Texture3d => api::TEXTURE_3D,
        Kind::Cubemap => api::TEXTURE_CUBE_MAP,
        Kind::Rectangle => api::TEXTURE_RECTANGLE,
        Kind::Renderbuffer => api::RENDERBUFFER,
    }
}

fn out<T: Default>(query: impl FnOnce(*mut T)) -> T {
    let mut value = T::default();
    query(&mut value);
    value
}

fn multisampled(internal: u32, red_bits: i32, samples: i32) -> Error {
    match formats::recognise(internal, red_bits) {
        Ok(nearest) => {
            let found = format!("multisampled {nearest} ({samples} samples; resolve it with a blit)");
            Error::UnsupportedFormat { found, nearest }
        }
        Err(refusal) => refusal,
    }
}

impl Current<'_> {
    pub fn describe(self, namespace: Namespace, name: u32) -> Result<Object> {
        if name == 0 {
            return Err(Error::ZeroName);
        }
        // SAFETY: the context is current, and these accept any name.
        let (what, exists) = unsafe {
            match namespace {
                Namespace::Buffer => ("buffer", self.api.IsBuffer(name)),
                Namespace::Texture => ("texture", self.api.IsTexture(name)),
                Namespace::Renderbuffer => ("renderbuffer", self.api.IsRenderbuffer(name)),
            }
        };
        let storage = match namespace {
            _ if exists == api::FALSE => return Err(Error::NoSuchObject { what, name }),
            Namespace::Buffer => self.describe_buffer(name)?,
            Namespace::Texture => Storage::Image(self.describe_texture(name)?),
            Namespace::Renderbuffer if self.renderbuffer_size(name).contains(&0) => {
                return Err(Error::NoStorage { kind: Kind::Renderbuffer, name });
            }
            Namespace::Renderbuffer => Storage::Image(self.describe_renderbuffer(name)?),
        };
        Ok(Object { name, storage })
    }

    pub(super) fn buffer_parameter(self, name: u32, which: u32) -> i64 {
        // SAFETY: the context is current, and every buffer parameter is one value.
        out(|value| unsafe { self.api.GetNamedBufferParameteri64v(name, which, value) })
    }

    fn describe_buffer(self, name: u32) -> Result<Storage> {
        match self.buffer_parameter(name, api::BUFFER_SIZE) {
            ..=0 => Err(Error::NoStorage { kind: Kind::Buffer, name }),
            _ if self.buffer_parameter(name, api::BUFFER_MAPPED) != 0 => Err(Error::MappedByGl { name }),
            bytes => Ok(Storage::Buffer { bytes: bytes as usize }),
        }
    }

    fn renderbuffer_parameter(self, name: u32, which: u32) -> i32 {
        // SAFETY: the context is current, and every renderbuffer parameter is one value.
        out(|value| unsafe { self.api.GetNamedRenderbufferParameteriv(name, which, value) })
    }

    fn renderbuffer_size(self, name: u32) -> [u32; 3] {
        let side = |which| self.renderbuffer_parameter(name, which) as u32;
        [side(api::RENDERBUFFER_WIDTH), side(api::RENDERBUFFER_HEIGHT), 1]
    }

    /// Accepts an empty renderbuffer, unlike [`describe`](Self::describe).
    pub fn describe_renderbuffer(self, name: u32) -> Result<Image> {
        let (get, size) = (|which| self.renderbuffer_parameter(name, which), self.renderbuffer_size(name));
        let (internal, red_bits) = (get(api::RENDERBUFFER_INTERNAL_FORMAT) as u32, get(api::RENDERBUFFER_RED_SIZE));
        match get(api::RENDERBUFFER_SAMPLES) {
            0 => {
                Ok(Image { kind: Kind::Renderbuffer, format: formats::recognise(internal, red_bits)?, size, levels: 1 })
            }
            samples => Err(multisampled(internal, red_bits, samples)),
        }
    }

    fn describe_texture(self, name: u32) -> Result<Image> {
        // SAFETY: the context is current, and each parameter asked for below is one value.
        let get = |which| out(|value| unsafe { self.api.GetTextureParameteriv(name, which, value) });
        let at = |level: u32, which| {
            // SAFETY: as above.
            out(|value| unsafe { self.api.GetTextureLevelParameteriv(name, level as i32, which, value) })
        };
        let (internal, red_bits) = (at(0, api::TEXTURE_INTERNAL_FORMAT), at(0, api::TEXTURE_RED_SIZE));

        let found = get(api::TEXTURE_TARGET) as u32;
        if matches!(found, api::TEXTURE_2D_MULTISAMPLE | api::TEXTURE_2D_MULTISAMPLE_ARRAY) {
            return Err(multisampled(internal as u32, red_bits, at(0, api::TEXTURE_SAMPLES)));
        }
        let kinds = [Kind::Texture2d, Kind::Texture2dArray, Kind::Texture3d, Kind::Cubemap, Kind::Rectangle];
        let kind = kinds.into_iter().find(|&kind| target(kind) == found).ok_or_else(|| {
            Error::invalid(
                format!("CUDA cannot share texture {name}, whose target is {found:#06x}"),
                "use a 2D, 2D array, 3D, cube map or rectangle texture",
            )
        })?;
        let size_at = |level| {
            let depth = if kind == Kind::Cubemap { 6 } else { at(level, api::TEXTURE_DEPTH) };
            [at(level, api::TEXTURE_WIDTH), at(level, api::TEXTURE_HEIGHT), depth].map(|side| side as u32)
        };
        let size = size_at(0);
        if size.contains(&0) {
            return Err(Error::NoStorage { kind, name });
        }
        if get(api::TEXTURE_BASE_LEVEL) != 0 {
            return Err(Error::invalid(format!("{kind} {name} has a base level"), "set GL_TEXTURE_BASE_LEVEL to 0"));
        }

        let image = Image { kind, format: formats::recognise(internal as u32, red_bits)?, size, levels: 1 };
        let last = (image.max_levels() - 1).min(get(api::TEXTURE_MAX_LEVEL) as u32);
        let continues = |&level: &u32| {
            size_at(level) == image.level_size(level) && at(level, api::TEXTURE_INTERNAL_FORMAT) == internal
        };
        Ok(Image { levels: 1 + (1..=last).take_while(continues).count() as u32, ..image })
    }

    /// Checks a size that is yet to be allocated against the context's limits.
    pub fn check_size(self, kind: Kind, [width, height, depth]: [u32; 3]) -> Result<()> {
        let (side_limit, depth_limit) = match kind {
            Kind::Texture3d => (api::MAX_3D_TEXTURE_SIZE, api::MAX_3D_TEXTURE_SIZE),
            Kind::Cubemap => (api::MAX_CUBE_MAP_TEXTURE_SIZE, api::MAX_ARRAY_TEXTURE_LAYERS),
            Kind::Renderbuffer => (api::MAX_RENDERBUFFER_SIZE, api::MAX_ARRAY_TEXTURE_LAYERS),
            _ => (api::MAX_TEXTURE_SIZE, api::MAX_ARRAY_TEXTURE_LAYERS),
        };
        let sides = [("a width", width, side_limit), ("a height", height, side_limit), ("a depth", depth, depth_limit)];
        sides.into_iter().try_for_each(|(what, asked, limit)| {
            let (asked, limit) = (asked as usize, self.integer(limit) as usize);
            if asked > limit { Err(Error::TooLarge { what, asked, limit }) } else { Ok(()) }
        })
    }
}
