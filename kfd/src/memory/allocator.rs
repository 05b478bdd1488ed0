//! Hands out blocks, and takes them back once the GPU is done with them.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use kfd_hal::{Errno, Note, Os};

use super::directory::Directory;
use crate::driver::connection::Connection;
use crate::driver::gpu::Gpu;
use crate::driver::heap::{Block, Class, Heap};
use crate::driver::memory_kind::Memory;
use crate::driver::object::Object;
use crate::error::{Error, Result};
use crate::lock::Mutex;
use crate::rank::Rank;
use crate::sync::timeline::Point;
use crate::sync::timelines::Timelines;
use crate::sync::waiter::Waiter;

/// How long an allocation that found no room waits for unfinished work to let memory go.
const PATIENCE: Duration = Duration::from_secs(2);

/// A dropped block that unfinished work still uses.
struct Deferred {
    block: Block,
    until: Vec<Point>,
}

#[derive(Default)]
struct Pools {
    heap: Heap,
    deferred: VecDeque<Deferred>,
    /// Freed blocks that a memory tool wants left unused for a while, oldest first.
    quarantine: VecDeque<Block>,
    quarantined_bytes: usize,
}

impl Pools {
    /// Takes back a block that no GPU uses any more.
    #[inline]
    fn give(&mut self, connection: &Connection, block: Block) {
        let Some(tool) = connection.tool() else { return self.heap.give(block) };
        tool.note(Note::Freed(block.address()));
        if !block.is_guarded {
            self.heap.give(block);
        } else if !block.is_whole() {
            self.quarantined_bytes += block.bytes();
            self.quarantine.push_back(block);
            self.end_quarantine(tool.quarantine_bytes());
        }
    }

    fn end_quarantine(&mut self, kept_bytes: usize) {
        while self.quarantined_bytes > kept_bytes
            && let Some(block) = self.quarantine.pop_front()
        {
            self.quarantined_bytes -= block.bytes();
            self.heap.give(block);
        }
    }

    /// Frees deferred blocks until it has met `busy_limit` that are still in use. Those go to the
    /// back, so that a stalled queue neither hides other blocks nor makes each call slow.
    fn reclaim(&mut self, connection: &Connection, mut busy_limit: usize) {
        while busy_limit > 0
            && let Some(deferred) = self.deferred.pop_front()
        {
            if deferred.until.iter().all(Point::is_settled) {
                self.give(connection, deferred.block);
            } else {
                self.deferred.push_back(deferred);
                busy_limit -= 1;
            }
        }
    }
}

/// A process's memory, with what it takes to know when the GPUs are done with some.
pub(crate) struct Allocator {
    pools: Mutex<Pools>,
    pub(crate) directory: Directory,
    pub(crate) timelines: Timelines,
    pub(crate) waiter: Waiter,
}

impl Allocator {
    pub(crate) fn new(waiter: Waiter) -> Self {
        Self {
            pools: Mutex::new(Rank::Pools, Pools::default()),
            directory: Directory::new(),
            timelines: Timelines::new(),
            waiter,
        }
    }

    /// From now on, work may read cached memory without naming it, or memory that others write
    /// without telling us. So every submission must invalidate L2.
    pub(crate) fn note_untracked(&self) {
        if self.waiter.connection.fork_word.is_ours() {
            self.timelines.note_untracked(self.waiter.os(), &self.waiter.driver.has_untracked);
        }
    }

    /// Gives the driver back everything that nothing uses.
    pub(crate) fn trim(&self) {
        let mut pools = self.pools.lock(self.waiter.os());
        let deferred = pools.deferred.len();
        pools.reclaim(&self.waiter.connection, deferred);
        pools.end_quarantine(0);
        pools.heap.trim();
    }

    /// Frees `block` once `until` has settled.
    pub(crate) fn free(&self, block: Block, until: Vec<Point>) {
        let mut pools = self.pools.lock(self.waiter.os());
        pools.reclaim(&self.waiter.connection, 2);
        if until.is_empty() {
            pools.give(&self.waiter.connection, block);
        } else {
            pools.deferred.push_back(Deferred { block, until });
        }
    }
}

/// The allocator, for one GPU. The layers above reach that GPU and the process through it.
#[derive(Clone)]
pub(crate) struct GpuAllocator {
    pub(crate) all: Arc<Allocator>,
    pub(crate) index: usize,
}

impl fmt::Debug for GpuAllocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} ({})", self.index, self.node().target())
    }
}

impl GpuAllocator {
    #[inline]
    pub(crate) fn waiter(&self) -> &Waiter {
        &self.all.waiter
    }

    #[inline]
    pub(crate) fn connection(&self) -> &Connection {
        &self.waiter().connection
    }

    #[inline]
    pub(crate) fn os(&self) -> &dyn Os {
        self.waiter().os()
    }

    #[inline]
    pub(crate) fn gpu(&self) -> &Gpu {
        &self.waiter().driver.gpus[self.index]
    }

    pub(crate) fn node(&self) -> &kfd_hal::Gpu {
        &self.gpu().node
    }

    /// Tells GPUs apart, those behind different `Os`es too. It is neither 0 nor `usize::MAX`.
    pub(crate) fn key(&self) -> usize {
        core::ptr::from_ref(self.gpu()).addr()
    }

    pub(crate) fn shares_context(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.all, &other.all)
    }

    /// Bytes of VRAM that could still be allocated.
    pub(crate) fn available_bytes(&self) -> Result<u64> {
        self.connection().check()?;
        self.all.trim();
        self.gpu().available_memory(self.connection())
    }

    pub(crate) fn block(&self, bytes: usize, memory: Memory) -> Result<Block> {
        self.guarded_block(bytes, memory, false)
    }

    /// With a memory tool, the block of a user's buffer has unused bytes after it.
    pub(crate) fn guarded_block(
        &self,
        bytes: usize,
        memory: Memory,
        is_buffer: bool,
    ) -> Result<Block> {
        let guard = if is_buffer { self.connection().guard_bytes as usize } else { 0 };
        let mut block = self.find_block(bytes, guard, memory)?;
        block.is_guarded = guard != 0;
        let (address, is_pooled) = (block.address(), !block.is_whole());
        self.connection().note(|| Note::Allocated { address, bytes: bytes as u64, is_pooled });
        Ok(block)
    }

    fn find_block(&self, bytes: usize, guard: usize, memory: Memory) -> Result<Block> {
        let guarded = bytes.saturating_add(guard);
        let class = Class::of(self.index, memory.flags, guarded).filter(|_| !memory.dedicated);
        let Some(class) = class else {
            return self.object(bytes, memory).map(Block::whole);
        };
        let pools = || self.all.pools.lock(self.os());
        self.with_reclaim(bytes, memory, &mut || {
            let mut locked = pools();
            locked.reclaim(self.connection(), 2);
            if let Some(block) = locked.heap.take(class) {
                return Ok(block);
            }
            drop(locked);
            let slab = Object::allocate(self.connection(), self.gpu(), class.slab_bytes(), memory)?;
            Ok(pools().heap.take_from(class, slab))
        })
    }

    /// A driver allocation for a caller that frees it by dropping it.
    pub(crate) fn object(&self, bytes: usize, memory: Memory) -> Result<Object> {
        self.all.pools.lock(self.os()).reclaim(self.connection(), 2);
        self.with_reclaim(bytes, memory, &mut || {
            Object::allocate(self.connection(), self.gpu(), bytes, memory)
        })
    }

    /// Repeats `attempt` for as long as memory is short and some can be won back.
    pub(super) fn with_reclaim<T>(
        &self,
        bytes: usize,
        memory: Memory,
        attempt: &mut dyn FnMut() -> Result<T>,
    ) -> Result<T> {
        let mut last_try = false;
        loop {
            match attempt() {
                Err(error) if error.errno() == Some(Errno::ENOMEM) && !last_try => {
                    last_try = !self.win_back(memory);
                }
                Err(error) if error.errno() == Some(Errno::ENOMEM) => {
                    let pools = self.all.pools.lock(self.os());
                    let deferred = pools.deferred.iter().map(|it| it.block.bytes() as u64).sum();
                    return Err(Error::out_of_memory(bytes as u64, memory.name(), deferred));
                }
                result => return result,
            }
        }
    }

    /// Frees what it can, waiting for one deferred block if need be. Returns whether another call
    /// may free more.
    fn win_back(&self, memory: Memory) -> bool {
        let competes = |deferred: &&Deferred| {
            let object = &deferred.block.object;
            let same_vram = object.memory().is_vram() && object.owner() == self.gpu().id();
            if memory.is_vram() { same_vram } else { !object.memory().is_vram() }
        };
        let until = {
            let pools = self.all.pools.lock(self.os());
            pools.deferred.iter().find(competes).map(|deferred| deferred.until.clone())
        };
        let settle = |until: Vec<_>| self.waiter().settle(&until, Some(PATIENCE), "memory");
        let waited = until.map(settle).is_some_and(|settled| settled.is_ok());
        self.all.trim();
        waited
    }
}
