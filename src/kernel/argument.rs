//! The arguments of a launch: checked against the kernel's parameters, and laid out as `cugl.cuh` has them.

use bytemuck::{NoUninit, Pod};

use super::check::Passing;
use crate::backend::{Auto, Backend};
use crate::cuda::Stream;
use crate::error::{Error, Result};
use crate::types::access::{Access, MapFlags};
use crate::types::format::Format;
use crate::types::launch::Reference;
use crate::types::sampling::Sampling;
use crate::view::{AnyView, Dirty, ImageView, RawView, Source, View};

/// Room for the largest of `cugl.cuh`'s structs.
pub(super) type Packed = [u32; 10];

#[allow(missing_debug_implementations)]
pub struct Argument<'a>(pub(super) Given<'a>);

pub(super) enum Given<'a> {
    Value(&'a [u8]),
    View(AnyView<'a>, Use),
    Null,
    /// Memory that is read in words of this size, which its declared type cannot tell.
    Words(View<'a, u8, MapFlags, Auto>, usize),
    Scratch,
}

#[derive(Clone, Copy)]
pub(super) enum Use {
    AsDeclared,
    OnlyRead,
    /// A buffer as a texture, of one of the formats that the function accepts.
    Table(fn(Format) -> bool, Option<Sampling>),
}

impl<'a> Argument<'a> {
    #[inline]
    pub fn value(value: &'a impl NoUninit) -> Self {
        Self(Given::Value(bytemuck::bytes_of(value)))
    }

    #[inline(always)]
    pub(super) fn buffer(view: View<'a, u8, MapFlags, Auto>, usage: Use) -> Self {
        Self(Given::View(AnyView::Buffer(view), usage))
    }

    #[inline]
    pub(crate) fn memory(view: &'a View<'_, impl Pod, impl Access, impl Backend>) -> Self {
        Self::buffer(view.erased(), Use::AsDeclared)
    }

    #[inline]
    pub(crate) fn image(view: &'a ImageView<'_, impl Access, impl Backend>) -> Self {
        Self(Given::View(AnyView::Image(view.erased()), Use::AsDeclared))
    }

    /// A view to read. The caller has checked that the words which the kernel loads are aligned to their `size`.
    pub(crate) fn words(view: &'a View<'_, u8, impl Access, impl Backend>, size: usize) -> Self {
        Self(Given::Words(view.erased(), size))
    }

    /// The [scratch memory](Stream::scratch) of the stream that runs the launch.
    pub(crate) fn scratch() -> Self {
        Self(Given::Scratch)
    }

    #[inline(always)]
    pub(super) fn is_written(&self, passing: &Passing) -> bool {
        passing.declared.writes && !matches!(self.0, Given::View(_, Use::OnlyRead))
    }

    #[inline(always)]
    pub(super) fn is_table(&self) -> bool {
        matches!(self.0, Given::View(_, Use::Table(..)))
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
            if self.is_written(passing) { view.check_write() } else { view.check_read() }?;
            Ok::<_, Error>(Place { kernel, passing, source: view.source })
        };
        let reference = match &self.0 {
            Given::Value(bytes) => return Ok((&bytes[..passing.bytes], None)),
            Given::Null => return Ok((&[0; 8], None)),
            &Given::View(AnyView::Buffer(ref view), Use::Table(holds, sampling)) => {
                place(&view.raw)?.pack_table(view, (holds, sampling), stream, room)?
            }
            Given::View(AnyView::Buffer(view), _) => place(&view.raw)?.pack_memory(view.address, view.len(), room)?,
            Given::View(AnyView::Image(image), _) => place(&image.raw)?.pack_image(image, stream, room)?,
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
        if let Given::View(view, _) = &self.0
            && view.raw().is_watched
            && self.is_written(passing)
        {
            view.note_written(Dirty::Possibly);
        }
    }
}

#[inline]
pub(super) fn halves(value: u64) -> [u32; 2] {
    bytemuck::cast(value)
}

/// A kernel's parameter, and the memory that is given for it.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    kernel: &'a str,
    pub passing: &'a Passing,
    source: &'a dyn Source,
}

impl Place<'_> {
    pub fn problem(self, why: &str) -> String {
        let Self { kernel, passing: Passing { declared, .. }, source } = self;
        format!("`{}` of kernel `{kernel}` is `{declared}`, and {source} {why}", declared.name)
    }

    pub fn refuse(self, why: String, remedy: &'static str) -> Error {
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
}
