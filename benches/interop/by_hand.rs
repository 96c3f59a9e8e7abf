//! The baselines, which call the CUDA driver directly: register once, then map, launch and unmap on one stream.

use std::ffi::c_void;

use anyhow::{Result, ensure};
use cugl::cust::{function::Function, launch, stream::Stream};
use glium::{GlObject, Texture2d};

use crate::rig::{Points, Rig};

type Handle = *mut c_void;

#[allow(clashing_extern_declarations)]
unsafe extern "system" {
    fn cuGraphicsGLRegisterBuffer(resource: *mut Handle, buffer: u32, flags: u32) -> u32;
    fn cuGraphicsGLRegisterImage(resource: *mut Handle, image: u32, target: u32, flags: u32) -> u32;
    fn cuGraphicsUnregisterResource(resource: Handle) -> u32;
    fn cuGraphicsMapResources(count: u32, resources: *const Handle, stream: Handle) -> u32;
    fn cuGraphicsUnmapResources(count: u32, resources: *const Handle, stream: Handle) -> u32;
    fn cuGraphicsResourceGetMappedPointer_v2(address: *mut u64, bytes: *mut usize, resource: Handle) -> u32;
    fn cuGraphicsSubResourceGetMappedArray(array: *mut usize, resource: Handle, layer: u32, level: u32) -> u32;
    fn cuSurfObjectCreate(surface: *mut u64, descriptor: *const [usize; 18]) -> u32;
    fn cuSurfObjectDestroy(surface: u64) -> u32;
    fn cuLaunchKernel(
        kernel: Handle,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared: u32,
        stream: Handle,
        arguments: *const *const c_void,
        extra: usize,
    ) -> u32;
    fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> u32;
    fn cuStreamEndCapture(stream: Handle, graph: *mut Handle) -> u32;
    fn cuGraphInstantiateWithFlags(exec: *mut Handle, graph: Handle, flags: u64) -> u32;
    fn cuGraphLaunch(exec: Handle, stream: Handle) -> u32;
    fn cuGraphDestroy(graph: Handle) -> u32;
    fn cuGraphExecDestroy(exec: Handle) -> u32;
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) -> u32;
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: Handle) -> u32;
}

fn ok(code: u32) -> Result<()> {
    ensure!(code == 0, "a baseline's driver call failed with {code}");
    Ok(())
}

/// Registered buffers.
pub struct Buffers {
    resources: Vec<Handle>,
    pub points: Vec<Points>,
}

impl Buffers {
    pub fn new(rig: &Rig, count: usize, bytes: usize) -> Result<Self> {
        let points = (0..count).map(|_| rig.points(bytes)).collect::<Result<Vec<_>>>()?;
        let mut resources = vec![std::ptr::null_mut(); count];
        for (resource, points) in resources.iter_mut().zip(&points) {
            // SAFETY: the buffer outlives its registration.
            ok(unsafe { cuGraphicsGLRegisterBuffer(resource, points.get_id(), 0) })?;
        }
        Ok(Self { resources, points })
    }

    /// Maps the buffers, `together` of them in each call, passes each one's address and size to `work`, and unmaps
    /// them.
    pub fn each(&self, stream: &Stream, together: usize, mut work: impl FnMut(u64, usize) -> Result<()>) -> Result<()> {
        for batch in self.resources.chunks(together) {
            // SAFETY: the resources are registered, and the pointers are out-parameters.
            unsafe {
                ok(cuGraphicsMapResources(batch.len() as u32, batch.as_ptr(), stream.as_inner().cast()))?;
                for &resource in batch {
                    let (mut address, mut bytes) = (0, 0);
                    ok(cuGraphicsResourceGetMappedPointer_v2(&mut address, &mut bytes, resource))?;
                    work(address, bytes)?;
                }
                ok(cuGraphicsUnmapResources(batch.len() as u32, batch.as_ptr(), stream.as_inner().cast()))?;
            }
        }
        Ok(())
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: they are registered and unmapped.
        self.resources.iter().for_each(|&resource| _ = unsafe { cuGraphicsUnregisterResource(resource) });
    }
}

/// A registered texture. Its surface object is kept for as long as the array's handle stays the same, which CUDA does
/// not promise to be enough but which is the fastest that a program could do.
pub struct Image {
    resource: Handle,
    array: usize,
    surface: u64,
    pub texture: Texture2d,
}

impl Image {
    pub fn new(texture: Texture2d) -> Result<Self> {
        const SURFACE_WRITES: u32 = 4;
        let mut resource = std::ptr::null_mut();
        // SAFETY: the texture outlives its registration.
        ok(unsafe { cuGraphicsGLRegisterImage(&mut resource, texture.get_id(), glow::TEXTURE_2D, SURFACE_WRITES) })?;
        Ok(Self { resource, array: 0, surface: 0, texture })
    }

    pub fn with_surface(&mut self, stream: &Stream, work: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        // SAFETY: the resource is registered, and the descriptor is a `CUDA_RESOURCE_DESC` of an array.
        unsafe {
            ok(cuGraphicsMapResources(1, &self.resource, stream.as_inner().cast()))?;
            let mut descriptor = [0; 18];
            ok(cuGraphicsSubResourceGetMappedArray(&mut descriptor[1], self.resource, 0, 0))?;
            if std::mem::replace(&mut self.array, descriptor[1]) != descriptor[1] {
                ok(cuSurfObjectCreate(&mut self.surface, &descriptor))?;
            }
            work(self.surface)?;
            ok(cuGraphicsUnmapResources(1, &self.resource, stream.as_inner().cast()))
        }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: every timed loop ends with the GPU idle and the resource unmapped.
        unsafe {
            cuSurfObjectDestroy(self.surface);
            cuGraphicsUnregisterResource(self.resource);
        }
    }
}

/// # Safety
/// The `bytes` at `address` are valid on `stream`, and both numbers are multiples of 16.
pub unsafe fn double(rig: &Rig, stream: &Stream, address: u64, bytes: usize) -> Result<()> {
    let (kernel, vectors) = (&rig.double, bytes as u64 / 16);
    let blocks = vectors.div_ceil(256) as u32;
    let values = [address, 4 * vectors];
    // SAFETY: the caller vouches for the memory.
    Ok(unsafe { launch!(kernel<<<blocks, 256, 0, stream>>>(values)) }?)
}

/// # Safety
/// Both ranges are valid on `stream`.
pub unsafe fn copy(stream: &Stream, to: u64, from: u64, bytes: usize) -> Result<()> {
    // SAFETY: the caller vouches for the memory.
    ok(unsafe { cuMemcpyDtoDAsync_v2(to, from, bytes, stream.as_inner().cast()) })
}

/// # Safety
/// `from` is as long as `to`.
pub unsafe fn download(stream: &Stream, to: &mut [u8], from: u64) -> Result<()> {
    // SAFETY: the caller vouches for the memory, and the copy is waited for.
    ok(unsafe { cuMemcpyDtoHAsync_v2(to.as_mut_ptr(), from, to.len(), stream.as_inner().cast()) })?;
    Ok(stream.synchronize()?)
}

/// Launches `add_to_pointer` to add 1 to each word.
///
/// # Safety
/// The words are valid on `stream`.
pub unsafe fn add_one(kernel: &Function, stream: &Stream, address: u64, len: usize) -> Result<()> {
    let (amount, blocks) = (1u32, len.div_ceil(256) as u32);
    let arguments = [(&raw const address).cast(), (&raw const len).cast(), (&raw const amount).cast()];
    // SAFETY: these are the kernel's parameters, and the caller vouches for the words.
    ok(unsafe {
        cuLaunchKernel(
            kernel.to_raw().cast(),
            blocks,
            1,
            1,
            256,
            1,
            1,
            0,
            stream.as_inner().cast(),
            arguments.as_ptr(),
            0,
        )
    })
}

/// An executable graph. It keeps the addresses that it was captured with.
pub struct Graph(Handle);

impl Graph {
    pub fn capture(stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let stream = stream.as_inner().cast();
        let mut graph = std::ptr::null_mut();
        let mut exec = std::ptr::null_mut();
        // SAFETY: the stream is live, and the pointers are out-parameters.
        unsafe {
            ok(cuStreamBeginCapture_v2(stream, 0))?;
            work().and(ok(cuStreamEndCapture(stream, &mut graph)))?;
            ok(cuGraphInstantiateWithFlags(&mut exec, graph, 0)).and(ok(cuGraphDestroy(graph))).map(|()| Self(exec))
        }
    }

    /// # Safety
    /// The memory that the graph was captured with must still be valid on `stream`.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        ok(unsafe { cuGraphLaunch(self.0, stream.as_inner().cast()) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: it is live.
        unsafe { cuGraphExecDestroy(self.0) };
    }
}
