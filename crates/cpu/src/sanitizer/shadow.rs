//! Shadow memory: what the sanitizer knows about each page of the kernel's memory. A page's shadow is allocated when
//! the launch first touches it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::PAGE_BYTES;
use super::history::History;
use super::taint::{Pattern, Taint, TaintOrigin, Taints};
use crate::address::{LOCAL_WINDOW, SHARED_WINDOW, window_of};
use crate::ir::Type;

/// Which bits of a page are unwritten. Any access to it is to at most 8 bytes, and aligned to its size.
struct UnwrittenBits {
    /// A 1 for each unwritten bit.
    bits: [u64; PAGE_BYTES / 8],
    /// For each 32-bit word, the taint that was last stored in it. It is empty until there has been one.
    taints: Vec<Taint>,
}

/// A mask of the bits in this many bytes, which is at most 8.
#[inline(always)]
fn ones(bytes: usize) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

impl UnwrittenBits {
    fn filled(bits: u64) -> Box<Self> {
        Box::new(Self { bits: [bits; _], taints: Vec::new() })
    }

    #[inline(always)]
    fn get(&self, offset: usize, bytes: usize) -> u64 {
        self.bits[offset / 8] >> (8 * (offset % 8)) & ones(bytes)
    }

    #[inline(always)]
    fn set(&mut self, offset: usize, bytes: usize, bits: u64) {
        let shift = 8 * (offset % 8);
        self.bits[offset / 8] = self.bits[offset / 8] & !(ones(bytes) << shift) | bits << shift;
    }

    fn stored_taint(&self, offset: usize) -> Taint {
        self.taints.get(offset / 4).copied().unwrap_or_default()
    }
}

pub struct Page {
    pub history: History,
    /// `None` if every bit has been written.
    unwritten: Option<Box<UnwrittenBits>>,
    /// For shared and local memory, the block that last used the page.
    block: u64,
}

impl Page {
    /// The unwritten bits of the element at an address.
    #[inline(always)]
    pub fn unwritten_bits(&self, address: u64, bytes: usize) -> u64 {
        match &self.unwritten {
            Some(unwritten) => unwritten.get(address as usize % PAGE_BYTES, bytes),
            None => 0,
        }
    }

    /// Whether the byte at an address is a copy of an unwritten one.
    pub fn holds_unwritten_copy(&self, address: u64) -> bool {
        let offset = address as usize % PAGE_BYTES;
        let is_copy = |page: &UnwrittenBits| page.get(offset, 1) == 0xff && page.stored_taint(offset) != Taint::NONE;
        self.unwritten.as_deref().is_some_and(is_copy)
    }

    /// Returns the taint of an element that is loaded as type `ty`. `origin` describes this load, and is passed
    /// whether the whole element is unwritten.
    pub fn load_taint(
        &self,
        taints: &mut Taints,
        address: u64,
        ty: Type,
        origin: impl FnOnce(bool) -> TaintOrigin,
    ) -> Taint {
        let bits = self.unwritten_bits(address, ty.bytes());
        let Some(unwritten) = self.unwritten.as_ref().filter(|_| bits != 0) else { return Taint::NONE };
        let offset = address as usize % PAGE_BYTES;
        let stored = unwritten.stored_taint(offset + bits.trailing_zeros() as usize / 8);
        let is_computed = taints.pattern(stored).is_computed;
        let is_whole = bits == ones(ty.bytes());
        // An element that is partly written may be a struct with padding, wherever its unwritten bits came from.
        let keeps_origin = stored != Taint::NONE && (is_whole || is_computed);
        let taint = if keeps_origin { stored } else { taints.introduce(origin(is_whole)) };
        taints.with_pattern(taint, Pattern { bits: ty.extend(bits), is_computed })
    }

    /// Records that an element has been written with a sound value.
    #[inline(always)]
    pub fn mark_written(&mut self, address: u64, bytes: usize) {
        if let Some(unwritten) = &mut self.unwritten {
            unwritten.set(address as usize % PAGE_BYTES, bytes, 0);
        }
    }

    /// Records that an element has been written with a value whose `bits` are unwritten.
    pub fn store_taint(&mut self, address: u64, bytes: usize, bits: u64, taint: Taint) {
        let offset = address as usize % PAGE_BYTES;
        let bits = bits & ones(bytes);
        if bits == 0 {
            return self.mark_written(address, bytes);
        }
        let unwritten = self.unwritten.get_or_insert_with(|| UnwrittenBits::filled(0));
        unwritten.set(offset, bytes, bits);
        if taint != Taint::NONE {
            unwritten.taints.resize(PAGE_BYTES / 4, Taint::NONE);
        }
        if let Some(words) = unwritten.taints.get_mut(offset / 4..(offset + bytes).div_ceil(4)) {
            words.fill(taint);
        }
    }
}

/// The pages of one launch, by generic address. The local memory of each thread must be given addresses of its own.
pub struct Shadow {
    pages: Vec<Page>,
    /// Each page's index in `pages`, by its number: its address divided by its size.
    indices: FxHashMap<u64, usize>,
    /// The number and the index of some pages that the current block has used, each at its number modulo the length.
    recent: [(u64, usize); RECENT_PAGES],
    /// The number of blocks that have started.
    block: u64,
    /// The global memory that was unwritten when the launch began, in order.
    unwritten: Vec<Range<u64>>,
}

const RECENT_PAGES: usize = 128;
const NO_PAGES: [(u64, usize); RECENT_PAGES] = [(u64::MAX, 0); _];

/// Splits a range of addresses at the ends of pages.
fn split_by_page(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let size = PAGE_BYTES as u64;
    (range.start / size..range.end.div_ceil(size))
        .map(move |number| range.start.max(number * size)..range.end.min((number + 1) * size))
}

/// Splits a range of addresses into aligned pieces of 8 bytes, and single bytes at its ends.
fn pieces(Range { mut start, end }: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    std::iter::from_fn(move || {
        let bytes = if start.is_multiple_of(8) && start + 8 <= end { 8 } else { 1 };
        start += bytes;
        (start <= end).then_some((start - bytes, bytes as usize))
    })
}

impl Shadow {
    pub fn new(unwritten: Vec<Range<u64>>) -> Self {
        Self { pages: Vec::new(), indices: FxHashMap::default(), recent: NO_PAGES, block: 0, unwritten }
    }

    /// Makes all shared and local memory unwritten.
    pub fn begin_block(&mut self) {
        self.block += 1;
        self.recent = NO_PAGES;
    }

    #[inline(always)]
    pub fn page(&mut self, address: u64) -> &mut Page {
        let number = address / PAGE_BYTES as u64;
        let slot = number as usize % RECENT_PAGES;
        if self.recent[slot].0 != number {
            self.recent[slot] = (number, self.find(number));
        }
        &mut self.pages[self.recent[slot].1]
    }

    /// Returns the index of a page, which it first creates or resets if need be.
    fn find(&mut self, number: u64) -> usize {
        let start = number * PAGE_BYTES as u64;
        let index = *self.indices.entry(number).or_insert(self.pages.len());
        if index == self.pages.len() {
            self.pages.push(self.new_page(start..start + PAGE_BYTES as u64));
        }
        let page = &mut self.pages[index];
        if page.block != self.block && matches!(window_of(start), SHARED_WINDOW | LOCAL_WINDOW) {
            page.block = self.block;
            let unwritten = page.unwritten.get_or_insert_with(|| UnwrittenBits::filled(0));
            unwritten.bits = [u64::MAX; _];
            unwritten.taints.clear();
        }
        index
    }

    fn new_page(&self, Range { start, end }: Range<u64>) -> Page {
        let mut page = Page { history: History::new(window_of(start) == SHARED_WINDOW), unwritten: None, block: 0 };
        let first = self.unwritten.partition_point(|range| range.end <= start);
        for range in self.unwritten[first..].iter().take_while(|range| range.start < end) {
            if range.start <= start && end <= range.end {
                page.unwritten = Some(UnwrittenBits::filled(u64::MAX));
                continue;
            }
            for (address, bytes) in pieces(range.start.max(start)..range.end.min(end)) {
                page.store_taint(address, bytes, u64::MAX, Taint::NONE);
            }
        }
        page
    }

    /// Makes a range of local memory unwritten, for the variables of a new call.
    pub fn mark_unwritten(&mut self, range: Range<u64>) {
        for (address, bytes) in pieces(range) {
            self.page(address).store_taint(address, bytes, u64::MAX, Taint::NONE);
        }
    }

    /// Copies the state of a range of local memory, which holds an argument or a result of a call.
    pub fn copy(&mut self, to: u64, from: u64, bytes: usize) {
        let step = 1 << (to | from | bytes as u64 | 4).trailing_zeros();
        for offset in (0..bytes as u64).step_by(step) {
            let source = self.page(from + offset);
            let bits = source.unwritten_bits(from + offset, step);
            let taint = source.unwritten.as_ref().map(|page| page.stored_taint((from + offset) as usize % PAGE_BYTES));
            self.page(to + offset).store_taint(to + offset, step, bits, taint.unwrap_or_default());
        }
    }

    /// Returns the parts of the global memory that was unwritten before the launch and still is.
    pub fn still_unwritten(&self) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let mut add = |range: Range<u64>| match ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => ranges.push(range),
        };
        for part in self.unwritten.iter().cloned().flat_map(split_by_page) {
            let Some(&index) = self.indices.get(&(part.start / PAGE_BYTES as u64)) else {
                add(part);
                continue;
            };
            let page = &self.pages[index];
            if page.unwritten.as_ref().is_some_and(|unwritten| unwritten.bits != [0; _]) {
                let unwritten = part.filter(|&address| page.unwritten_bits(address, 1) == 0xff);
                unwritten.for_each(|address| add(address..address + 1));
            }
        }
        ranges
    }
}
