//! A GL object that is registered with a backend.

use std::hash::{Hash, Hasher};
use std::{fmt, marker::PhantomData, rc::Rc};

use super::mirror::Mirror;
use super::record::Resource;
use crate::backend::{Auto, BackendState, TrackedResource};
use crate::error::{Error, Result};
use crate::resource::{Loan, Mapped, ResourceId, ResourceInfo, Shareable, Texels};
use crate::transport::Preserve;
use crate::types::access::{Access, MapFlags};
use crate::types::object::Storage;

/// Owns the GL object `G` and its registration with backend `B`, and lends it to one side at a time.
///
/// OpenGL has it through [`gl`](Self::gl), the backend through [`map`](Self::map); the borrow checker keeps the two
/// apart. Dropping it unmaps, unregisters and then drops the object. Resources compare by identity.
///
/// ```
/// use cugl::{Backend, Cpu, Headless, WriteDiscard};
/// use glium::{IndexBuffer, index::PrimitiveType};
///
/// let gl = Headless::new()?;
/// let mut indices = Cpu::new(&gl)?.share(IndexBuffer::<u16>::empty(&gl, PrimitiveType::Points, 3)?)?;
/// indices.map(WriteDiscard)?.view().copy_from_slice(&[2, 1, 0])?;
/// assert_eq!(indices.gl().read()?, [2, 1, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Shared<G, B = Auto> {
    // Dropped before the object.
    pub(crate) resource: Rc<Resource>,
    pub(crate) object: G,
    /// It keeps the GL context alive until the object has been dropped.
    pub(crate) state: Rc<BackendState>,
    pub(crate) backend: PhantomData<B>,
    /// A `HostBlock` of the buffer's elements.
    pub(crate) mirror: Option<Box<dyn Mirror>>,
    /// How many mip levels an image gets at a resize, if its size allows.
    pub(crate) levels: u32,
}

impl<G: Shareable, B> Shared<G, B> {
    /// `state` is that of a backend of type `B`.
    pub(crate) fn new(state: &Rc<BackendState>, object: G, preserve: Preserve) -> Result<Self, (Error, G)> {
        let share = || {
            let gl = state.gl()?;
            let described = object.describe(gl)?;
            let has_automatic_mipmaps =
                preserve != Preserve::Nothing && object.has_automatic_mipmaps(gl, &described)?;
            Resource::new(state, described, preserve, has_automatic_mipmaps)
        };
        match share() {
            Ok(resource) => {
                let levels = match resource.storage() {
                    Storage::Image(image) if image.levels > 1 && image.levels == image.max_levels() => u32::MAX,
                    Storage::Image(image) => image.levels,
                    Storage::Buffer { .. } => 1,
                };
                Ok(Self { resource, object, state: state.clone(), backend: PhantomData, mirror: None, levels })
            }
            Err(error) => Err((error, object)),
        }
    }

    /// The GL object, to draw with or read back.
    pub fn gl(&self) -> &G {
        if let Err(error) = self.resource.unmap_if_forgotten() {
            self.resource.state.defer(error, "unmapping after a forgotten guard");
        }
        &self.object
    }

    /// Unregisters the GL object and gives it back, with its contents.
    pub fn into_gl(self) -> G {
        self.object
    }

    /// Hands the resource to the backend until the guard is unmapped or dropped.
    ///
    /// Work on its views comes after all earlier OpenGL commands. A hand-over has a fixed cost, so map what a frame
    /// needs together, with [`Backend::map`](crate::Backend::map).
    pub fn map<A: Access>(&mut self, access: A) -> Result<Mapped<Loan<'_, G, A, B>, B>> {
        Mapped::new(&self.state.clone(), self.with(access))
    }

    /// [`map`](Self::map) with the resource's default flags.
    pub fn map_default(&mut self) -> Result<Mapped<Loan<'_, G, MapFlags, B>, B>> {
        self.map(self.resource.default_flags.get())
    }

    /// Pairs the resource with an access, as a member of a [`Batch`](super::Batch).
    pub fn with<A: Access>(&mut self, access: A) -> Loan<'_, G, A, B> {
        Loan { shared: self, access }
    }

    /// Sets the flags for [`map_default`](Self::map_default), which start as [`MapFlags::None`].
    pub fn set_default_flags(&mut self, flags: MapFlags) {
        self.resource.default_flags.set(flags);
    }

    /// Sets the name that errors and [`ResourceInfo`] give the resource.
    pub fn set_label(&mut self, label: impl Into<String>) {
        self.resource.label.replace(Some(label.into()));
    }

    /// Says whether OpenGL writes the resource from now on. It is taken to until told otherwise.
    ///
    /// If it does not, a staged or CPU map, or a twin, reuses its copy instead of fetching the contents again. Should
    /// OpenGL write all the same, views may miss that write; each call makes the next map fetch.
    pub fn set_gl_writes(&mut self, gl_writes: bool) {
        self.resource.set_gl_writes(gl_writes);
    }

    /// The resource's identity.
    pub fn id(&self) -> ResourceId {
        self.resource.id
    }

    /// Describes the resource.
    pub fn info(&self) -> ResourceInfo {
        self.resource.info()
    }
}

impl<T: bytemuck::Pod, G: Shareable<Content = [T]>, B> Shared<G, B> {
    /// The number of elements in a buffer.
    pub fn len(&self) -> usize {
        self.resource.storage().bytes() / size_of::<T>()
    }

    /// Whether a buffer has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<G: Shareable<Content = Texels>, B> Shared<G, B> {
    /// The width, height, and depth or number of layers of an image's first mip level.
    pub fn size(&self) -> [u32; 3] {
        self.resource.storage().image().size
    }
}

impl<G, H, B> PartialEq<Shared<H, B>> for Shared<G, B> {
    fn eq(&self, other: &Shared<H, B>) -> bool {
        self.resource.id == other.resource.id
    }
}

impl<G, B> Eq for Shared<G, B> {}

impl<G, B> Hash for Shared<G, B> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.resource.id.hash(state);
    }
}

impl<G, B> fmt::Debug for Shared<G, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shared").field(&self.resource.info()).finish()
    }
}
