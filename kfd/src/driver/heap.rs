//! Carves small buffers out of larger driver allocations.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::num::NonZeroU64;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_hal::MemoryFlags;

use super::mapped::Mapped;
use super::object::Object;

/// Every block's size is a multiple of this, and so is its address. No two share a cache line.
const MIN_BLOCK: usize = 256;
/// Anything larger gets a driver allocation of its own.
const MAX_BLOCK: usize = 512 << 10;
/// Sizes of block between one power of two and the next. Rounding up wastes under a ninth.
const SIZES_PER_DOUBLING: usize = 8;
const MIN_SLAB: usize = 64 << 10;
const MAX_SLAB: usize = 2 << 20;
/// Slabs' worth of free blocks that a pool keeps before it looks for empty slabs.
const SPARE_SLABS: usize = 4;

/// A whole driver allocation, or a part of a slab. The last block of an allocation frees it.
pub(crate) struct Block {
    pub(crate) object: Arc<Object>,
    start: Mapped,
    /// Which pool it goes back to.
    class: Option<Class>,
    /// It holds a user's buffer, which a memory tool watches.
    pub(crate) is_guarded: bool,
}

impl Block {
    pub(crate) fn whole(object: Object) -> Self {
        Self { start: object.start(), object: Arc::new(object), class: None, is_guarded: false }
    }

    /// Its CPU address, which may be dereferenced only if the memory is host-visible.
    #[inline]
    pub(crate) fn start(&self) -> Mapped {
        self.start
    }

    #[inline]
    pub(crate) fn address(&self) -> GpuAddr {
        GpuAddr::new(self.start.addr())
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.class.is_none()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.class.map_or(self.object.bytes(), Class::block_bytes)
    }
}

/// Blocks that can stand in for each other: their flags, GPU and size. They make one number, as
/// finding a pool is a large part of what a small buffer costs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Class(NonZeroU64);

impl Class {
    /// `None` if `bytes` is too large to share a slab.
    pub(crate) fn of(gpu: usize, flags: MemoryFlags, bytes: usize) -> Option<Self> {
        if bytes > MAX_BLOCK {
            return None;
        }
        let step = (bytes.next_power_of_two() / 2 / SIZES_PER_DOUBLING).max(MIN_BLOCK);
        let units = (bytes.max(1).next_multiple_of(step) / MIN_BLOCK) as u64;
        let gpu = u64::from(u16::try_from(gpu).ok()?);
        NonZeroU64::new(u64::from(flags.bits()) << 32 | gpu << 16 | units).map(Self)
    }

    fn block_bytes(self) -> usize {
        usize::from(self.0.get() as u16) * MIN_BLOCK
    }

    pub(crate) fn slab_bytes(self) -> usize {
        self.blocks_per_slab() * self.block_bytes()
    }

    fn blocks_per_slab(self) -> usize {
        (self.block_bytes() * 256).clamp(MIN_SLAB, MAX_SLAB) / self.block_bytes()
    }
}

struct Pool {
    class: Class,
    free: Vec<Block>,
    /// The number of free blocks at which to trim next.
    trim_at: usize,
}

impl Pool {
    /// Frees each slab whose every block is here.
    fn trim(&mut self) {
        let all = self.class.blocks_per_slab();
        self.free.iter().for_each(|block| block.object.free_blocks.store(0, Relaxed));
        for block in &self.free {
            block.object.free_blocks.fetch_add(1, Relaxed);
        }
        self.free.retain(|block| block.object.free_blocks.load(Relaxed) < all);
        self.trim_at = 2 * self.free.len() + SPARE_SLABS * all;
    }
}

/// The free blocks of every class, in order.
#[derive(Default)]
pub(crate) struct Heap {
    pools: Vec<Pool>,
}

impl Heap {
    fn pool(&mut self, class: Class) -> &mut Pool {
        let found = self.pools.binary_search_by_key(&class, |pool| pool.class);
        let index = found.unwrap_or_else(|index| self.add_pool(index, class));
        &mut self.pools[index]
    }

    #[cold]
    fn add_pool(&mut self, index: usize, class: Class) -> usize {
        let trim_at = SPARE_SLABS * class.blocks_per_slab();
        self.pools.insert(index, Pool { class, free: Vec::new(), trim_at });
        index
    }

    pub(crate) fn take(&mut self, class: Class) -> Option<Block> {
        self.pool(class).free.pop()
    }

    /// Cuts up a new slab of [`Class::slab_bytes`], and returns its first block.
    pub(crate) fn take_from(&mut self, class: Class, slab: Object) -> Block {
        let object = Arc::new(slab);
        let block = |index| Block {
            start: object.start().add(index * class.block_bytes()),
            object: object.clone(),
            class: Some(class),
            is_guarded: false,
        };
        self.pool(class).free.extend((1..class.blocks_per_slab()).rev().map(block));
        block(0)
    }

    /// Takes back a block that no GPU uses any more.
    pub(crate) fn give(&mut self, block: Block) {
        if let Some(class) = block.class {
            let pool = self.pool(class);
            pool.free.push(block);
            if pool.free.len() > pool.trim_at {
                pool.trim();
            }
        }
    }

    pub(crate) fn trim(&mut self) {
        self.pools.iter_mut().for_each(Pool::trim);
    }
}
