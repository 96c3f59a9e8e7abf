//! The arguments of a launch: checked against the kernel's parameters, and laid out as `cugl.cuh` has them.

use bytemuck::{NoUninit, Pod};

use super::check::Passing;
use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};
use crate::types::access::{Access, MapFlags, Readable};
use crate::types::format::Format;
use crate::types::launch::{ArgumentTarget, COUNT_AT, DeferredErrorKind};
use crate::types::sampling::Sampling;
use crate::view::{AnyView, Array, Bytes, Dirty, HasParts, ImageView, List, RawView, Source, View};

/// Room for the largest of `cugl.cuh`'s structs.
pub(super) type Packed = [u32; 10];

#[allow(missing_debug_implementations)]
pub struct Argument<'a>(pub(super) Given<'a>);

pub(super) enum Given<'a> {
    Value(&'a [u8]),
    View(AnyView<'a>, Use),
    Null,
    List(&'a dyn HasParts),
    /// Memory that is used in words of this size, which its declared type cannot tell.
    Words(View<'a, u8, MapFlags, Auto>, usize),
    /// So many bytes.
    Scratch(usize),
    Report(DeferredErrorKind),
}

#[derive(Clone, Copy)]
pub(super) enum Use {
    AsDeclared,
    OnlyRead,
    /// A buffer as a texture, of one of the formats that the function accepts.
    LinearTexture(fn(Format) -> bool, Option<Sampling>),
}

impl<'a> Argument<'a> {
    #[inline]
    pub fn value(value: &'a impl NoUninit) -> Self {
        Self(Given::Value(bytemuck::bytes_of(value)))
    }

    #[inline]
    pub fn list(list: &'a List<impl Array, impl Array<Element = u32, Access: Readable>>) -> Self {
        Self(Given::List(list))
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

    /// The caller has checked that the words which the kernel uses are aligned to their `size`, and notes what is written.
    pub(crate) fn words(view: &'a View<'_, u8, impl Access, impl Backend>, size: usize) -> Self {
        Self(Given::Words(view.erased(), size))
    }

    /// The [scratch memory](Stream::scratch) of the stream that runs the launch.
    pub(crate) fn scratch(bytes: usize) -> Self {
        Self(Given::Scratch(bytes))
    }

    /// The [word](Stream::report) in which that stream's kernels tell of `subject`.
    pub(crate) fn report(subject: DeferredErrorKind) -> Self {
        Self(Given::Report(subject))
    }

    pub(crate) fn null() -> Self {
        Self(Given::Null)
    }

    /// What a user's view or list is on. A list's own errors come when it is laid out.
    #[inline(always)]
    pub(super) fn raw(&self) -> Option<RawView<'a, MapFlags, Auto>> {
        match &self.0 {
            Given::View(view, _) => Some(view.raw().again()),
            &Given::List(list) => Some(list.parts().ok()?.0.raw),
            _ => None,
        }
    }

    /// A list's elements and count.
    #[inline(always)]
    pub(super) fn list_parts(&self) -> Result<Option<[Bytes<'a>; 2]>> {
        let Given::List(list) = self.0 else { return Ok(None) };
        list.parts().map(|(elements, count)| count.map(|count| [elements, count]))
    }

    #[inline(always)]
    pub(super) fn is_written(&self, passing: &Passing) -> bool {
        passing.declared.writes && !matches!(self.0, Given::View(_, Use::OnlyRead))
    }

    #[inline(always)]
    pub(super) fn is_table(&self) -> bool {
        matches!(self.0, Given::View(_, Use::LinearTexture(..)))
    }

    /// Checks the argument, and gives the bytes that the kernel takes and what they refer to. The launch is on `stream`, or with
    /// none on the CPU. A view's bytes are put in `room`.
    #[inline(always)]
    pub(super) fn lay_out<'r>(
        &'r self,
        kernel: &str,
        passing: &Passing,
        stream: Option<&Stream>,
        room: &'r mut Packed,
    ) -> Result<(&'r [u8], Option<ArgumentTarget>)> {
        let place = |view: &RawView<'r, MapFlags, Auto>| {
            if self.is_written(passing) { view.check_write() } else { view.check_read() }?;
            Ok::<_, Error>(Place { kernel, passing, source: view.source })
        };
        // A replay has the memory of the stream that it runs on.
        let running = || stream.filter(|_| !is_recording());
        let reference = match &self.0 {
            Given::Value(bytes) => return Ok((&bytes[..passing.bytes], None)),
            Given::Null => return Ok((&[0; 8], None)),
            &Given::View(AnyView::Buffer(ref view), Use::LinearTexture(holds, sampling)) => {
                place(&view.raw)?.pack_table(view, (holds, sampling), stream, room)?
            }
            Given::View(AnyView::Buffer(view), _) => place(&view.raw)?.pack_memory(view.address, view.len(), room)?,
            Given::View(AnyView::Image(image), _) => {
                let place = place(&image.raw)?;
                if let Some(bytes) = passing.texel_bytes {
                    place.check_texel_size(bytes, image.format())?;
                }
                place.pack_image(image, room)?
            }
            &Given::Words(ref view, align) => {
                place(&view.raw)?.pack_memory(view.address, view.len(), room)?;
                ArgumentTarget::Memory { address: view.address, bytes: view.len(), align }
            }
            Given::List(_) => {
                let [elements, count] = self.list_parts()?.expect("it is a list");
                place(&count.raw)?;
                room[COUNT_AT / 4..][..2].copy_from_slice(&halves(count.address));
                place(&elements.raw)?.pack_memory(elements.address, elements.len(), room)?
            }
            &Given::Scratch(bytes) => {
                room[..2].copy_from_slice(&halves(running().map_or(Ok(0), |stream| stream.scratch(bytes))?));
                ArgumentTarget::Scratch { bytes }
            }
            &Given::Report(subject) => {
                room[..2].copy_from_slice(&halves(running().map_or(Ok(0), |stream| stream.report(subject))?));
                ArgumentTarget::Report(subject)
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
        if let (Ok(Some(parts)), true) = (self.list_parts(), self.is_written(passing)) {
            parts.iter().for_each(|part| part.note_written(Dirty::Possibly));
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

    fn check_texel_size(self, bytes: usize, format: Format) -> Result<()> {
        if format.texel_bytes() == bytes {
            return Ok(());
        }
        let why = format!("has texels of {} bytes, where the kernel's have {bytes}", format.texel_bytes());
        Err(self.refuse(why, "pass an image whose texels have the size of the kernel's struct"))
    }

    #[cold]
    fn misaligned(self, address: u64) -> Error {
        let align = self.passing.align as u64;
        let why = format!("is viewed from {} bytes past a multiple of the {align} that this needs", address % align);
        Error::InvalidLayout { problem: self.problem(&why), remedy: "start the view at an aligned element" }
    }

    #[inline(always)]
    fn pack_memory(self, address: u64, bytes: usize, packed: &mut Packed) -> Result<ArgumentTarget> {
        let Passing { declared, align, .. } = self.passing;
        if address & (*align as u64 - 1) != 0 && bytes > 0 {
            return Err(self.misaligned(address));
        }
        packed[..2].copy_from_slice(&halves(address));
        packed[2..4].copy_from_slice(&halves((bytes / declared.element.bytes) as u64));
        Ok(ArgumentTarget::Memory { address, bytes, align: *align })
    }
}
