//! One recorded launch, copy or fill, and the memory that it touches.

use std::ops::Range;

use crate::bounds::rows;
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::types::launch::{ArgumentTarget, LaunchConfig, PackedArgument, Reference};

/// A piece of memory that a recording uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Span {
    Linear {
        address: u64,
        bytes: usize,
    },
    /// One subresource of an image. The value is its handle, which is treated as the address of a single byte.
    Array(u64),
}

impl Span {
    pub const EMPTY: Self = Self::Linear { address: 0, bytes: 0 };

    pub fn start(self) -> u64 {
        match self {
            Self::Linear { address: start, .. } | Self::Array(start) => start,
        }
    }

    pub fn end(self) -> u64 {
        match self {
            Self::Linear { address, bytes } => address + bytes as u64,
            Self::Array(handle) => handle + 1,
        }
    }

    pub fn contains(self, part: Self) -> bool {
        match (self, part) {
            (Self::Linear { address, bytes }, Self::Linear { address: start, bytes: len }) => {
                start.checked_sub(address).is_some_and(|offset| offset as usize + len <= bytes)
            }
            _ => self == part,
        }
    }

    /// The memory from the first byte to the last at one end of a copy, whose extent must not be empty.
    fn of_copy(end: &CopyEnd, [row, rows, slices]: [usize; 3]) -> Self {
        match end.space {
            Space::Image => Self::Array(end.base),
            _ => Self::Linear {
                address: end.address(),
                bytes: (end.advanced(rows - 1, slices - 1).address() - end.address()) as usize + row,
            },
        }
    }
}

/// A part of a span that a step may write.
#[derive(Clone, PartialEq)]
pub(crate) enum Written {
    Bytes(Range<usize>),
    /// A box within an image: its origin and its extent. The first number of each counts bytes.
    Box([usize; 3], [usize; 3]),
    /// The whole of an image's subresource.
    Subresource,
}

/// One recorded operation. `F` is the backend's type for a kernel, and `name` is what messages call the kernel.
pub(crate) enum Step<F> {
    Launch { function: F, name: &'static str, dimensions: LaunchConfig, arguments: Vec<PackedArgument> },
    Copy { to: CopyEnd, from: CopyEnd, extent: [usize; 3] },
    Fill { address: u64, element: Vec<u8>, count: usize },
}

impl<F> Step<F> {
    pub fn check_recordable(&self) -> Result<()> {
        match self {
            Self::Copy { to, from, .. } if to.space == Space::Host || from.space == Space::Host => {
                Err(Error::NotRecordable {
                    problem: "a copy to or from the host cannot be recorded".into(),
                    remedy: "make it between replays",
                })
            }
            _ => Ok(()),
        }
    }

    /// Whether this is a launch with no views among its arguments. It can affect only its module's variables.
    pub fn has_no_views(&self) -> bool {
        let Self::Launch { arguments, .. } = self else { return false };
        arguments.iter().flat_map(PackedArgument::targets).all(ArgumentTarget::is_null)
    }

    pub fn uses_linear_texture(&self) -> bool {
        let Self::Launch { arguments, .. } = self else { return false };
        arguments.iter().flat_map(PackedArgument::targets).any(|it| matches!(it, ArgumentTarget::LinearTexture { .. }))
    }

    pub fn scratch_bytes(&self) -> usize {
        let Self::Launch { arguments, .. } = self else { return 0 };
        arguments.iter().flat_map(PackedArgument::targets).map(ArgumentTarget::scratch_bytes).sum()
    }

    /// Calls `visit` for each piece of memory that the step uses. It passes the piece, the alignment that the piece
    /// must keep if it moves, and the step's own address or handle for it, which `visit` may update.
    pub fn each_span(&mut self, mut visit: impl FnMut(Span, usize, &mut u64) -> Result<()>) -> Result<()> {
        match self {
            Self::Fill { address, element, count } => {
                visit(Span::Linear { address: *address, bytes: element.len() * *count }, 1, address)
            }
            Self::Copy { to, from, extent } => {
                [to, from].into_iter().try_for_each(|end| visit(Span::of_copy(end, *extent), 1, &mut end.base))
            }
            Self::Launch { arguments, .. } => {
                let mut references = arguments.iter_mut().flat_map(|argument| &mut argument.references);
                references.try_for_each(|reference| match &mut reference.target {
                    ArgumentTarget::Memory { bytes: 0, .. }
                    | ArgumentTarget::Scratch { .. }
                    | ArgumentTarget::Report(_) => Ok(()),
                    ArgumentTarget::Memory { address, bytes, align } => {
                        visit(Span::Linear { address: *address, bytes: *bytes }, *align, address)
                    }
                    ArgumentTarget::LinearTexture { address, table } => {
                        let align = table.format.texel_bytes() / table.format.channels();
                        visit(Span::Linear { address: *address, bytes: table.bytes() }, align, address)
                    }
                    ArgumentTarget::Object { array, .. } => visit(Span::Array(*array), 1, array),
                })
            }
        }
    }

    /// The memory that the step may write, each part with the index of its piece in the order of
    /// [`each_span`](Self::each_span). Byte ranges are absolute addresses.
    pub fn writes(&self) -> Vec<(usize, Written)> {
        let bytes = |address: u64, len: usize| Written::Bytes(address as usize..address as usize + len);
        match *self {
            Self::Fill { address, ref element, count } => vec![(0, bytes(address, element.len() * count))],
            Self::Copy { to, extent, .. } if to.space == Space::Image => vec![(0, Written::Box(to.origin, extent))],
            Self::Copy { to, extent, .. } => {
                rows(extent).map(|(y, z)| (0, bytes(to.advanced(y, z).address(), extent[0]))).collect()
            }
            Self::Launch { ref arguments, .. } => {
                let references = arguments.iter().flat_map(|argument| &argument.references);
                let memory = references.filter_map(|&Reference { writes, target, .. }| match target {
                    ArgumentTarget::Memory { bytes: 0, .. }
                    | ArgumentTarget::Scratch { .. }
                    | ArgumentTarget::Report(_) => None,
                    ArgumentTarget::Memory { address, bytes: len, .. } => Some((writes, bytes(address, len))),
                    ArgumentTarget::Object { .. } | ArgumentTarget::LinearTexture { .. } => {
                        Some((writes, Written::Subresource))
                    }
                });
                memory.enumerate().filter_map(|(piece, (writes, written))| writes.then_some((piece, written))).collect()
            }
        }
    }
}
