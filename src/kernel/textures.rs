//! Images and buffers as a kernel's surfaces and textures.

use super::argument::{Packed, Place, halves};
use super::declaration::Form;
use crate::backend::Auto;
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};
use crate::types::access::MapFlags;
use crate::types::format::{ChannelType, Format};
use crate::types::launch::{ArgumentTarget, LinearTexture, TextureLookup};
use crate::types::object::Kind;
use crate::types::sampling::Sampling;
use crate::view::{ImageView, View};
use cugl_ptx::description::number::{Number, Scalar, Shape};

/// What the oldest GPU has, for `tex1Dfetch` and for the other lookups.
const MAX_TEXELS: [usize; 2] = [1 << 27, 1 << 16];

/// The 1-D lookups in a kernel's code. A texture object does not say which it is for, and gives garbage to the others.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RowLookups {
    /// `tex1Dfetch`, and `tex1D`.
    fetches: bool,
    samples: bool,
    /// What they read texels as.
    floats: bool,
    integers: bool,
}

impl RowLookups {
    pub fn among<'a>(opcodes: impl Iterator<Item = &'a str>) -> Self {
        let mut all = Self::default();
        for opcode in opcodes.filter(|it| it.starts_with("tex.") && it.contains(".1d.")) {
            let mut is_float = opcode.rsplit('.').map(|part| part.starts_with('f'));
            *if is_float.next() == Some(true) { &mut all.samples } else { &mut all.fetches } = true;
            *if is_float.next() == Some(true) { &mut all.floats } else { &mut all.integers } = true;
        }
        all
    }
}

impl Place<'_> {
    pub(super) fn pack_image(self, image: &ImageView<MapFlags, Auto>, packed: &mut Packed) -> Result<ArgumentTarget> {
        let declared = self.passing.declared;
        let (Form::Surface(shape) | Form::Texture(shape)) = declared.form else {
            return Err(self.refuse("is an image".into(), "pass a buffer's view"));
        };
        let sampling = matches!(declared.form, Form::Texture(_)).then_some(image.sampling);
        if shape.is_some_and(|shape| shape != shape_of(image.kind())) {
            let why = format!("is a {}, which is `{:?}`", image.kind(), shape_of(image.kind()));
            return Err(self.refuse(why, "declare that shape on both sides"));
        }
        self.check_texel(image.format(), sampling)?;
        // The object goes when the image's own backend unmaps it.
        let (object, reference) = image.object_on(image.raw.queue.stream(), sampling)?;
        packed[..2].copy_from_slice(&halves(object));
        packed[2..5].copy_from_slice(&image.size());
        if let Some(sampling) = sampling {
            packed[5] = if sampling.has_mipmaps() { image.levels() } else { 1 };
            packed[6..9].copy_from_slice(&scale(image.size(), image.kind(), sampling));
        }
        Ok(reference)
    }

    fn check_texel(self, format: Format, sampling: Option<Sampling>) -> Result<()> {
        let problem = self.passing.declared.element.number.and_then(|texel| misread(texel, format, sampling));
        problem.map_or(Ok(()), |(why, remedy)| Err(self.refuse(why, remedy)))
    }

    /// `holds` tells the formats of the view's elements.
    #[cold]
    pub(super) fn pack_table(
        self,
        view: &View<u8, MapFlags, Auto>,
        (holds, given): (fn(Format) -> bool, Option<Sampling>),
        stream: Option<&Stream>,
        packed: &mut Packed,
    ) -> Result<ArgumentTarget> {
        let (declared, lookups) = (self.passing.declared, self.passing.lookups);
        if let Form::Texture(Some(Shape::Layered | Shape::Volume)) = declared.form {
            return Err(self.refuse("is a buffer, which has one row".into(), "pass an image of that shape"));
        }
        // `cugl::Texture` makes only 2-D lookups.
        let lookups = if self.passing.bytes == size_of::<u64>() { lookups } else { RowLookups::default() };
        let lookup = match (lookups.fetches, lookups.samples) {
            (true, samples) if !samples || given.is_none() => TextureLookup::Fetch,
            (_, true) => TextureLookup::Row,
            _ => TextureLookup::Flat,
        };
        let reads_floats = match declared.element.number {
            Some(texel) => Some(matches!(texel.scalar, Scalar::Float(_))),
            None => (lookups.floats != lookups.integers).then_some(lookups.floats),
        };
        let wants_floats = reads_floats.unwrap_or(given.is_some());
        let formats = Format::ALL.iter().copied().filter(|&format| holds(format));
        let format =
            formats.min_by_key(|format| format.is_integer() == wants_floats).expect("every texel has a format");
        let sampling = match given.unwrap_or_default() {
            given if lookup == TextureLookup::Fetch => Sampling::new().raw(given.raw),
            given => Sampling { mipmaps: None, ..given },
        };
        self.check_texel(format, Some(sampling))?;
        if reads_floats == Some(sampling.gives_integers(format)) {
            let why = format!("holds `{}`, which the kernel's lookups do not give", format.texel_name());
            return Err(self.refuse(why, "read integers as integers, and floats as floats"));
        }
        crate::view::check_sampling(sampling, format)?;
        let (len, most) = (view.len() / format.texel_bytes(), MAX_TEXELS[usize::from(lookup != TextureLookup::Fetch)]);
        if !(1..=most).contains(&len) {
            let problem = self.problem(&format!("has {len} elements, and such a texture has 1 to {most}"));
            return Err(Error::invalid(problem, "pass a part of it, or read it through a pointer"));
        }
        let (table, size) = (LinearTexture { format, len: len as u32, sampling, lookup }, [len as u32, 1, 1]);
        // A replay makes its own.
        if let Some(stream) = stream.filter(|_| !is_recording()) {
            // SAFETY: the view is on this stream, and has the table's bytes.
            packed[..2].copy_from_slice(&halves(unsafe { stream.table(view.address, table) }?));
        }
        packed[2..6].copy_from_slice(&[size[0], 1, 1, 1]);
        packed[6..9].copy_from_slice(&scale(size, Kind::Texture2d, sampling));
        Ok(ArgumentTarget::LinearTexture { address: view.address, table })
    }
}

/// A texel as it is stored.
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

/// What turns texels into the texture object's coordinates. Layers are never normalised.
fn scale(size: [u32; 3], kind: Kind, sampling: Sampling) -> [u32; 3] {
    let axes = if kind == Kind::Texture3d { 3 } else { 2 };
    let scale = |axis: usize| if sampling.normalized && axis < axes { 1.0 / size[axis] as f32 } else { 1.0 };
    std::array::from_fn(scale).map(f32::to_bits)
}

/// Why a kernel that takes texels as `declared` would get garbage, and the remedy. A surface has no sampling.
fn misread(declared: Number, format: Format, sampling: Option<Sampling>) -> Option<(String, &'static str)> {
    let stored = stored(format);
    let is = |scalar| declared == Number { scalar, ..stored };
    let holds = || format!("is {format}, whose texels are `{}`", format.texel_name());
    let Some(sampling) = sampling else {
        return (!is(stored.scalar)).then(|| (holds(), "declare that type on both sides"));
    };

    // A texture unit gives 32 bits for each channel, which the kernel may narrow again.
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
