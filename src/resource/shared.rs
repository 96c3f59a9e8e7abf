//! [`Shared`], a GL object that is registered with a backend.

use std::hash::{Hash, Hasher};
use std::{fmt, marker::PhantomData, rc::Rc};

use super::mirror::Mirror;
use super::state::Resource;
use crate::backend::{Auto, BackendState, TrackedResource};
use crate::error::{Error, Result};
use crate::resource::{Loan, Mapped, ResourceId, ResourceInfo, Shareable, Texels};
use crate::transport::Preserve;
use crate::types::access::{Access, MapFlags};
use crate::types::object::Storage;

/// An OpenGL buffer or image that is registered with a backend, so that OpenGL and kernels can take turns using it.
///
/// A `Shared` owns the GL object `G` and its registration with backend `B`. [`gl`](Self::gl) borrows the object for
/// drawing, and [`map`](Self::map) makes it available to kernels. The borrow checker keeps the two from overlapping.
///
/// Create one with [`Backend::share`](crate::Backend::share), or with a constructor such as
/// [`Backend::vertex_buffer`](crate::Backend::vertex_buffer). Dropping it unmaps and unregisters the object, and then
/// drops it. Two resources are equal only if they are the same resource.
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
    // Fields are dropped in order, so the object is unregistered before it is deleted.
    pub(crate) resource: Rc<Resource>,
    pub(crate) object: G,
    /// This keeps the GL context alive until the object has been dropped.
    pub(crate) state: Rc<BackendState>,
    pub(crate) backend: PhantomData<B>,
    /// The host mirror, which is a `HostBlock` of the buffer's elements.
    pub(crate) mirror: Option<Box<dyn Mirror>>,
    /// The number of mip levels to allocate at a resize. `u32::MAX` keeps a full chain full.
    pub(crate) levels: u32,
}

impl<G: Shareable, B> Shared<G, B> {
    /// Registers `object`, or returns it with the error. `state` must belong to a backend of type `B`.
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

    /// Returns the GL object, to draw with or to read back.
    pub fn gl(&self) -> &G {
        if let Err(error) = self.resource.unmap_if_forgotten() {
            self.resource.state.defer(error, "unmapping after a forgotten guard");
        }
        &self.object
    }

    /// Unregisters the GL object and returns it, with its contents.
    pub fn into_gl(self) -> G {
        self.object
    }

    /// Maps the resource for the backend, until the guard is unmapped or dropped.
    ///
    /// Work on its views runs after all earlier OpenGL commands. A map-unmap cycle has a fixed cost, so map everything
    /// that a frame needs in one call to [`Backend::map`](crate::Backend::map).
    ///
    /// # Errors
    /// - A [deferred error](crate::algorithms#deferred-errors) from earlier work, such as [`Error::Overflow`], or the
    ///   error of a guard that failed to unmap when it was dropped.
    /// - [`Error::Capturing`] during a CUDA stream capture, or [`Error::NotRecordable`] during a recording.
    /// - [`Error::WrongContext`] if the backend's raw context is not current, nor another of its share group.
    /// - [`Error::Unregistered`] or [`Error::StorageChanged`] if a raw name must be shared again with `reshare`.
    /// - [`Error::UnsupportedImage`] if `access` writes a [`Twin`](crate::Twin) that can only be read.
    pub fn map<A: Access>(&mut self, access: A) -> Result<Mapped<Loan<'_, G, A, B>, B>> {
        Mapped::new(&self.state.clone(), self.with(access))
    }

    /// Maps the resource with its [default flags](Self::set_default_flags).
    ///
    /// # Errors
    /// The same as for [`map`](Self::map).
    pub fn map_default(&mut self) -> Result<Mapped<Loan<'_, G, MapFlags, B>, B>> {
        self.map(self.resource.default_flags.get())
    }

    /// Pairs the resource with an access, to map it as a member of a [`Batch`](super::Batch).
    pub fn with<A: Access>(&mut self, access: A) -> Loan<'_, G, A, B> {
        Loan { shared: self, access }
    }

    /// Sets the flags for [`map_default`](Self::map_default), which start as [`MapFlags::None`].
    pub fn set_default_flags(&mut self, flags: MapFlags) {
        self.resource.default_flags.set(flags);
    }

    /// Sets the name by which errors and [`ResourceInfo`] refer to the resource.
    pub fn set_label(&mut self, label: impl Into<String>) {
        self.resource.label.replace(Some(label.into()));
    }

    /// Declares whether OpenGL writes the resource from now on. The default is `true`.
    ///
    /// With `false`, the staged transport, the CPU backend and a twin reuse their copy of the contents instead of
    /// fetching it at each map. If OpenGL writes the resource anyway, views may miss that write. Each call to this
    /// method makes the next map fetch the contents.
    pub fn set_gl_writes(&mut self, gl_writes: bool) {
        self.resource.set_gl_writes(gl_writes);
    }

    /// Returns the id that identifies the resource.
    pub fn id(&self) -> ResourceId {
        self.resource.id
    }

    /// Returns the resource's GL name, size, label and state.
    pub fn info(&self) -> ResourceInfo {
        self.resource.info()
    }
}

impl<T: bytemuck::Pod, G: Shareable<Content = [T]>, B> Shared<G, B> {
    /// Returns the number of elements in the buffer.
    pub fn len(&self) -> usize {
        self.resource.storage().bytes() / size_of::<T>()
    }

    /// Returns whether the buffer has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<G: Shareable<Content = Texels>, B> Shared<G, B> {
    /// Returns the width, the height, and the depth or number of layers of the image's level 0.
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
