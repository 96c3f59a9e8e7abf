//! Runs a kernel with the two parameters `from` and `to` on the CPU, with and without guards.

use cugl_cpu::{
    Argument, ChannelType, Error, Fault, Image, ImageKind, Kernel, Launch, Module, Region, TexelFormat, image_handle,
};
use cugl_ptx::cooperative::WORKSPACE;
use cugl_ptx::fault::Geometry;
use cugl_ptx::guard::{
    self, ArgumentName, Entry, Extent, Failure, Guarded, ImageExtent, Parameter, Record, describe_bad_index,
};
use cugl_ptx::{SourceLine, source_line};

const NAMES: [&str; 2] = ["from", "to"];

/// What the two parameters are. `from` is read-only.
#[derive(Clone, Copy)]
pub enum Arguments {
    /// Pointers to words.
    Memory,
    /// A texture and a surface of 4 × 5 × `depth` words.
    Images { kind: ImageKind, depth: u32 },
    /// Two surfaces of 4 × 5 words.
    Surfaces,
}

#[derive(Clone)]
pub struct Setup {
    pub arguments: Arguments,
    /// Whether the guard pass is told each image's geometry, as it is for a declared shape.
    pub declares_geometry: bool,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    /// The contents of the two arguments.
    pub words: [Vec<u32>; 2],
}

impl Default for Setup {
    /// Two blocks of 64 threads, with 64 bytes of dynamic shared memory, on two arrays of 100 words.
    fn default() -> Self {
        let words = [Vec::from_iter(0..100), vec![7; 100]];
        Self { arguments: Arguments::Memory, declares_geometry: false, blocks: 2, threads: 64, shared_bytes: 64, words }
    }
}

/// A thread that was stopped.
#[derive(Debug, PartialEq)]
pub struct Mistake {
    pub line: SourceLine,
    pub problem: String,
    /// `blockIdx.x` and `threadIdx.x`.
    pub thread: [u32; 2],
}

/// The words of `to` after a launch, or its mistake.
pub type Outcome = Result<Vec<u32>, Mistake>;

impl Setup {
    /// The kind and the size of each argument that is an image, and whether it is a texture.
    fn image(&self, index: usize) -> Option<(ImageKind, [u32; 3], bool)> {
        match self.arguments {
            Arguments::Memory => None,
            Arguments::Images { kind, depth } => Some((kind, [4, 5, depth], index == 0)),
            Arguments::Surfaces => Some((ImageKind::Flat, [4, 5, 1], false)),
        }
    }

    fn extent(&self, index: usize) -> Extent {
        let image = self.image(index).map(|(kind, [width, height, depth], is_texture)| {
            let geometry = match kind {
                ImageKind::Flat => Geometry::Flat,
                ImageKind::Layered => Geometry::Layered,
                ImageKind::Volume => Geometry::Volume,
            };
            ImageExtent { geometry, is_texture, size: [4 * width, height, depth] }
        });
        Extent {
            bytes: if image.is_some() { 0 } else { 4 * self.words[index].len() as u64 },
            is_writable: index == 1,
            image,
        }
    }

    /// Returns the kernel `name` with guards, or why it cannot have any.
    pub fn guard(&self, text: &str, name: &str) -> Result<(Guarded, String), String> {
        let ptx = cugl_ptx::read(text).unwrap();
        let entry = ptx.entries.iter().find(|entry| entry.name == name).unwrap();
        let parameters = [0, 1].map(|index| match self.extent(index).image {
            None => Parameter::Memory { align: 4 },
            Some(ImageExtent { geometry, is_texture, .. }) => {
                Parameter::Image { is_texture, geometry: self.declares_geometry.then_some(geometry) }
            }
        });
        let guarded = Guarded::new(&ptx, entry, &parameters, false).map_err(|refusal| refusal.describe(text))?;
        let module = guard::module(&ptx, &[Entry { symbol: name, guarded: Some(&guarded), threads: None }]).unwrap();
        Ok((guarded, module.ptx))
    }

    /// Launches a kernel, and returns the words of `to` and the failure record.
    fn launch(&self, text: &str, name: &str, guarded: Option<&Guarded>) -> Result<(Vec<u32>, Record), Error> {
        // The arguments are far apart in one allocation, so that a test can tell which of them an address is nearest to.
        const GAP: usize = 1 << 12;
        let mut memory = vec![0u128; self.words.iter().map(|words| words.len() / 4 + GAP).sum::<usize>() + GAP];
        let firsts = [4 * GAP, 4 * (self.words[0].len() / 4 + 2 * GAP)];
        for (first, words) in firsts.into_iter().zip(&self.words) {
            bytemuck::cast_slice_mut(&mut memory)[first..][..words.len()].copy_from_slice(words);
        }
        let start = memory.as_mut_ptr().expose_provenance() as u64;
        let mut record = Record::default();
        let record_address = record.as_mut_ptr().expose_provenance() as u64;

        let (mut regions, mut images, mut arguments, mut words) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, name) in NAMES.into_iter().enumerate() {
            let (address, writes) = (start + 4 * firsts[index] as u64, index == 1);
            if let Some((kind, size, is_texture)) = self.image(index) {
                let format = TexelFormat { channel_type: ChannelType::F32, channels: 1, bytes: 4, is_srgb: false };
                images.push(Image {
                    name,
                    address,
                    kind,
                    size,
                    format,
                    sampling: is_texture.then(Default::default),
                    writes,
                });
                words.push(image_handle(index));
            } else {
                let bytes = 4 * self.words[index].len();
                regions.push(Region { start: address, bytes, writes, element_bytes: 4, name: name.into() });
                words.push(address);
            }
            arguments.push(Argument { name, regions: [self.image(index).is_none().then_some(index), None] });
        }
        if let Some(guarded) = guarded {
            let bytes = size_of::<Record>();
            regions.push(Region {
                start: record_address,
                bytes,
                writes: true,
                element_bytes: 0,
                name: "record".into(),
            });
            arguments.push(Argument { name: "bounds", regions: [None; 2] });
            guarded.bounds.words(
                record_address,
                1,
                self.shared_bytes,
                |index, _| self.extent(index),
                |word| words.push(word),
            );
        }
        let mut parameters = vec![0u128; words.len().div_ceil(2)];
        bytemuck::cast_slice_mut(&mut parameters)[..words.len()].copy_from_slice(&words);
        let launch = Launch {
            grid: [self.blocks, 1, 1],
            block: [self.threads, 1, 1],
            shared_bytes: self.shared_bytes,
            parameters: &bytemuck::cast_slice(&parameters)[..8 * words.len()],
            arguments: &arguments,
            regions: &regions,
            images: &images,
            arrays: None,
            with_helpers: |work| work(None),
        };
        let kernel = Kernel::new(&Module::new(text), "run", name);
        unsafe { if text.contains(WORKSPACE) { kernel.run_cooperative(&launch) } else { kernel.run(&launch) } }?;
        Ok((bytemuck::cast_slice(&memory)[firsts[1]..][..self.words[1].len()].into(), record))
    }

    /// Runs the kernel as it is.
    pub fn run_plain(&self, text: &str, name: &str) -> Outcome {
        let (fault, location) = match self.launch(text, name, None) {
            Ok((words, _)) => return Ok(words),
            Err(Error::Fault { fault, location }) => (fault, location),
            Err(error) => panic!("{error}\n{text}"),
        };
        let problem = match fault {
            Fault::InvalidAccess(_, problem) | Fault::Trap(problem) => problem,
            Fault::BadIndex { index, len } => describe_bad_index(text, location.ptx_offset, &NAMES, index, len),
            fault => panic!("{fault:?}\n{text}"),
        };
        Err(Mistake {
            line: source_line(text, location.ptx_offset),
            problem,
            thread: [location.block[0], location.thread[0]],
        })
    }

    /// Runs the kernel with guards, and panics if it cannot have any, or if the CPU has to stop it.
    pub fn run_guarded(&self, text: &str, name: &str) -> Outcome {
        let (guarded, module) = self.guard(text, name).unwrap_or_else(|refusal| panic!("{refusal}\n{text}"));
        let launched = self.launch(&module, name, Some(&guarded));
        let (words, record) = launched.unwrap_or_else(|error| panic!("a guard is missing: {error}\n{text}\n{module}"));
        let Some(failure) = Failure::read(&record) else { return Ok(words) };
        let report = failure.describe(text, Some(&guarded), &NAMES.map(|name| ArgumentName { name, element_bytes: 4 }));
        Err(Mistake { line: report.line, problem: report.problem, thread: [failure.block[0], failure.thread[0]] })
    }

    /// Runs the kernel `run` both ways, which must have the same outcome.
    pub fn run(&self, text: &str) -> Outcome {
        let guarded = self.run_guarded(text, "run");
        assert_eq!(guarded, self.run_plain(text, "run"), "{text}");
        if self.image(0).is_some() {
            assert_eq!(guarded, Self { declares_geometry: true, ..self.clone() }.run_guarded(text, "run"), "{text}");
        }
        guarded
    }
}
