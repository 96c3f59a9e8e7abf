//! [`Error`], the crate's one error type. `message` has its `Display` text.

mod advice;
mod message;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt::Display, io, path::PathBuf, sync::Arc};

pub(crate) use advice::sticky_error;

use crate::types::access::MapFlags;
use crate::types::format::Format;
use crate::types::object::Kind;
use crate::types::transport::Reason;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The bound for a cause that becomes an [`Error`]'s source: another library's error, or a message.
#[cfg(feature = "headless")]
pub(crate) trait Cause: Into<Box<dyn std::error::Error + Send + Sync>> {
    fn into_source(self) -> Arc<dyn std::error::Error + Send + Sync> {
        Arc::from(self.into())
    }
}

#[cfg(feature = "headless")]
impl<T: Into<Box<dyn std::error::Error + Send + Sync>>> Cause for T {}

/// The earlier of the two accesses in an [`Error::DataRace`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OtherAccess {
    /// The thread's `blockIdx`.
    pub block: [u32; 3],
    /// The thread's `threadIdx`.
    pub thread: [u32; 3],
    /// The source file, or `None` if the PTX has no line information.
    pub file: Option<String>,
    /// The line in `file`, or else in the PTX.
    pub line: usize,
}

/// An error from any part of cugl. Its message gives the values involved, and says what to do.
///
/// Messages and text fields are meant for people, and their wording may change. Programs should match on variants and
/// numbers. A `resource` field describes a resource by its kind, GL name and label.
///
/// If the cause is an error of the operating system or of another library, [`source`](std::error::Error::source)
/// returns it. The message is complete without it.
///
/// # Deferred errors
///
/// Some errors are found by queued work, after the call that queued it has returned: [`Overflow`](Self::Overflow),
/// [`SumOverflow`](Self::SumOverflow), [`IndexOutOfRange`](Self::IndexOutOfRange), the
/// [`InvalidArgument`](Self::InvalidArgument) for unsorted keys, and on a GPU [`InvalidAccess`](Self::InvalidAccess)
/// and [`KernelTrap`](Self::KernelTrap). Once that work has run, the backend's next map, read-back or
/// [`synchronize`](crate::Backend::synchronize) returns the error, once. That call has no other effect, and can be
/// repeated.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// A call into the CUDA driver failed. The message has advice for the common codes, and [`Report`](crate::Report)
    /// describes the host.
    #[non_exhaustive]
    Driver {
        /// The driver function.
        call: &'static str,
        /// The `CUresult` that it returned.
        code: u32,
        /// The driver's name for the code.
        name: String,
    },

    /// CUDA cannot be used, because NVIDIA's driver is missing or too old. Install or update the driver, or use
    /// [`Auto`](crate::Auto), which falls back to the CPU.
    ///
    /// [`Auto::why_cpu`](crate::Auto::why_cpu) also returns this if the program or its user chose the CPU.
    #[non_exhaustive]
    CudaUnavailable {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
        /// The dynamic loader's error, if there was one.
        source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    },

    /// An earlier kernel with no guards faulted, a kernel timed out, or the GPU itself failed. CUDA stays unusable until
    /// the process ends, but OpenGL still works.
    ///
    /// To find the faulting access, run the kernel on [`Cpu`](crate::Cpu) or under `compute-sanitizer`.
    #[non_exhaustive]
    KernelFault {
        /// The driver function that reported the error.
        call: &'static str,
        /// The `CUresult` that it returned.
        code: u32,
        /// The driver's name for the code.
        name: String,
    },

    /// The operation is not allowed while a CUDA stream is being captured, because the graph would keep a mapping's
    /// addresses after the unmap. Begin a capture after the map, on the mapping's stream, and end it before the unmap.
    ///
    /// If an unmap fails with this error, its resources stay mapped until their next use.
    #[non_exhaustive]
    Capturing {
        /// The operation that was refused.
        action: String,
    },

    /// An allocation failed. Free other resources, or ask for less. A resource that was being resized is unchanged.
    #[non_exhaustive]
    OutOfMemory {
        /// The kind of memory that ran out, such as `"GPU"` or `"host"`.
        memory: &'static str,
        /// The size asked for.
        bytes: usize,
    },

    /// The PTX comes from a toolkit that is newer than the driver, and uses a feature that the driver lacks. Update the
    /// driver, or compile the kernel with an older nvcc.
    #[non_exhaustive]
    PtxTooNew {
        /// The PTX's `.version`.
        ptx: String,
        /// The newest CUDA version that the driver supports.
        driver: String,
    },

    /// The driver could not compile the PTX. Correct the errors in `log`.
    #[non_exhaustive]
    InvalidPtx {
        /// The `CUresult` that the driver returned.
        code: u32,
        /// The JIT compiler's messages. If the text is not PTX at all, this says what it appears to be.
        log: String,
    },

    /// cugl could not read the PTX of a [`kernels!`](crate::kernels!) struct. Pass the complete text that `nvcc --ptx`
    /// writes, not a path or CUDA source.
    #[non_exhaustive]
    MalformedPtx {
        /// The line of the PTX, counted from 1.
        line: usize,
        /// What is wrong there. If the text is not PTX at all, this says what it appears to be.
        problem: String,
    },

    /// NVRTC could not compile CUDA source. Correct the errors in `log`.
    #[non_exhaustive]
    InvalidSource {
        /// The compiler's messages, with their files and lines.
        log: String,
    },

    /// NVRTC, which compiles source at run time, is missing or does not support the GPU. Install it, or set
    /// `CUGL_NVRTC` to the path of the library.
    #[non_exhaustive]
    NvrtcUnavailable {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
        /// The dynamic loader's error, if there was one.
        source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    },

    /// A declared kernel or variable is not in the PTX. Check its name and namespace, and that the PTX is up to date.
    #[non_exhaustive]
    NotInPtx {
        /// `"kernel"` or `"variable"`.
        what: &'static str,
        /// The name that was looked for.
        name: String,
        /// Up to three names that the PTX has, the most similar first.
        available: Vec<String>,
    },

    /// A kernel or variable has different types in its Rust declaration and in the PTX. Correct one of them, or
    /// generate the declaration with `cugl-build`.
    #[non_exhaustive]
    KernelMismatch {
        /// The name of the kernel or variable in Rust.
        name: String,
        /// The parameter, and its type on each side.
        problem: String,
    },

    /// A kernel is declared as `safe fn`, and does something that cugl cannot check, such as following a stored pointer.
    /// Change the kernel, or declare it as `fn` and launch it with `unsafe`.
    #[non_exhaustive]
    Unguardable {
        /// The kernel's name in Rust.
        kernel: String,
        /// What the kernel does that cannot be checked, and where.
        problem: String,
    },

    /// A launch exceeds a limit of the device, or of the kernel's registers or launch bounds. Use a smaller block or
    /// grid, or less shared memory.
    #[non_exhaustive]
    LaunchLimit {
        /// The kernel.
        kernel: String,
        /// The quantity that is limited, such as the threads in a block.
        what: &'static str,
        /// The value asked for.
        asked: usize,
        /// The largest value allowed.
        limit: usize,
    },

    /// A [`List`](crate::List) is too small: kernels pushed more elements than its capacity, or its count was already
    /// above that. The work filled the capacity and dropped the rest. Grow the list to `wanted`, and run the work
    /// again.
    ///
    /// This is a [deferred error](Error#deferred-errors).
    #[non_exhaustive]
    Overflow {
        /// The kernel or the algorithm.
        kernel: String,
        /// The name of the list parameter.
        list: String,
        /// The capacity that would have been enough for this launch, and for all the earlier ones that found the list
        /// full. Pushes are counted up to 2³¹.
        wanted: usize,
        /// The list's capacity at the time.
        capacity: usize,
    },

    /// A sum of integers does not fit in their type, and the wrapped result was written. Use a wider type, or
    /// [`Wrapping`](std::num::Wrapping) elements if the sum is meant to wrap.
    ///
    /// This is a [deferred error](Error#deferred-errors).
    #[non_exhaustive]
    SumOverflow {
        /// `"sum"`, `"inclusive_sum"` or `"exclusive_sum"`.
        algorithm: &'static str,
        /// The name of the type.
        integer: &'static str,
    },

    /// One of the [`algorithms`](crate::algorithms) found an out-of-bounds index or key in its input, and skipped that
    /// element. Correct the input.
    ///
    /// This is a [deferred error](Error#deferred-errors).
    #[non_exhaustive]
    IndexOutOfRange {
        /// The algorithm.
        kernel: String,
        /// One of the indices that were out of bounds.
        index: i64,
        /// The length that it was compared with.
        len: usize,
    },

    /// A kernel attempted an out-of-bounds or misaligned access, or a write to a read-only view. The access did not
    /// happen, the launch's results are incomplete, and the backend is still usable. Correct the kernel, or the
    /// arguments and size of the launch.
    ///
    /// On a GPU this is a [deferred error](Error#deferred-errors), except in a checked build.
    #[non_exhaustive]
    InvalidAccess {
        /// The kernel's name in Rust.
        kernel: String,
        /// The thread's `blockIdx`.
        block: [u32; 3],
        /// The thread's `threadIdx`.
        thread: [u32; 3],
        /// The source file, or `None` if the PTX has no line information.
        file: Option<String>,
        /// The line in `file`, or else in the PTX.
        line: usize,
        /// The address that the kernel used, or 0 if it was stopped at an index.
        address: u64,
        /// A description of the problem.
        problem: String,
    },

    /// A kernel failed an `assert` or executed a trap. `problem` names the assertion, if there was one. The launch's
    /// results are incomplete, and the backend is still usable. Correct the kernel or its input.
    ///
    /// On a GPU this is a [deferred error](Error#deferred-errors), except in a checked build.
    #[non_exhaustive]
    KernelTrap {
        /// The kernel's name in Rust.
        kernel: String,
        /// The thread's `blockIdx`.
        block: [u32; 3],
        /// The thread's `threadIdx`.
        thread: [u32; 3],
        /// The source file, or `None` if the PTX has no line information.
        file: Option<String>,
        /// The line in `file`, or else in the PTX.
        line: usize,
        /// A description of the problem.
        problem: String,
    },

    /// On the CPU, a kernel's threads waited at a barrier or a warp collective that could never complete. Make sure
    /// that every thread which takes part reaches it.
    #[non_exhaustive]
    Deadlock {
        /// The kernel's name in Rust.
        kernel: String,
        /// The thread's `blockIdx`.
        block: [u32; 3],
        /// The thread's `threadIdx`.
        thread: [u32; 3],
        /// The source file, or `None` if the PTX has no line information.
        file: Option<String>,
        /// The line in `file`, or else in the PTX.
        line: usize,
        /// A description of the problem.
        problem: String,
    },

    /// In a checked build on the CPU, two threads accessed the same memory with nothing to order them, and at least one
    /// wrote it. Put a barrier between the two accesses, or make both atomic.
    #[non_exhaustive]
    DataRace {
        /// The kernel's name in Rust.
        kernel: String,
        /// The thread's `blockIdx`.
        block: [u32; 3],
        /// The thread's `threadIdx`.
        thread: [u32; 3],
        /// The source file, or `None` if the PTX has no line information.
        file: Option<String>,
        /// The line in `file`, or else in the PTX.
        line: usize,
        /// The access that this thread's races with.
        other: Box<OtherAccess>,
        /// A description of both accesses, which names the variable or argument and the index.
        problem: String,
    },

    /// In a checked build on the CPU, a value from memory that nothing had written decided a branch or an address, or
    /// became a result. The memory is shared, local, or a view that is mapped [`WriteDiscard`](crate::WriteDiscard).
    /// Write it before it is read.
    #[non_exhaustive]
    UnwrittenMemory {
        /// The kernel's name in Rust.
        kernel: String,
        /// The thread's `blockIdx`.
        block: [u32; 3],
        /// The thread's `threadIdx`.
        thread: [u32; 3],
        /// The source file, or `None` if the PTX has no line information.
        file: Option<String>,
        /// The line in `file`, or else in the PTX.
        line: usize,
        /// A description of the use, which names the memory, the index and the line that read it.
        problem: String,
    },

    /// In a checked build on the CPU, the threads of a block waited at different `__syncthreads()` calls. Move the
    /// barrier out of the branch or loop in which they differ.
    #[non_exhaustive]
    DivergentBarrier {
        /// The kernel's name in Rust.
        kernel: String,
        /// The thread's `blockIdx`.
        block: [u32; 3],
        /// The thread's `threadIdx`.
        thread: [u32; 3],
        /// The source file, or `None` if the PTX has no line information.
        file: Option<String>,
        /// The line in `file`, or else in the PTX.
        line: usize,
        /// A description of the problem, which names another thread and the line at which that one waited.
        problem: String,
    },

    /// In a checked build on the CPU, the member mask of a warp operation such as `__shfl_sync` was wrong: it differed
    /// from that of a thread which it named, or the kernel used a value that it shuffled from a lane which took no
    /// part. Correct the mask.
    #[non_exhaustive]
    WarpMask {
        /// The kernel's name in Rust.
        kernel: String,
        /// The thread's `blockIdx`.
        block: [u32; 3],
        /// The thread's `threadIdx`.
        thread: [u32; 3],
        /// The source file, or `None` if the PTX has no line information.
        file: Option<String>,
        /// The line in `file`, or else in the PTX.
        line: usize,
        /// A description of the problem.
        problem: String,
    },

    /// On the CPU, a kernel's calls overflowed a thread's stack. Recurse less deeply, or use less local memory.
    #[non_exhaustive]
    StackOverflow {
        /// The kernel's name in Rust.
        kernel: String,
        /// The thread's `blockIdx`.
        block: [u32; 3],
        /// The thread's `threadIdx`.
        thread: [u32; 3],
        /// The source file, or `None` if the PTX has no line information.
        file: Option<String>,
        /// The line in `file`, or else in the PTX.
        line: usize,
        /// The size of a thread's stack, in bytes.
        limit: usize,
    },

    /// The CPU cannot run a kernel, because it has an instruction that needs a GPU or because the `cpu-kernels` feature
    /// is off. Enable the feature, or launch the kernel only if [`Backend::cuda`](crate::Backend::cuda) is `Some`.
    #[non_exhaustive]
    NeedsGpu {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
    },

    /// The work inside a [`Recording`](crate::Recording) did something that a replay could not repeat: it waited,
    /// mapped, copied to or from the host, or used memory outside the recording's views. Do that before recording or
    /// between replays, and pass every view to the recording.
    #[non_exhaustive]
    NotRecordable {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
    },

    /// The views passed to a replay differ from the recorded ones in number, size, format, access, alignment or
    /// overlap. Pass matching views, or record again.
    #[non_exhaustive]
    ReplayMismatch {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
    },

    /// No device has the requested index. Choose one below `count`, and for CUDA check `CUDA_VISIBLE_DEVICES`.
    #[non_exhaustive]
    NoSuchDevice {
        /// `"CUDA"`, `"EGL"` or `"WGL"`, which number their devices independently.
        api: &'static str,
        /// The index asked for.
        index: usize,
        /// How many devices there are.
        count: usize,
    },

    /// [`Transport::Direct`](crate::Transport::Direct) was required and cannot work. `reason` says what to change. If
    /// no transport is required, the backend uses the staged one instead.
    #[non_exhaustive]
    DirectUnavailable {
        /// Why OpenGL and CUDA cannot share memory.
        reason: Reason,
    },

    /// No headless OpenGL context could be created. Install EGL, or on Windows the GPU maker's display driver.
    #[non_exhaustive]
    Headless {
        /// The message from EGL or WGL.
        cause: String,
        /// The error that `cause` is the message of.
        source: Arc<dyn std::error::Error + Send + Sync>,
    },

    /// A viewer cannot open its window, because there is no display. Set `DISPLAY` or `WAYLAND_DISPLAY`, or use
    /// `Viewer::off_screen`.
    #[non_exhaustive]
    NoDisplay {
        /// The message from winit.
        cause: String,
        /// The error that `cause` is the message of.
        source: Arc<dyn std::error::Error + Send + Sync>,
    },

    /// A viewer's window or thread failed. A common cause is that the app has a winit event loop of its own. Such an
    /// app can draw with [`View::show`](crate::View::show), or use `Viewer::off_screen`.
    #[non_exhaustive]
    ViewerFailed {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
        /// The underlying error, if there was one.
        source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    },

    /// A viewer was asked to save a picture and has none. Show an array first, and save before the window is closed.
    NoPicture,

    /// The OpenGL context lacks a version or an extension that cugl needs. Ask for OpenGL 3.3 or OpenGL ES 3.1 or
    /// later, and update the driver.
    #[non_exhaustive]
    UnsupportedGl {
        /// The context's version string.
        version: String,
        /// The missing version or extension.
        missing: &'static str,
    },

    /// An OpenGL call failed. Check that no other code has mapped, changed or deleted the object. A debug context gives
    /// the details.
    #[non_exhaustive]
    Gl {
        /// The operation that failed.
        action: &'static str,
        /// The code from `glGetError`.
        code: u32,
    },

    /// No OpenGL context is current on this thread. Make one current before creating a
    /// [`RawContext`](crate::RawContext).
    NoContext,

    /// The backend was made from a [`RawContext`](crate::RawContext), and no context of its share group is current.
    /// Make one current, and repeat the call.
    #[non_exhaustive]
    WrongContext {
        /// The handle of the backend's context.
        needed: usize,
        /// The handle of the current context, or 0 if there is none.
        current: usize,
    },

    /// A glium object belongs to a different context from the backend's. Share it with a backend that was made from its
    /// own context.
    #[non_exhaustive]
    ForeignObject {
        /// The object's GL name.
        name: u32,
    },

    /// The operation needs an OpenGL context, and the backend was made by [`without_gl`](crate::Auto::without_gl). Make
    /// the backend with `new`, or use an [`array`](crate::Backend::array) in place of a buffer.
    NeedsGl,

    /// A backend that was made from a [`RawContext`](crate::RawContext) was asked to create a glium object. Create the
    /// object yourself, and share it as a [`RawBuffer`](crate::RawBuffer) or a [`RawImage`](crate::RawImage).
    NeedsGlium,

    /// A copy or a launch has views on two devices, or a batch, a ring, a list, a recording or a call of
    /// [`native`](crate::native) involves two backends. Use one backend, or copy the data between them first.
    #[non_exhaustive]
    DifferentBackends {
        /// The resource that belongs elsewhere.
        resource: String,
    },

    /// A raw GL name is 0, which is never an object. Share a name from `glCreate*` or `glGen*`.
    ZeroName,

    /// The context has no object with this raw name. Either the object was deleted, or the name was never bound. Bind a
    /// name from `glGen*` before sharing it, and unregister it before deleting it.
    #[non_exhaustive]
    NoSuchObject {
        /// `"buffer"`, `"texture"` or `"renderbuffer"`.
        what: &'static str,
        /// The GL name.
        name: u32,
    },

    /// The GL object has no storage. Allocate at least one byte or texel before sharing it.
    #[non_exhaustive]
    NoStorage {
        /// The kind of object.
        kind: Kind,
        /// The GL name.
        name: u32,
    },

    /// The backend already shares this GL object. Use the existing resource, or drop that first.
    #[non_exhaustive]
    AlreadyShared {
        /// The resource that holds the name.
        resource: String,
    },

    /// The owner of a raw name replaced its storage after it was shared. Call `reshare`. To resize such an object, call
    /// `unregister` first and `reshare` afterwards.
    #[non_exhaustive]
    StorageChanged {
        /// The resource.
        resource: String,
        /// Its storage when it was shared.
        was: String,
        /// Its storage now.
        now: String,
    },

    /// A raw name was unregistered and has not been shared again. Call `reshare` before mapping it.
    #[non_exhaustive]
    Unregistered {
        /// The resource.
        resource: String,
    },

    /// The buffer is persistent, or OpenGL has it mapped into host memory. Unmap it in OpenGL, or use a buffer that is
    /// not persistent.
    #[non_exhaustive]
    MappedByGl {
        /// The GL name.
        name: u32,
    },

    /// CUDA cannot use the image's format. Wrap the image in a [`Twin`](crate::Twin), or create it with the format
    /// `nearest`.
    #[non_exhaustive]
    UnsupportedFormat {
        /// The image's format.
        found: String,
        /// The closest format that CUDA can use, which is also the format of the image's [`Twin`](crate::Twin).
        nearest: Format,
    },

    /// CUDA cannot use the image for a reason other than its format, such as a base level or a bindless handle. Wrap
    /// the image in a [`Twin`](crate::Twin).
    #[non_exhaustive]
    NeedsTwin {
        /// Why the image cannot be shared as it is.
        problem: String,
    },

    /// The image cannot be shared, or cannot be mapped with this access, even as a [`Twin`](crate::Twin). Examples are
    /// a 1D texture, and a write to a compressed one. `remedy` says what to use instead.
    #[non_exhaustive]
    UnsupportedImage {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
    },

    /// The backend cannot read a tensor, because of its device, element type, shape or description. `remedy` says how
    /// to convert it.
    #[non_exhaustive]
    UnsupportedTensor {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
    },

    /// A size exceeds a limit of OpenGL, CUDA or glium. Split the data over several resources.
    #[non_exhaustive]
    TooLarge {
        /// The quantity that is limited.
        what: &'static str,
        /// The value asked for.
        asked: usize,
        /// The largest value allowed.
        limit: usize,
    },

    /// The run-time [`MapFlags`] of the mapping forbid this read or write. Map the resource with
    /// [`ReadWrite`](crate::ReadWrite) or [`MapFlags::None`].
    #[non_exhaustive]
    Access {
        /// The resource.
        resource: String,
        /// The flags it is mapped with.
        flags: MapFlags,
        /// `"read"` or `"written"`.
        verb: &'static str,
    },

    /// Two lengths or extents that must be equal are different, such as those of the two sides of a copy. Slice or
    /// resize one of them.
    #[non_exhaustive]
    SizeMismatch {
        /// The resource.
        resource: String,
        /// The resource's width, height and depth. A length is given as `[len, 1, 1]`.
        expected: [usize; 3],
        /// The width, height and depth of the other side, or of the requested shape.
        found: [usize; 3],
        /// What to pass instead.
        remedy: &'static str,
    },

    /// A range of elements, texels, levels or layers, or a [`Region`](crate::Region), is out of bounds. Keep it within
    /// `0..len`.
    #[non_exhaustive]
    OutOfBounds {
        /// The resource.
        resource: String,
        /// What the range counts, such as `"elements"` or `"levels"`.
        what: &'static str,
        /// The start of the range.
        start: usize,
        /// The end of the range, which is exclusive.
        end: usize,
        /// The number that the resource has.
        len: usize,
    },

    /// Sizes, pitches or an address do not describe usable memory: they overflow, overlap, or do not make whole,
    /// aligned elements. `problem` has the numbers to correct.
    #[non_exhaustive]
    InvalidLayout {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
    },

    /// Elements, texels or a value have a different type from the one that the operation needs. `problem` names the
    /// types, and `remedy` says what to change.
    #[non_exhaustive]
    TypeMismatch {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
    },

    /// The operation needs the buffer's host mirror, and it has none. Call `attach_mirror` first.
    #[non_exhaustive]
    NoMirror {
        /// The resource.
        resource: String,
    },

    /// The [`ArrayId`](crate::ArrayId) is that of an array which was removed, or which belongs to another pool. Discard
    /// an id when its array is removed.
    NoSuchArray,

    /// The [`Ring`](crate::Ring) was dropped, so nothing will take its producer's frames. The producer should stop.
    RingClosed,

    /// A file could not be read or written. Check its path and its permissions.
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// `"read"` or `"written"`.
        action: &'static str,
        /// The operating system's error, which [`source`](std::error::Error::source) also returns.
        cause: Arc<io::Error>,
    },

    /// An environment variable has a value that cugl does not know. Unset it, or set it to one of the `allowed` values.
    #[non_exhaustive]
    Environment {
        /// The variable's name.
        variable: &'static str,
        /// The variable's value.
        value: String,
        /// The values that work.
        allowed: &'static str,
    },

    /// The round trip through CUDA and OpenGL that a [`Report`](crate::Report) makes gave a wrong number. Update the
    /// driver.
    #[non_exhaustive]
    WrongResult {
        /// The correct number.
        expected: f32,
        /// The number that OpenGL read.
        found: f32,
    },

    /// An argument can never work, such as 0 mip levels or a range from 1 to 1. This is a mistake in the program, and
    /// `remedy` says how to correct it.
    #[non_exhaustive]
    InvalidArgument {
        /// A description of the problem.
        problem: String,
        /// What to do about it.
        remedy: &'static str,
    },
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        // The errors inside the `Arc`s are returned, not the `Arc`s, so that callers can downcast them.
        match self {
            Self::Io { cause, .. } => Some(&**cause),
            Self::Headless { source, .. }
            | Self::NoDisplay { source, .. }
            | Self::ViewerFailed { source: Some(source), .. }
            | Self::CudaUnavailable { source: Some(source), .. }
            | Self::NvrtcUnavailable { source: Some(source), .. } => Some(&**source),
            _ => None,
        }
    }
}

/// `MalformedPtx` has the same fields and message as the reader's error, so that is not kept as a source.
impl From<cugl_ptx::Error> for Error {
    fn from(error: cugl_ptx::Error) -> Self {
        Self::MalformedPtx { line: error.line, problem: error.problem }
    }
}

impl Error {
    pub(crate) fn invalid(problem: impl Into<String>, remedy: &'static str) -> Self {
        Self::InvalidArgument { problem: problem.into(), remedy }
    }

    /// The error for a size in bytes or elements that does not fit in an integer.
    pub(crate) fn overflow(what: impl Display) -> Self {
        Self::InvalidLayout { problem: format!("the size of {what} overflows"), remedy: "check the numbers" }
    }

    /// Whether a launch that failed with this error has run part of the kernel, and has left its backend usable.
    pub(crate) fn is_from_running_kernel(&self) -> bool {
        matches!(
            self,
            Self::InvalidAccess { .. } | Self::KernelTrap { .. } | Self::Deadlock { .. } | Self::StackOverflow { .. }
        )
    }

    /// Whether the cause is temporary, so that the call is worth repeating later.
    pub(crate) fn is_retryable(&self) -> bool {
        const OUT_OF_MEMORY: u32 = 2;
        matches!(self, Self::Capturing { .. } | Self::NotRecordable { .. } | Self::Driver { code: OUT_OF_MEMORY, .. })
    }

    /// Logs an error that cannot be returned, such as one in a `drop`. A kernel fault fails every later call, so only
    /// the first is logged as an error, and the rest at debug level.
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
    fn an_io_error_is_the_source() {
        let error = Error::Io { path: "a.cu".into(), action: "read", cause: Arc::new(io::ErrorKind::NotFound.into()) };
        let source = std::error::Error::source(&error).unwrap();
        assert_eq!(source.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn opengl_es_is_named_once() {
        let error = Error::UnsupportedGl { version: "OpenGL ES 3.2 Mesa".into(), missing: "things" };
        assert!(error.to_string().starts_with("OpenGL ES 3.2 Mesa lacks things; ask for"), "{error}");
    }
}
