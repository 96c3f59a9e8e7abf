//! The memory that a thread may access, and the check of each address against it.

use std::ops::Range;

use cugl_ptx::{Space, fault};

use super::area::{AreaName, MemoryArea};
use super::host::{atomic_load, atomic_update, pack, store_element, unpack};
use super::program::Program;
use crate::address::{FIRST_ADDRESS, IMAGE_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, window_of};
use crate::error::Fault;
use crate::ir::{MemoryAccess, Origin, SharedVariable, Type, TypeKind};
use crate::launch::{Image, Launch, Region};

/// The memory of a launch that is the same for all its workers.
pub struct LaunchMemory<'a> {
    launch: &'a Launch<'a>,
    pub parameters: MemoryArea<'a>,
    program: &'a Program,
    /// The module's variables, in the order of their addresses.
    variables: &'a [Region],
    /// The size of each block's shared memory.
    pub shared_bytes: usize,
    /// The size of each thread's local memory: the kernel's variables and the stack.
    pub local_bytes: usize,
}

impl<'a> LaunchMemory<'a> {
    pub fn new(
        launch: &'a Launch<'a>,
        program: &'a Program,
        variables: &'a [Region],
        shared_bytes: usize,
        local_bytes: usize,
    ) -> Self {
        let start = launch.parameters.as_ptr().expose_provenance() as u64;
        let bytes = launch.parameters.len();
        let parameters = MemoryArea::on_host(start, bytes, false, AreaName::Parameters);
        Self { launch, parameters, program, variables, shared_bytes, local_bytes }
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

    fn shared(&self) -> MemoryArea<'a> {
        let area = MemoryArea::on_host(
            SHARED_WINDOW + FIRST_ADDRESS as u64,
            self.memory.common.shared_bytes,
            true,
            AreaName::Shared,
        );
        MemoryArea { host: self.memory.shared, ..area }
    }

    fn local(&self) -> MemoryArea<'a> {
        let common = self.memory.common;
        let area = MemoryArea::on_host(LOCAL_WINDOW + FIRST_ADDRESS as u64, common.local_bytes, true, AreaName::Local);
        MemoryArea { host: self.memory.local, stride: common.local_stride(), ..area }
    }

    fn shared_variable(&self, variable: &'a SharedVariable) -> MemoryArea<'a> {
        let common = self.memory.common;
        let dynamic = common.shared_bytes - common.launch.shared_bytes as usize..common.shared_bytes;
        self.shared().part(variable.bytes.clone().unwrap_or(dynamic), AreaName::Symbol(&variable.symbol))
    }

    /// The array in these bytes of the function's variables, which start at the local address `frame`.
    pub fn local_array(&self, frame: u32, bytes: &Range<usize>) -> MemoryArea<'a> {
        let start = frame as usize - FIRST_ADDRESS;
        self.local().part(start + bytes.start..start + bytes.end, AreaName::LocalArray)
    }

    #[inline]
    fn area_of_origin(&self, origin: Origin) -> Option<MemoryArea<'a>> {
        let LaunchMemory { launch, program, parameters, variables, .. } = *self.memory.common;
        Some(match origin {
            Origin::Argument { index, is_count } => {
                MemoryArea::of(&launch.regions[launch.arguments.get(index)?.regions[usize::from(is_count)]?])
            }
            Origin::Parameter(index) => {
                let bytes = program.tables.functions[0].layout.parameters.get(index)?;
                parameters.part(bytes.clone(), AreaName::Symbol(launch.arguments.get(index)?.name))
            }
            Origin::Variable { index, .. } => MemoryArea::of(&variables[index]),
            Origin::Shared(index) => self.shared_variable(&program.shared_variables[index]),
            Origin::Local { start, end } => self.local().part(start as usize..end as usize, AreaName::Local),
        })
    }

    /// The areas of a state space that a generic address may be in, or be nearest to.
    fn areas(&self, space: Space, address: u64) -> impl Iterator<Item = MemoryArea<'a>> {
        let common = self.memory.common;
        let thread = *self;
        let may_be = |candidate| space == candidate || space == Space::Generic;
        let regions = (may_be(Space::Global) || may_be(Space::Constant)).then(|| {
            let named = common.launch.regions.iter().chain(self.variables_around(address)).map(MemoryArea::of);
            [common.parameters]
                .into_iter()
                .chain(named)
                .chain(std::iter::once_with(move || thread.arrays_around(address)).flatten())
        });
        let shared = may_be(Space::Shared).then(|| self.shared());
        let local = may_be(Space::Local).then(|| self.local());
        shared.into_iter().chain(local).chain(regions.into_iter().flatten())
    }

    /// The smallest area that has the byte at a generic address.
    pub fn variable_or_argument_at(&self, address: u64) -> Option<MemoryArea<'a>> {
        let shared = self.memory.common.program.shared_variables.iter().map(|variable| self.shared_variable(variable));
        shared.chain(self.areas(Space::Generic, address)).find(|area| area.contains(address, 1))
    }

    /// Checks an access with this address operand, and returns the area that it is in.
    #[inline]
    pub fn area_of(&self, access: &MemoryAccess, operand: u64) -> Result<MemoryArea<'a>, Fault> {
        if let Some(area) = access.origin.and_then(|origin| self.area_of_origin(origin)) {
            return area.check(access, operand);
        }
        let address = access.generic_address(operand);
        let found = match access.space {
            Space::Shared => return self.shared().check(access, operand),
            Space::Local => return self.local().check(access, operand),
            space => self.areas(space, address).find(|area| area.allows(address, access.bytes(), access.writes)),
        };
        found.ok_or_else(|| self.describe_fault(access, operand))
    }

    /// Checks an access with this address operand, and returns its host pointer.
    #[inline]
    pub fn checked_pointer(&self, access: &MemoryAccess, operand: u64) -> Result<*mut u8, Fault> {
        Ok(self.area_of(access, operand)?.host_pointer(self.number, access.generic_address(operand)))
    }

    /// Describes an access that has failed its check, in terms of the nearest area.
    #[cold]
    fn describe_fault(&self, access: &MemoryAccess, operand: u64) -> Fault {
        let address = access.generic_address(operand);
        let is_candidate = |area: &MemoryArea| match area.name {
            AreaName::Shared | AreaName::Local => window_of(address) == window_of(area.start),
            AreaName::Parameters => area.distance(address) < 256,
            _ => true,
        };
        match self.areas(access.space, address).filter(is_candidate).min_by_key(|area| area.distance(address)) {
            Some(nearest) => nearest.fault(access, operand),
            None => Fault::InvalidAccess(operand.wrapping_add_signed(access.offset), fault::NO_MEMORY.into()),
        }
    }

    /// Checks an access, and then loads into `results` or stores `values`. `last_area` is tried first, and is replaced
    /// if the access is in another area.
    #[inline]
    pub fn load_or_store(
        &self,
        access: &MemoryAccess,
        operand: u64,
        values: &[u64],
        results: &mut [u64],
        last_area: &mut MemoryArea<'a>,
    ) -> Result<(), Fault> {
        let bytes = access.bytes();
        let ty = access.element;
        let address = access.generic_address(operand);
        if !last_area.allows(address, bytes, access.writes) {
            *last_area = self.area_of(access, operand)?;
        }
        let host_pointer = last_area.host_pointer(self.number, address);
        let access_part = |offset: usize, bytes: usize, values: &[u64], results: &mut [u64]| {
            // SAFETY: the area allows the whole access, so each part of it is aligned, in bounds and permitted.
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
            return self.load_or_store(access, operand, &[], results, &mut MemoryArea::empty());
        }
        if bytes > 0 && !address.is_multiple_of(access.bytes() as u64) {
            return Err(self.describe_fault(access, operand));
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
        let ty = Type::new(TypeKind::Bits, 8 * bytes as u32);
        let host_pointer = self.checked_pointer(&MemoryAccess::load(Space::Generic, ty, 1), address)?;
        // SAFETY: `checked_pointer` found the access to be aligned and in bounds.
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
        match window_of(address) {
            SHARED_WINDOW => Space::Shared,
            LOCAL_WINDOW => Space::Local,
            _ if self.variables_around(address).iter().any(is_constant) => Space::Constant,
            _ => Space::Global,
        }
    }

    /// The image that a surface or texture object names.
    #[inline(always)]
    pub fn image(&self, handle: u64) -> Result<&'a Image, Fault> {
        let unknown = || Fault::InvalidAccess(handle, fault::UNKNOWN_IMAGE.into());
        self.memory.common.launch.images.get(handle.wrapping_sub(IMAGE_WINDOW) as usize).ok_or_else(unknown)
    }
}
