//! Checks a launch's arguments against the kernel's parameters, and packs each into the bytes that the kernel takes.
//!
//! The packed layouts are those of the structs in `cugl.cuh`.

use bytemuck::{NoUninit, Pod};
use cugl_ptx::guard::Extent;

use super::lent::{self, Lent, LentView};
use super::textures::image_extent;
use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};
use crate::kernel::check::CheckedParameter;
use crate::kernel::declare::Parameter;
use crate::types::access::{Access, MapFlags, Readable};
use crate::types::format::Format;
use crate::types::launch::{
    ArgumentTarget, COUNT_OFFSET, DeferredErrorKind, PackedArgument, Reference, ValueParameter, aligned_down,
};
use crate::types::sampling::Sampling;
use crate::view::{AnyView, Array, Bytes, Dirty, HasParts, ImageView, List, RawView, Source, View};

/// Holds one packed argument. It is as large as the largest struct in `cugl.cuh`.
pub(super) type ArgumentBuffer = [u32; 10];

/// One argument of a launch, with its Rust type erased.
#[allow(missing_debug_implementations)]
pub struct Argument<'a>(pub(super) ArgumentKind<'a>);

pub(super) enum ArgumentKind<'a> {
    /// The bytes of a value that is passed by value.
    Value(&'a [u8]),
    View(AnyView<'a>, Usage),
    /// A null pointer.
    Null,
    List(&'a dyn HasParts),
    /// The bytes of a struct, and the views that its pointers lead to.
    Lent(&'a [u8], &'a [LentView<'a>]),
    /// Memory that the kernel accesses in words whose size its declared type does not show. The number is that size in
    /// bytes.
    Words(View<'a, u8, MapFlags, Auto>, usize),
    /// A scratch allocation. The value is its size in bytes.
    Scratch(usize),
    /// A pointer to the word in which the kernel reports this kind of deferred error.
    Report(DeferredErrorKind),
}

/// How a kernel uses a view that is passed to it.
#[derive(Clone, Copy)]
pub(super) enum Usage {
    AsDeclared,
    /// The kernel only reads the view, although the parameter is not `const`.
    OnlyRead,
    /// The kernel reads a buffer as a texture. The function returns whether a format matches the buffer's elements.
    LinearTexture(fn(Format) -> bool, Option<Sampling>),
}

impl<'a> Argument<'a> {
    #[inline]
    pub fn value(value: &'a impl NoUninit) -> Self {
        Self(ArgumentKind::Value(bytemuck::bytes_of(value)))
    }

    #[inline]
    pub fn lent(lent: &'a Lent<'_, impl NoUninit>) -> Self {
        Self(ArgumentKind::Lent(bytemuck::bytes_of(&lent.value), &lent.views))
    }

    #[inline]
    pub fn list(list: &'a List<impl Array, impl Array<Element = u32, Access: Readable>>) -> Self {
        Self(ArgumentKind::List(list))
    }

    #[inline(always)]
    pub(super) fn buffer(view: View<'a, u8, MapFlags, Auto>, usage: Usage) -> Self {
        Self(ArgumentKind::View(AnyView::Buffer(view), usage))
    }

    #[inline]
    pub(crate) fn memory(view: &'a View<'_, impl Pod, impl Access, impl Backend>) -> Self {
        Self::buffer(view.erased(), Usage::AsDeclared)
    }

    #[inline]
    pub(crate) fn image(view: &'a ImageView<'_, impl Access, impl Backend>) -> Self {
        Self(ArgumentKind::View(AnyView::Image(view.erased()), Usage::AsDeclared))
    }

    /// Passes memory that the kernel accesses in words of `size` bytes. The caller must check that those words are
    /// aligned, and must note which of them are written.
    pub(crate) fn words(view: &'a View<'_, u8, impl Access, impl Backend>, size: usize) -> Self {
        Self(ArgumentKind::Words(view.erased(), size))
    }

    /// Passes the [scratch memory](Stream::scratch) of the stream that runs the launch.
    pub(crate) fn scratch(bytes: usize) -> Self {
        Self(ArgumentKind::Scratch(bytes))
    }

    /// Passes the [word](Stream::report) in which the stream's kernels report `subject`.
    pub(crate) fn report(subject: DeferredErrorKind) -> Self {
        Self(ArgumentKind::Report(subject))
    }

    pub(crate) fn null() -> Self {
        Self(ArgumentKind::Null)
    }

    /// Returns the queue and the source of a view or a list. An invalid list gives `None` here, and fails in `pack`.
    #[inline(always)]
    pub(super) fn raw(&self) -> Option<RawView<'a, MapFlags, Auto>> {
        match &self.0 {
            ArgumentKind::View(view, _) => Some(view.raw().duplicate()),
            &ArgumentKind::List(list) => Some(list.parts().ok()?.0.raw),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn lent_views(&self) -> &'a [LentView<'a>] {
        if let ArgumentKind::Lent(_, views) = self.0 { views } else { &[] }
    }

    /// Returns the elements and the count of a list, or `None` for any other argument.
    #[inline(always)]
    pub(super) fn list_parts(&self) -> Result<Option<[Bytes<'a>; 2]>> {
        let ArgumentKind::List(list) = self.0 else { return Ok(None) };
        let (elements, count) = list.parts()?;
        Ok(count.map(|count| [elements, count]))
    }

    #[inline(always)]
    pub(super) fn is_written(&self, parameter: &CheckedParameter) -> bool {
        parameter.declared.writes && !matches!(self.0, ArgumentKind::View(_, Usage::OnlyRead))
    }

    #[inline(always)]
    pub(super) fn is_linear_texture(&self) -> bool {
        matches!(self.0, ArgumentKind::View(_, Usage::LinearTexture(..)))
    }

    /// Checks the argument, and returns the bytes that the kernel takes and the memory that they refer to.
    ///
    /// `stream` is the launch's stream, or `None` on the CPU. Every argument but a plain value is packed into `buffer`.
    #[inline(always)]
    pub(super) fn pack<'r>(
        &'r self,
        kernel: &str,
        parameter: &CheckedParameter,
        stream: Option<&Stream>,
        buffer: &'r mut ArgumentBuffer,
    ) -> Result<(&'r [u8], Option<ArgumentTarget>)> {
        let checked_site = |view: &RawView<'r, MapFlags, Auto>| {
            if self.is_written(parameter) {
                view.check_write()?;
            } else {
                view.check_read()?;
            }
            Ok::<_, Error>(ArgumentSite { kernel, parameter, source: view.source })
        };
        // A recorded launch gets its scratch and report addresses at each replay, from the stream that replays it.
        let running_stream = || stream.filter(|_| !is_recording());
        let target = match &self.0 {
            ArgumentKind::Value(bytes) => return Ok((&bytes[..parameter.bytes], None)),
            ArgumentKind::Lent(bytes, views) => {
                lent::check(kernel, parameter, bytes, views)?;
                return Ok((&bytes[..parameter.bytes], None));
            }
            ArgumentKind::Null => return Ok((&[0; 8], None)),
            &ArgumentKind::View(AnyView::Buffer(ref view), Usage::LinearTexture(holds, sampling)) => {
                checked_site(&view.raw)?.pack_linear_texture(view, holds, sampling, stream, buffer)?
            }
            ArgumentKind::View(AnyView::Buffer(view), _) => {
                checked_site(&view.raw)?.pack_memory(view.address, view.len(), buffer)?
            }
            ArgumentKind::View(AnyView::Image(image), _) => {
                let site = checked_site(&image.raw)?;
                if let Some(bytes) = parameter.texel_bytes {
                    site.check_texel_size(bytes, image.format())?;
                }
                site.pack_image(image, buffer)?
            }
            &ArgumentKind::Words(ref view, align) => {
                checked_site(&view.raw)?.pack_memory(view.address, view.len(), buffer)?;
                ArgumentTarget::Memory { address: view.address, bytes: view.len(), align }
            }
            ArgumentKind::List(_) => {
                let [elements, count] = self.list_parts()?.expect("the argument is a list");
                checked_site(&count.raw)?;
                buffer[COUNT_OFFSET / 4..][..2].copy_from_slice(&split_u64(count.address));
                checked_site(&elements.raw)?.pack_memory(elements.address, elements.len(), buffer)?
            }
            &ArgumentKind::Scratch(bytes) => {
                let address = running_stream().map_or(Ok(0), |stream| stream.scratch(bytes))?;
                buffer[..2].copy_from_slice(&split_u64(address));
                ArgumentTarget::Scratch { bytes }
            }
            &ArgumentKind::Report(subject) => {
                let address = running_stream().map_or(Ok(0), |stream| stream.report(subject))?;
                buffer[..2].copy_from_slice(&split_u64(address));
                ArgumentTarget::Report(subject)
            }
        };
        Ok((&bytemuck::bytes_of(buffer)[..parameter.bytes], Some(target)))
    }

    /// Describes to the guards what the pointer or handle at `offset` refers to. `packed` is the target that
    /// [`pack`](Self::pack) returned.
    #[inline(always)]
    pub(super) fn extent(&self, parameter: &CheckedParameter, packed: Option<ArgumentTarget>, offset: usize) -> Extent {
        let is_writable = self.is_written(parameter);
        match (&self.0, packed) {
            (ArgumentKind::Lent(bytes, views), _) => lent::extent(bytes, views, offset),
            (ArgumentKind::List(_), _) if offset == COUNT_OFFSET => Extent { bytes: 4, is_writable, image: None },
            (_, Some(ArgumentTarget::Memory { bytes, .. })) => Extent { bytes: bytes as u64, is_writable, image: None },
            (_, target) => Extent { bytes: 0, is_writable, image: target.and_then(image_extent) },
        }
    }

    /// Like [`pack`](Self::pack), but the result owns its bytes.
    pub(super) fn pack_owned(
        &self,
        kernel: &str,
        parameter: &CheckedParameter,
        stream: Option<&Stream>,
    ) -> Result<PackedArgument> {
        let Parameter { name, element, .. } = parameter.declared;
        let mut buffer = ArgumentBuffer::default();
        let (bytes, target) = self.pack(kernel, parameter, stream, &mut buffer)?;
        let mut packed = PackedArgument { name, bytes: bytes.into(), ..PackedArgument::default() };
        let writes = self.is_written(parameter);
        let reference =
            |offset, target, element_bytes| Reference { offset, target, writes, name: name.into(), element_bytes };
        match self.0 {
            ArgumentKind::Value(_) => packed.value = Some(ValueParameter { id: element.id, type_name: element.name }),
            ArgumentKind::Lent(bytes, views) => {
                packed.references = lent::references(parameter, bytes, views);
                packed.is_struct = true;
            }
            _ => packed.references.push(reference(0, target.unwrap_or(ArgumentTarget::NULL), element.bytes)),
        }
        if let Some([_, count]) = self.list_parts()? {
            let target = ArgumentTarget::Memory { address: count.address, bytes: 4, align: 4 };
            packed.references.push(reference(COUNT_OFFSET, target, 0));
        }
        Ok(packed)
    }

    /// The owners of the argument's memory.
    pub(super) fn sources(&self) -> impl Iterator<Item = &dyn Source> {
        let count = self.list_parts().ok().flatten().map(|[_, count]| count.raw.source);
        let lent = self.lent_views().iter().map(|lent| lent.view.raw.source);
        self.raw().map(|raw| raw.source).into_iter().chain(count).chain(lent)
    }

    /// Marks the argument's memory as possibly written, if the kernel that was launched may write it.
    #[inline(always)]
    pub(super) fn note_possible_write(&self, parameter: &CheckedParameter) {
        if let ArgumentKind::View(view, _) = &self.0
            && view.raw().tracks_writes
            && self.is_written(parameter)
        {
            view.note_written(Dirty::Possibly);
        }
        if let Ok(Some([elements, count])) = self.list_parts()
            && self.is_written(parameter)
        {
            elements.note_written(Dirty::Possibly);
            count.note_written(Dirty::Possibly);
        }
        for lent in self.lent_views().iter().filter(|lent| lent.writes) {
            lent.view.note_written(Dirty::Possibly);
        }
    }
}

#[inline]
pub(super) fn split_u64(value: u64) -> [u32; 2] {
    bytemuck::cast(value)
}

/// A kernel's parameter and the memory that is passed for it. Errors about an argument name all three.
#[derive(Clone, Copy)]
pub(super) struct ArgumentSite<'a> {
    kernel: &'a str,
    pub parameter: &'a CheckedParameter,
    source: &'a dyn Source,
}

impl ArgumentSite<'_> {
    /// Describes a problem with the argument. `why` continues a sentence whose subject is the memory.
    pub fn problem(self, why: &str) -> String {
        let Self { kernel, parameter: CheckedParameter { declared, .. }, source } = self;
        format!("`{}` of kernel `{kernel}` is `{declared}`, and {source} {why}", declared.name)
    }

    pub fn type_mismatch(self, why: String, remedy: &'static str) -> Error {
        Error::TypeMismatch { problem: self.problem(&why), remedy }
    }

    fn check_texel_size(self, bytes: usize, format: Format) -> Result<()> {
        if format.texel_bytes() == bytes {
            return Ok(());
        }
        let why = format!("has texels of {} bytes, where the kernel's have {bytes}", format.texel_bytes());
        Err(self.type_mismatch(why, "pass an image whose texels have the size of the kernel's struct"))
    }

    #[cold]
    fn misaligned(self, address: u64) -> Error {
        let align = self.parameter.align as u64;
        let why = format!("is viewed from {} bytes past a multiple of the {align} that this needs", address % align);
        Error::InvalidLayout { problem: self.problem(&why), remedy: "start the view at an aligned element" }
    }

    #[inline(always)]
    fn pack_memory(self, address: u64, bytes: usize, packed: &mut ArgumentBuffer) -> Result<ArgumentTarget> {
        pack_slice(self.parameter, address, bytes, packed).ok_or_else(|| self.misaligned(address))?;
        Ok(ArgumentTarget::Memory { address, bytes, align: self.parameter.align })
    }
}

/// Packs a `cugl::Slice`: the address, then the number of elements. A plain pointer takes only the address. Returns
/// `None` if the memory is misaligned.
#[inline(always)]
pub(super) fn pack_slice(
    parameter: &CheckedParameter,
    address: u64,
    bytes: usize,
    packed: &mut ArgumentBuffer,
) -> Option<()> {
    let aligned = aligned_down(address, parameter.align);
    packed[..2].copy_from_slice(&split_u64(aligned));
    packed[2..4].copy_from_slice(&split_u64((bytes / parameter.declared.element.bytes) as u64));
    (aligned == address || bytes == 0).then_some(())
}
