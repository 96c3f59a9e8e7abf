//! Builds a CUDA graph whose nodes run one after another.
//!
//! The graph is built node by node, because capturing a stream would make some calls on other threads fail, such as
//! `cuCtxSynchronize`.

use std::ffi::c_void;

use crate::copy::{CopyEnd, Space};
use crate::cuda::copy::{CopySink, copy_side};
use crate::cuda::handles::{Graph, GraphExec};
use crate::cuda::sys::{self, Copy3d, Handle, MemsetParameters, out};
use crate::cuda::{CudaFunction, PrimaryContext};
use crate::error::Result;
use crate::types::launch::LaunchConfig;

/// The most bytes that one memcpy node copies. A node's pitch has only 31 bits.
const MAX_NODE_BYTES: usize = 1 << 30;

pub(super) struct Chain {
    graph: Graph,
    context: PrimaryContext,
    pub last_node: Option<Handle>,
}

/// Every method needs the context to be current.
impl Chain {
    pub fn new(context: PrimaryContext) -> Result<Self> {
        // SAFETY: `cuGraphCreate` writes a new graph handle.
        let graph = unsafe { Graph::create(|graph| sys::cuGraphCreate(graph, 0)) }?;
        Ok(Self { graph, context, last_node: None })
    }

    /// Appends a node. `add` takes the out-parameter for the node, the graph, and the array of dependencies with its
    /// length.
    fn push(&mut self, add: impl FnOnce(*mut Handle, Handle, *const Handle, usize) -> Result<()>) -> Result<()> {
        let previous = self.last_node.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        let count = usize::from(self.last_node.is_some());
        self.last_node = Some(out(|node| add(node, *self.graph.handle(), previous, count))?);
        Ok(())
    }

    /// # Safety
    /// The arguments match the kernel's parameters.
    pub unsafe fn launch(
        &mut self,
        function: &CudaFunction,
        config: &LaunchConfig,
        arguments: &[*const c_void],
    ) -> Result<()> {
        let parameters = function.node_parameters(config, arguments);
        // SAFETY: the caller guarantees that the arguments are valid, and the driver copies them.
        self.push(|node, graph, after, count| unsafe {
            sys::cuGraphAddKernelNode(node, graph, after, count, &parameters)
        })
    }

    /// Returns the executable graph, and the graph that owns its nodes.
    pub fn finish(self) -> Result<(GraphExec, Graph)> {
        // SAFETY: the graph is live, and the call writes a new executable graph's handle.
        let exec = unsafe { GraphExec::create(|exec| sys::cuGraphInstantiateWithFlags(exec, *self.graph.handle(), 0)) };
        Ok((exec?, self.graph))
    }
}

impl CopySink for Chain {
    unsafe fn copy_linear(&mut self, to: CopyEnd, from: CopyEnd, bytes: usize) -> Result<()> {
        for done in (0..bytes).step_by(MAX_NODE_BYTES) {
            let extent = [MAX_NODE_BYTES.min(bytes - done), 1, 1];
            let side = |end: CopyEnd| copy_side(&CopyEnd::packed(Space::Linear, end.address() + done as u64, extent));
            // SAFETY: the part lies within the memory that the caller guarantees to be valid. Both ends are device
            // memory, because copies to and from the host cannot be recorded.
            unsafe { self.copy_3d(&Copy3d { from: side(from), to: side(to), extent }) }?;
        }
        Ok(())
    }

    unsafe fn copy_3d(&mut self, copy: &Copy3d) -> Result<()> {
        let context = self.context.handle;
        // SAFETY: the caller guarantees that the memory is valid.
        self.push(|node, graph, after, count| unsafe {
            sys::cuGraphAddMemcpyNode(node, graph, after, count, copy, context)
        })
    }

    unsafe fn memset(&mut self, address: u64, value: u32, element_bytes: u32, count: usize) -> Result<()> {
        let parameters = MemsetParameters { address, pitch: 0, value, element_bytes, size: [count, 1] };
        let context = self.context.handle;
        // SAFETY: the caller guarantees that the memory is valid.
        self.push(|node, graph, after, count| unsafe {
            sys::cuGraphAddMemsetNode(node, graph, after, count, &parameters, context)
        })
    }
}
