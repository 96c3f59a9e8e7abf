//! CUDA's graphics interoperability calls, which register GL objects and map them. The direct transport is built on
//! them.

use std::sync::Arc;

use super::device::ContextRestorer;
use super::sys::{self, Handle, out, sized};
use super::{PrimaryContext, Stream};
use crate::error::{Error, Result};
use crate::gl::{Context, CurrentContext, Release, gl_target};
use crate::types::access::MapFlags;
use crate::types::object::{Kind, Object, Storage};

/// Each method handles a whole batch in one driver call, and needs the context to be current.
impl Stream {
    /// # Safety
    /// The resources are registered.
    pub(crate) unsafe fn map_resources(&self, resources: &[Handle]) -> Result<()> {
        // SAFETY: the stream is live, and the caller guarantees that the resources are registered.
        unsafe { sys::cuGraphicsMapResources(resources.len() as u32, resources.as_ptr(), *self.handle()) }
    }

    /// # Safety
    /// The resources are registered.
    pub(crate) unsafe fn unmap_resources(&self, resources: &[Handle]) -> Result<()> {
        // SAFETY: the stream is live, and the caller guarantees that the resources are registered.
        unsafe { sys::cuGraphicsUnmapResources(resources.len() as u32, resources.as_ptr(), *self.handle()) }
    }
}

/// A GL object that is registered with CUDA.
pub(crate) struct Registration {
    /// The `CUgraphicsResource`.
    pub resource: Handle,
    /// While it is mapped: a buffer's address, or an image's CUDA arrays. See [`Storage::handle_count`].
    pub handles: Vec<u64>,
    object: Object,
    /// The map flags that the driver has for the resource.
    flags: MapFlags,
}

/// Adds the likely cause to the driver's refusal to register an image. OpenGL has no query that would have shown it.
fn explain_refusal(error: Error, object: &Object) -> Error {
    let (kind, name) = object.key();
    let cause = match error {
        _ if kind == Kind::Buffer => return error,
        Error::Driver { code: sys::ERROR_INVALID_HANDLE, .. } => "as it does for a texture that has a bindless handle",
        Error::Driver { code: sys::ERROR_INVALID_VALUE, .. } => "as it does for storage that it does not know",
        _ => return error,
    };
    Error::NeedsTwin { problem: format!("CUDA refused to register {kind} {name}, {cause}") }
}

/// Every method needs the CUDA context to be current.
impl Registration {
    pub fn new(_: CurrentContext<'_>, object: &Object) -> Result<Self> {
        const REGISTER_FLAGS_SURFACE_LDST: u32 = 4;
        // SAFETY: the object exists in the current GL context.
        let resource = out(|resource| unsafe {
            match object.storage.kind() {
                Kind::Buffer => sys::cuGraphicsGLRegisterBuffer(resource, object.name, 0),
                kind => {
                    sys::cuGraphicsGLRegisterImage(resource, object.name, gl_target(kind), REGISTER_FLAGS_SURFACE_LDST)
                }
            }
        });
        let resource =
            resource.map_err(sized("GPU", object.storage.bytes())).map_err(|error| explain_refusal(error, object))?;
        Ok(Self { resource, handles: vec![0; object.storage.handle_count()], object: *object, flags: MapFlags::None })
    }

    pub fn set_flags(&mut self, flags: MapFlags) -> Result<()> {
        // The driver is never passed `WriteDiscard`. That would allow it to lose the bytes that nothing writes, and is
        // no faster.
        let flags = if flags.writes() { MapFlags::None } else { flags };
        if flags != self.flags {
            // SAFETY: the resource is registered.
            unsafe { sys::cuGraphicsResourceSetMapFlags_v2(self.resource, flags as u32) }?;
            self.flags = flags;
        }
        Ok(())
    }

    /// Fills `handles` with the mapped resource's address or arrays, which may change at every map.
    pub fn locate(&mut self) -> Result<()> {
        let resource = self.resource;
        match self.object.storage {
            Storage::Buffer { bytes } => {
                // SAFETY: the resource is registered, and both pointers are out-parameters.
                let found = out(|found| unsafe {
                    sys::cuGraphicsResourceGetMappedPointer_v2(&mut self.handles[0], found, resource)
                })?;
                if found < bytes {
                    let [was, now] = [bytes, found].map(|bytes| Storage::Buffer { bytes }.to_string());
                    return Err(Error::StorageChanged { resource: format!("buffer {}", self.object.name), was, now });
                }
            }
            Storage::Image(image) => {
                let mipmapped_array = || {
                    // SAFETY: the resource is registered, and the pointer is an out-parameter.
                    out(|levels| unsafe { sys::cuGraphicsResourceGetMappedMipmappedArray(levels, resource) })
                };
                let (subresources, chain) = self.handles.split_at_mut((image.levels * image.faces()) as usize);
                if let [chain] = chain {
                    // Only sampling with mipmaps needs this handle, so an error here should fail nothing else.
                    *chain = mipmapped_array().unwrap_or(0) as u64;
                }
                for (index, handle) in (0..).zip(subresources) {
                    let array = if image.kind == Kind::Texture2dArray {
                        // This is the only way to get all the layers of a level as one array.
                        let levels = mipmapped_array()?;
                        // SAFETY: the mipmapped array is live, and the driver checks the level.
                        out(|array| unsafe { sys::cuMipmappedArrayGetLevel(array, levels, index) })?
                    } else {
                        let face = index % image.faces();
                        let level = index / image.faces();
                        // SAFETY: the resource is registered, and the driver checks the face and the level.
                        out(|array| unsafe { sys::cuGraphicsSubResourceGetMappedArray(array, resource, face, level) })?
                    };
                    *handle = array as u64;
                }
            }
        }
        Ok(())
    }

    pub fn release(self, _: CurrentContext<'_>) -> Result<()> {
        // SAFETY: the resource is registered, and this is its last use.
        unsafe { sys::cuGraphicsUnregisterResource(self.resource) }
    }

    /// Unregisters the resource when `context` is next entered, unmapping it first if `is_mapped`. `stream` may be
    /// dropped before then.
    pub fn release_later(self, context: &Context, stream: &Arc<Stream>, is_mapped: bool) -> Result<()> {
        let cuda_context = stream.context;
        let stream = Arc::downgrade(stream);
        Release::Later(context).run(move |gl| {
            let _context = ContextRestorer::new();
            cuda_context.bind_for_release();
            if let Some(stream) = stream.upgrade()
                && stream.check_uncaptured("unmap").is_err()
            {
                return self.release_later(&gl, &stream, is_mapped);
            }
            if is_mapped {
                // SAFETY: the resource is registered. Work on the default stream is ordered after all that is queued on
                // the backend's stream.
                unsafe { sys::cuGraphicsUnmapResources(1, &self.resource, 0) }?;
            }
            self.release(gl)
        })
    }
}

/// Registers and unregisters a small buffer, to find out whether the driver can share memory on this host.
pub(crate) fn try_sharing(gl: CurrentContext<'_>) -> Result<()> {
    let values = [0.0; 64];
    let storage = Storage::Buffer { bytes: size_of_val(&values) };
    gl.with_trial_buffer(&values, |name| Registration::new(gl, &Object::new(name, storage))?.release(gl)).map(drop)
}

/// The size of the smallest buffer that [`move_to_cuda_storage`] may be used on. OpenGL suballocates smaller buffers
/// from shared blocks, and when those are moved, driver 580 loses the data of about one buffer in every block.
pub(crate) const MIN_MOVED_BYTES: usize = 2 << 20;

/// Moves a buffer into memory that CUDA allocates, where kernels run faster than in OpenGL's. The first `keep` bytes
/// are preserved. It does nothing if OpenGL lacks the extensions.
///
/// The buffer must still be registered and mapped as usual, or OpenGL's read-backs return stale data.
#[cfg(target_os = "linux")]
pub(crate) fn move_to_cuda_storage(
    gl: CurrentContext<'_>,
    context: PrimaryContext,
    name: u32,
    keep: usize,
) -> Result<()> {
    let Some(bytes) = gl.attachable_bytes(name) else { return Ok(()) };
    let (memory, size) = super::memory::exportable(context, bytes).map_err(sized("GPU", bytes))?;
    gl.attach(name, memory, size, keep)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn move_to_cuda_storage(_: CurrentContext<'_>, _: PrimaryContext, _: u32, _: usize) -> Result<()> {
    Ok(())
}
