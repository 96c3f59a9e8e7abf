//! Checks and packs the arguments that a kernel takes as surfaces and textures. A texture may be an image or a buffer.

use super::argument::{ArgumentBuffer, ArgumentSite, split_u64};
use crate::backend::Auto;
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};
use crate::kernel::check::LinearLookups;
use crate::kernel::declare::Form;
use crate::types::access::MapFlags;
use crate::types::format::{ChannelType, Format};
use crate::types::launch::{ArgumentTarget, LinearTexture, TextureLookup};
use crate::types::object::Kind;
use crate::types::sampling::Sampling;
use crate::view::{ImageView, View};
use cugl_ptx::description::number::{Number, Scalar, Shape};
use cugl_ptx::fault::Geometry;
use cugl_ptx::guard::ImageExtent;

/// The most texels that a buffer can have for `tex1Dfetch`, on the oldest supported GPU.
const MAX_FETCHED_TEXELS: usize = 1 << 27;

/// The most texels that a buffer can have for any other lookup, on the oldest supported GPU.
const MAX_SAMPLED_TEXELS: usize = 1 << 16;

impl ArgumentSite<'_> {
    /// Packs a `cugl::Surface` or a `cugl::Texture`: the object and the size, then a texture's levels and scale.
    pub(super) fn pack_image(
        self,
        image: &ImageView<MapFlags, Auto>,
        packed: &mut ArgumentBuffer,
    ) -> Result<ArgumentTarget> {
        let declared = self.parameter.declared;
        let (Form::Surface(shape) | Form::Texture(shape)) = declared.form else {
            return Err(self.type_mismatch("is an image".into(), "pass a buffer's view"));
        };
        let sampling = matches!(declared.form, Form::Texture(_)).then_some(image.sampling);
        // Guards rely on this check, and make none of their own for a declared shape.
        if shape.is_some_and(|shape| shape != shape_of(image.kind())) {
            let why = format!("is a {}, which is `{:?}`", image.kind(), shape_of(image.kind()));
            return Err(self.type_mismatch(why, "declare that shape on both sides"));
        }
        self.check_texel(image.format(), sampling)?;
        // The object is made on the image's own stream, because it is destroyed when that backend unmaps the image.
        let (object, reference) = image.surface_or_texture(image.raw.queue.stream(), sampling)?;
        packed[..2].copy_from_slice(&split_u64(object));
        packed[2..5].copy_from_slice(&image.size());
        if let Some(sampling) = sampling {
            packed[5] = if sampling.has_mipmaps() { image.levels() } else { 1 };
            packed[6..9].copy_from_slice(&scale(image.size(), image.kind(), sampling));
        }
        Ok(reference)
    }

    fn check_texel(self, format: Format, sampling: Option<Sampling>) -> Result<()> {
        let Some(texel) = self.parameter.declared.element.number else { return Ok(()) };
        match texel_mismatch(texel, format, sampling) {
            Some((why, remedy)) => Err(self.type_mismatch(why, remedy)),
            None => Ok(()),
        }
    }

    /// Packs a buffer as a texture of one row. `holds` returns whether a format matches the buffer's elements, and
    /// `given` is the sampling that the user chose, if any.
    #[cold]
    pub(super) fn pack_linear_texture(
        self,
        view: &View<u8, MapFlags, Auto>,
        holds: fn(Format) -> bool,
        given: Option<Sampling>,
        stream: Option<&Stream>,
        packed: &mut ArgumentBuffer,
    ) -> Result<ArgumentTarget> {
        let declared = self.parameter.declared;
        if let Form::Texture(Some(Shape::Layered | Shape::Volume)) = declared.form {
            return Err(self.type_mismatch("is a buffer, which has one row".into(), "pass an image of that shape"));
        }
        // Only a bare `cudaTextureObject_t` can be used for 1-D lookups. A `cugl::Texture` makes 2-D ones.
        let is_bare_object = self.parameter.bytes == size_of::<u64>();
        let lookups = if is_bare_object { self.parameter.lookups } else { LinearLookups::default() };
        let lookup = match (lookups.fetches, lookups.samples) {
            (true, samples) if !samples || given.is_none() => TextureLookup::Fetch,
            (_, true) => TextureLookup::Row,
            _ => TextureLookup::Flat,
        };
        let reads_floats = match declared.element.number {
            Some(texel) => Some(matches!(texel.scalar, Scalar::Float(_))),
            None => (lookups.floats != lookups.integers).then_some(lookups.floats),
        };
        // A `u8` or `u16` element matches both a normalised and an integer format. Prefer the one the kernel reads.
        let wants_floats = reads_floats.unwrap_or(given.is_some());
        let formats = Format::ALL.iter().copied().filter(|&format| holds(format));
        let format =
            formats.min_by_key(|format| format.is_integer() == wants_floats).expect("every texel has a format");
        let sampling = match given.unwrap_or_default() {
            given if lookup == TextureLookup::Fetch => Sampling::new().raw(given.raw),
            given => Sampling { mipmaps: None, ..given },
        };
        self.check_texel(format, Some(sampling))?;
        if reads_floats == Some(sampling.returns_integers(format)) {
            let why = format!("holds `{}`, which the kernel's lookups do not give", format.texel_name());
            return Err(self.type_mismatch(why, "read integers as integers, and floats as floats"));
        }
        crate::view::check_sampling(sampling, format)?;
        let len = view.len() / format.texel_bytes();
        let max = if lookup == TextureLookup::Fetch { MAX_FETCHED_TEXELS } else { MAX_SAMPLED_TEXELS };
        if !(1..=max).contains(&len) {
            let problem = self.problem(&format!("has {len} elements, and such a texture has 1 to {max}"));
            return Err(Error::invalid(problem, "pass a part of it, or read it through a pointer"));
        }
        let table = LinearTexture { format, len: len as u32, sampling, lookup };
        let size = [len as u32, 1, 1];
        // A recorded launch gets its texture object at each replay.
        if let Some(stream) = stream.filter(|_| !is_recording()) {
            // SAFETY: the view is usable on this stream, and holds `len` texels of this format.
            let object = unsafe { stream.table(view.address, table) }?;
            packed[..2].copy_from_slice(&split_u64(object));
        }
        packed[2..6].copy_from_slice(&[size[0], 1, 1, 1]);
        packed[6..9].copy_from_slice(&scale(size, Kind::Texture2d, sampling));
        Ok(ArgumentTarget::LinearTexture { address: view.address, table })
    }
}

/// Describes a surface or a texture to the guards. Returns `None` for any other argument.
pub(super) fn image_extent(target: ArgumentTarget) -> Option<ImageExtent> {
    match target {
        ArgumentTarget::Object { image, level, sampling, .. } => {
            let geometry = shape_of(image.kind).into();
            let [width, height, depth] = image.level_size(level);
            let size = [width * image.format.texel_bytes() as u32, height, depth / image.faces()];
            Some(ImageExtent { geometry, is_texture: sampling.is_some(), size })
        }
        ArgumentTarget::LinearTexture { table, .. } => {
            let geometry = if table.lookup == TextureLookup::Fetch { Geometry::Line } else { Geometry::Flat };
            Some(ImageExtent { geometry, is_texture: true, size: [table.bytes() as u32, 1, 1] })
        }
        _ => None,
    }
}

/// Returns the type of a texel as it is stored in memory.
fn stored(format: Format) -> Number {
    use ChannelType::*;
    let bytes = (format.texel_bytes() / format.channels()) as u8;
    let scalar = match format.channel_type() {
        U8 | U16 | U32 => Scalar::Unsigned(bytes),
        I8 | I16 | I32 => Scalar::Signed(bytes),
        F16 | F32 => Scalar::Float(bytes),
    };
    Number { scalar, lanes: format.channels() }
}

fn shape_of(kind: Kind) -> Shape {
    match kind {
        Kind::Texture2dArray => Shape::Layered,
        Kind::Texture3d => Shape::Volume,
        _ => Shape::Flat,
    }
}

/// Returns the factors, as `f32` bits, that turn texel coordinates into the texture object's coordinates. A layer index
/// is never normalised.
fn scale(size: [u32; 3], kind: Kind, sampling: Sampling) -> [u32; 3] {
    let axes = if kind == Kind::Texture3d { 3 } else { 2 };
    let scale = |axis: usize| if sampling.normalized && axis < axes { 1.0 / size[axis] as f32 } else { 1.0 };
    std::array::from_fn(scale).map(f32::to_bits)
}

/// Returns why a kernel that reads texels as `declared` would get garbage, with the remedy, or `None` if the types
/// agree. `sampling` is `None` for a surface.
fn texel_mismatch(declared: Number, format: Format, sampling: Option<Sampling>) -> Option<(String, &'static str)> {
    let stored = stored(format);
    let is = |scalar| declared == Number { scalar, ..stored };
    let holds = || format!("is {format}, whose texels are `{}`", format.texel_name());
    let Some(sampling) = sampling else {
        return if is(stored.scalar) { None } else { Some((holds(), "declare that type on both sides")) };
    };

    // A texture unit returns 32 bits for each channel, which the kernel may narrow again.
    let (widened, is_raw) = match stored.scalar {
        Scalar::Signed(_) => (Scalar::Signed(4), true),
        Scalar::Unsigned(_) => (Scalar::Unsigned(4), format.is_integer() || sampling.raw),
        _ => (Scalar::Float(4), false),
    };
    match is_raw {
        true if is(stored.scalar) || is(widened) => None,
        true if format.is_integer() => Some((holds(), "declare that type on both sides")),
        true => Some((holds(), "declare that type on both sides, or sample without `raw`")),
        false if is(Scalar::Float(4)) => None,
        false => Some((
            format!("is {format}, which samples as {} `f32` for each texel", format.channels()),
            "declare floats on both sides or, for the stored integers, use `image.sampled(Sampling::new().raw(true))`",
        )),
    }
}
