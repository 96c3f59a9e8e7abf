//! Finds the 1-D texture lookups in a kernel's PTX.

/// The kinds of 1-D texture lookup that a kernel makes.
///
/// A texture object for `tex1Dfetch` returns garbage to `tex1D`, and the other way round. The parameter's type does not
/// say which the kernel needs, so a launch decides from these.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LinearLookups {
    /// The kernel calls `tex1Dfetch`, which takes an integer index.
    pub fetches: bool,
    /// The kernel calls `tex1D`, which takes a float coordinate.
    pub samples: bool,
    /// Some lookup returns floats.
    pub floats: bool,
    /// Some lookup returns integers.
    pub integers: bool,
}

impl LinearLookups {
    pub(super) fn among<'a>(opcodes: impl Iterator<Item = &'a str>) -> Self {
        let mut lookups = Self::default();
        for opcode in opcodes.filter(|opcode| opcode.starts_with("tex.") && opcode.contains(".1d.")) {
            // An opcode such as `tex.1d.v4.f32.s32` ends with the result's type and then the coordinate's.
            let mut types = opcode.rsplit('.');
            let has_float_coordinate = types.next().is_some_and(|name| name.starts_with('f'));
            let has_float_result = types.next().is_some_and(|name| name.starts_with('f'));
            lookups.samples |= has_float_coordinate;
            lookups.fetches |= !has_float_coordinate;
            lookups.floats |= has_float_result;
            lookups.integers |= !has_float_result;
        }
        lookups
    }
}
