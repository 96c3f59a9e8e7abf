//! Resizing resources.

use super::binding::KeptContents;
use super::content::Sealed;
use super::mirror::Mirror;
use crate::error::Result;
use crate::gl::Context;
use crate::resource::{Shareable, Shared};
use crate::types::object::{Object, Storage};

/// A [`Resizable::Size`].
pub(crate) trait Size: Copy {
    /// Elements for a buffer; width, height and depth for an image.
    fn sides(self) -> [usize; 3];
}

impl Size for usize {
    fn sides(self) -> [usize; 3] {
        [self, 1, 1]
    }
}

impl Size for u32 {
    fn sides(self) -> [usize; 3] {
        (self, self, 6).sides()
    }
}

impl Size for (u32, u32) {
    fn sides(self) -> [usize; 3] {
        (self.0, self.1, 1).sides()
    }
}

impl Size for (u32, u32, u32) {
    fn sides(self) -> [usize; 3] {
        [self.0, self.1, self.2].map(|side| side as usize)
    }
}

/// What an image keeps through resizes, even through a size that has no mipmaps.
#[derive(Clone, Copy)]
pub(crate) struct Mipmaps {
    /// How many levels it gets, if its size allows.
    pub levels: u32,
    /// Whether glium's `write` regenerates them.
    pub regenerated: bool,
}

pub(crate) trait Reallocate {
    /// What holds the new storage until it is known to work.
    type Spare;

    /// New, uninitialised storage like this one's, but of another size.
    fn allocate(&self, gl: &Context, sides: [usize; 3], mipmaps: Mipmaps) -> Result<(Self::Spare, Object)>;

    /// Takes the new storage, keeping everything else, such as a vertex format.
    fn install(&mut self, spare: Self::Spare);
}

/// A [`Shareable`] glium object whose size can change: any but a buffer of a single value or a compressed texture.
pub trait Resizable: Shareable + Reallocate {
    /// A length for a buffer, `(width, height)` for a 2D image, `(width, height, depth)` for a 3D or array texture, and
    /// the edge for a cube map.
    type Size: Size;
}

/// A buffer's length, or the size of an image.
fn sides_of<G: Shareable>(storage: &Storage) -> [usize; 3] {
    match G::Content::ELEMENT_BYTES {
        Some(element) => (storage.bytes() / element).sides(),
        None => storage.image().size.map(|side| side as usize),
    }
}

impl<G: Shareable, B> Shared<G, B> {
    /// The host mirror as it should be beside `new`.
    fn mirror_for(&self, new: &Object, keep: bool) -> Result<Option<Box<dyn Mirror>>> {
        let [len, ..] = sides_of::<G>(&new.storage);
        self.mirror.as_ref().map(|mirror| mirror.resized(&*self.state, len, keep)).transpose()
    }

    /// Follows a foreign object to the storage that its owner gave it.
    pub(crate) fn rebind(&mut self) -> Result<()> {
        self.resource.unregister()?;
        let new = self.object.describe(self.state.gl()?)?;
        let mirror = self.mirror_for(&new, true)?;
        self.resource.rebind(new)?;
        self.set_mirror(mirror);
        Ok(())
    }
}

impl<G: Resizable, B> Shared<G, B> {
    /// Changes the size, keeping the contents and zeroing what is new.
    ///
    /// An image keeps the texels that are still inside it, counted from the origin of each level, and a full mip chain
    /// stays full. A host mirror is resized likewise. The same size does nothing, zero is fine, and after an error the
    /// resource is as it was. The GL name changes.
    ///
    /// A buffer keeps its `BufferMode`. A texture keeps its filters, wrap modes, swizzle and other sampling parameters,
    /// and one whose `write` regenerates its mipmaps goes on doing so.
    ///
    /// ```
    /// # use cugl::Backend;
    /// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
    /// let mut numbers = device.buffer_from_slice(&[1u8, 2])?;
    /// numbers.resize(4)?;
    /// assert_eq!(numbers.gl().read()?, [1, 2, 0, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn resize(&mut self, size: G::Size) -> Result<()> {
        self.reallocate(size.sides(), KeptContents::Common)
    }

    /// [`resize`](Self::resize) without the copy: at a new size the contents are all zero.
    pub fn resize_discard(&mut self, size: G::Size) -> Result<()> {
        self.reallocate(size.sides(), KeptContents::Nothing)
    }

    fn reallocate(&mut self, sides: [usize; 3], carry: KeptContents) -> Result<()> {
        if sides == sides_of::<G>(&self.resource.storage()) {
            self.resource.unmap_if_forgotten()
        } else {
            self.replace_storage(sides, carry)
        }
    }

    pub(crate) fn replace_storage(&mut self, sides: [usize; 3], carry: KeptContents) -> Result<()> {
        self.resource.unmap_if_forgotten()?;
        let mipmaps = Mipmaps { levels: self.levels, regenerated: self.resource.has_automatic_mipmaps };
        let (spare, new) = self.object.allocate(self.state.gl()?, sides, mipmaps)?;
        let mirror = self.mirror_for(&new, matches!(carry, KeptContents::Common))?;
        self.resource.replace(new, carry)?;
        self.object.install(spare);
        self.set_mirror(mirror);
        Ok(())
    }
}
