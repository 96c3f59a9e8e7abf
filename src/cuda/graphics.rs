//! GL objects that are registered with CUDA.

use std::sync::Arc;

use super::device::ContextRestorer;
use super::sys::{self, Handle, out, sized};
use super::{PrimaryContext, Stream};
use crate::error::{Error, Result};
use crate::gl::{Context, CurrentContext, Release, gl_target};
use crate::types::access::MapFlags;
use crate::types::object::{Kind, Object, Storage};

/// Each takes a whole batch in one call, and needs the context bound.
impl Stream {
    /// # Safety
    /// The resources are registered.
    pub(crate) unsafe fn map_resources(&self, resources: &[Handle]) -> Result<()> {
        // SAFETY: the stream is live, and the caller vouches for the resources.
        unsafe { sys::cuGraphicsMapResources(resources.len() as u32, resources.as_ptr(), *self.handle()) }
    }

    /// # Safety
    /// The resources are registered.
    pub(crate) unsafe fn unmap_resources(&self, resources: &[Handle]) -> Result<()> {
        // SAFETY: as above.
        unsafe { sys::cuGraphicsUnmapResources(resources.len() as u32, resources.as_ptr(), *self.handle()) }
    }
}

pub(crate) struct Registration {
    pub resource: Handle,
    pub handles: Vec<u64>,
    object: Object,
    /// What the driver was last told.
    flags: MapFlags,
}

/// Gives the likely cause of a refusal to register an image, of which OpenGL could tell nothing.
fn explain(error: Error, object: &Object) -> Error {
    let (kind, name) = object.key();
    let cause = match error {
        _ if kind == Kind::Buffer => return error,
        Error::Driver { code: sys::ERROR_INVALID_HANDLE, .. } => "as it does for a texture that has a bindless handle",
        Error::Driver { code: sys::ERROR_INVALID_VALUE, .. } => "as it does for storage that it does not know",
        _ => return error,
    };
    Error::NeedsTwin { problem: format!("CUDA refused to register {kind} {name}, {cause}") }
}

/// Every method needs the CUDA context bound.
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
        Ok(Self {
            resource: resource.map_err(sized("GPU", object.storage.bytes())).map_err(|error| explain(error, object))?,
            handles: vec![0; object.storage.handle_count()],
            object: *object,
            flags: MapFlags::None,
        })
    }

    pub fn set_flags(&mut self, flags: MapFlags) -> Result<()> {
        // Under `WriteDiscard` the driver would be free to lose what no write reaches, and it is no faster for it.
        let flags = if flags.writes() { MapFlags::None } else { flags };
        if flags != self.flags {
            // SAFETY: the resource is registered.
            unsafe { sys::cuGraphicsResourceSetMapFlags_v2(self.resource, flags as u32) }?;
            self.flags = flags;
        }
        Ok(())
    }

    /// Asks where the mapped resource is, which may change at every map.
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
                let (subresources, chain) = self.handles.split_at_mut((image.levels * image.faces()) as usize);
                if let [chain] = chain {
                    // SAFETY: the resource is registered. Only sampling with mipmaps needs this, so only that fails without it.
                    *chain = out(|levels| unsafe { sys::cuGraphicsResourceGetMappedMipmappedArray(levels, resource) })
                        .unwrap_or(0) as u64;
                }
                for (index, handle) in (0..).zip(subresources) {
                    // SAFETY: the resource is registered, and the driver checks the face and level.
                    *handle = out(|array| unsafe {
                        if image.kind == Kind::Texture2dArray {
                            // Only this way gives all the layers as one array.
                            let levels =
                                out(|levels| sys::cuGraphicsResourceGetMappedMipmappedArray(levels, resource))?;
                            sys::cuMipmappedArrayGetLevel(array, levels, index)
                        } else {
                            sys::cuGraphicsSubResourceGetMappedArray(
                                array,
                                resource,
                                index % image.faces(),
                                index / image.faces(),
                            )
                        }
                    })? as u64;
                }
            }
        }
        Ok(())
    }

    pub fn release(self, _: CurrentContext<'_>) -> Result<()> {
        // SAFETY: the resource is registered, and this is its last use.
        unsafe { sys::cuGraphicsUnregisterResource(self.resource) }
    }

    /// Unmaps it if need be, and unregisters it, when `context` is next entered. `stream` need not last until then.
    pub fn release_later(self, context: &Context, stream: &Arc<Stream>, is_mapped: bool) -> Result<()> {
        let device = stream.context;
        let stream = Arc::downgrade(stream);
        Release::Later(context).run(move |gl| {
            let _context = ContextRestorer::new();
            device.bind_for_release();
            if let Some(stream) = stream.upgrade()
                && stream.check_uncaptured("unmap").is_err()
            {
                return self.release_later(&gl, &stream, is_mapped);
            }
            if is_mapped {
                // SAFETY: the resource is registered. The default stream comes after all that the backend's was given.
                unsafe { sys::cuGraphicsUnmapResources(1, &self.resource, 0) }?;
            }
            self.release(gl)
        })
    }
}

/// Shares a small buffer and lets go of it, to learn whether this host allows that at all.
pub(crate) fn trial(gl: CurrentContext<'_>) -> Result<()> {
    let values = [0.0; 64];
    let storage = Storage::Buffer { bytes: size_of_val(&values) };
    gl.with_trial_buffer(&values, |name| Registration::new(gl, &Object::new(name, storage))?.release(gl)).map(drop)
}

/// OpenGL carves smaller buffers out of shared blocks. When those are moved, driver 580 loses the data of about one in
/// every block.
pub(crate) const SMALLEST_MOVED: usize = 2 << 20;

/// Moves a buffer into memory from CUDA, where kernels run faster than in OpenGL's, if the extensions allow.
///
/// It must still be registered and mapped as usual, or OpenGL's read-backs return stale data.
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
