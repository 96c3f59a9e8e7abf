//! Resizes a resource by moving it to a new GL object of the new size.

use super::binding::KeptContents;
use super::content::Sealed;
use super::mirror::Mirror;
use crate::error::Result;
use crate::gl::Context;
use crate::resource::{Shareable, Shared};
use crate::types::object::{Object, Storage};

/// The types that a [`Resizable::Size`] can be. A lone `u32` is the edge of a cube map.
pub(crate) trait Size: Copy {
    /// Returns `[len, 1, 1]` for a buffer, and the width, height and depth for an image.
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

/// The mipmap settings that an image keeps across resizes, even through a size that is too small for mipmaps.
#[derive(Clone, Copy)]
pub(crate) struct Mipmaps {
    /// The number of levels to allocate, as far as the size allows.
    pub levels: u32,
    /// Whether glium's `write` regenerates the mipmaps.
    pub regenerated: bool,
}

/// The private supertrait that seals [`Resizable`]. It works in two steps, so that a failed resize changes nothing.
pub(crate) trait Reallocate {
    /// The object that holds the new storage until it has been registered.
    type Spare;

    /// Allocates uninitialised storage like this object's, but of another size.
    fn allocate(&self, gl: &Context, sides: [usize; 3], mipmaps: Mipmaps) -> Result<(Self::Spare, Object)>;

    /// Switches to the new storage, and keeps every other property, such as a vertex format.
    fn install(&mut self, spare: Self::Spare);
}

/// A [`Shareable`] glium object that can be resized. Only buffers of a single value and compressed textures cannot.
pub trait Resizable: Shareable + Reallocate {
    /// A length for a buffer, `(width, height)` for a 2D image, `(width, height, depth)` for a 3D or array texture, and
    /// the edge for a cube map.
    type Size: Size;
}

/// Returns the size of the storage, in the form of [`Size::sides`].
fn sides_of<G: Shareable>(storage: &Storage) -> [usize; 3] {
    match G::Content::ELEMENT_BYTES {
        Some(element) => (storage.bytes() / element).sides(),
        None => storage.image().size.map(|side| side as usize),
    }
}

impl<G: Shareable, B> Shared<G, B> {
    /// Returns a copy of the host mirror, if there is one, with the length of `new`.
    fn mirror_for(&self, new: &Object, keep: bool) -> Result<Option<Box<dyn Mirror>>> {
        let [len, ..] = sides_of::<G>(&new.storage);
        self.mirror.as_ref().map(|mirror| mirror.resized(&*self.state, len, keep)).transpose()
    }

    /// Registers a foreign object again, with the storage that its owner has given it since.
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
    /// Changes the size, keeping the contents and zeroing anything new. The object gets a new GL name.
    ///
    /// An image keeps the texels that are still inside it, counted from the origin of each level, and a full mip chain
    /// stays full. A host mirror is resized too. A size of zero is allowed, and the present size changes nothing.
    ///
    /// A buffer keeps its `BufferMode`. A texture keeps its filters, wrap modes, swizzle and other sampling parameters.
    /// If its `write` regenerated its mipmaps, it still does.
    ///
    /// ```
    /// # use cugl::Backend;
    /// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
    /// let mut numbers = device.buffer_from_slice(&[1u8, 2])?;
    /// numbers.resize(4)?;
    /// assert_eq!(numbers.gl().read()?, [1, 2, 0, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// - [`TooLarge`](crate::Error::TooLarge) if the size exceeds a limit of OpenGL, CUDA or glium.
    /// - [`OutOfMemory`](crate::Error::OutOfMemory) if the new object cannot be allocated beside the old one.
    ///
    /// After an error the resource is unchanged.
    pub fn resize(&mut self, size: G::Size) -> Result<()> {
        self.reallocate(size.sides(), KeptContents::Common)
    }

    /// Like [`resize`](Self::resize), but skips the copy. If the size changes, all the contents are zero.
    ///
    /// # Errors
    /// The same as for [`resize`](Self::resize).
    pub fn resize_discard(&mut self, size: G::Size) -> Result<()> {
        self.reallocate(size.sides(), KeptContents::Nothing)
    }

    fn reallocate(&mut self, sides: [usize; 3], kept: KeptContents) -> Result<()> {
        if sides == sides_of::<G>(&self.resource.storage()) {
            self.resource.unmap_if_forgotten()
        } else {
            self.replace_storage(sides, kept)
        }
    }

    /// Moves the resource to a new GL object of this size, even if the size is unchanged.
    pub(crate) fn replace_storage(&mut self, sides: [usize; 3], kept: KeptContents) -> Result<()> {
        self.resource.unmap_if_forgotten()?;
        let mipmaps = Mipmaps { levels: self.levels, regenerated: self.resource.has_automatic_mipmaps };
        let (spare, new) = self.object.allocate(self.state.gl()?, sides, mipmaps)?;
        let mirror = self.mirror_for(&new, matches!(kept, KeptContents::Common))?;
        self.resource.replace(new, kept)?;
        self.object.install(spare);
        self.set_mirror(mirror);
        Ok(())
    }
}
