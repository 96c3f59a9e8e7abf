//! Compiles CUDA source with NVRTC, which is loaded on first use.

mod library;

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs;
use std::path::{Path, PathBuf};

use cugl_nvcc::{HEADER, messages};
use library::{INSTALL, Nvrtc, Target, nvrtc, toolkits};

use super::Stream;
use super::sys::Handle;
use crate::error::{Error, Result};
use cugl_ptx::description::{debug_flags, describe};

/// A source or a header, and the name that it is included by and has in messages.
pub(crate) struct File {
    pub name: String,
    pub text: String,
}

pub(crate) struct Compiled {
    pub ptx: String,
    /// Machine code, if NVRTC knows the device. Unlike the PTX it loads on a driver that is a little older than NVRTC.
    pub(super) cubin: Option<Vec<u8>>,
}

struct Program(&'static Nvrtc, Handle);

impl Program {
    /// `what` is `ProgramLog`, `PTX` or `CUBIN`.
    fn output(&self, what: &str) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: these are the signatures in `nvrtc.h`, the program is live, and the vector has the size that it gives.
        unsafe {
            nvrtc!(self.0.library, format!("nvrtcGet{what}Size"), self.1 => Handle, &mut len => *mut usize);
            let mut bytes = vec![0; len];
            if len > 0 {
                nvrtc!(self.0.library, format!("nvrtcGet{what}"), self.1 => Handle, bytes.as_mut_ptr() => *mut u8);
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
        // SAFETY: that is its signature, and this is the program's last use.
        _ = (|| Ok(unsafe { nvrtc!(self.0.library, "nvrtcDestroyProgram", &mut self.1 => *mut Handle) }))();
    }
}

/// The toolkits' folders of headers, those of this NVRTC first. conda has them under `targets`, and CUDA 13 has CUB's and
/// libcu++'s under `cccl`.
fn include_folders(nvrtc: &Nvrtc) -> impl Iterator<Item = PathBuf> {
    let roots = nvrtc.root.clone().into_iter().chain(toolkits()).flat_map(|root| {
        let targets = fs::read_dir(root.join("targets")).into_iter().flatten().flatten().map(|entry| entry.path());
        [root].into_iter().chain(targets)
    });
    roots.flat_map(|root| [root.join("include"), root.join("include/cccl")]).filter(|folder| folder.is_dir())
}

/// C strings, and the array of pointers to them.
fn c_strings<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<(Vec<CString>, Vec<*const c_char>)> {
    let refused = |_| Error::invalid("the source has a NUL byte", "save it as UTF-8");
    let strings: Vec<_> = texts.into_iter().map(CString::new).collect::<Result<_, _>>().map_err(refused)?;
    let pointers = strings.iter().map(|string| string.as_ptr()).collect();
    Ok((strings, pointers))
}

/// Compiles the first of the files for the stream's device, or with no stream for any. The PTX has its description.
pub(crate) fn compile(files: &[File], flags: &[String], stream: Option<&Stream>) -> Result<Compiled> {
    let target = match stream {
        Some(stream) => Target { capability: stream.capability()?, driver: Some(super::device::version()?.0) },
        None => Target { capability: 75, driver: None },
    };
    let nvrtc = Nvrtc::for_target(target)?;
    let options = [nvrtc.architecture(target)?, "--generate-line-info".into()];
    let (mut compiled, log) = run(nvrtc, files, "", &[&options, flags].concat())?;
    if !log.trim().is_empty() {
        log::warn!("{}", log.trim_end());
    }
    let mut options = [&[nvrtc.architecture(Target { driver: None, ..target })?], flags].concat();
    options.extend(debug_flags(flags).map(String::from));
    let debug = |more: &str| run(nvrtc, files, more, &options).map(|(it, _)| it.ptx).map_err(|error| error.to_string());
    let is_at = |file: &File, path: &str| Path::new(path).ends_with(file.name.trim_start_matches("./"));
    let own = |path: &str| files.iter().find(|file| is_at(file, path)).map(|file| file.name.clone());
    let description = describe(&compiled.ptx, debug, own).map_err(|log| Error::InvalidSource { log })?;
    compiled.ptx += &format!("\n{}", description.comment());
    Ok(compiled)
}

/// `more` follows the source. It gives the log too.
fn run(nvrtc: &'static Nvrtc, files: &[File], more: &str, flags: &[String]) -> Result<(Compiled, String)> {
    let (defaults, source) = (["--std=c++17".to_owned()], files[0].text.clone() + "\n" + more);
    let folders = Vec::from_iter(include_folders(nvrtc).map(|folder| format!("-I{}", folder.display())));
    let (_options, options) = c_strings(defaults.iter().chain(flags).chain(&folders).map(String::as_str))?;
    let (_names, names) = c_strings(files.iter().map(|file| &*file.name).chain(["cugl.cuh"]))?;
    let (_texts, texts) =
        c_strings([&*source].into_iter().chain(files[1..].iter().map(|file| &*file.text)).chain([HEADER]))?;

    type Texts = *const *const c_char;
    let mut program = Program(nvrtc, 0);
    // SAFETY: these are the signatures in `nvrtc.h`, and every text is a C string that outlives the calls.
    let status = unsafe {
        nvrtc!(
            nvrtc.library, "nvrtcCreateProgram", &mut program.1 => *mut Handle, texts[0] => *const c_char,
            names[0] => *const c_char, files.len() as c_int => c_int, texts[1..].as_ptr() => Texts, names[1..].as_ptr() => Texts
        );
        nvrtc!(nvrtc.library, "nvrtcCompileProgram", program.1 => Handle, options.len() as c_int => c_int, options.as_ptr() => Texts)
    };
    let log = program.text("ProgramLog")?;
    if status != 0 {
        return Err(Error::InvalidSource {
            log: if log.is_empty() { format!("NVRTC gave status {status}") } else { messages::without_warnings(&log) },
        });
    }
    let cubin = Some(program.output("CUBIN")?).filter(|cubin| !cubin.is_empty());
    Ok((Compiled { ptx: program.text("PTX")?, cubin }, log))
}
