//! Lends views to a kernel that takes its pointers in a struct, and checks each pointer against those views.

use std::fmt;

use cugl_ptx::guard::Extent;
use smallvec::SmallVec;

use super::argument::{Argument, ArgumentKind, Usage};
use super::argument_traits::{Input, Output};
use crate::error::{Error, Result};
use crate::kernel::check::CheckedParameter;
use crate::kernel::declare::Pointer;
use crate::types::launch::{ArgumentTarget, Reference};
use crate::view::{AnyView, Bytes};

/// A struct whose pointers lead to views that it borrows. A kernel that takes one can be launched safely.
///
/// If a kernel's parameter is a struct with pointers, its bindings have a second method whose name ends in
/// `_with_views`. In [`kernels!`](crate::kernels!), declare the parameter as `Lent<Params>`.
///
/// ```no_run
/// use cugl::kernel::{Lent, Pointer};
/// use cugl::{ReadOnly, View, WriteDiscard};
///
/// // struct Params { const float *from; float *to; size_t len; };
/// #[derive(Clone, Copy, cugl::bytemuck::Pod, cugl::bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Params {
///     from: Pointer<f32>,
///     to: Pointer<f32>,
///     len: usize,
/// }
/// cugl::fields!(Params, from, to, len);
///
/// cugl::kernels! {
///     struct Kernels {
///         safe fn smooth(params: Lent<Params>);
///     }
/// }
///
/// fn smooth(kernels: &Kernels, from: View<f32, ReadOnly>, mut to: View<f32, WriteDiscard>) -> cugl::Result<()> {
///     let len = to.len();
///     kernels.smooth(len, Lent::new(|views| Params { from: views.input(&from), to: views.output(&mut to), len }))
/// }
/// ```
///
/// The pointers may be in nested structs and in arrays. Each must be null or come from the [`Lender`], and an output
/// may be behind only one of them. Otherwise the launch returns [`Error::InvalidArgument`].
pub struct Lent<'a, T> {
    pub(super) value: T,
    pub(super) views: SmallVec<[LentView<'a>; 8]>,
}

/// Turns views and arrays into the pointers of a [`Lent`] struct.
pub struct Lender<'a>(SmallVec<[LentView<'a>; 8]>);

pub(super) struct LentView<'a> {
    pub view: Bytes<'a>,
    pub writes: bool,
}

impl<'a, T> Lent<'a, T> {
    /// Calls `build` to make the struct. The views that it lends stay borrowed until the launch.
    pub fn new(build: impl FnOnce(&mut Lender<'a>) -> T) -> Self {
        let mut lender = Lender(SmallVec::new());
        Self { value: build(&mut lender), views: lender.0 }
    }
}

impl<'a> Lender<'a> {
    /// Lends a view or an array that the kernel may only read. The pointer is null if it is empty.
    pub fn input<T>(&mut self, view: &'a impl Input<T>) -> Pointer<T> {
        self.lend(view.argument(), false)
    }

    /// Lends a view or an array that the kernel may write. The pointer is null if it is empty.
    pub fn output<T, V: Output<T>>(&mut self, view: &'a mut V) -> Pointer<T> {
        self.lend(V::argument(view), true)
    }

    fn lend<T>(&mut self, argument: Argument<'a>, writes: bool) -> Pointer<T> {
        match argument.0 {
            ArgumentKind::View(AnyView::Buffer(view), usage) if !view.is_empty() => {
                let pointer = Pointer::at(view.address);
                self.0.push(LentView { view, writes: writes && !matches!(usage, Usage::OnlyRead) });
                pointer
            }
            _ => Pointer::default(),
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Lent<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lent").field(&self.value).finish()
    }
}

impl fmt::Debug for Lender<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lender({} views)", self.0.len())
    }
}

fn address_at(bytes: &[u8], offset: usize) -> u64 {
    bytemuck::pod_read_unaligned(&bytes[offset..][..8])
}

/// Returns the view that the pointer at `offset` leads to. Inputs may start at the same address, and the longest of
/// those is chosen.
fn view_at<'v, 'a>(bytes: &[u8], views: &'v [LentView<'a>], offset: usize) -> Option<&'v LentView<'a>> {
    let address = address_at(bytes, offset);
    views.iter().filter(|lent| lent.view.address == address).max_by_key(|lent| lent.view.len())
}

/// Checks the pointers among a struct's `bytes`, and the access of its views.
pub(super) fn check(kernel: &str, parameter: &CheckedParameter, bytes: &[u8], views: &[LentView]) -> Result<()> {
    for LentView { view, writes } in views {
        if *writes { view.raw.check_write() } else { view.raw.check_read() }?;
    }
    for (index, member) in parameter.members.iter().enumerate() {
        let address = address_at(bytes, member.offset);
        let problem = |why: &str| format!("`{}` of kernel `{kernel}` {why}", member.name);
        let lent = match view_at(bytes, views, member.offset) {
            Some(lent) => lent,
            None if address == 0 => continue,
            None => {
                let remedy = "get the pointer from the `Lender` that made this struct, or leave it null";
                return Err(Error::invalid(problem("points to memory that was not lent to it"), remedy));
            }
        };
        if !address.is_multiple_of(member.align as u64) {
            let why = format!(
                "needs an alignment of {} bytes, which the view of {} lacks",
                member.align, lent.view.raw.source
            );
            return Err(Error::InvalidLayout {
                problem: problem(&why),
                remedy: "start the view at an aligned element",
            });
        }
        // The guards assume that what is written through one pointer does not change what another leads to.
        let earlier = parameter.members[..index].iter().find(|other| address_at(bytes, other.offset) == address);
        if let Some(other) = earlier.filter(|_| lent.writes) {
            let why = format!("points to the same output as `{}`", other.name);
            return Err(Error::invalid(problem(&why), "give each pointer a view of its own"));
        }
    }
    Ok(())
}

/// Describes to the guards what the pointer at `offset` leads to.
pub(super) fn extent(bytes: &[u8], views: &[LentView], offset: usize) -> Extent {
    let extent = |lent: &LentView| Extent { bytes: lent.view.len() as u64, is_writable: lent.writes, image: None };
    view_at(bytes, views, offset).map(extent).unwrap_or_default()
}

/// Returns the pointers that are not null.
pub(super) fn references(parameter: &CheckedParameter, bytes: &[u8], views: &[LentView]) -> Vec<Reference> {
    let references = parameter.members.iter().filter_map(|member| {
        let LentView { view, writes } = view_at(bytes, views, member.offset)?;
        Some(Reference {
            offset: member.offset,
            target: ArgumentTarget::Memory { address: view.address, bytes: view.len(), align: member.align },
            writes: *writes,
            name: member.name.clone().into(),
            element_bytes: member.element_bytes,
        })
    });
    references.collect()
}
