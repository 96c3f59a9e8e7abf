//! The memory that a thread may reach, and the check of each address.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use portable_atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicU128};

use super::{Fault, Image, Job, Region, Site};
use crate::ir::Access;
use crate::pointer;
use cugl_ptx::Space;

/// Where shared and local memory start, each in its own space, so that a null pointer is in neither.
pub const FIRST_ADDRESS: usize = 1024;

// Generic addresses that no host has.
const SHARED: u64 = 0x7f01 << 48;
const LOCAL: u64 = 0x7f02 << 48;
const FUNCTIONS: u64 = 0x7f03 << 48;
const IMAGES: u64 = 0x7f04 << 48;

/// The surface or texture object by which a kernel names the image at this index of [`Launch::images`](crate::Launch::images).
pub fn image_handle(index: usize) -> u64 {
    IMAGES + index as u64
}

/// That of the function at this place in the module. C++ takes an odd one for a virtual function's.
pub fn function_address(index: usize) -> u64 {
    FUNCTIONS + 16 * index as u64
}

/// What makes an address of this space a generic one.
pub fn window(space: Space) -> u64 {
    match space {
        Space::Shared => SHARED,
        Space::Local => LOCAL,
        _ => 0,
    }
}

/// Whether an access with this operand is to shared memory, by its own space or through a generic address.
pub fn is_shared(access: &Access, operand: u64) -> bool {
    let generic = operand.wrapping_add_signed(access.offset).wrapping_add(window(access.space));
    generic >> 48 == SHARED >> 48
}

/// A launch, and one worker's memory for it.
pub struct Machine<'a> {
    pub job: &'a Job<'a>,
    pub shared: usize,
    pub local: usize,
}

/// Memory of any space, as the kernel addresses it.
#[derive(Clone, Copy)]
pub struct Area<'a> {
    /// A generic address.
    start: u64,
    bytes: usize,
    writes: bool,
    host: usize,
    stride: usize,
    /// `None` for shared and local memory.
    name: Option<&'a str>,
}

impl<'a> Area<'a> {
    fn of(region: &'a Region) -> Self {
        let Region { start, bytes, writes, ref name } = *region;
        Self { start, bytes, writes, host: start as usize, stride: 0, name: Some(name) }
    }

    fn of_array(Range { start, end }: Range<u64>) -> Self {
        Self {
            start,
            bytes: (end - start) as usize,
            writes: true,
            host: start as usize,
            stride: 0,
            name: Some("an array"),
        }
    }

    fn contains(&self, address: u64, bytes: usize) -> bool {
        address.checked_sub(self.start).is_some_and(|offset| offset.saturating_add(bytes as u64) <= self.bytes as u64)
    }

    fn distance(&self, address: u64) -> u64 {
        self.start.saturating_sub(address).max(address.saturating_sub(self.start + self.bytes.saturating_sub(1) as u64))
    }

    fn name(&self) -> String {
        let space = if self.stride == 0 { "the block's shared memory" } else { "the thread's local memory" };
        self.name.map_or(space.into(), |name| format!("`{name}`"))
    }

    /// For an access that it has allowed.
    pub fn site(&self, access: &Access, span: usize) -> Site {
        let size = access.bytes();
        let skipped = (self.start.next_multiple_of(size as u64) - self.start) as usize;
        let room = |bytes| (self.bytes - skipped).checked_sub(bytes).map_or(0, |spare: usize| spare / size + 1);
        Site {
            start: (self.start + skipped as u64).wrapping_sub(window(access.space)).wrapping_sub(access.offset as u64),
            host: self.host + skipped,
            spans: if self.stride == 0 { room(span) as u64 } else { 0 },
            last: (room(size) as i64 - 1) * size as i64,
            stride: self.stride,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub machine: &'a Machine<'a>,
    pub number: usize,
}

impl<'a> Thread<'a> {
    /// The variables that start nearest before and after an address.
    fn variables_around(&self, address: u64) -> &'a [Region] {
        let variables = self.machine.job.variables;
        let after = variables.partition_point(|variable| variable.start <= address);
        &variables[after.saturating_sub(1)..variables.len().min(after + 1)]
    }

    /// Likewise for the arrays that a stored pointer may lead to. One that is an argument has only that one's bounds and access.
    fn arrays_around(self, address: u64) -> impl Iterator<Item = Area<'a>> {
        let job = self.machine.job;
        let before = job.launch.arrays.and_then(|arrays| arrays.at_or_before(address));
        // A valid access is in the array before, so this search is put off until that has been tried.
        let after = std::iter::once_with(move || job.launch.arrays?.after(address)).flatten();
        let arrays = before.into_iter().chain(after).map(Area::of_array);
        arrays.filter(|array| !job.launch.regions.iter().any(|argument| array.contains(argument.start, 1)))
    }

    /// The memory of a space that a generic address may be in, or be nearest to.
    fn areas(&self, space: Space, address: u64) -> impl Iterator<Item = Area<'a>> {
        let Machine { job, shared, local } = *self.machine;
        let thread = *self;
        let own = |window: u64, bytes, host, stride| Area {
            start: window + FIRST_ADDRESS as u64,
            bytes,
            writes: true,
            host,
            stride,
            name: None,
        };
        let is = |one| space == one || space == Space::Generic;
        let regions = (is(Space::Global) || is(Space::Constant)).then(|| {
            let named = [&job.parameters].into_iter().chain(job.launch.regions).chain(self.variables_around(address));
            named.map(Area::of).chain(std::iter::once_with(move || thread.arrays_around(address)).flatten())
        });
        let shared = is(Space::Shared).then(|| own(SHARED, job.shared_bytes, shared, 0));
        let local = is(Space::Local).then(|| own(LOCAL, job.local_bytes, local, job.local_stride()));
        shared.into_iter().chain(local).chain(regions.into_iter().flatten())
    }

    /// Where on the host an access of a power of two bytes is, if the thread may make it. `likely` is of the same space.
    #[inline]
    fn find(
        &self,
        space: Space,
        address: u64,
        bytes: usize,
        writes: bool,
        likely: Option<Area<'a>>,
    ) -> Result<(*mut u8, Area<'a>), Fault> {
        let generic = address.wrapping_add(window(space));
        let allows = |area: &Area| area.contains(generic, bytes) && (area.writes || !writes);
        let found = likely.filter(allows).or_else(|| self.areas(space, generic).find(allows));
        match found.filter(|_| address & (bytes as u64 - 1) == 0) {
            Some(area) => Ok((pointer((area.host + self.number * area.stride) as u64 + (generic - area.start)), area)),
            None => Err(self.explain(space, address, bytes, writes)),
        }
    }

    /// As for an atomic, which is a write.
    pub fn reach(&self, access: &Access, operand: u64) -> Result<*mut u8, Fault> {
        Ok(self.find(access.space, operand.wrapping_add_signed(access.offset), access.bytes(), access.writes, None)?.0)
    }

    #[cold]
    fn explain(&self, space: Space, address: u64, bytes: usize, writes: bool) -> Fault {
        let generic = address.wrapping_add(window(space));
        let areas = self
            .areas(space, generic)
            .filter(|area| area.name.is_some() || space != Space::Generic || generic >> 48 == area.start >> 48);
        let nearest = areas.filter(|area| area.name != Some(Job::PARAMETERS) || area.distance(generic) < 256);
        let place =
            nearest.min_by_key(|area| area.distance(generic)).map_or("and the launch has no memory".into(), |area| {
                let (offset, name, size) = (generic.wrapping_sub(area.start) as i64, area.name(), area.bytes);
                match area.contains(generic, bytes) {
                    true if writes && !area.writes => format!("byte {offset} of {name}, which is read-only"),
                    true => format!("byte {offset} of {name}, which is not aligned to {bytes} bytes"),
                    false => format!(
                        "outside its memory; the nearest is {name}, of {size} bytes, where that would be byte {offset}"
                    ),
                }
            });
        Fault::Access(
            address,
            format!("{} {bytes} bytes at {address:#x}, {place}", if writes { "wrote" } else { "read" }),
        )
    }

    /// Loads into `results`, or stores `values`.
    #[inline]
    pub fn transfer(
        &self,
        access: &Access,
        operand: u64,
        values: &[u64],
        results: &mut [u64],
        likely: Option<Area<'a>>,
    ) -> Result<Area<'a>, Fault> {
        let (bytes, of) = (access.bytes(), access.element);
        let (place, area) =
            self.find(access.space, operand.wrapping_add_signed(access.offset), bytes, access.writes, likely)?;
        let transfer = |offset: usize, bytes: usize, values: &[u64], results: &mut [u64]| {
            let packed = pack(values, of.bytes());
            // SAFETY: the place is aligned and within memory that the launch may use in this way, and so is each half.
            unsafe {
                let place = place.add(offset);
                match (access.writes, access.is_ordered) {
                    (true, true) => _ = update(place, bytes, |_| packed),
                    (true, false) => place.copy_from_nonoverlapping(packed.to_le_bytes().as_ptr(), bytes),
                    (false, _) => unpack(load(place, bytes), of.bytes(), results),
                }
            }
        };
        if bytes <= size_of::<u128>() {
            transfer(0, bytes, values, results);
        } else {
            let (lower_values, upper_values) = values.split_at(values.len() / 2);
            let (lower_results, upper_results) = results.split_at_mut(results.len() / 2);
            transfer(0, bytes / 2, lower_values, lower_results);
            transfer(bytes / 2, bytes / 2, upper_values, upper_results);
        }
        results.iter_mut().for_each(|result| *result = of.extend(*result));
        Ok(area)
    }

    /// Loads at most the first `bytes` of an access, and gives zeros for the rest. Only what is loaded has to be in bounds.
    pub fn load_prefix(&self, access: &Access, operand: u64, bytes: usize, results: &mut [u64]) -> Result<(), Fault> {
        let address = operand.wrapping_add_signed(access.offset);
        if bytes >= access.bytes() {
            return self.transfer(access, operand, &[], results, None).map(drop);
        }
        if bytes > 0 && !address.is_multiple_of(access.bytes() as u64) {
            return Err(self.explain(access.space, address, access.bytes(), false));
        }
        let mut loaded = 0;
        for index in 0..bytes {
            loaded |= u128::from(self.read(address.wrapping_add(index as u64), 1)?) << (8 * index);
        }
        unpack(loaded, access.element.bytes(), results);
        Ok(())
    }

    /// A scalar at a generic address.
    pub fn read(&self, address: u64, bytes: usize) -> Result<u64, Fault> {
        // SAFETY: the place is aligned and within the launch's memory.
        self.find(Space::Generic, address, bytes, false, None).map(|(place, _)| unsafe { load(place, bytes) } as u64)
    }

    /// A C string.
    pub fn text(&self, address: u64) -> Result<String, Fault> {
        let bytes = (0..).map(|offset| self.read(address.wrapping_add(offset), 1).map(|byte| byte as u8));
        let bytes = bytes.take_while(|byte| !matches!(byte, Ok(0))).collect::<Result<Vec<_>, _>>()?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn space_of(&self, address: u64) -> Space {
        let is_constant = |region: &Region| !region.writes && Area::of(region).contains(address, 1);
        match address >> 48 << 48 {
            SHARED => Space::Shared,
            LOCAL => Space::Local,
            _ if self.variables_around(address).iter().any(is_constant) => Space::Constant,
            _ => Space::Global,
        }
    }

    pub fn image(&self, object: u64) -> Result<&Image, Fault> {
        let unknown =
            || Fault::Access(object, format!("used {object:#x} as a surface or texture, and was given no such one"));
        self.machine.job.launch.images.get(object.wrapping_sub(IMAGES) as usize).ok_or_else(unknown)
    }
}

/// Puts elements of so many bytes side by side.
pub fn pack(values: &[u64], bytes: usize) -> u128 {
    values.iter().rev().fold(0, |all, &value| all << (8 * bytes) | u128::from(value) & ((1 << (8 * bytes)) - 1))
}

pub fn unpack(all: u128, bytes: usize, values: &mut [u64]) {
    (0..)
        .zip(values)
        .for_each(|(index, value)| *value = (all >> (8 * bytes * index) & ((1 << (8 * bytes)) - 1)) as u64);
}

macro_rules! by_size {
    ($place:ident, $bytes:ident, |$cell:ident| $use:expr) => {
        by_size!($place, $bytes, $cell, $use, 1 AtomicU8, 2 AtomicU16, 4 AtomicU32, 8 AtomicU64, _ AtomicU128)
    };
    ($place:ident, $bytes:ident, $cell:ident, $use:expr, $($size:tt $atomic:ident),+) => {
        match $bytes {
            $($size => {
                // SAFETY: the caller vouches for the place.
                let $cell = unsafe { $atomic::from_ptr($place.cast()) };
                $use as u128
            })+
        }
    };
}

/// # Safety
/// `place` is valid for 1, 2, 4, 8 or 16 bytes, and aligned to that.
#[allow(clippy::unnecessary_cast)]
pub unsafe fn load(place: *mut u8, bytes: usize) -> u128 {
    by_size!(place, bytes, |cell| cell.load(SeqCst))
}

/// Changes the bytes atomically, and gives the old ones.
///
/// # Safety
/// As for [`load`], and for writes too.
#[allow(clippy::unnecessary_cast, clippy::useless_conversion)]
pub unsafe fn update(place: *mut u8, bytes: usize, change: impl Fn(u128) -> u128) -> u128 {
    by_size!(place, bytes, |cell| cell
        .fetch_update(SeqCst, SeqCst, |old| Some(change(old.into()) as _))
        .unwrap_or_else(|old| old))
}
