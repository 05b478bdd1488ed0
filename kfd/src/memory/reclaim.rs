//! Hands out blocks, and takes them back once the GPU is done with them.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;

use kfd_hal::Errno;

use super::heap::{Block, Class, Heap};
use super::object::Object;
use crate::process::Process;
use crate::sync::timeline::Point;
use crate::{Error, Memory, Result};

/// How long an allocation that found no room waits for unfinished work to let memory go.
const PATIENCE: Duration = Duration::from_secs(2);

/// A dropped block that unfinished work still uses.
struct Deferred {
    block: Block,
    until: Vec<Point>,
}

#[derive(Default)]
pub(crate) struct Pools {
    heap: Heap,
    deferred: VecDeque<Deferred>,
}

impl Pools {
    /// Frees deferred blocks until it has met `busy_limit` that are still in use. Those go to the
    /// back, so that a stalled queue neither hides other blocks nor makes each call slow.
    fn reclaim(&mut self, mut busy_limit: usize) {
        while busy_limit > 0
            && let Some(deferred) = self.deferred.pop_front()
        {
            if deferred.until.iter().all(Point::is_settled) {
                self.heap.give(deferred.block);
            } else {
                self.deferred.push_back(deferred);
                busy_limit -= 1;
            }
        }
    }
}

impl Process {
    pub(crate) fn allocate_block(&self, gpu: usize, bytes: usize, memory: Memory) -> Result<Block> {
        let class = Class::of(gpu, memory.flags, bytes).filter(|_| !memory.dedicated);
        let Some(class) = class else {
            return self.allocate_object(gpu, bytes, memory).map(Block::whole);
        };
        let mut pools = self.pools.lock(self.os());
        pools.reclaim(2);
        if let Some(block) = pools.heap.take(class) {
            return Ok(block);
        }
        drop(pools);
        self.with_reclaim(gpu, bytes, memory, &mut || {
            if let Some(block) = self.pools.lock(self.os()).heap.take(class) {
                return Ok(block);
            }
            let slab = Object::allocate(&self.link, self.gpu(gpu), class.slab_bytes(), memory)?;
            Ok(self.pools.lock(self.os()).heap.take_from(class, slab))
        })
    }

    /// A driver allocation for a caller that frees it by dropping it.
    pub(crate) fn allocate_object(
        &self,
        gpu: usize,
        bytes: usize,
        memory: Memory,
    ) -> Result<Object> {
        self.pools.lock(self.os()).reclaim(2);
        self.with_reclaim(gpu, bytes, memory, &mut || {
            Object::allocate(&self.link, self.gpu(gpu), bytes, memory)
        })
    }

    /// Repeats `attempt` for as long as memory is short and some can be won back.
    fn with_reclaim<T>(
        &self,
        gpu: usize,
        bytes: usize,
        memory: Memory,
        attempt: &mut dyn FnMut() -> Result<T>,
    ) -> Result<T> {
        let mut last_try = false;
        loop {
            match attempt() {
                Err(error) if error.errno() == Some(Errno::ENOMEM) && !last_try => {
                    last_try = !self.win_back(gpu, memory);
                }
                Err(error) if error.errno() == Some(Errno::ENOMEM) => {
                    let pools = self.pools.lock(self.os());
                    let deferred = pools.deferred.iter().map(|it| it.block.bytes() as u64).sum();
                    return Err(Error::out_of_memory(bytes as u64, memory.name(), deferred));
                }
                result => return result,
            }
        }
    }

    /// Frees what it can, waiting for one deferred block if need be. Returns whether another call
    /// may free more.
    fn win_back(&self, gpu: usize, memory: Memory) -> bool {
        let competes = |deferred: &&Deferred| {
            let object = &deferred.block.object;
            let same_vram = object.memory().is_vram() && object.owner() == self.gpu(gpu).id();
            if memory.is_vram() { same_vram } else { !object.memory().is_vram() }
        };
        let until = {
            let pools = self.pools.lock(self.os());
            pools.deferred.iter().find(competes).map(|deferred| deferred.until.clone())
        };
        let waited =
            until.is_some_and(|until| self.settle(&until, Some(PATIENCE), "memory").is_ok());
        self.trim();
        waited
    }

    /// Gives the driver back everything that nothing uses.
    pub(crate) fn trim(&self) {
        let mut pools = self.pools.lock(self.os());
        let deferred = pools.deferred.len();
        pools.reclaim(deferred);
        pools.heap.trim();
    }

    /// Frees `block` once `until` has settled.
    pub(crate) fn free_block(&self, block: Block, until: Vec<Point>) {
        let mut pools = self.pools.lock(self.os());
        pools.reclaim(2);
        if until.is_empty() {
            pools.heap.give(block);
        } else {
            pools.deferred.push_back(Deferred { block, until });
        }
    }
}
