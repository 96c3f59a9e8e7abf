//! The `Display` text of each [`Error`]. A message says what went wrong, with the values involved, and then what to do.

use std::fmt;

use cugl_ptx::SourceLine;

use super::Error;
use super::advice::{driver_advice, gl_advice, sticky_error};

/// Writes a problem that one thread of a kernel has, between its source line and the thread's indices.
fn write_in_kernel(
    f: &mut fmt::Formatter<'_>,
    kernel: &str,
    [block, thread]: [&[u32; 3]; 2],
    (file, line): (&Option<String>, usize),
    problem: impl fmt::Display,
) -> fmt::Result {
    let line = SourceLine { file: file.clone(), line };
    write!(f, "{line}: {problem} (kernel `{kernel}`, block {block:?}, thread {thread:?})")
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NvrtcUnavailable { problem, remedy, .. }
            | Self::NeedsGpu { problem, remedy }
            | Self::NotRecordable { problem, remedy }
            | Self::ReplayMismatch { problem, remedy }
            | Self::ViewerFailed { problem, remedy, .. }
            | Self::UnsupportedImage { problem, remedy }
            | Self::UnsupportedTensor { problem, remedy }
            | Self::InvalidLayout { problem, remedy }
            | Self::TypeMismatch { problem, remedy }
            | Self::InvalidArgument { problem, remedy } => write!(f, "{problem}; {remedy}"),

            // The driver and the devices.
            Self::Driver { call, code, name } => {
                write!(f, "{call} failed with {name} ({code}): {}", driver_advice(*code))
            }
            Self::CudaUnavailable { problem, remedy, .. } => write!(f, "CUDA is not in use: {problem}; {remedy}"),
            Self::KernelFault { call, code, name } => {
                let (problem, remedy) = sticky_error(*code).unwrap_or_default();
                write!(
                    f,
                    "{problem} with {name} ({code}), which {call} reported; CUDA is unusable until the process \
                     restarts. {remedy}"
                )
            }
            Self::Capturing { action } => write!(
                f,
                "cannot {action} during a CUDA stream capture; end the capture first, or begin it after the map and \
                 on the mapping's stream"
            ),
            Self::OutOfMemory { memory, bytes } => {
                write!(f, "out of {memory} memory while allocating {bytes} bytes; free other resources or ask for less")
            }
            Self::NoSuchDevice { api, index, count } => {
                let verb = if *count == 1 { "is" } else { "are" };
                write!(f, "there is no {api} device {index}: {count} {verb} visible, numbered from 0")
            }
            Self::DirectUnavailable { reason } => write!(f, "the direct transport is unavailable: {reason}"),

            // Compiling and loading kernels.
            Self::PtxTooNew { ptx, driver } => write!(
                f,
                "the driver refused PTX {ptx} with CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222): it supports CUDA \
                 {driver}. Update the driver, or compile the kernel with the nvcc of CUDA {driver} or older"
            ),
            Self::InvalidPtx { code, log } => write!(f, "the driver could not compile the PTX (code {code}):\n{log}"),
            Self::MalformedPtx { line, problem } => write!(f, "the PTX cannot be read at line {line}: {problem}"),
            Self::InvalidSource { log } => write!(f, "the CUDA source does not compile:\n{log}"),
            Self::NotInPtx { what, name, available } => {
                write!(f, "the PTX has no {what} `{name}`; the most similar names in it are {available:?}")
            }
            Self::KernelMismatch { name, problem } => {
                write!(f, "`{name}` does not match its declaration: {problem}; make the two agree")
            }
            Self::Unguardable { kernel, problem } => write!(
                f,
                "kernel `{kernel}` cannot be launched safely, because {problem}; change the kernel, or declare it \
                 without `safe` and launch it with `unsafe`"
            ),

            // Running kernels.
            Self::LaunchLimit { kernel, what, asked, limit } => write!(
                f,
                "kernel `{kernel}` was launched with {asked} {what}, and its limit is {limit}; make the launch smaller"
            ),
            Self::Overflow { kernel, list, wanted, capacity } => write!(
                f,
                "the list `{list}` of `{kernel}` needs a capacity of {wanted} elements, and had {capacity}; make it \
                 larger, or reset its count before the first push"
            ),
            Self::SumOverflow { algorithm, integer } => write!(
                f,
                "a result of `{algorithm}` does not fit in `{integer}`; use a wider type, or \
                 `std::num::Wrapping<{integer}>` for sums that wrap"
            ),
            Self::IndexOutOfRange { kernel, index, len } => write!(
                f,
                "kernel `{kernel}` used index {index}, which is out of bounds for a length of {len}; check the index \
                 before using it"
            ),
            Self::InvalidAccess { kernel, block, thread, file, line, problem, .. }
            | Self::KernelTrap { kernel, block, thread, file, line, problem }
            | Self::DataRace { kernel, block, thread, file, line, problem, .. }
            | Self::UnwrittenMemory { kernel, block, thread, file, line, problem }
            | Self::DivergentBarrier { kernel, block, thread, file, line, problem }
            | Self::WarpMask { kernel, block, thread, file, line, problem } => {
                write_in_kernel(f, kernel, [block, thread], (file, *line), problem)
            }
            Self::Deadlock { kernel, block, thread, file, line, problem } => {
                write_in_kernel(f, kernel, [block, thread], (file, *line), format_args!("a thread {problem}"))?;
                f.write_str("; make sure that every thread which takes part reaches that instruction")
            }
            Self::StackOverflow { kernel, block, thread, file, line, limit } => {
                let problem = format_args!("a thread overflowed its stack of {limit} bytes");
                write_in_kernel(f, kernel, [block, thread], (file, *line), problem)?;
                f.write_str("; recurse less deeply")
            }

            // OpenGL contexts and windows.
            Self::Headless { cause, .. } => {
                let remedy = if cfg!(windows) {
                    "Install the GPU maker's display driver, since Windows itself has only OpenGL 1.1"
                } else {
                    "Install EGL (libegl1, with NVIDIA's driver or libegl-mesa0)"
                };
                write!(f, "no headless OpenGL context could be created: {cause}. {remedy}")
            }
            Self::NoDisplay { cause, .. } => write!(
                f,
                "there is no display to open a window on ({cause}); set DISPLAY or WAYLAND_DISPLAY, or use \
                 `Viewer::off_screen` and `save`"
            ),
            Self::NoPicture => f.write_str(
                "the viewer has no picture to save; show an array first, and save before the window is closed",
            ),
            Self::UnsupportedGl { version, missing } => write!(
                f,
                "OpenGL {} lacks {missing}; ask for OpenGL 3.3 or OpenGL ES 3.1 or later, on an up-to-date driver",
                version.trim_start_matches("OpenGL ")
            ),
            Self::Gl { action, code } => {
                write!(f, "OpenGL could not {action} (error {code:#06x}): {}", gl_advice(*code))
            }
            Self::NoContext => {
                f.write_str("no EGL, GLX or WGL context is current on this thread; make one current first")
            }
            Self::WrongContext { needed, current } => write!(
                f,
                "this call needs OpenGL context {needed:#x} or one that shares with it, but {current:#x} is current \
                 (0x0 is none); make it current first"
            ),
            Self::NeedsGl => f.write_str(
                "this call needs an OpenGL context, and the backend was made by `without_gl`; make it with `new`, or \
                 use an `array`",
            ),
            Self::NeedsGlium => f.write_str(
                "this backend has no glium context; create the object yourself and share a RawBuffer or RawImage",
            ),

            // Sharing objects.
            Self::ForeignObject { name } => write!(
                f,
                "GL object {name} belongs to another OpenGL context; share it with a backend made from that context"
            ),
            Self::DifferentBackends { resource } => write!(
                f,
                "{resource} belongs to another backend, ring or device; use the same one throughout, or copy between \
                 them first"
            ),
            Self::ZeroName => f.write_str("GL name 0 is not an object; share a name from glCreate* or glGen*"),
            Self::NoSuchObject { what, name } => write!(
                f,
                "this context has no {what} {name}: it was deleted or never bound. Unregister an object before its \
                 owner deletes it"
            ),
            Self::NoStorage { kind, name } => {
                write!(f, "{kind} {name} has no storage; allocate some before sharing it")
            }
            Self::AlreadyShared { resource } => {
                write!(f, "{resource} is already shared; use that resource, or drop it first")
            }
            Self::StorageChanged { resource, was, now } => {
                write!(f, "{resource} was shared as {was} and is now {now}; call `reshare`")
            }
            Self::Unregistered { resource } => write!(f, "{resource} is unregistered; call `reshare`"),
            Self::MappedByGl { name } => write!(
                f,
                "buffer {name} is persistent or mapped by OpenGL; share an unmapped buffer that is not persistent"
            ),
            Self::UnsupportedFormat { found, nearest } => write!(
                f,
                "CUDA cannot share an image that is {found}; share it as `Twin(image)`, which CUDA sees as {nearest}"
            ),
            Self::NeedsTwin { problem } => write!(f, "{problem}; share it as `Twin(image)`"),
            Self::TooLarge { what, asked, limit } => {
                write!(f, "{what} of {asked} is over the limit of {limit}; split the data over several resources")
            }

            // Using resources and views.
            Self::Access { resource, flags, verb } => write!(
                f,
                "{resource} is mapped with `MapFlags::{flags:?}` ({flags}) and cannot be {verb}; map it with \
                 `ReadWrite` or `MapFlags::None`"
            ),
            Self::SizeMismatch { resource, expected, found, remedy } => write!(
                f,
                "{resource} has {} elements, but the call needs {}; {remedy}",
                extent_text(expected),
                extent_text(found)
            ),
            Self::OutOfBounds { resource, what, start, end, len } => {
                write!(f, "{what} {start}..{end} are outside {resource}; stay within 0..{len}")
            }
            Self::NoMirror { resource } => write!(f, "{resource} has no host mirror; give it one with `attach_mirror`"),
            Self::NoSuchArray => f.write_str("the pool has no such array; it was removed, or belongs to another pool"),
            Self::RingClosed => f.write_str("the ring was dropped; stop producing"),

            // The host.
            Self::Io { path, action, cause } => {
                write!(f, "{} cannot be {action} ({cause}); check the path", path.display())
            }
            Self::Environment { variable, value, allowed } => write!(f, "{variable} is {value:?}; set it to {allowed}"),
            Self::WrongResult { expected, found } => {
                write!(f, "a round trip through the backend gave {found} instead of {expected}; update the driver")
            }
        }
    }
}

/// Formats an extent without its trailing ones: `5`, `5 x 4` or `5 x 4 x 3`.
fn extent_text(extent: &[usize; 3]) -> String {
    let count = extent.iter().rposition(|&side| side != 1).map_or(1, |last| last + 1);
    extent.map(|side| side.to_string())[..count].join(" x ")
}
