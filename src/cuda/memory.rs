//! Allocates memory through CUDA: device memory, page-locked host memory, and memory for export to OpenGL.

use std::ptr::NonNull;

use super::Stream;
use super::device::{ContextRestorer, PrimaryContext};
use super::sys::{self, ArrayDescriptor, Handle, out, sized};
use crate::error::{Error, Result};
use crate::host::HostMemory;
use crate::types::format::{ChannelType, Format};
use crate::types::object::{Image, Kind, Storage, Subresource};

/// Device memory with the same handles as a mapped GL object: linear memory for a buffer, or a CUDA array for each
/// subresource of an image.
pub(crate) struct DeviceStore {
    context: PrimaryContext,
    kind: Kind,
    handles: Vec<u64>,
    /// The mipmapped array, if there is one. It owns the levels' arrays, and is also the last of `handles`.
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
            let chain = chain.map_err(sized("GPU", storage.bytes()))?;
            store.chain = Some(chain);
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
                            .map(|array| array as u64)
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
        self.context.bind_for_release();
        // SAFETY: the store owns its handles, and whoever queued work on them has waited for that work.
        let free = |&handle: &u64| unsafe {
            if self.kind == Kind::Buffer { sys::cuMemFree_v2(handle) } else { sys::cuArrayDestroy(handle as Handle) }
        };
        let freed = match self.chain {
            // SAFETY: the store owns the mipmapped array, and no work on it is queued.
            Some(chain) => unsafe { sys::cuMipmappedArrayDestroy(chain) },
            // Every handle is freed, even after an error.
            None => self.handles.iter().map(free).fold(Ok(()), Result::and),
        };
        if let Err(error) = freed {
            error.log("freeing GPU memory");
        }
    }
}

/// Allocates zeroed, page-locked host memory.
pub(crate) fn page_locked(stream: &Stream, bytes: usize) -> Result<HostMemory> {
    const MEMORY: &str = "page-locked host";
    let context = stream.context;
    let layout = HostMemory::layout(bytes)?;
    context.bind()?;
    // SAFETY: the pointer is an out-parameter.
    let start = out(|start| unsafe { sys::cuMemHostAlloc(start, layout.size(), sys::MEMHOSTALLOC_PORTABLE) });
    let start = start.map_err(sized(MEMORY, bytes))?;
    let start = NonNull::new(start).ok_or(Error::OutOfMemory { memory: MEMORY, bytes })?;
    let free = move |start: NonNull<u8>| {
        let _context = ContextRestorer::new();
        context.bind_for_release();
        // SAFETY: this is the allocation above, and copies that borrow host memory finish before they return.
        if let Err(error) = unsafe { sys::cuMemFreeHost(start.as_ptr()) } {
            error.log("freeing page-locked memory");
        }
    };
    // SAFETY: the driver aligns its allocations to at least 256 bytes, and the context is never destroyed.
    Ok(unsafe { HostMemory::page_locked(start, layout, Box::new(free)) })
}

/// Allocates at least `bytes` of device memory, and returns a file descriptor for it and its actual size. The memory
/// lives as long as the descriptor, or the object that imports it.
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
    // SAFETY: the pointers are out-parameters and complete properties. The exported file descriptor is new, and keeps
    // the memory alive after the allocation's handle is released.
    unsafe {
        let granularity = out(|granularity| sys::cuMemGetAllocationGranularity(granularity, &properties, 0))?;
        let size = bytes.next_multiple_of(granularity);
        let allocation = out(|allocation| sys::cuMemCreate(allocation, size, &properties, 0))?;
        let descriptor = out(|fd| sys::cuMemExportToShareableHandle(fd, allocation, FILE_DESCRIPTOR, 0))
            .map(|fd| std::os::fd::OwnedFd::from_raw_fd(fd));
        sys::cuMemRelease(allocation)?;
        Ok((descriptor?, size))
    }
}
