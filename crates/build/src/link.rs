//! Compiles a source to one whole module, with the device functions and variables that it needs from other sources.

use std::ffi::OsString;
use std::path::PathBuf;

use cugl_nvcc::build_script::{Compiled, Job, Result};
use cugl_ptx::link::{
    RELOCATABLE_FLAG, Unit, has_library_kernels, has_undefined_symbols, link, may_need_linking, stands_alone,
};

use crate::{cache, describe};

/// Runs `job`. If the source needs others of its folder, compiles those too, and links them.
pub fn compile(job: &Job) -> Result<Compiled> {
    // Most sources stand alone, and the compiler optimises best if it is told so.
    let plain = match cache::compile(job) {
        Ok(plain) if !may_need_linking(job.flags, &plain.ptx, &plain.messages) => return alone(job, plain),
        plain => plain,
    };
    let is_relocatable = |flag: &OsString| flag == RELOCATABLE_FLAG || flag == "-rdc=true";
    let mut flags = Vec::from_iter(job.flags.iter().filter(|flag| !is_relocatable(flag)).cloned());
    flags.push(RELOCATABLE_FLAG.into());
    let job = Job { flags: &flags, ..*job };
    let main = cache::compile(&job)?;
    if !has_undefined_symbols(&main.ptx) {
        return match plain {
            // The other messages may say that a variable which the source both declares and defines is static.
            Ok(plain) => alone(&job, Compiled { messages: main.messages, ..plain }),
            Err(_) => link_with(&job, main, Vec::new()),
        };
    }
    let compile_other = |source: PathBuf| {
        let compiled = cache::compile(&Job { source: &source, ..job }).map_err(|error| error.to_string());
        (source, compiled)
    };
    let others = Vec::from_iter(job.other_sources()?.into_iter().map(compile_other));
    match plain {
        Ok(plain) if with_units(&job, &main, &others, stands_alone) => alone(&job, plain),
        _ => link_with(&job, main, others),
    }
}

/// Removes the kernels that nothing can launch. That would lose the line information that a user has asked for.
fn alone(job: &Job, compiled: Compiled) -> Result<Compiled> {
    if describe::has_line_flag(job) || !has_library_kernels(&compiled.ptx) {
        return Ok(compiled);
    }
    link_with(job, compiled, Vec::new())
}

/// Another source of the folder, and its relocatable code or its error.
type Other = (PathBuf, Result<Compiled, String>);

fn with_units<T>(job: &Job, main: &Compiled, others: &[Other], work: impl FnOnce(&[Unit]) -> T) -> T {
    let sources = [job.source].into_iter().chain(others.iter().map(|(source, _)| &**source));
    let names = Vec::from_iter(sources.map(|source| source.display().to_string()));
    let other_ptx = others.iter().map(|(_, other)| other.as_ref().map(|it| &*it.ptx).map_err(String::as_str));
    let units = names.iter().zip([Ok(&*main.ptx)].into_iter().chain(other_ptx));
    work(&Vec::from_iter(units.map(|(name, ptx)| Unit { name, ptx })))
}

fn link_with(job: &Job, mut main: Compiled, others: Vec<Other>) -> Result<Compiled> {
    let linked = with_units(job, &main, &others, link)?;

    main.ptx = linked.ptx;
    main.messages += &linked.warnings;
    for (unit, other) in (1..).zip(others) {
        if let (source, Ok(other)) = other
            && linked.used.contains(&unit)
        {
            main.files.extend(other.files);
            main.linked.push(source);
        }
    }
    Ok(main)
}
