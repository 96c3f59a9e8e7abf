//! Memory that CUDA allocates: on the device, page-locked on the host, and for export to OpenGL.

use std::ptr::NonNull;

use super::Stream;
use super::device::{ContextRestorer, PrimaryContext};
use super::sys::{self, ArrayDescriptor, Handle, out, sized};
use crate::error::{Error, Result};
use crate::host::HostMemory;
use crate::types::format::{ChannelType, Format};
use crate::types::object::{Image, Kind, Storage, Subresource};

/// Linear memory for a buffer, or an array for each subresource of an image, shaped as a mapped GL object's are.
pub(crate) struct DeviceStore {
    context: PrimaryContext,
    kind: Kind,
    handles: Vec<u64>,
    /// A mipmapped array, which then owns the others and is the last of the handles.
    chain: Option<Handle>,
}

pub(super) fn channel_format(format: Format) -> u32 {
    match format.channel_type() {
        ChannelType::U8 => sys::AD_FORMAT_UNSIGNED_INT8,
        ChannelType::U16 => sys::AD_FORMAT_UNSIGNED_INT16,
        ChannelType::U32 => sys::AD_FORMAT_UNSIGNED_INT32,
        ChannelType::I8 => sys::AD_FORMAT_SIGNED_INT8,
        ChannelType::I16 => sys::AD_FORMAT_SIGNED_INT16,
        ChannelType::I32 => sys::AD_FORMAT_SIGNED_INT32,
        ChannelType::F16 => sys::AD_FORMAT_HALF,
        ChannelType::F32 => sys::AD_FORMAT_FLOAT,
    }
}

fn array_descriptor(image: &Image, subresource: &Subresource) -> ArrayDescriptor {
    const LAYERED: u32 = 1;
    const SURFACE: u32 = 2;
    let [row, height, slices] = subresource.extent;
    let (depth, flags) = match image.kind {
        Kind::Texture2dArray => (slices, SURFACE | LAYERED),
        Kind::Texture3d => (slices, SURFACE),
        _ => (0, SURFACE),
    };
    let size = [row / image.format.texel_bytes(), height, depth];
    ArrayDescriptor { size, format: channel_format(image.format), channels: image.format.channels() as u32, flags }
}

impl DeviceStore {
    pub fn new(stream: &Stream, storage: &Storage) -> Result<Self> {
        let context = stream.context;
        context.bind()?;
        let mut store = Self { context, kind: storage.kind(), handles: Vec::new(), chain: None };
        if let Some(first) = storage.subresources().next().filter(|_| storage.has_chain_handle()) {
            let image = storage.image();
            // SAFETY: the pointers are an out-parameter and a complete descriptor.
            let chain = out(|chain| unsafe {
                sys::cuMipmappedArrayCreate(chain, &array_descriptor(&image, &first), image.levels)
            });
            let chain = *store.chain.insert(chain.map_err(sized("GPU", storage.bytes()))?);
            for level in 0..image.levels {
                // SAFETY: the mipmapped array has this level.
                store.handles.push(out(|array| unsafe { sys::cuMipmappedArrayGetLevel(array, chain, level) })? as u64);
            }
            store.handles.push(chain as u64);
            return Ok(store);
        }
        for subresource in storage.subresources() {
            // SAFETY: the pointers are an out-parameter and a complete descriptor.
            let handle = unsafe {
                match storage {
                    Storage::Buffer { bytes } => out(|address| sys::cuMemAlloc_v2(address, *bytes)),
                    Storage::Image(image) => {
                        out(|array| sys::cuArray3DCreate_v2(array, &array_descriptor(image, &subresource)))
                            .map(|a| a as u64)
                    }
                }
            };
            store.handles.push(handle.map_err(sized("GPU", storage.bytes()))?);
        }
        Ok(store)
    }

    pub fn handles(&self) -> &[u64] {
        &self.handles
    }
}

impl Drop for DeviceStore {
    fn drop(&mut self) {
        let _context = ContextRestorer::new();
        // SAFETY: the handles are ours, and whoever queued work on them has waited for it.
        let free = |&handle: &u64| unsafe {
            if self.kind == Kind::Buffer { sys::cuMemFree_v2(handle) } else { sys::cuArrayDestroy(handle as Handle) }
        };
        self.context.bind_for_release();
        // SAFETY: as above.
        let freed = self.chain.map(|chain| unsafe { sys::cuMipmappedArrayDestroy(chain) });
        if let Err(error) = freed.unwrap_or_else(|| self.handles.iter().map(free).fold(Ok(()), Result::and)) {
            error.log("freeing GPU memory");
        }
    }
}

pub(crate) fn page_locked(stream: &Stream, bytes: usize) -> Result<HostMemory> {
    const MEMORY: &str = "page-locked host";
    let (context, layout) = (stream.context, HostMemory::layout(bytes)?);
    context.bind()?;
    // SAFETY: the pointer is an out-parameter.
    let start = out(|start| unsafe { sys::cuMemHostAlloc(start, layout.size(), sys::MEMHOSTALLOC_PORTABLE) });
    let start =
        NonNull::new(start.map_err(sized(MEMORY, bytes))?).ok_or(Error::OutOfMemory { memory: MEMORY, bytes })?;
    let unlock = move |start: NonNull<u8>| {
        let _context = ContextRestorer::new();
        context.bind_for_release();
        // SAFETY: this is the allocation above, and copies that borrow host memory finish before they return.
        if let Err(error) = unsafe { sys::cuMemFreeHost(start.as_ptr()) } {
            error.log("freeing page-locked memory");
        }
    };
    // SAFETY: the driver aligns its allocations to at least 256 bytes, and the context is never destroyed.
    Ok(unsafe { HostMemory::page_locked(start, layout, Box::new(unlock)) })
}

/// Allocates at least `bytes` of device memory, which lives as long as the descriptor or what imports it.
#[cfg(target_os = "linux")]
pub(super) fn exportable(context: PrimaryContext, bytes: usize) -> Result<(std::os::fd::OwnedFd, usize)> {
    use std::os::fd::FromRawFd;

    const PINNED: u32 = 1;
    const FILE_DESCRIPTOR: u32 = 1;
    const ON_DEVICE: u32 = 1;
    let properties = sys::AllocationProperties {
        allocation_type: PINNED,
        handle_types: FILE_DESCRIPTOR,
        location_type: ON_DEVICE,
        device: context.device,
        rest: [0; 2],
    };
    // SAFETY: the pointers are out-parameters and complete properties. The exported descriptor is new, and holds the
    // memory once our handle is released.
    unsafe {
        let granule = out(|granule| sys::cuMemGetAllocationGranularity(granule, &properties, 0))?;
        let size = bytes.next_multiple_of(granule);
        let allocation = out(|allocation| sys::cuMemCreate(allocation, size, &properties, 0))?;
        let descriptor = out(|fd| sys::cuMemExportToShareableHandle(fd, allocation, FILE_DESCRIPTOR, 0))
            .map(|fd| std::os::fd::OwnedFd::from_raw_fd(fd));
        sys::cuMemRelease(allocation)?;
        Ok((descriptor?, size))
    }
}
