//! The arguments of a launch: checked against the kernel's parameters, and laid out as `cugl.cuh` has them.

use bytemuck::{NoUninit, Pod};

use super::check::Passing;
use super::declaration::{Form, Number, Scalar, Shape};
use crate::backend::{Auto, Backend};
use crate::cuda::Stream;
use crate::error::{Error, Result};
use crate::types::access::{Access, MapFlags};
use crate::types::format::Format;
use crate::types::launch::Reference;
use crate::types::object::Kind;
use crate::types::sampling::Sampling;
use crate::view::{AnyView, Dirty, ImageView, RawView, Source, View};

/// Room for the largest of `cugl.cuh`'s structs.
pub(super) type Packed = [u32; 10];

#[allow(missing_debug_implementations)]
pub struct Argument<'a>(pub(super) Given<'a>);

pub(super) enum Given<'a> {
    Value(&'a [u8]),
    View(AnyView<'a>),
    /// Memory that is read in words of this size, which its declared type cannot tell.
    Words(View<'a, u8, MapFlags, Auto>, usize),
    Scratch,
}

impl<'a> Argument<'a> {
    #[inline]
    pub fn value(value: &'a impl NoUninit) -> Self {
        Self(Given::Value(bytemuck::bytes_of(value)))
    }

    #[inline]
    pub fn memory(view: &'a View<'_, impl Pod, impl Access, impl Backend>) -> Self {
        Self(Given::View(AnyView::Buffer(view.erased())))
    }

    #[inline]
    pub fn image(view: &'a ImageView<'_, impl Access, impl Backend>) -> Self {
        Self(Given::View(AnyView::Image(view.erased())))
    }

    /// A view to read. The caller has checked that the words which the kernel loads are aligned to their `size`.
    pub(crate) fn words(view: &'a View<'_, u8, impl Access, impl Backend>, size: usize) -> Self {
        Self(Given::Words(view.erased(), size))
    }

    /// The [scratch memory](Stream::scratch) of the stream that runs the launch.
    pub(crate) fn scratch() -> Self {
        Self(Given::Scratch)
    }

    /// Checks the argument, and gives the bytes that the kernel takes and what they refer to. A view is on `stream`, or with
    /// none on the CPU, and its bytes are put in `room`.
    #[inline(always)]
    pub(super) fn lay_out<'r>(
        &'r self,
        kernel: &str,
        passing: &Passing,
        stream: Option<&Stream>,
        room: &'r mut Packed,
    ) -> Result<(&'r [u8], Option<Reference>)> {
        let place = |view: &RawView<'r, MapFlags, Auto>| {
            if passing.declared.writes { view.check_write() } else { view.check_read() }?;
            Ok::<_, Error>(Place { kernel, passing, source: view.source })
        };
        let reference = match &self.0 {
            Given::Value(bytes) => return Ok((&bytes[..passing.bytes], None)),
            Given::View(AnyView::Buffer(view)) => place(&view.raw)?.pack_memory(view.address, view.len(), room)?,
            Given::View(AnyView::Image(image)) => place(&image.raw)?.pack_image(image, stream, room)?,
            &Given::Words(ref view, align) => {
                place(&view.raw)?.pack_memory(view.address, view.len(), room)?;
                Reference::Memory { address: view.address, bytes: view.len(), align }
            }
            Given::Scratch => {
                room[..2].copy_from_slice(&halves(stream.map_or(Ok(0), Stream::scratch)?));
                Reference::Scratch
            }
        };
        Ok((&bytemuck::bytes_of(room)[..passing.bytes], Some(reference)))
    }

    /// Notes that a kernel has been launched on it.
    #[inline(always)]
    pub(super) fn note_launch(&self, passing: &Passing) {
        if let Given::View(view) = &self.0
            && view.raw().is_watched
            && passing.declared.writes
        {
            view.note_written(Dirty::Possibly);
        }
    }
}

#[inline]
fn halves(value: u64) -> [u32; 2] {
    bytemuck::cast(value)
}

/// A kernel's parameter, and the memory that is given for it.
#[derive(Clone, Copy)]
struct Place<'a> {
    kernel: &'a str,
    passing: &'a Passing,
    source: &'a dyn Source,
}

impl Place<'_> {
    fn problem(self, why: &str) -> String {
        let Self { kernel, passing: Passing { declared, .. }, source } = self;
        format!("`{}` of kernel `{kernel}` is `{declared}`, and {source} {why}", declared.name)
    }

    fn refuse(self, why: String, remedy: &'static str) -> Error {
        Error::TypeMismatch { problem: self.problem(&why), remedy }
    }

    #[cold]
    fn misaligned(self, address: u64) -> Error {
        let align = self.passing.align as u64;
        let why = format!("is viewed from {} bytes past a multiple of the {align} that this needs", address % align);
        Error::InvalidLayout { problem: self.problem(&why), remedy: "start the view at an aligned element" }
    }

    #[inline(always)]
    fn pack_memory(self, address: u64, bytes: usize, packed: &mut Packed) -> Result<Reference> {
        let Passing { declared, align, .. } = self.passing;
        if address & (*align as u64 - 1) != 0 && bytes > 0 {
            return Err(self.misaligned(address));
        }
        packed[..2].copy_from_slice(&halves(address));
        packed[2..4].copy_from_slice(&halves((bytes / declared.element.bytes) as u64));
        Ok(Reference::Memory { address, bytes, align: *align })
    }

    fn pack_image(
        self,
        image: &ImageView<MapFlags, Auto>,
        stream: Option<&Stream>,
        packed: &mut Packed,
    ) -> Result<Reference> {
        let declared = self.passing.declared;
        let (Form::Surface(shape) | Form::Texture(shape)) = declared.form else {
            return Err(self.refuse("is an image".into(), "pass a buffer's view"));
        };
        let sampling = matches!(declared.form, Form::Texture(_)).then_some(image.sampling);
        if shape != shape_of(image.kind()) {
            let why = format!("is a {}, which is `{:?}`", image.kind(), shape_of(image.kind()));
            return Err(self.refuse(why, "declare that shape on both sides"));
        }
        if let Some((why, remedy)) = misread(declared.element.number, image.format(), sampling) {
            return Err(self.refuse(why, remedy));
        }
        let (object, reference) = image.object_on(stream, sampling)?;
        packed[..2].copy_from_slice(&halves(object));
        packed[2..5].copy_from_slice(&image.size());
        if let Some(sampling) = sampling {
            packed[5] = if sampling.has_mipmaps() { image.levels() } else { 1 };
            packed[6..9].copy_from_slice(&scale(image, sampling).map(f32::to_bits));
        }
        Ok(reference)
    }
}

fn shape_of(kind: Kind) -> Shape {
    match kind {
        Kind::Texture2dArray => Shape::Layered,
        Kind::Texture3d => Shape::Volume,
        _ => Shape::Flat,
    }
}

/// What turns texels into the texture object's coordinates. Layers are never normalised.
fn scale(image: &ImageView<MapFlags, Auto>, sampling: Sampling) -> [f32; 3] {
    let axes = if image.kind() == Kind::Texture3d { 3 } else { 2 };
    std::array::from_fn(|axis| if sampling.normalized && axis < axes { 1.0 / image.size()[axis] as f32 } else { 1.0 })
}

/// Why a kernel that takes texels as `declared` would get garbage, and the remedy. A surface has no sampling.
fn misread(declared: Option<Number>, format: Format, sampling: Option<Sampling>) -> Option<(String, &'static str)> {
    let stored = Number::of_format(format);
    let is = |scalar| declared == Some(Number { scalar, ..stored });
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
