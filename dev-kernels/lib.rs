//! The PTX of the examples, tests and benchmark: a constant `NAME` for each `kernels/NAME.cu`.

/// One kernel file's PTX.
pub struct Ptx {
    built: &'static str,
    portable: &'static str,
}

impl Ptx {
    /// Gives `load` this build's PTX, and then the checked-in PTX if the driver is too old for that.
    pub fn load<M, E>(&self, load: impl Fn(&'static str) -> Result<M, E>) -> Result<M, E> {
        load(self.built).or_else(|_| load(self.portable))
    }
}

macro_rules! ptx {
    ($constant:ident, $name:literal) => {
        pub const $constant: Ptx = Ptx {
            built: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".ptx")),
            portable: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/portable/", $name, ".ptx")),
        };
    };
}

include!(concat!(env!("OUT_DIR"), "/constants.rs"));
