//! The access that a mapping has to a resource, both as run-time flags and as types.

use std::{fmt, str::FromStr};

/// How a resource is used while it is mapped. The values are CUDA's.
///
/// With these flags, each access is checked at run time. The types [`ReadWrite`], [`ReadOnly`] and [`WriteDiscard`]
/// mean the same, and are checked at compile time.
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
    /// The resource is only read, so nothing has to be copied back to OpenGL.
    ReadOnly = 1,
    /// The resource is only written, so nothing has to be copied from OpenGL. If a kernel or other code receives memory
    /// to write and leaves some of it unwritten, that part holds unspecified values afterwards. All other memory keeps
    /// its contents.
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

/// The error for a number or a name that is not one of the three [`MapFlags`].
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

/// The access of a mapping: [`ReadWrite`], [`ReadOnly`], [`WriteDiscard`], or [`MapFlags`] to choose at run time.
pub trait Access: Sealed + Copy + Into<MapFlags> + 'static {}

/// An [`Access`] that allows reads at compile time. With [`MapFlags`], they are checked at run time.
#[diagnostic::on_unimplemented(
    message = "a view mapped with `{Self}` cannot be read",
    note = "map it with `ReadWrite` or `ReadOnly`"
)]
pub trait Readable: Access {}

/// An [`Access`] that allows writes at compile time. With [`MapFlags`], they are checked at run time.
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
