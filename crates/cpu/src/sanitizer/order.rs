//! Decides whether one access happens before another, in the sense of PTX's memory model.
//!
//! Blocks run one after another, so one counter can give every access its *time*. The counter ticks at each
//! synchronisation. A barrier of the whole block or of a whole warp needs only the time at which it ended. Fences,
//! atomics and barriers of fewer threads pass [`VectorClock`]s, which say for a thread, a warp or a block that all its
//! accesses before some time are over.
//!
//! A *strong* access is an atomic or volatile one, and any other is *weak*.

use rustc_hash::FxHashMap;

use super::clock::VectorClock;
use crate::ir::{MemoryOrder, SITE_BITS, Scope};

/// An access as the sanitizer remembers it: its time, its thread's index in the block, and its site.
#[derive(Clone, Copy, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Stamp(u64);

impl Stamp {
    pub const NONE: Self = Self(0);

    #[inline(always)]
    fn time(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn thread(self) -> usize {
        (self.0 as u32 >> SITE_BITS) as usize
    }

    pub fn site(self) -> usize {
        self.0 as usize & ((1 << SITE_BITS) - 1)
    }
}

/// What a key of a [`VectorClock`] stands for.
#[derive(Clone, Copy)]
enum Key {
    /// The accesses of a block.
    Block(usize),
    /// The accesses of one warp of a block.
    Warp(usize, usize),
    /// The accesses of one thread of a block.
    Thread(usize, usize),
    /// The strong writes to the word at an address, by any thread.
    Writes(u64),
}

impl Key {
    fn bits(self) -> u64 {
        match self {
            Self::Block(block) => (block as u64) << 12 | 2 << 10,
            Self::Warp(block, warp) => (block as u64) << 12 | 1 << 10 | warp as u64,
            Self::Thread(block, thread) => (block as u64) << 12 | thread as u64,
            Self::Writes(address) => 1 << 63 | address >> 2,
        }
    }
}

/// One clock for what was released to the threads of the block, and one for what was released to the whole device.
#[derive(Clone, Default)]
struct Scoped {
    block: VectorClock,
    device: VectorClock,
}

impl Scoped {
    fn join(&mut self, other: &Self) {
        self.block.join(&other.block);
        self.device.join(&other.device);
    }

    fn release(&mut self, clock: &VectorClock, scope: Scope) {
        self.block.join(clock);
        if scope != Scope::Block {
            self.device.join(clock);
        }
    }

    fn acquire_into(&self, clock: &mut VectorClock, scope: Scope) {
        clock.join(&self.block);
        if scope != Scope::Block {
            clock.join(&self.device);
        }
    }
}

/// What one thread knows of other threads' accesses, beyond what barriers of the whole block or warp tell it.
#[derive(Clone, Default)]
struct Knowledge {
    /// The accesses that happen before the thread's next one.
    acquired: VectorClock,
    /// What the flags that it has read carried. A fence acquires that.
    seen: Scoped,
    /// What its fences have released. A flag that it writes carries that.
    released: Scoped,
}

impl Knowledge {
    fn join(&mut self, other: &Self) {
        self.acquired.join(&other.acquired);
        self.seen.join(&other.seen);
        self.released.join(&other.released);
    }
}

/// What the last strong writes to a word have released.
#[derive(Default)]
struct Flag {
    released: Scoped,
    /// The block to which `released.block` applies.
    block: usize,
}

/// Whether an earlier access is known to be over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    No,
    /// The thread has read a flag that says so, and has had no fence since.
    Seen,
    Acquired,
}

/// The order among the accesses of one launch. Threads are named by their index in the current block.
pub struct Order {
    now: u32,
    /// The time at which each block so far started.
    block_starts: Vec<u32>,
    block_start: u32,
    /// The time at which the current block started or last passed a barrier.
    barrier_time: u32,
    /// The time of each warp's last `__syncwarp` with all its lanes.
    warp_times: [u32; 32],
    /// For each thread, the time and the lanes of its last warp collective.
    collectives: Vec<(u32, u32)>,
    knowledge: Vec<Knowledge>,
    /// Whether any thread's knowledge is not empty.
    has_knowledge: bool,
    /// For each barrier, the knowledge of the threads that have arrived without waiting.
    arrivals: [Knowledge; 16],
    flags: FxHashMap<u64, Flag>,
}

impl Order {
    pub fn new(threads: usize) -> Self {
        Self {
            now: 0,
            block_starts: Vec::new(),
            block_start: 0,
            barrier_time: 0,
            warp_times: [0; 32],
            collectives: vec![(0, 0); threads],
            knowledge: vec![Knowledge::default(); threads],
            has_knowledge: false,
            arrivals: Default::default(),
            flags: FxHashMap::default(),
        }
    }

    /// Returns a time that is after every access so far, and not after any later one.
    fn tick(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    /// Whether the counter has run out, so that later accesses cannot be put in order.
    pub fn is_exhausted(&self) -> bool {
        self.now == u32::MAX
    }

    pub fn begin_block(&mut self) {
        self.block_start = self.tick();
        self.barrier_time = self.block_start;
        self.block_starts.push(self.block_start);
        if std::mem::take(&mut self.has_knowledge) {
            self.knowledge.fill(Knowledge::default());
            self.arrivals = Default::default();
        }
    }

    fn block(&self) -> usize {
        self.block_starts.len() - 1
    }

    /// The linear index of the block that made an access.
    pub fn block_of(&self, stamp: Stamp) -> usize {
        self.block_starts.partition_point(|&start| start <= stamp.time()) - 1
    }

    #[inline(always)]
    pub fn stamp(&self, thread: usize, site: u32) -> Stamp {
        Stamp(u64::from(self.now) << 32 | (thread as u64) << SITE_BITS | u64::from(site))
    }

    /// Whether only barriers of the whole block or warp order the current block's threads.
    pub fn has_only_barriers(&self) -> bool {
        !self.has_knowledge
    }

    /// How far an access is from a thread: 0 if it is the thread's own or a barrier lies between them, and otherwise 1
    /// in the same warp, 2 in the same block, and 3 in another block. Another block's shared memory is different
    /// memory, so an access to that gives 0, as does [`Stamp::NONE`].
    #[inline(always)]
    pub fn distance(&self, earlier: Stamp, thread: usize, is_shared: bool) -> u8 {
        let time = earlier.time();
        if time < self.barrier_time {
            if time >= self.block_start || is_shared || time == 0 { 0 } else { 3 }
        } else if (earlier.thread() ^ thread) >= 32 {
            2
        } else {
            u8::from(earlier.thread() != thread && time >= self.warp_times[thread / 32 % 32])
        }
    }

    /// Whether a thread has learnt, other than through a barrier of its whole block or warp, that an access is over.
    pub fn knows(&self, thread: usize, earlier: Stamp) -> Known {
        let block = self.block_of(earlier);
        let keys = [Key::Block(block), Key::Warp(block, earlier.thread() / 32), Key::Thread(block, earlier.thread())];
        let covers = |clock: &VectorClock| keys.iter().any(|key| earlier.time() < clock.time(key.bits()));
        let Knowledge { acquired, seen, .. } = &self.knowledge[thread];
        if covers(acquired) {
            Known::Acquired
        } else if covers(&seen.block) || covers(&seen.device) {
            Known::Seen
        } else {
            Known::No
        }
    }

    /// Whether a thread has observed a strong write to this address, or learnt of it from a thread that has.
    pub fn has_observed(&self, thread: usize, write: Stamp, address: u64) -> bool {
        let Knowledge { acquired, seen, .. } = &self.knowledge[thread];
        [acquired, &seen.block, &seen.device].iter().any(|clock| write.time() < clock.time(Key::Writes(address).bits()))
    }

    /// Whether the thread that made an access in this warp has since been in a warp collective with `thread`.
    pub fn has_met_since(&self, thread: usize, earlier: Stamp) -> bool {
        let (time, lanes) = self.collectives[thread];
        earlier.time() < time && lanes >> (earlier.thread() % 32) & 1 == 1
    }

    /// The threads that are these lanes of a warp.
    fn threads_of(&self, warp: usize, lanes: u32) -> impl Iterator<Item = usize> + Clone + use<> {
        (32 * warp..self.knowledge.len().min(32 * warp + 32)).filter(move |thread| lanes >> (thread % 32) & 1 == 1)
    }

    /// Records that these lanes of a warp have performed a shuffle, a vote or the like.
    ///
    /// That does not order the lanes' own writes. But it passes on what they have learnt from flags, as cooperative
    /// groups expects when one lane takes a ticket for its warp.
    pub fn collective(&mut self, warp: usize, lanes: u32) {
        let time = self.tick();
        let threads = self.threads_of(warp, lanes);
        threads.clone().for_each(|thread| self.collectives[thread] = (time, lanes));
        self.pool_knowledge(threads);
    }

    /// Records a barrier of the whole block. Threads that have exited count as having arrived.
    pub fn block_barrier(&mut self) {
        self.barrier_time = self.tick();
        self.pool_knowledge(0..self.knowledge.len());
    }

    /// Records a `__syncwarp` of these lanes of a warp.
    pub fn warp_barrier(&mut self, warp: usize, lanes: u32) {
        let threads = self.threads_of(warp, lanes);
        if lanes.trailing_ones() as usize >= (self.knowledge.len() - 32 * warp).min(32) {
            self.warp_times[warp] = self.tick();
            self.pool_knowledge(threads);
        } else {
            let pooled = self.gather(threads.clone());
            threads.for_each(|thread| self.knowledge[thread] = pooled.clone());
        }
    }

    /// Records that these threads have arrived at a barrier that not every thread waits at.
    pub fn arrive(&mut self, barrier: usize, threads: impl Iterator<Item = usize>) {
        let pooled = self.gather(threads);
        self.arrivals[barrier].join(&pooled);
    }

    /// Records that such a barrier has let these threads go on.
    pub fn depart(&mut self, barrier: usize, threads: impl Iterator<Item = usize> + Clone) {
        self.arrive(barrier, threads.clone());
        let pooled = std::mem::take(&mut self.arrivals[barrier]);
        threads.for_each(|thread| self.knowledge[thread] = pooled.clone());
    }

    /// Gives each of these threads what any of them knows.
    fn pool_knowledge(&mut self, threads: impl Iterator<Item = usize> + Clone) {
        if self.has_knowledge {
            let mut pooled = Knowledge::default();
            threads.clone().for_each(|thread| pooled.join(&self.knowledge[thread]));
            threads.for_each(|thread| self.knowledge[thread] = pooled.clone());
        }
    }

    /// Returns what any of these threads knows, including all their own accesses so far.
    fn gather(&mut self, threads: impl Iterator<Item = usize>) -> Knowledge {
        let time = self.tick();
        let block = self.block();
        let mut own = VectorClock::default();
        let mut pooled = Knowledge::default();
        let mut last_warp = None;
        for thread in threads {
            pooled.join(&self.knowledge[thread]);
            own.advance(Key::Thread(block, thread).bits(), time);
            let warp = thread / 32;
            if last_warp.replace(warp) != Some(warp) && self.warp_times[warp] > self.barrier_time {
                own.advance(Key::Warp(block, warp).bits(), self.warp_times[warp]);
            }
        }
        pooled.acquired.join(&own);
        self.has_knowledge = true;
        pooled
    }

    /// Returns every access that happens before a thread's next one.
    fn past_of(&mut self, thread: usize) -> VectorClock {
        // One lane may release for its warp after a warp collective, as `cuda::pipeline` does when it ends.
        let (time, lanes) = self.collectives[thread];
        if time > self.barrier_time {
            let block = self.block();
            let warp = thread / 32;
            if lanes == u32::MAX {
                self.knowledge[thread].acquired.advance(Key::Warp(block, warp).bits(), time);
            } else {
                for other in self.threads_of(warp, lanes) {
                    self.knowledge[thread].acquired.advance(Key::Thread(block, other).bits(), time);
                }
            }
        }
        let mut past = self.gather(std::iter::once(thread)).acquired;
        if self.barrier_time > self.block_start {
            past.advance(Key::Block(self.block()).bits(), self.barrier_time);
        }
        past
    }

    pub fn fence(&mut self, thread: usize, order: MemoryOrder) {
        let Knowledge { acquired, seen, .. } = &mut self.knowledge[thread];
        if order.acquires() {
            seen.acquire_into(acquired, order.scope());
        }
        if order.releases() {
            let past = self.past_of(thread);
            self.knowledge[thread].released.release(&past, order.scope());
        }
    }

    /// Records that a strong read has seen the writes so far to the word at `address`.
    pub fn observe(&mut self, thread: usize, address: u64) {
        let time = self.tick();
        self.knowledge[thread].acquired.advance(Key::Writes(address).bits(), time);
        self.has_knowledge = true;
    }

    /// Records a strong read of a flag. `acquires` is the scope within which it needs no fence after it, if any.
    pub fn read_flag(&mut self, thread: usize, address: u64, scope: Scope, acquires: Option<Scope>) {
        let block = self.block();
        let Some(flag) = self.flags.get(&address) else { return };
        let mut carried = flag.released.clone();
        if flag.block != block {
            carried.block = VectorClock::default();
        }
        if scope == Scope::Block {
            carried.device = VectorClock::default();
        }
        let Knowledge { acquired, seen, .. } = &mut self.knowledge[thread];
        seen.join(&carried);
        if let Some(scope) = acquires {
            carried.acquire_into(acquired, scope);
        }
        self.has_knowledge = true;
    }

    /// Records a strong write of a flag. An atomic update passes on what the flag carried before, and a store does not.
    pub fn write_flag(&mut self, thread: usize, address: u64, scope: Scope, releases: bool, is_update: bool) {
        if !is_update && !self.flags.is_empty() {
            self.flags.remove(&address);
        }
        if !releases && self.knowledge[thread].released.block.is_empty() {
            return;
        }
        let mut released = self.knowledge[thread].released.clone();
        if releases {
            released.release(&self.past_of(thread), scope);
        }
        if scope == Scope::Block {
            released.device = VectorClock::default();
        }
        let block = self.block();
        let flag = self.flags.entry(address).or_default();
        if std::mem::replace(&mut flag.block, block) != block {
            flag.released.block = VectorClock::default();
        }
        flag.released.join(&released);
    }
}
