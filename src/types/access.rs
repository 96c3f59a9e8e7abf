//! What a mapping may do with a resource, as run-time flags and as types.

use std::{fmt, str::FromStr};

/// How a resource is used while it is mapped. The values are CUDA's.
///
/// Mapping with these flags checks each access at run time. [`ReadWrite`], [`ReadOnly`] and [`WriteDiscard`] say the
/// same things at compile time.
///
/// ```
/// use cugl::MapFlags;
///
/// assert_eq!(MapFlags::try_from(2)?, MapFlags::WriteDiscard);
/// assert_eq!(MapFlags::ReadOnly.to_string().parse(), Ok(MapFlags::ReadOnly));
/// # Ok::<(), cugl::view::InvalidMapFlags>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum MapFlags {
    /// The resource is read and written.
    #[default]
    None = 0,
    /// The resource is only read, so nothing has to go back to OpenGL.
    ReadOnly = 1,
    /// The resource is only written, so nothing has to come from OpenGL. What is handed to a kernel or other
    /// code to write, and is left unwritten, holds unspecified values afterwards. Everything else keeps its contents.
    WriteDiscard = 2,
}

impl MapFlags {
    const ALL: [Self; 3] = [Self::None, Self::ReadOnly, Self::WriteDiscard];
    const PREFIX: &str = "cudaGLMapFlags";

    fn cuda_name(self) -> &'static str {
        match self {
            Self::None => "cudaGLMapFlagsNone",
            Self::ReadOnly => "cudaGLMapFlagsReadOnly",
            Self::WriteDiscard => "cudaGLMapFlagsWriteDiscard",
        }
    }

    pub(crate) fn reads(self) -> bool {
        self != Self::WriteDiscard
    }

    pub(crate) fn writes(self) -> bool {
        self != Self::ReadOnly
    }
}

impl fmt::Display for MapFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.cuda_name())
    }
}

/// Parses CUDA's name (`cudaGLMapFlagsReadOnly`) or the variant's (`ReadOnly`), in any case.
impl FromStr for MapFlags {
    type Err = InvalidMapFlags;

    fn from_str(text: &str) -> Result<Self, InvalidMapFlags> {
        let named = |flags: &Self| {
            let name = flags.cuda_name();
            text.eq_ignore_ascii_case(name) || text.eq_ignore_ascii_case(&name[Self::PREFIX.len()..])
        };
        Self::ALL.into_iter().find(named).ok_or_else(|| InvalidMapFlags(format!("{text:?}")))
    }
}

impl TryFrom<u32> for MapFlags {
    type Error = InvalidMapFlags;

    fn try_from(value: u32) -> Result<Self, InvalidMapFlags> {
        Self::ALL.into_iter().find(|&flags| flags as u32 == value).ok_or_else(|| InvalidMapFlags(value.to_string()))
    }
}

/// A number or name that is none of the three [`MapFlags`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("INVALID cudaGLMapFlags: {0}")]
pub struct InvalidMapFlags(String);

/// [`MapFlags::None`] as a type: views read and write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadWrite;

/// [`MapFlags::ReadOnly`] as a type: a write to the view does not compile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadOnly;

/// [`MapFlags::WriteDiscard`] as a type: a read from the view does not compile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WriteDiscard;

pub(crate) trait Sealed {}

/// [`ReadWrite`], [`ReadOnly`], [`WriteDiscard`] or a run-time [`MapFlags`].
pub trait Access: Sealed + Copy + Into<MapFlags> + 'static {}

/// An [`Access`] under which reads compile.
#[diagnostic::on_unimplemented(
    message = "a view mapped with `{Self}` cannot be read",
    note = "map it with `ReadWrite` or `ReadOnly`"
)]
pub trait Readable: Access {}

/// An [`Access`] under which writes compile.
#[diagnostic::on_unimplemented(
    message = "a view mapped with `{Self}` cannot be written",
    note = "map it with `ReadWrite` or `WriteDiscard`"
)]
pub trait Writable: Access {}

macro_rules! access {
    ($access:ty $(= $flags:ident)?: $($right:ident),+) => {
        impl Sealed for $access {}
        impl Access for $access {}
        $(impl $right for $access {})+
        $(impl From<$access> for MapFlags {
            fn from(_: $access) -> Self {
                Self::$flags
            }
        })?
    };
}

access!(MapFlags: Readable, Writable);
access!(ReadWrite = None: Readable, Writable);
access!(ReadOnly = ReadOnly: Readable);
access!(WriteDiscard = WriteDiscard: Writable);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_have_cudas_values_and_names() {
        let names = ["cudaGLMapFlagsNone", "cudaGLMapFlagsReadOnly", "cudaGLMapFlagsWriteDiscard"];
        let typed: [MapFlags; 3] = [ReadWrite.into(), ReadOnly.into(), WriteDiscard.into()];
        for (value, (name, flags)) in (0..).zip(names.into_iter().zip(typed)) {
            assert_eq!(MapFlags::try_from(value), Ok(flags));
            assert_eq!(flags.to_string(), name);
            assert_eq!(name.parse(), Ok(flags));
            assert_eq!(format!("{flags:?}").to_lowercase().parse(), Ok(flags));
        }
        assert_eq!(MapFlags::default(), MapFlags::None);
    }

    #[test]
    fn other_values_and_names_are_refused() {
        assert_eq!(MapFlags::try_from(3).unwrap_err().to_string(), "INVALID cudaGLMapFlags: 3");
        assert_eq!("".parse::<MapFlags>().unwrap_err().to_string(), "INVALID cudaGLMapFlags: \"\"");
        assert!("cudaGLMapFlags".parse::<MapFlags>().is_err());
    }
}
