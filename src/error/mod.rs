//! The crate's one error type.

mod advice;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt::Display, io, path::PathBuf, sync::Arc};

pub(crate) use advice::lasting_failure;
use advice::{driver_advice, gl_advice};

use crate::types::access::MapFlags;
use crate::types::format::Format;
use crate::types::object::Kind;
use crate::types::transport::Reason;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the values involved and what to do about it.
///
/// A `resource` field describes the resource for people: its kind, GL name and label. Messages and fields of text are
/// for people, and their wording may change; match on variants and numbers.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A CUDA driver call failed.
    #[error("{call} failed with {name} ({code}): {}", driver_advice(*code))]
    #[non_exhaustive]
    Driver {
        /// The driver function.
        call: &'static str,
        /// Its `CUresult`.
        code: u32,
        /// The driver's name for the code.
        name: String,
    },

    /// CUDA cannot be used here: NVIDIA's driver is missing or too old, or the CPU was asked for.
    #[error("CUDA is not in use: {problem}; {remedy}")]
    #[non_exhaustive]
    CudaUnavailable {
        /// What stands in the way.
        problem: String,
        /// What to change.
        remedy: &'static str,
    },

    /// A kernel launched earlier faulted, or the GPU itself failed. CUDA stays unusable until the process ends; OpenGL
    /// carries on.
    #[error(
        "{} with {name} ({code}), which {call} reported; CUDA is unusable until the process restarts. {}",
        lasting_failure(*code).unwrap_or_default().0,
        lasting_failure(*code).unwrap_or_default().1
    )]
    #[non_exhaustive]
    KernelFault {
        /// The driver function that noticed.
        call: &'static str,
        /// Its `CUresult`.
        code: u32,
        /// The driver's name for the code.
        name: String,
    },

    /// A CUDA stream is being captured into a graph, which would keep a mapping's addresses after they have lapsed.
    ///
    /// Resources whose unmap fails with this stay mapped, and their next use unmaps them.
    #[error(
        "cannot {action} during a CUDA stream capture; end the capture first, or begin it after the map and on the mapping's stream"
    )]
    #[non_exhaustive]
    Capturing {
        /// What was refused.
        action: String,
    },

    /// An allocation failed.
    #[error("out of {memory} memory for {bytes} bytes; free other resources or ask for less")]
    #[non_exhaustive]
    OutOfMemory {
        /// Which memory ran out.
        memory: &'static str,
        /// The size asked for.
        bytes: usize,
    },

    /// The PTX comes from a toolkit that is newer than the driver, and uses something that the driver does not know.
    #[error(
        "the driver refused PTX {ptx} with CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222): it supports CUDA {driver}. \
         Update the driver, or compile the kernel with the nvcc of CUDA {driver} or older"
    )]
    #[non_exhaustive]
    PtxTooNew {
        /// The PTX's `.version`.
        ptx: String,
        /// The newest CUDA version that the driver supports.
        driver: String,
    },

    /// The driver could not compile the PTX.
    #[error("the driver could not compile the PTX (code {code}); correct this:\n{log}")]
    #[non_exhaustive]
    InvalidPtx {
        /// The `CUresult`.
        code: u32,
        /// The JIT compiler's messages, or what the text is if it is no PTX.
        log: String,
    },

    /// The text given to a [`kernels!`](crate::kernels!) struct is not whole PTX.
    #[error("the PTX cannot be read at line {line}: {problem}")]
    #[non_exhaustive]
    MalformedPtx {
        /// Counted from 1.
        line: usize,
        /// What is there, or what the text is if it is no PTX.
        problem: String,
    },

    /// NVRTC could not compile CUDA source.
    #[error("the CUDA source does not compile; correct this:\n{log}")]
    #[non_exhaustive]
    InvalidSource {
        /// The compiler's messages, with their files and lines.
        log: String,
    },

    /// NVRTC, which compiles source while the program runs, is missing or does not suit the GPU.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    NvrtcUnavailable {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// A declared kernel or variable is not in the PTX.
    #[error("the PTX has no {what} `{name}`; the nearest that it has are {available:?}")]
    #[non_exhaustive]
    NotInPtx {
        /// `"kernel"` or `"variable"`.
        what: &'static str,
        /// The name that was looked for.
        name: String,
        /// Up to three names that there are, the most alike first.
        available: Vec<String>,
    },

    /// A declared kernel or variable has other types in the PTX.
    #[error("`{name}` is not as declared: {problem}; make the two agree")]
    #[non_exhaustive]
    KernelMismatch {
        /// Its name in Rust.
        name: String,
        /// The parameter, and its type on each side.
        problem: String,
    },

    /// A launch is beyond what the device, or the kernel's registers or launch bounds, allow.
    #[error("kernel `{kernel}` was given {asked} {what}, and its limit is {limit}; launch it with no more")]
    #[non_exhaustive]
    LaunchLimit {
        /// The kernel.
        kernel: String,
        /// What is counted.
        what: &'static str,
        /// The value asked for.
        asked: usize,
        /// The largest value allowed.
        limit: usize,
    },

    /// A [`List`](crate::List) is too small: kernels pushed more than its capacity, or it came with a count above that. The
    /// work used the whole capacity, and left out the rest.
    ///
    /// The work was queued earlier. The call that returns this has done nothing, so grow the list and make it again.
    #[error(
        "the list `{list}` of `{kernel}` needs a capacity of {wanted} elements, and had {capacity}; make it larger"
    )]
    #[non_exhaustive]
    Overflow {
        /// The kernel or the algorithm.
        kernel: String,
        /// Its parameter.
        list: String,
        /// The capacity that would have been enough, for this launch and for all that found the list full before it. Pushes
        /// are counted up to 2³¹.
        wanted: usize,
        /// The capacity that it had then.
        capacity: usize,
    },

    /// A sum of integers does not fit their type, and was written wrapped.
    ///
    /// The work was queued earlier. The call that returns this has done nothing, and can be made again.
    #[error(
        "a result of `{algorithm}` does not fit in `{integer}`; use a wider type, or `std::num::Wrapping<{integer}>` for sums that wrap"
    )]
    #[non_exhaustive]
    SumOverflow {
        /// `"sum"`, `"inclusive_sum"` or `"exclusive_sum"`.
        algorithm: &'static str,
        /// The name of the type.
        integer: &'static str,
    },

    /// A kernel in a checked build used an index outside a `cugl::Slice`, `List` or `Surface`, or one of the
    /// [`algorithms`](crate::algorithms) was given such an index. That access did nothing, the rest of the kernel ran, and
    /// CUDA is unharmed.
    #[error("kernel `{kernel}` used index {index} where the length is {len}; compare the two first")]
    #[non_exhaustive]
    IndexOutOfRange {
        /// The kernel.
        kernel: String,
        /// One of the indices that were out of range.
        index: i64,
        /// The slice's length, or the surface's along that axis.
        len: usize,
    },

    /// On the CPU, a kernel was stopped before an access outside its memory, a misaligned one or a write to a read-only view.
    #[error(
        "thread {thread:?} of block {block:?} of kernel `{kernel}` {problem} (PTX line {line}); correct the kernel or its arguments"
    )]
    #[non_exhaustive]
    InvalidAccess {
        /// Its name in Rust.
        kernel: String,
        /// `blockIdx`.
        block: [u32; 3],
        /// `threadIdx`.
        thread: [u32; 3],
        /// In the PTX.
        line: usize,
        /// As the kernel gave it.
        address: u64,
        /// What happened.
        problem: String,
    },

    /// On the CPU, a kernel failed an `assert` or came to a trap.
    #[error("thread {thread:?} of block {block:?} of kernel `{kernel}` stopped: {problem} (PTX line {line})")]
    #[non_exhaustive]
    KernelTrap {
        /// Its name in Rust.
        kernel: String,
        /// `blockIdx`.
        block: [u32; 3],
        /// `threadIdx`.
        thread: [u32; 3],
        /// In the PTX.
        line: usize,
        /// What happened.
        problem: String,
    },

    /// On the CPU, a kernel's threads were waiting for each other for good.
    #[error(
        "thread {thread:?} of block {block:?} of kernel `{kernel}` {problem} (PTX line {line}); have them all come to it"
    )]
    #[non_exhaustive]
    Deadlock {
        /// Its name in Rust.
        kernel: String,
        /// `blockIdx`.
        block: [u32; 3],
        /// `threadIdx`.
        thread: [u32; 3],
        /// In the PTX.
        line: usize,
        /// What happened.
        problem: String,
    },

    /// On the CPU, a kernel's calls went too deep.
    #[error(
        "thread {thread:?} of block {block:?} of kernel `{kernel}` overflowed its stack of {limit} bytes (PTX line {line}); recurse less deeply"
    )]
    #[non_exhaustive]
    StackOverflow {
        /// Its name in Rust.
        kernel: String,
        /// `blockIdx`.
        block: [u32; 3],
        /// `threadIdx`.
        thread: [u32; 3],
        /// In the PTX.
        line: usize,
        /// In bytes.
        limit: usize,
    },

    /// The CPU cannot run a kernel: it has an instruction that needs a GPU, or the `cpu-kernels` feature is off.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    NeedsGpu {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// The work given to a [`Recording`](crate::Recording) could not be replayed.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    NotRecordable {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// A replay's views are unlike those that were recorded.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    ReplayMismatch {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// No device has the index asked for.
    #[error(
        "there is no {api} device {index}: {count} {} visible, numbered from 0",
        if *count == 1 { "is" } else { "are" }
    )]
    #[non_exhaustive]
    NoSuchDevice {
        /// `"CUDA"`, `"EGL"` or `"WGL"`, which number their devices independently.
        api: &'static str,
        /// The index asked for.
        index: usize,
        /// How many devices there are.
        count: usize,
    },

    /// [`Transport::Direct`](crate::Transport::Direct) was required and cannot work.
    #[error("the direct transport is unavailable: {reason}")]
    #[non_exhaustive]
    DirectUnavailable {
        /// Why not.
        reason: Reason,
    },

    /// No context without a window could be made.
    #[error(
        "no headless OpenGL context: {cause}. {}",
        if cfg!(windows) {
            "Install the GPU maker's display driver, since Windows itself has only OpenGL 1.1"
        } else {
            "Install EGL (libegl1, with NVIDIA's driver or libegl-mesa0)"
        }
    )]
    #[non_exhaustive]
    Headless {
        /// What EGL or WGL said.
        cause: String,
    },

    /// A viewer's window cannot be opened.
    #[error(
        "there is no display to open a window on ({cause}); set DISPLAY or WAYLAND_DISPLAY, or use `Viewer::off_screen` and `save`"
    )]
    #[non_exhaustive]
    NoDisplay {
        /// What winit said.
        cause: String,
    },

    /// A viewer's window or thread failed.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    ViewerFailed {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// A viewer was asked to save a picture before it had one, or after its window was closed.
    #[error("the viewer has no picture to save; show an array first, and save before the window is closed")]
    NoPicture,

    /// The OpenGL context lacks something that cugl needs.
    #[error(
        "OpenGL {} lacks {missing}; ask for OpenGL 3.3 or OpenGL ES 3.1 or later, on an up-to-date driver",
        version.trim_start_matches("OpenGL ")
    )]
    #[non_exhaustive]
    UnsupportedGl {
        /// The context's version string.
        version: String,
        /// The missing version or extension.
        missing: &'static str,
    },

    /// An OpenGL call failed.
    #[error("OpenGL could not {action} (error {code:#06x}): {}", gl_advice(*code))]
    #[non_exhaustive]
    Gl {
        /// What was being done.
        action: &'static str,
        /// What `glGetError` returned.
        code: u32,
    },

    /// No OpenGL context is current on this thread.
    #[error("no EGL, GLX or WGL context is current on this thread; make one current first")]
    NoContext,

    /// The [`RawContext`](crate::RawContext) that a backend was made from is not current, nor another of its share group.
    #[error(
        "this needs OpenGL context {needed:#x} or one that shares with it, but {current:#x} is current (0x0 is none); make it current first"
    )]
    #[non_exhaustive]
    WrongContext {
        /// The backend's context handle.
        needed: usize,
        /// The current one.
        current: usize,
    },

    /// A glium object belongs to another context than the backend's.
    #[error("GL object {name} belongs to another OpenGL context; share it with a backend made from its own")]
    #[non_exhaustive]
    ForeignObject {
        /// Its GL name.
        name: u32,
    },

    /// A backend from [`without_gl`](crate::Auto::without_gl) was asked for something that needs an OpenGL context.
    #[error(
        "this needs an OpenGL context, and the backend was made by `without_gl`; make it with `new`, or use an `array`"
    )]
    NeedsGl,

    /// A backend made from a [`RawContext`](crate::RawContext) was asked for a glium object.
    #[error("this backend has no glium context; create the object yourself and share a RawBuffer or RawImage")]
    NeedsGlium,

    /// A copy or a launch involves two devices; or a batch, a ring, a list, a recording or [`native`](crate::native) two backends.
    #[error("{resource} belongs to another backend, ring or device; use one, or copy between them first")]
    #[non_exhaustive]
    DifferentBackends {
        /// The odd one out.
        resource: String,
    },

    /// The GL name is 0.
    #[error("GL name 0 is not an object; share a name from glCreate* or glGen*")]
    ZeroName,

    /// The GL name was deleted, or never became an object.
    #[error("this context has no {what} {name}: it was deleted or never bound. Unregister before the owner deletes")]
    #[non_exhaustive]
    NoSuchObject {
        /// Buffer, texture or renderbuffer.
        what: &'static str,
        /// The GL name.
        name: u32,
    },

    /// The GL object has no storage.
    #[error("{kind} {name} has no storage; give it some before sharing it")]
    #[non_exhaustive]
    NoStorage {
        /// The kind of object.
        kind: Kind,
        /// The GL name.
        name: u32,
    },

    /// The backend already shares an object of this name.
    #[error("{resource} is already shared; use that resource, or drop it first")]
    #[non_exhaustive]
    AlreadyShared {
        /// The resource that holds the name.
        resource: String,
    },

    /// The owner of a raw name gave it new storage.
    #[error("{resource} was shared as {was} and is now {now}; call `reshare`")]
    #[non_exhaustive]
    StorageChanged {
        /// The resource.
        resource: String,
        /// Its storage when it was shared.
        was: String,
        /// Its storage now.
        now: String,
    },

    /// A raw name was unregistered and has not been shared again.
    #[error("{resource} is unregistered; call `reshare`")]
    #[non_exhaustive]
    Unregistered {
        /// The resource.
        resource: String,
    },

    /// OpenGL has the buffer mapped into host memory.
    #[error("buffer {name} is persistent or mapped by OpenGL; share an unmapped buffer that is not persistent")]
    #[non_exhaustive]
    MappedByGl {
        /// The GL name.
        name: u32,
    },

    /// CUDA cannot use the image's format.
    #[error("CUDA cannot share an image that is {found}; share it as `Twin(image)`, which CUDA sees as {nearest}")]
    #[non_exhaustive]
    UnsupportedFormat {
        /// The image's format.
        found: String,
        /// The format of its [`Twin`](crate::Twin), and the nearest that needs none.
        nearest: Format,
    },

    /// The image can be shared only as a [`Twin`](crate::Twin), for another reason than its format.
    #[error("{problem}; share it as `Twin(image)`")]
    #[non_exhaustive]
    NeedsTwin {
        /// What rules out sharing it as it is.
        problem: String,
    },

    /// The image cannot be shared, or not with this access, even as a [`Twin`](crate::Twin).
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    UnsupportedImage {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// A tensor's device, type, shape or description is none that the backend can read.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    UnsupportedTensor {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// A size is beyond a limit of OpenGL, CUDA or glium.
    #[error("{what} of {asked} is over the limit of {limit}; split the data over several resources")]
    #[non_exhaustive]
    TooLarge {
        /// The quantity.
        what: &'static str,
        /// The value asked for.
        asked: usize,
        /// The largest value allowed.
        limit: usize,
    },

    /// Run-time [`MapFlags`] forbid the access.
    #[error(
        "{resource} is mapped with `MapFlags::{flags:?}` ({flags}) and cannot be {verb}; map it with `ReadWrite` or `MapFlags::None`"
    )]
    #[non_exhaustive]
    Access {
        /// The resource.
        resource: String,
        /// The flags it is mapped with.
        flags: MapFlags,
        /// `"read"` or `"written"`.
        verb: &'static str,
    },

    /// Two lengths or extents that must be equal are not.
    #[error("{resource} has {} elements here, but was given {}; make the two equal", sides(expected), sides(found))]
    #[non_exhaustive]
    SizeMismatch {
        /// The resource.
        resource: String,
        /// Its width, height and depth. A length is a width.
        expected: [usize; 3],
        /// Those of the other side, or of the shape.
        found: [usize; 3],
    },

    /// A range of elements, texels, levels or layers, or a [`Region`](crate::Region), reaches outside its memory.
    #[error("{what} {start}..{end} are outside {resource}; stay within 0..{len}")]
    #[non_exhaustive]
    OutOfBounds {
        /// The resource.
        resource: String,
        /// What is counted.
        what: &'static str,
        /// The first one asked for.
        start: usize,
        /// One past the last.
        end: usize,
        /// How many there are.
        len: usize,
    },

    /// Sizes, pitches or an address describe no usable memory: they overflow, overlap, or are not whole, aligned elements.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    InvalidLayout {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// Elements, texels or a value are of another type than the other side has.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    TypeMismatch {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },

    /// The buffer has no host mirror.
    #[error("{resource} has no host mirror; give it one with `attach_mirror`")]
    #[non_exhaustive]
    NoMirror {
        /// The resource.
        resource: String,
    },

    /// The [`ArrayId`](crate::ArrayId) is of an array that was removed, or of another pool's.
    #[error("the pool has no such array; it was removed, or belongs to another pool")]
    NoSuchArray,

    /// The [`Ring`](crate::Ring) was dropped, so its producer has nobody to publish to.
    #[error("the ring was dropped; stop producing")]
    RingClosed,

    /// A file could not be read or written.
    #[error("{} cannot be {action} ({cause}); check the path", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// `"read"` or `"written"`.
        action: &'static str,
        /// What the system said.
        cause: Arc<io::Error>,
    },

    /// An environment variable has a value that cugl does not know.
    #[error("{variable} is {value:?}; set it to {allowed}")]
    #[non_exhaustive]
    Environment {
        /// Its name.
        variable: &'static str,
        /// Its value.
        value: String,
        /// The values that work.
        allowed: &'static str,
    },

    /// A [`Report`](crate::Report)'s round trip gave a wrong number.
    #[error("{expected} came back as {found}; update the driver")]
    #[non_exhaustive]
    WrongResult {
        /// The right number.
        expected: f32,
        /// What OpenGL read.
        found: f32,
    },

    /// An argument is one that can never work, such as no mip levels or a range from 1 to 1. It is a mistake in the program.
    #[error("{problem}; {remedy}")]
    #[non_exhaustive]
    InvalidArgument {
        /// What stands in the way.
        problem: String,
        /// What works.
        remedy: &'static str,
    },
}

impl From<cugl_ptx::Error> for Error {
    fn from(error: cugl_ptx::Error) -> Self {
        Self::MalformedPtx { line: error.line, problem: error.problem }
    }
}

/// `5`, `5 x 4` or `5 x 4 x 3`.
fn sides(extent: &[usize; 3]) -> String {
    let count = extent.iter().rposition(|&side| side != 1).map_or(1, |last| last + 1);
    extent.map(|side| side.to_string())[..count].join(" x ")
}

impl Error {
    /// What a checked kernel left in its `cugl_index_error`.
    pub(crate) fn of_index_record(kernel: &str, [has_failed, index, len]: [u64; 3]) -> Result<()> {
        let failure = || Self::IndexOutOfRange { kernel: kernel.into(), index: index as i64, len: len as usize };
        if has_failed == 0 { Ok(()) } else { Err(failure()) }
    }

    pub(crate) fn invalid(problem: impl Into<String>, remedy: &'static str) -> Self {
        Self::InvalidArgument { problem: problem.into(), remedy }
    }

    pub(crate) fn overflow(what: impl Display) -> Self {
        Self::InvalidLayout { problem: format!("the size of {what} overflows"), remedy: "check the numbers" }
    }

    /// Whether a launch that fails with this has run some of the kernel, and has left its backend usable.
    pub(crate) fn is_from_running_kernel(&self) -> bool {
        matches!(
            self,
            Self::IndexOutOfRange { .. }
                | Self::InvalidAccess { .. }
                | Self::KernelTrap { .. }
                | Self::Deadlock { .. }
                | Self::StackOverflow { .. }
        )
    }

    /// Whether CUDA refused a call for a reason that can be put right, so that it is worth making again.
    pub(crate) fn is_retryable(&self) -> bool {
        const OUT_OF_MEMORY: u32 = 2;
        matches!(self, Self::Capturing { .. } | Self::NotRecordable { .. } | Self::Driver { code: OUT_OF_MEMORY, .. })
    }

    /// Logs an error that has no caller to go to. A kernel fault fails every later call, so it is said aloud once.
    pub(crate) fn log(&self, doing: &str) {
        static FAULT_WAS_LOGGED: AtomicBool = AtomicBool::new(false);
        let is_repeat = matches!(self, Self::KernelFault { .. }) && FAULT_WAS_LOGGED.swap(true, Relaxed);
        let level = if is_repeat { log::Level::Debug } else { log::Level::Error };
        log::log!(level, "while {doing}: {self}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_cross_threads_and_keep_the_call_and_code() {
        let error: Box<dyn std::error::Error + Send + Sync> =
            Error::Driver { call: "cuInit", code: 100, name: "CUDA_ERROR_NO_DEVICE".into() }.into();
        assert!(error.to_string().starts_with("cuInit failed with CUDA_ERROR_NO_DEVICE (100): check nvidia-smi"));
    }

    #[test]
    fn opengl_es_is_named_once() {
        let error = Error::UnsupportedGl { version: "OpenGL ES 3.2 Mesa".into(), missing: "things" };
        assert!(error.to_string().starts_with("OpenGL ES 3.2 Mesa lacks things; ask for"), "{error}");
    }
}
