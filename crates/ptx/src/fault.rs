//! The words for a kernel's mistakes. The guards on a GPU and the checks on the CPU both use these, so that a mistake
//! gives the same message on either.

use std::fmt;

use crate::description::symbol::{Symbol, scope_and_name};

/// The problem with a surface or texture object that is not among the launch's arguments.
pub const UNKNOWN_IMAGE: &str = "the surface or texture object is not one of the launch's arguments";

/// The problem with an access by a kernel that has no memory in that state space.
pub const NO_MEMORY: &str = "the kernel accessed memory, and it has none at that address";

/// The problem with `trap` and `brkpt`.
pub const TRAP: &str = "the kernel executed a trap";

/// The problem with a `brx.idx` whose index is too large.
pub const BRANCH_INDEX: &str = "an indirect branch went beyond its list of targets";

/// The problem with a warp collective whose member mask lacks the thread that executes it.
pub const NOT_IN_MASK: &str = "the thread is not in the member mask that it passed to a warp operation";

/// What messages call any variable in local memory.
pub const LOCAL_MEMORY: &str = "the thread's local memory";

/// Describes a failed `assert`, from the arguments of `__assertfail`.
pub fn assertion(condition: &str) -> String {
    format!("the assertion `{condition}` failed")
}

/// Returns what messages call the variable with this name in the PTX. A name from the source is in backquotes.
pub fn variable_name(symbol: &str) -> String {
    if symbol.starts_with("__local_depot") {
        LOCAL_MEMORY.into()
    } else if symbol.starts_with('$') {
        "a string literal".into()
    } else {
        format!("`{}`", scope_and_name(&Symbol::new(symbol).signature()).1)
    }
}

/// The size and direction of a load, a store or an atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The size, which is also the alignment that the address needs.
    pub bytes: u64,
    /// Whether it writes.
    pub writes: bool,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} of {}", if self.writes { "write" } else { "read" }, counted(self.bytes, "byte"))
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The memory of an argument or a variable.
#[derive(Clone, Copy, Debug)]
pub struct Memory<'a> {
    /// What messages call it, with any backquotes.
    pub name: &'a str,
    /// The address of the first byte.
    pub start: u64,
    /// The size.
    pub bytes: u64,
    /// The size of an element, or 0 if that is not known.
    pub element_bytes: u64,
    /// Whether the kernel may write it.
    pub is_writable: bool,
}

impl Memory<'_> {
    /// Describes an access at `address` that is out of bounds.
    pub fn out_of_bounds(&self, access: Access, address: u64) -> String {
        let Self { name, start, bytes, element_bytes, .. } = *self;
        let offset = address.wrapping_sub(start) as i64;
        let what = format!("{access} at byte offset {offset}");
        if start == 0 && bytes == 0 && element_bytes > 0 {
            return format!("{name} is null or empty, and the kernel made {what}");
        }
        if element_bytes == 0 {
            return format!("{what} is out of bounds for {name}, which has {}", counted(bytes, "byte"));
        }
        // A vector access may start in bounds, and its first element that is not is the one to name.
        let first_outside = if offset < 0 { offset } else { offset.max(bytes as i64) };
        let index = first_outside.div_euclid(element_bytes as i64);
        format!("{}, in {what}", index_out_of_bounds(index, name, bytes / element_bytes))
    }

    /// Describes what is wrong with an access at `address`, or returns `None` if it is valid.
    pub fn problem(&self, access: Access, address: u64) -> Option<String> {
        let name = self.name;
        let offset = address.wrapping_sub(self.start);
        if offset.saturating_add(access.bytes) > self.bytes {
            Some(self.out_of_bounds(access, address))
        } else if access.writes && !self.is_writable {
            Some(format!("{name} is read-only, and the kernel made {access} at byte offset {offset}"))
        } else if !address.is_multiple_of(access.bytes) {
            Some(format!("{access} at byte offset {offset} of {name} is not aligned to {} bytes", access.bytes))
        } else {
            None
        }
    }
}

/// Describes an index that is not less than `len`, the number of elements in `name`.
pub(crate) fn index_out_of_bounds(index: i64, name: &str, len: u64) -> String {
    format!("index {index} is out of bounds for {name}, which has {}", counted(len, "element"))
}

/// Describes a coordinate that is not less than `len`, the size of the image `name` along `axis`.
pub(crate) fn coordinate_out_of_bounds(axis: usize, coordinate: i64, name: &str, len: u64) -> String {
    let (axis, side) = [("x", "width"), ("y", "height"), ("z", "depth")][axis];
    format!("{axis} = {coordinate} is out of bounds for {name}, whose {side} is {len}")
}

/// The kind of image that an instruction expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    /// `.1d`.
    Line,
    /// `.2d`.
    Flat,
    /// `.a2d`. The third coordinate is the layer.
    Layered,
    /// `.3d`.
    Volume,
}

impl Geometry {
    /// The number of coordinates that are filtered, which leaves out a layer.
    pub fn axes(self) -> usize {
        match self {
            Self::Line => 1,
            Self::Flat | Self::Layered => 2,
            Self::Volume => 3,
        }
    }
}

/// Writes the modifier that stands for the geometry in an opcode.
impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Line => "1d",
            Self::Flat => "2d",
            Self::Layered => "a2d",
            Self::Volume => "3d",
        })
    }
}

/// Describes an instruction that needs a texture or a surface of this geometry, which the argument `name` is not.
pub fn wrong_image(name: &str, geometry: Geometry, is_texture: bool) -> String {
    let shape = match geometry {
        Geometry::Line => "1D",
        Geometry::Flat => "2D",
        Geometry::Layered => "layered 2D",
        Geometry::Volume => "3D",
    };
    format!("the kernel used `{name}` as a {shape} {}, which it is not", if is_texture { "texture" } else { "surface" })
}

/// A surface that is passed to a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Surface<'a> {
    /// The parameter's name.
    pub name: &'a str,
    /// The bytes in a row, the height, and the depth or the number of layers.
    pub size: [u32; 3],
    /// Whether the kernel may write it.
    pub is_writable: bool,
}

impl Surface<'_> {
    /// Describes an access that is a write to a read-only surface, misaligned, or else out of bounds. Its x coordinate
    /// counts bytes.
    pub fn problem(&self, access: Access, at: [i32; 3]) -> String {
        let name = format!("`{}`", self.name);
        let [x, y, z] = at;
        let what = format!("{access} at byte {x} of row {y} of slice {z}");
        let is_outside = |axis: &usize| at[*axis] as u32 >= self.size[*axis];
        if access.writes && !self.is_writable {
            format!("{name} is read-only, and the kernel made {what}")
        } else if !u64::from(x as u32).is_multiple_of(access.bytes) {
            format!("{what} of {name} is not aligned to {} bytes", access.bytes)
        } else if let Some(axis) = [1, 2].into_iter().find(is_outside) {
            format!("{}, in {what}", coordinate_out_of_bounds(axis, at[axis].into(), &name, self.size[axis].into()))
        } else {
            format!(
                "x is out of bounds for {name}, whose rows have {}, in {what}",
                counted(self.size[0].into(), "byte")
            )
        }
    }
}
