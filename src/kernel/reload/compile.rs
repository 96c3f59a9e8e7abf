//! Compiles CUDA source with NVRTC and links it, then checks and loads the result.

use cugl_ptx::link::{RELOCATABLE_FLAG, Unit, has_undefined_symbols, link, may_need_linking, stands_alone};

use super::neighbours::Neighbours;
use super::sources::decode;
use crate::backend_trait::Backend;
use crate::cuda::nvrtc::{self, Compiled, File};
use crate::error::{Error, Result};
use crate::kernel::launch::loaded::{KernelSet, Loaded, LoadedKernels};
use crate::queue::Queue;

impl LoadedKernels {
    /// Compiles one file of source, which may include only the headers that NVRTC finds by itself.
    pub fn from_source<K: KernelSet>(backend: &impl Backend, source: &str) -> Result<K> {
        let source = File { name: "source.cu".into(), text: decode(source.as_bytes()) };
        Self::compile::<K>(backend.state().queue(), &[source], Vec::new(), &mut Neighbours::default())
    }

    /// Compiles the first of `files`, and links it with its `neighbours` if it needs them. The other files are its
    /// headers.
    pub(super) fn compile<K: KernelSet>(
        queue: Queue<'_>,
        files: &[File],
        mut flags: Vec<String>,
        neighbours: &mut Neighbours,
    ) -> Result<K> {
        if K::IS_CHECKED {
            flags.push("-DCUGL_CHECKED=".into());
        }
        let items = K::declaration();
        // Guards and index checks are added to the PTX, so machine code would be of no use with them.
        let wants_cubin = !K::IS_CHECKED && !items.iter().any(|item| item.is_safe);
        let compiled = match nvrtc::compile(files, &flags, queue.stream(), wants_cubin) {
            Ok(plain) if !may_need_linking(&flags, &plain.ptx, &plain.log) => plain,
            plain @ (Ok(_) | Err(Error::InvalidSource { .. })) => {
                compile_and_link(queue, files, flags, plain.ok(), neighbours)?
            }
            Err(error) => return Err(error),
        };
        if !compiled.log.trim().is_empty() {
            log::warn!("{}", compiled.log.trim_end());
        }
        Self::load(&items, queue, &compiled.ptx, compiled.cubin.as_deref(), K::IS_CHECKED).map(Loaded::into_set)
    }
}

/// `plain` is the result of compiling the source alone, which is used if it turns out to need no other.
fn compile_and_link(
    queue: Queue<'_>,
    files: &[File],
    mut flags: Vec<String>,
    plain: Option<Compiled>,
    neighbours: &mut Neighbours,
) -> Result<Compiled> {
    flags.retain(|flag| flag != RELOCATABLE_FLAG && flag != "-rdc=true");
    flags.push(RELOCATABLE_FLAG.into());
    let compile = |files: &[File]| nvrtc::compile(files, &flags, queue.stream(), false);
    let main = compile(files)?;
    let mut units = vec![Unit { name: &files[0].name, ptx: Ok(&main.ptx) }];
    if has_undefined_symbols(&main.ptx) {
        units.extend(neighbours.compile(|files| Ok(compile(files)?.ptx)));
        if let Some(plain) = plain.filter(|_| stands_alone(&units)) {
            return Ok(plain);
        }
    }
    let linked = link(&units).map_err(|log| Error::InvalidSource { log })?;
    neighbours.watch_only(|index| linked.used.contains(&(index + 1)));
    Ok(Compiled { ptx: linked.ptx, cubin: None, log: main.log + &linked.warnings })
}
