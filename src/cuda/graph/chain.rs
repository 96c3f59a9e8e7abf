//! A graph whose nodes run one after another.
//!
//! It is made node by node. Capturing a stream would make other threads' calls fail, such as a wait for the device.

use std::ffi::c_void;

use crate::copy::{CopyEnd, Space};
use crate::cuda::copy::{Copies, side};
use crate::cuda::handles::{Graph, GraphExec};
use crate::cuda::sys::{self, Copy3d, Handle, MemsetParameters, out};
use crate::cuda::{CudaFunction, PrimaryContext};
use crate::error::Result;
use crate::types::launch::LaunchConfig;

/// The longest copy of one node, whose pitch has 31 bits.
const MAX_BYTES: usize = 1 << 30;

pub(super) struct Chain {
    graph: Graph,
    context: PrimaryContext,
    pub last: Option<Handle>,
}

/// The context is bound for each method.
impl Chain {
    pub fn new(context: PrimaryContext) -> Result<Self> {
        // SAFETY: the call makes a graph.
        Ok(Self { graph: unsafe { Graph::create(|graph| sys::cuGraphCreate(graph, 0)) }?, context, last: None })
    }

    /// `add` takes the new node, the graph, and the nodes that come before.
    fn push(&mut self, add: impl FnOnce(*mut Handle, Handle, *const Handle, usize) -> Result<()>) -> Result<()> {
        let before = self.last.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        self.last = Some(out(|node| add(node, *self.graph.handle(), before, usize::from(!before.is_null())))?);
        Ok(())
    }

    /// # Safety
    /// The arguments are the kernel's.
    pub unsafe fn launch(
        &mut self,
        function: &CudaFunction,
        size: &LaunchConfig,
        arguments: &[*const c_void],
    ) -> Result<()> {
        let parameters = function.node(size, arguments);
        // SAFETY: the driver copies the arguments, for which the caller vouches.
        self.push(|node, graph, after, count| unsafe {
            sys::cuGraphAddKernelNode(node, graph, after, count, &parameters)
        })
    }

    /// What can be launched, and the graph, which owns the nodes.
    pub fn finish(self) -> Result<(GraphExec, Graph)> {
        // SAFETY: the graph is live, and the call makes an executable one.
        let exec = unsafe { GraphExec::create(|exec| sys::cuGraphInstantiateWithFlags(exec, *self.graph.handle(), 0)) };
        Ok((exec?, self.graph))
    }
}

impl Copies for Chain {
    unsafe fn linear(&mut self, to: CopyEnd, from: CopyEnd, bytes: usize) -> Result<()> {
        (0..bytes).step_by(MAX_BYTES).try_for_each(|done| {
            let extent = [MAX_BYTES.min(bytes - done), 1, 1];
            let [to, from] =
                [to, from].map(|end| side(&CopyEnd::packed(Space::Linear, end.address() + done as u64, extent)));
            // SAFETY: it is a part of what the caller vouches for, and no recorded copy has an end on the host.
            unsafe { self.boxed(&Copy3d { from, to, extent }) }
        })
    }

    unsafe fn boxed(&mut self, copy: &Copy3d) -> Result<()> {
        let context = self.context.handle;
        // SAFETY: the caller vouches for the memory.
        self.push(|node, graph, after, count| unsafe {
            sys::cuGraphAddMemcpyNode(node, graph, after, count, copy, context)
        })
    }

    unsafe fn set(&mut self, address: u64, value: u32, element_bytes: u32, count: usize) -> Result<()> {
        let (set, context) =
            (MemsetParameters { address, pitch: 0, value, element_bytes, size: [count, 1] }, self.context.handle);
        // SAFETY: the caller vouches for the memory.
        self.push(|node, graph, after, count| unsafe {
            sys::cuGraphAddMemsetNode(node, graph, after, count, &set, context)
        })
    }
}
