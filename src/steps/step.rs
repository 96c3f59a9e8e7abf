//! One recorded launch, copy or fill, and the memory that it touches.

use std::ops::Range;

use crate::bounds::rows;
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::types::launch::{ArgumentTarget, LaunchConfig, PackedArgument};

/// Memory that a recording is lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Span {
    Linear { address: u64, bytes: usize },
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
        self.start() + if let Self::Linear { bytes, .. } = self { bytes as u64 } else { 1 }
    }

    pub fn contains(self, part: Self) -> bool {
        match (self, part) {
            (Self::Linear { address, bytes }, Self::Linear { address: start, bytes: len }) => {
                start.checked_sub(address).is_some_and(|offset| offset as usize + len <= bytes)
            }
            _ => self == part,
        }
    }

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
    /// An origin and an extent, whose columns count bytes.
    Box([usize; 3], [usize; 3]),
    Subresource,
}

/// `F` is the backend's kernel, and `name` that in messages.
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

    /// Such a launch can only be for its module's variables.
    pub fn has_no_views(&self) -> bool {
        matches!(self, Self::Launch { arguments, .. } if arguments.iter().all(|it| it.reference.is_none()))
    }

    pub fn uses_table(&self) -> bool {
        let is_table = |it: &PackedArgument| matches!(it.reference, Some(ArgumentTarget::LinearTexture { .. }));
        matches!(self, Self::Launch { arguments, .. } if arguments.iter().any(is_table))
    }

    pub fn scratch_bytes(&self) -> usize {
        let Self::Launch { arguments, .. } = self else { return 0 };
        arguments.iter().filter_map(|it| it.reference).map(ArgumentTarget::scratch_bytes).sum()
    }

    /// Gives `visit` each piece of memory that the step touches, the alignment that it keeps if it moves, and the number
    /// that moves with it.
    pub fn each_span(&mut self, mut visit: impl FnMut(Span, usize, &mut u64) -> Result<()>) -> Result<()> {
        match self {
            Self::Fill { address, element, count } => {
                visit(Span::Linear { address: *address, bytes: element.len() * *count }, 1, address)
            }
            Self::Copy { to, from, extent } => {
                [to, from].into_iter().try_for_each(|end| visit(Span::of_copy(end, *extent), 1, &mut end.base))
            }
            Self::Launch { arguments, .. } => {
                let mut references = arguments.iter_mut().flat_map(|it| it.reference.iter_mut().chain(&mut it.count));
                references.try_for_each(|reference| match reference {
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

    /// What it may write, each with the place of its memory among those of [`each_span`](Self::each_span). Bytes are given
    /// by their addresses.
    pub fn writes(&self) -> Vec<(usize, Written)> {
        let bytes = |address: u64, len: usize| Written::Bytes(address as usize..address as usize + len);
        match *self {
            Self::Fill { address, ref element, count } => vec![(0, bytes(address, element.len() * count))],
            Self::Copy { to, extent, .. } if to.space == Space::Image => vec![(0, Written::Box(to.origin, extent))],
            Self::Copy { to, extent, .. } => {
                rows(extent).map(|(y, z)| (0, bytes(to.advanced(y, z).address(), extent[0]))).collect()
            }
            Self::Launch { ref arguments, .. } => {
                let references = arguments.iter().flat_map(|it| it.references().map(|(_, to)| (it.writes, to)));
                let memory = references.filter_map(|(writes, reference)| match reference {
                    ArgumentTarget::Memory { bytes: 0, .. }
                    | ArgumentTarget::Scratch { .. }
                    | ArgumentTarget::Report(_) => None,
                    ArgumentTarget::Memory { address, bytes: len, .. } => Some((writes, bytes(address, len))),
                    ArgumentTarget::Object { .. } | ArgumentTarget::LinearTexture { .. } => {
                        Some((writes, Written::Subresource))
                    }
                });
                memory.enumerate().filter_map(|(place, (writes, written))| writes.then_some((place, written))).collect()
            }
        }
    }
}
