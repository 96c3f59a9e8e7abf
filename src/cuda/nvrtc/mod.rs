//! Compiles CUDA source with NVRTC, which is loaded on first use.

mod library;

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs;
use std::path::{Path, PathBuf};

use cugl_nvcc::{HEADERS, messages};
use library::{Nvrtc, Target, nvrtc, toolkits};

use super::Stream;
use super::sys::Handle;
use crate::error::{Error, Result};
use cugl_ptx::description::{debug_flags, describe};

/// A source file or a header. `name` is what `#include` and messages call it.
pub(crate) struct File {
    pub name: String,
    pub text: String,
}

pub(crate) struct Compiled {
    pub ptx: String,
    /// Machine code, if it was asked for and NVRTC supports the device. Unlike the PTX, it loads on a driver that is a little older than
    /// NVRTC.
    pub cubin: Option<Vec<u8>>,
    /// The compiler's warnings.
    pub log: String,
}

/// An `nvrtcProgram`.
struct Program {
    nvrtc: &'static Nvrtc,
    handle: Handle,
}

impl Program {
    /// Calls `nvrtcGet{what}`, where `what` is `ProgramLog`, `PTX` or `CUBIN`.
    fn output(&self, what: &str) -> Result<Vec<u8>> {
        let library = &self.nvrtc.library;
        let mut len = 0;
        // SAFETY: these are the signatures in `nvrtc.h`, the program is live, and the vector has the size that NVRTC
        // reported.
        unsafe {
            nvrtc!(library, format!("nvrtcGet{what}Size"), self.handle => Handle, &mut len => *mut usize);
            let mut bytes = vec![0; len];
            if len > 0 {
                nvrtc!(library, format!("nvrtcGet{what}"), self.handle => Handle, bytes.as_mut_ptr() => *mut u8);
            }
            Ok(bytes)
        }
    }

    fn text(&self, what: &str) -> Result<String> {
        Ok(CStr::from_bytes_until_nul(&self.output(what)?).unwrap_or_default().to_string_lossy().into_owned())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let mut destroy = || {
            // SAFETY: this is the signature in `nvrtc.h`, and the program is not used again.
            Ok(unsafe { nvrtc!(self.nvrtc.library, "nvrtcDestroyProgram", &mut self.handle => *mut Handle) })
        };
        _ = destroy();
    }
}

/// The toolkits' include folders, starting with those of this NVRTC's toolkit. conda puts them under `targets`, and
/// CUDA 13 puts the headers of CUB and libcu++ under `cccl`.
fn include_folders(nvrtc: &Nvrtc) -> impl Iterator<Item = PathBuf> {
    let roots = nvrtc.root.clone().into_iter().chain(toolkits()).flat_map(|root| {
        let targets = fs::read_dir(root.join("targets")).into_iter().flatten().flatten().map(|entry| entry.path());
        [root].into_iter().chain(targets)
    });
    roots.flat_map(|root| [root.join("include"), root.join("include/cccl")]).filter(|folder| folder.is_dir())
}

/// Returns the texts as C strings, and an array of pointers into those.
fn c_strings<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<(Vec<CString>, Vec<*const c_char>)> {
    let refused = |_| Error::invalid("the source has a NUL byte", "save it as UTF-8");
    let strings: Vec<_> = texts.into_iter().map(CString::new).collect::<Result<_, _>>().map_err(refused)?;
    let pointers = strings.iter().map(|string| string.as_ptr()).collect();
    Ok((strings, pointers))
}

/// Compiles the first of `files`, with the others as its headers. The code is for the stream's device, or for the CPU
/// backend if there is no stream.
///
/// A description of the kernels' types is appended to the PTX as a comment. It comes from further compilations with
/// debug information.
pub(crate) fn compile(
    files: &[File],
    flags: &[String],
    stream: Option<&Stream>,
    wants_cubin: bool,
) -> Result<Compiled> {
    let target = match stream {
        Some(stream) => Target { capability: stream.capability()?, driver: Some(super::device::version()?.0) },
        None => Target { capability: 75, driver: None },
    };
    let nvrtc = Nvrtc::for_target(target)?;
    let for_ptx = Target { driver: None, ..target };
    let options = [nvrtc.architecture(if wants_cubin { target } else { for_ptx })?, "--generate-line-info".into()];
    let mut compiled = compile_once(nvrtc, files, "", &[&options, flags].concat())?;
    let mut options = [&[nvrtc.architecture(for_ptx)?], flags].concat();
    options.extend(debug_flags(flags).map(String::from));
    let compile_for_debug = |suffix: &str| match compile_once(nvrtc, files, suffix, &options) {
        Ok(compiled) => Ok(compiled.ptx),
        Err(error) => Err(error.to_string()),
    };
    let is_at = |file: &File, path: &str| Path::new(path).ends_with(file.name.trim_start_matches("./"));
    let own_file_name = |path: &str| files.iter().find(|file| is_at(file, path)).map(|file| file.name.clone());
    let description =
        describe(&compiled.ptx, &[], compile_for_debug, own_file_name).map_err(|log| Error::InvalidSource { log })?;
    compiled.ptx += &format!("\n{}", description.comment());
    Ok(compiled)
}

/// Runs NVRTC on the first file with `suffix` appended.
fn compile_once(nvrtc: &'static Nvrtc, files: &[File], suffix: &str, flags: &[String]) -> Result<Compiled> {
    let defaults = ["--std=c++17".to_owned()];
    let source = files[0].text.clone() + "\n" + suffix;
    let folders = Vec::from_iter(include_folders(nvrtc).map(|folder| format!("-I{}", folder.display())));
    let (_options, options) = c_strings(defaults.iter().chain(flags).chain(&folders).map(String::as_str))?;
    let (_names, names) = c_strings(files.iter().map(|file| &*file.name).chain(HEADERS.map(|(name, _)| name)))?;
    let headers = files[1..].iter().map(|file| &*file.text).chain(HEADERS.map(|(_, text)| text));
    let (_texts, texts) = c_strings([&*source].into_iter().chain(headers))?;

    type Texts = *const *const c_char;
    let mut program = Program { nvrtc, handle: 0 };
    // SAFETY: these are the signatures in `nvrtc.h`, and every text is a C string that outlives the calls.
    let status = unsafe {
        nvrtc!(
            nvrtc.library, "nvrtcCreateProgram", &mut program.handle => *mut Handle,
            texts[0] => *const c_char, names[0] => *const c_char,
            names[1..].len() as c_int => c_int, texts[1..].as_ptr() => Texts, names[1..].as_ptr() => Texts
        );
        nvrtc!(
            nvrtc.library, "nvrtcCompileProgram", program.handle => Handle,
            options.len() as c_int => c_int, options.as_ptr() => Texts
        )
    };
    let log = program.text("ProgramLog")?;
    if status != 0 {
        let log =
            if log.is_empty() { format!("NVRTC returned status {status}") } else { messages::without_warnings(&log) };
        return Err(Error::InvalidSource { log });
    }
    let cubin = Some(program.output("CUBIN")?).filter(|cubin| !cubin.is_empty());
    Ok(Compiled { ptx: program.text("PTX")?, cubin, log })
}
