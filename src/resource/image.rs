//! [`DeviceImage`], an image that belongs to a backend and is not a GL object.

use std::{fmt, marker::PhantomData};

use super::memory::{Memory, OwnedMemory, Owner};
use crate::backend::Auto;
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::queue::{Queue, Store};
use crate::resource::ResourceInfo;
use crate::types::access::{Access, MapFlags, ReadWrite};
use crate::types::format::Format;
use crate::types::object::{Image, Kind, Storage};
use crate::view::{ImageView, RawView, UntypedView};

/// An image in a backend's own memory, for texels that OpenGL never draws, such as a volume or a transfer function.
///
/// Kernels take it as a surface or a texture, as they take a mapped one. It is a CUDA array on a GPU, and host memory
/// on the CPU. Its view needs no map or unmap, and no OpenGL. Create one with [`Backend::image`](crate::Backend::image)
/// or [`Producer::image`](crate::ring::Producer::image). Dropping it waits for the backend's queued work.
///
/// ```
/// use cugl::{Backend, Format, resource::Kind};
/// # let device = cugl::Auto::without_gl()?;
///
/// let mut volume = device.image(Kind::Texture3d, Format::R32F, [2, 1, 2])?;
/// volume.view().layer(1)?.fill(0.5)?;
/// assert_eq!(volume.view().to_vec::<f32>()?, [0.0, 0.0, 0.5, 0.5]);
/// # Ok::<(), cugl::Error>(())
/// ```
pub struct DeviceImage<B = Auto> {
    owned: OwnedMemory,
    image: Image,
    backend: PhantomData<B>,
}

/// The largest image, in bytes. It is the limit for a GL object too.
const MAX_BYTES: usize = u32::MAX as usize;

/// The size of the block of zeroes that is copied into a new image. It holds at least a row of any image.
const ZEROES_BYTES: usize = 4 << 20;

/// Checks a requested image, and shortens its mip chain to a full one.
///
/// The limits are those of every GPU from Maxwell on. The CPU has the same, so that it can stand in for one.
fn checked(image: Image) -> Result<Image> {
    let Image { kind, size: [width, height, depth], levels, .. } = image;
    if levels == 0 {
        return Err(Error::invalid("an image cannot have 0 mip levels", "ask for 1 or more"));
    }
    let image = Image { levels: levels.min(image.max_levels()), ..image };
    let wrong_size = |remedy| Error::invalid(format!("a {kind} cannot be {width} x {height} x {depth}"), remedy);
    let (max_side, max_depth) = match kind {
        Kind::Texture2d if depth != 1 => return Err(wrong_size("pass `[width, height, 1]`")),
        Kind::Cubemap if width != height || depth != 6 => return Err(wrong_size("pass `[edge, edge, 6]`")),
        Kind::Texture2d if image.levels == 1 => (65_536, 1),
        Kind::Texture2d | Kind::Texture2dArray | Kind::Cubemap => (16_384, 2048),
        Kind::Texture3d => (4096, 4096),
        _ => {
            let remedy = "choose `Texture2d`, `Texture2dArray`, `Texture3d` or `Cubemap`";
            return Err(Error::invalid(format!("an image cannot be of the kind `{kind:?}`"), remedy));
        }
    };
    let at_most = |what, asked, limit| if asked > limit { Err(Error::TooLarge { what, asked, limit }) } else { Ok(()) };
    at_most("an image's width or height", width.max(height) as usize, max_side)?;
    at_most("an image's depth or number of layers", depth as usize, max_depth)?;
    at_most("an image's size in bytes", Storage::Image(image).bytes(), MAX_BYTES)?;
    Ok(image)
}

/// Zeroes a new image, and waits for that. CUDA has no memset for its arrays, so this copies zeroes into them.
fn clear(queue: Queue<'_>, storage: &Storage, store: &Store) -> Result<()> {
    let bytes = storage.bytes().min(ZEROES_BYTES);
    let zeroes = queue.allocate(&Storage::Buffer { bytes })?;
    let address = zeroes.handles()[0];
    let queue_copies = || {
        // SAFETY: the block has this size, and is freed only after the wait below.
        unsafe { queue.fill(address, &[0], bytes) }?;
        for subresource in storage.subresources() {
            let [row, rows, slices] = subresource.extent;
            let to = CopyEnd::subresource(storage, &subresource, store.handles()[subresource.index]);
            // Each copy is of whole rows of one slice, or of whole slices.
            let band_rows = (bytes / row).min(rows);
            let band_slices = (bytes / (row * rows)).max(1);
            for z in (0..slices).step_by(band_slices) {
                for y in (0..rows).step_by(band_rows) {
                    let extent = [row, band_rows.min(rows - y), band_slices.min(slices - z)];
                    let from = CopyEnd::packed(Space::Linear, address, extent);
                    // SAFETY: the band is inside the subresource, and is no larger than the block. Nothing else refers
                    // to either, and both outlive the wait below.
                    unsafe { queue.copy(to.advanced(y, z), from, extent) }?;
                }
            }
        }
        Ok(())
    };
    let queued: Result<()> = queue_copies();
    let waited = queue.finish();
    queued?;
    waited
}

impl<B> DeviceImage<B> {
    /// Allocates zeroed texels. The owner's queue must be of a kind that `B` can have.
    pub(crate) fn new(owner: Owner, kind: Kind, format: Format, size: [u32; 3], levels: u32) -> Result<Self> {
        let image = checked(Image { kind, format, size, levels })?;
        let storage = Storage::Image(image);
        let bytes = storage.bytes();
        let mut owned = OwnedMemory::empty(owner, Kind::DeviceImage);
        if bytes > 0 {
            owned.prepare_to_allocate()?;
            let store = owned.queue().allocate(&storage)?;
            clear(owned.queue(), &storage, &store)?;
            owned.replace(Memory { store: Some(store), info: ResourceInfo { bytes, ..owned.memory.info.clone() } });
        }
        Ok(Self { owned, image, backend: PhantomData })
    }

    /// Returns the width, the height, and the depth or number of layers, of level 0.
    pub fn size(&self) -> [u32; 3] {
        self.image.size
    }

    /// Returns a view of level 0. Its work is queued in order with the work on the backend's other views.
    pub fn view(&mut self) -> ImageView<'_, ReadWrite, B> {
        // SAFETY: the image is borrowed exclusively.
        unsafe { self.view_with(ReadWrite) }
    }

    /// Returns a view that allows writing. Write through it only if the image is borrowed exclusively.
    #[inline]
    pub(crate) fn erased(&self) -> ImageView<'_, MapFlags, Auto> {
        // SAFETY: callers write only under an exclusive borrow, and `Auto` allows any queue.
        unsafe { self.view_with(MapFlags::None) }
    }

    /// # Safety
    /// The view writes only if the image is borrowed exclusively, and `C` is `B` or `Auto`.
    unsafe fn view_with<A: Access, C>(&self, access: A) -> ImageView<'_, A, C> {
        // SAFETY: the memory is freed only after the queue's work, and the caller guarantees the rest.
        let raw = unsafe { RawView::new(self.owned.queue(), &self.owned.memory, access) };
        ImageView::whole(UntypedView { raw, storage: Storage::Image(self.image) })
    }

    /// Sets the name by which errors and [`ResourceInfo`] refer to the image.
    pub fn set_label(&mut self, label: impl Into<String>) {
        self.owned.set_label(label.into());
    }

    /// Describes the image, as [`Backend::resources`](crate::Backend::resources) does. Its GL name is 0.
    pub fn info(&self) -> ResourceInfo {
        self.owned.memory.info.clone()
    }
}

impl<B> fmt::Debug for DeviceImage<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeviceImage").field(&self.image).field(&self.owned.memory.info).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The CPU's new memory is zeroed already, so only this shows that a GPU's is cleared whole.
    #[test]
    fn clearing_covers_every_level_and_band() {
        let queue = crate::queue::CpuQueue::new();
        let queue = Queue::Cpu(&queue);
        for (kind, size) in [
            (Kind::Texture2d, [1000, 601, 1]),
            (Kind::Texture2dArray, [520, 520, 2]),
            (Kind::Texture3d, [70, 60, 130]),
            (Kind::Cubemap, [5, 5, 6]),
        ] {
            let storage = Storage::Image(Image { kind, format: Format::Rgba32F, size, levels: 3 });
            let store = queue.allocate(&storage).unwrap();
            let start = store.handles()[0];
            // SAFETY: on the CPU, the subresources are packed in one allocation of this size, and work runs at once.
            let left = unsafe {
                queue.fill(start, &[1], storage.bytes()).unwrap();
                clear(queue, &storage, &store).unwrap();
                std::slice::from_raw_parts(crate::cpu::pointer::<u8>(start), storage.bytes())
            };
            assert!(!left.contains(&1), "{storage}");
        }
    }
}
