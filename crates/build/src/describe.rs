//! Compiles a source to PTX with line information, and appends the description of its kernels' C++ types.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cugl_nvcc::build_script::{Compiled, Job, Result, read_text};
use cugl_ptx::description::{debug_flags, describe, find_constexpr};
use cugl_ptx::keep_user_lines;

/// The options with which nvcc writes line information.
const LINE_FLAGS: [&str; 4] = ["--generate-line-info", "-lineinfo", "--device-debug", "-G"];

/// Runs `job`, and then runs nvcc with `-G` as often as the description needs.
///
/// If only the description fails, the PTX is returned without one, and with a warning.
pub fn compile(job: &Job) -> Result<Compiled> {
    // A user who asks for line information wants all of it, for a debugger or a profiler.
    let has_lines = has_line_flag(job);
    let line_flag = (!has_lines).then(|| OsString::from(LINE_FLAGS[0]));
    let mut compiled = Job { flags: &Vec::from_iter(job.flags.iter().cloned().chain(line_flag)), ..*job }.compile()?;

    // The debug information may spell a path differently, so files are matched by their canonical paths.
    let user_files = compiled.files.iter().filter(|file| is_user_file(job, file));
    let user_files: Vec<(PathBuf, &PathBuf)> =
        user_files.filter_map(|file| Some((file.canonicalize().ok()?, file))).collect();
    let user_file_name = |path: &str| {
        let path = Path::new(path).canonicalize().ok()?;
        let (_, file) = user_files.iter().find(|(canonical, _)| *canonical == path)?;
        Some(file.to_string_lossy().replace('\\', "/"))
    };

    if !has_lines {
        // A header outside the package keeps only its name, because its folder is the build machine's.
        let without_folder = |name: String| match Path::new(&name).file_name() {
            Some(last) if Path::new(&name).is_absolute() => last.to_string_lossy().into(),
            _ => name,
        };
        compiled.ptx = keep_user_lines(&compiled.ptx, |path| user_file_name(path).map(without_folder))?;
    }

    let flags: Vec<_> = debug_flags(job.flags).map(OsString::from).chain(job.flags.iter().cloned()).collect();
    let compile_with_debug = |appended_code: &str| {
        let job = Job { flags: &flags, appended_code, ..*job };
        job.compile().map(|compiled| compiled.ptx).map_err(|error| error.to_string())
    };

    let has_constexpr = user_files.iter().any(|(file, _)| read_text(file).is_ok_and(|text| text.contains("constexpr")));
    let preprocessed = if has_constexpr { job.preprocess() } else { Ok(String::new()) };
    let preprocessed = preprocessed.unwrap_or_else(|cause| {
        compiled.messages += &format!("The bindings of {} have no constants, as {cause}\n", job.source.display());
        String::new()
    });
    let constexpr = find_constexpr(&preprocessed, user_file_name);

    match describe(&compiled.ptx, &constexpr, compile_with_debug, user_file_name) {
        Ok(description) => compiled.ptx += &description.comment(),
        Err(cause) => {
            let source = job.source.display();
            compiled.messages +=
                &format!("{source} has no bindings, and its structs are not checked. With -G, {cause}");
        }
    }
    Ok(compiled)
}

pub fn has_line_flag(job: &Job) -> bool {
    job.flags.iter().any(|flag| LINE_FLAGS.iter().any(|known| flag == known))
}

/// Whether a file is the user's, rather than the toolkit's or the system's.
///
/// It is if it lies in the package, or else under the source's folder or an include folder that is not in `/usr`.
pub fn is_user_file(job: &Job, file: &Path) -> bool {
    let mut folders = job.includes.iter().map(PathBuf::as_path).chain(job.source.parent());
    file.is_relative()
        || folders.any(|folder| folder.is_absolute() && !folder.starts_with("/usr") && file.starts_with(folder))
}
