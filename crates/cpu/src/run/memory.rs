//! The memory that a thread may access, and the check of each address against it.

use std::ops::Range;

use cugl_ptx::{Space, fault};

use super::context::AccessCache;
use super::host::{atomic_load, atomic_update, pack, store_element, unpack};
use crate::address::{FIRST_ADDRESS, IMAGE_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, generic_offset, pointer};
use crate::error::Fault;
use crate::ir::MemoryAccess;
use crate::launch::{Image, Launch, Region};

/// The name of the region that holds the kernel's parameters.
const PARAMETERS: &str = "the parameters";

/// The name of an array that the kernel reaches through a stored pointer.
const ARRAY: &str = "an array";

/// Whether an access with this address operand is to shared memory, either directly or through a generic address.
pub fn is_shared(access: &MemoryAccess, operand: u64) -> bool {
    let generic = operand.wrapping_add_signed(access.offset).wrapping_add(generic_offset(access.space));
    generic >> 48 == SHARED_WINDOW >> 48
}

/// The memory of a launch that is the same for all its workers.
pub struct LaunchMemory<'a> {
    launch: &'a Launch<'a>,
    pub parameters: Region,
    /// The module's variables, in the order of their addresses.
    variables: &'a [Region],
    /// The size of each block's shared memory.
    pub shared_bytes: usize,
    /// The size of each thread's local memory: the kernel's variables and the stack.
    pub local_bytes: usize,
}

impl<'a> LaunchMemory<'a> {
    pub fn new(launch: &'a Launch<'a>, variables: &'a [Region], shared_bytes: usize, local_bytes: usize) -> Self {
        let start = launch.parameters.as_ptr().expose_provenance() as u64;
        let bytes = launch.parameters.len();
        let parameters = Region { start, bytes, writes: false, element_bytes: 0, name: PARAMETERS.into() };
        Self { launch, parameters, variables, shared_bytes, local_bytes }
    }

    /// The distance from one thread's local memory to the next. It is an odd multiple of 16 bytes, so that the threads'
    /// stacks fall in different sets of the CPU's cache.
    pub fn local_stride(&self) -> usize {
        self.local_bytes.next_multiple_of(16) | 16
    }
}

/// The memory of a launch, with the host addresses of one worker's shared and local memory.
pub struct WorkerMemory<'a> {
    pub common: &'a LaunchMemory<'a>,
    pub shared: usize,
    pub local: usize,
}

/// A contiguous range of valid addresses, in any state space.
#[derive(Clone, Copy)]
pub struct MemoryArea<'a> {
    /// The generic address of the first byte.
    start: u64,
    bytes: usize,
    /// Whether the kernel may write the area.
    writes: bool,
    /// The host address of the first byte. For local memory, it is that of thread 0.
    host: usize,
    /// For local memory, the distance on the host from one thread's memory to the next. Otherwise it is 0.
    stride: usize,
    /// The size of an element, or 0 if that is not known.
    element_bytes: usize,
    /// The name in error messages, or `None` for shared and local memory.
    name: Option<&'a str>,
}

impl<'a> MemoryArea<'a> {
    fn of(region: &'a Region) -> Self {
        let Region { start, bytes, writes, element_bytes, ref name } = *region;
        Self { start, bytes, writes, host: start as usize, stride: 0, element_bytes, name: Some(name) }
    }

    fn of_array(Range { start, end }: Range<u64>) -> Self {
        Self {
            start,
            bytes: (end - start) as usize,
            writes: true,
            host: start as usize,
            stride: 0,
            element_bytes: 0,
            name: Some(ARRAY),
        }
    }

    fn contains(&self, address: u64, bytes: usize) -> bool {
        address.checked_sub(self.start).is_some_and(|offset| offset.saturating_add(bytes as u64) <= self.bytes as u64)
    }

    /// The distance from an address to the nearest byte of the area.
    fn distance(&self, address: u64) -> u64 {
        self.start.saturating_sub(address).max(address.saturating_sub(self.start + self.bytes.saturating_sub(1) as u64))
    }

    fn name(&self) -> String {
        match self.name {
            None if self.stride == 0 => "the block's shared memory".into(),
            None => "the thread's local memory".into(),
            Some(name @ (PARAMETERS | ARRAY)) => name.into(),
            Some(name) => fault::variable_name(name),
        }
    }

    /// Makes the cache entry for an access that was found to lie in this area. `span` is the number of bytes that a
    /// gang's evenly spaced accesses cover.
    pub fn cache_entry(&self, access: &MemoryAccess, span: usize) -> AccessCache {
        let size = access.bytes();
        let skipped = (self.start.next_multiple_of(size as u64) - self.start) as usize;
        // The number of aligned addresses at which this many bytes fit.
        let fitting = |bytes| (self.bytes - skipped).checked_sub(bytes).map_or(0, |spare: usize| spare / size + 1);
        AccessCache {
            start: (self.start + skipped as u64)
                .wrapping_sub(generic_offset(access.space))
                .wrapping_sub(access.offset as u64),
            host: self.host + skipped,
            spans: if self.stride == 0 { fitting(span) as u64 } else { 0 },
            last: (fitting(size) as i64 - 1) * size as i64,
            stride: self.stride,
        }
    }
}

/// One thread's view of memory.
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub memory: &'a WorkerMemory<'a>,
    /// The thread's linear index in its block.
    pub number: usize,
}

impl<'a> Thread<'a> {
    /// The last variable that starts at or before an address, and the first that starts after it.
    fn variables_around(&self, address: u64) -> &'a [Region] {
        let variables = self.memory.common.variables;
        let after = variables.partition_point(|variable| variable.start <= address);
        &variables[after.saturating_sub(1)..variables.len().min(after + 1)]
    }

    /// The arrays on either side of an address, if the kernel may follow stored pointers. An array that an argument
    /// refers to is left out, so that the argument's own bounds and access mode apply.
    fn arrays_around(self, address: u64) -> impl Iterator<Item = MemoryArea<'a>> {
        let common = self.memory.common;
        let before = common.launch.arrays.and_then(|arrays| arrays.at_or_before(address));
        // A valid access is in the array before, so the search for the next array is put off until that one has failed.
        let after = std::iter::once_with(move || common.launch.arrays?.after(address)).flatten();
        let arrays = before.into_iter().chain(after).map(MemoryArea::of_array);
        arrays.filter(|array| !common.launch.regions.iter().any(|argument| array.contains(argument.start, 1)))
    }

    /// The areas of a state space that a generic address may be in, or be nearest to.
    fn areas(&self, space: Space, address: u64) -> impl Iterator<Item = MemoryArea<'a>> {
        let WorkerMemory { common, shared, local } = *self.memory;
        let thread = *self;
        let windowed_area = |window: u64, bytes, host, stride| MemoryArea {
            start: window + FIRST_ADDRESS as u64,
            bytes,
            writes: true,
            host,
            stride,
            element_bytes: 0,
            name: None,
        };
        let may_be = |candidate| space == candidate || space == Space::Generic;
        let regions = (may_be(Space::Global) || may_be(Space::Constant)).then(|| {
            let named =
                [&common.parameters].into_iter().chain(common.launch.regions).chain(self.variables_around(address));
            named.map(MemoryArea::of).chain(std::iter::once_with(move || thread.arrays_around(address)).flatten())
        });
        let shared = may_be(Space::Shared).then(|| windowed_area(SHARED_WINDOW, common.shared_bytes, shared, 0));
        let local =
            may_be(Space::Local).then(|| windowed_area(LOCAL_WINDOW, common.local_bytes, local, common.local_stride()));
        shared.into_iter().chain(local).chain(regions.into_iter().flatten())
    }

    /// Checks an access, whose size must be a power of two, and returns its host pointer. `last_area` is tried
    /// first, and must be of the same state space. It is replaced if the access is in another area.
    #[inline]
    fn find(
        &self,
        space: Space,
        address: u64,
        bytes: usize,
        writes: bool,
        last_area: &mut Option<MemoryArea<'a>>,
    ) -> Result<*mut u8, Fault> {
        let generic = address.wrapping_add(generic_offset(space));
        let allows = |area: &MemoryArea| area.contains(generic, bytes) && (area.writes || !writes);
        if !last_area.as_ref().is_some_and(allows) {
            *last_area = self.areas(space, generic).find(allows);
        }
        match last_area {
            Some(area) if address & (bytes as u64 - 1) == 0 => {
                Ok(pointer((area.host + self.number * area.stride) as u64 + (generic - area.start)))
            }
            _ => Err(self.describe_fault(space, address, bytes, writes)),
        }
    }

    /// Checks an access with this address operand, and returns its host pointer.
    pub fn checked_pointer(&self, access: &MemoryAccess, operand: u64) -> Result<*mut u8, Fault> {
        self.find(access.space, operand.wrapping_add_signed(access.offset), access.bytes(), access.writes, &mut None)
    }

    /// Describes an access that has failed its check, in terms of the nearest area.
    #[cold]
    fn describe_fault(&self, space: Space, address: u64, bytes: usize, writes: bool) -> Fault {
        let generic = address.wrapping_add(generic_offset(space));
        // Shared and local memory are candidates for a generic address only if it is in their window. The parameters
        // are a candidate only if they are close.
        let nearest = self
            .areas(space, generic)
            .filter(|area| area.name.is_some() || space != Space::Generic || generic >> 48 == area.start >> 48)
            .filter(|area| area.name != Some(PARAMETERS) || area.distance(generic) < 256)
            .min_by_key(|area| area.distance(generic));
        let problem = nearest.and_then(|area| {
            let memory = fault::Memory {
                name: &area.name(),
                start: area.start,
                bytes: area.bytes as u64,
                element_bytes: area.element_bytes as u64,
                is_writable: area.writes,
            };
            memory.problem(fault::Access { bytes: bytes as u64, writes }, generic)
        });
        Fault::InvalidAccess(address, problem.unwrap_or_else(|| fault::NO_MEMORY.into()))
    }

    /// Checks an access, and then loads into `results` or stores `values`. `last_area` is as for `find`.
    #[inline]
    pub fn load_or_store(
        &self,
        access: &MemoryAccess,
        operand: u64,
        values: &[u64],
        results: &mut [u64],
        last_area: &mut Option<MemoryArea<'a>>,
    ) -> Result<(), Fault> {
        let bytes = access.bytes();
        let ty = access.element;
        let host_pointer =
            self.find(access.space, operand.wrapping_add_signed(access.offset), bytes, access.writes, last_area)?;
        let access_part = |offset: usize, bytes: usize, values: &[u64], results: &mut [u64]| {
            // SAFETY: `find` checked that the whole access is aligned, in bounds and permitted, so each part of it is
            // too.
            unsafe {
                let host_pointer = host_pointer.add(offset);
                match (access.writes, access.order.is_atomic()) {
                    (true, true) => _ = atomic_update(host_pointer, bytes, |_| pack(values, ty.bytes())),
                    (true, false) => {
                        for (index, &value) in values.iter().enumerate() {
                            store_element(host_pointer.add(index * ty.bytes()), ty.bytes(), value);
                        }
                    }
                    (false, _) => unpack(atomic_load(host_pointer, bytes), ty.bytes(), results),
                }
            }
        };
        // A 32-byte access is made in two halves.
        if bytes <= size_of::<u128>() {
            access_part(0, bytes, values, results);
        } else {
            let (lower_values, upper_values) = values.split_at(values.len() / 2);
            let (lower_results, upper_results) = results.split_at_mut(results.len() / 2);
            access_part(0, bytes / 2, lower_values, lower_results);
            access_part(bytes / 2, bytes / 2, upper_values, upper_results);
        }
        results.iter_mut().for_each(|result| *result = ty.extend(*result));
        Ok(())
    }

    /// Loads at most the first `bytes` of an access, and fills the rest with zeros. Only the loaded bytes have to be in
    /// bounds.
    pub fn load_prefix(
        &self,
        access: &MemoryAccess,
        operand: u64,
        bytes: usize,
        results: &mut [u64],
    ) -> Result<(), Fault> {
        let address = operand.wrapping_add_signed(access.offset);
        if bytes >= access.bytes() {
            return self.load_or_store(access, operand, &[], results, &mut None);
        }
        if bytes > 0 && !address.is_multiple_of(access.bytes() as u64) {
            return Err(self.describe_fault(access.space, address, access.bytes(), false));
        }
        let mut loaded = 0;
        for index in 0..bytes {
            loaded |= u128::from(self.read(address.wrapping_add(index as u64), 1)?) << (8 * index);
        }
        unpack(loaded, access.element.bytes(), results);
        Ok(())
    }

    /// Reads a scalar at a generic address.
    pub fn read(&self, address: u64, bytes: usize) -> Result<u64, Fault> {
        let host_pointer = self.find(Space::Generic, address, bytes, false, &mut None)?;
        // SAFETY: `find` checked that the access is aligned and in bounds.
        Ok(unsafe { atomic_load(host_pointer, bytes) } as u64)
    }

    /// Reads a C string at a generic address.
    pub fn read_c_string(&self, address: u64) -> Result<String, Fault> {
        let bytes = (0..).map(|offset| self.read(address.wrapping_add(offset), 1).map(|byte| byte as u8));
        let bytes = bytes.take_while(|byte| !matches!(byte, Ok(0))).collect::<Result<Vec<_>, _>>()?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The state space that a generic address is in.
    pub fn space_of(&self, address: u64) -> Space {
        let is_constant = |region: &Region| !region.writes && MemoryArea::of(region).contains(address, 1);
        match address >> 48 << 48 {
            SHARED_WINDOW => Space::Shared,
            LOCAL_WINDOW => Space::Local,
            _ if self.variables_around(address).iter().any(is_constant) => Space::Constant,
            _ => Space::Global,
        }
    }

    /// The image that a surface or texture object names.
    pub fn image(&self, handle: u64) -> Result<&Image, Fault> {
        let unknown = || Fault::InvalidAccess(handle, fault::UNKNOWN_IMAGE.into());
        self.memory.common.launch.images.get(handle.wrapping_sub(IMAGE_WINDOW) as usize).ok_or_else(unknown)
    }
}
