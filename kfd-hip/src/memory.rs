//! The memory that HIP has given out or been lent, found by any address in it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::c_uint;
use std::ptr::NonNull;
use std::sync::{Arc, RwLock};

use kfd::{AddressRange, Buffer, Context, ErrorKind, GpuAddr, Memory, SvmAccess};

use crate::error::{Result, ensure, log, unpoisoned, valid};
use crate::gpu::Gpu;
use crate::handles::unique_id;
use crate::pointers::Address;
use crate::sys::*;

/// Host memory that the host and running kernels see alike.
pub(crate) const FINE_GRAINED: Memory = Memory::pinned().coherent().uncached();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Device,
    /// From `hipMallocAsync`.
    Pooled,
    Host,
    Managed,
    /// A `__managed__` variable, which lasts as long as its program.
    Variable,
    Registered,
    /// From `hipMemMap`. A copy or a fill may go on into the next such.
    Mapped,
    /// A variable of loaded code, or a buffer of Rust code in this process.
    Foreign,
}

impl Kind {
    /// Whether `hipFree` takes it.
    pub(crate) fn is_allocated(self) -> bool {
        matches!(self, Self::Device | Self::Pooled | Self::Host | Self::Managed)
    }
}

pub(crate) struct Allocation {
    pub(crate) buffer: Buffer<u8>,
    pub(crate) kind: Kind,
    pub(crate) flags: c_uint,
    pub(crate) gpu: &'static Gpu,
    pub(crate) id: u64,
    /// The pointer that the program knows it by.
    pub(crate) start: Address,
    /// The one for kernels. Only registered memory can have another.
    pub(crate) device_start: Address,
}

impl Allocation {
    fn new(gpu: &'static Gpu, buffer: Buffer<u8>, kind: Kind, flags: c_uint) -> Self {
        let start = buffer.address().into();
        Self { buffer, kind, flags, gpu, id: unique_id(), start, device_start: start }
    }

    pub(crate) fn is_on_host(&self) -> bool {
        self.buffer.memory().is_host_visible()
    }
}

/// A byte of an allocation.
pub(crate) struct Place {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) offset: usize,
}

impl Place {
    /// So many bytes from here. Streams alone order their uses.
    pub(crate) fn buffer(&self, bytes: usize) -> Result<Buffer<u8>> {
        let range = self.offset..self.offset.saturating_add(bytes);
        Ok(self.allocation.buffer.slice(range)?.unordered())
    }
}

/// The bytes that a device's pool has given out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) now: u64,
    pub(crate) most: u64,
}

#[derive(Default)]
struct Table {
    by_start: BTreeMap<usize, Arc<Allocation>>,
    /// Each device that may reach another's memory, and that other.
    peers: HashSet<(usize, usize)>,
    pools: HashMap<usize, Usage>,
    reserved: BTreeMap<usize, Arc<AddressRange>>,
}

impl Table {
    fn is_shared(&self, allocation: &Allocation, with: &Gpu) -> bool {
        let pair = (with.ordinal, allocation.gpu.ordinal);
        pair.0 != pair.1 && (allocation.is_on_host() || self.peers.contains(&pair))
    }
}

pub(crate) struct Allocations {
    context: Context,
    gpus: &'static [Gpu],
    table: RwLock<Table>,
}

impl Allocations {
    pub(crate) fn new(context: Context, gpus: &'static [Gpu]) -> Self {
        Self { context, gpus, table: RwLock::default() }
    }

    pub(crate) fn allocate(
        &self,
        gpu: &'static Gpu,
        bytes: usize,
        (kind, flags): (Kind, c_uint),
        memory: Memory,
    ) -> Result<Arc<Allocation>> {
        let buffer = self.with_retry(ErrorKind::OutOfMemory, || gpu.device.alloc_in(bytes, memory));
        let buffer = buffer.map_err(|error| match error.kind() {
            // The size is beyond all addresses.
            ErrorKind::Invalid | ErrorKind::System => hipErrorOutOfMemory,
            _ => error.into(),
        })?;
        self.insert(Allocation::new(gpu, buffer, kind, flags))
    }

    /// Freed memory, and its addresses, may be waiting for launches that have no fence yet.
    fn with_retry<T>(&self, at: ErrorKind, attempt: impl Fn() -> kfd::Result<T>) -> kfd::Result<T> {
        match attempt() {
            Err(error) if error.kind() == at => {
                self.gpus.iter().for_each(|gpu| _ = gpu.finish());
                self.context.trim().and_then(|()| attempt())
            }
            result => result,
        }
    }

    pub(crate) fn reserve(&self, bytes: usize, alignment: usize) -> Result<Address> {
        let range =
            self.context.reserve_addresses(bytes, alignment).map_err(|error| {
                match error.kind() {
                    ErrorKind::System => hipErrorOutOfMemory,
                    _ => error.into(),
                }
            })?;
        let start = Address::from(range.address());
        unpoisoned(self.table.write()).reserved.insert(start.get(), range.into());
        Ok(start)
    }

    pub(crate) fn unreserve(&self, start: Address, bytes: usize) -> Result {
        let reserved = &mut unpoisoned(self.table.write()).reserved;
        valid(reserved.get(&start.get()).is_some_and(|range| range.bytes() == bytes))?;
        reserved.remove(&start.get());
        Ok(())
    }

    pub(crate) fn map(&self, start: Address, memory: &Buffer<u8>) -> Result {
        valid(!self.is_taken(start, start.add(memory.len())?))?;
        let table = unpoisoned(self.table.read());
        let range = table.reserved.range(..=start.get()).next_back();
        let (offset, range) = range
            .map(|(first, it)| (start.get() - first, it.clone()))
            .ok_or(hipErrorInvalidValue)?;
        drop(table);
        let buffer = self.with_retry(ErrorKind::Driver, || range.map(offset, memory))?;
        let gpu = self.gpu_of(&buffer).ok_or(hipErrorInvalidDevice)?;
        self.insert(Allocation::new(gpu, buffer, Kind::Mapped, 0)).map(drop)
    }

    fn gpu_of(&self, buffer: &Buffer<u8>) -> Option<&'static Gpu> {
        self.gpus.iter().find(|gpu| gpu.device == *buffer.device())
    }

    /// How many of these bytes lie in the first mapping, if they go on past its end.
    pub(crate) fn first_part(&self, start: Address, bytes: usize) -> Option<usize> {
        let place = self.find(start).filter(|place| place.allocation.kind == Kind::Mapped)?;
        Some(place.allocation.buffer.len() - place.offset).filter(|&part| part < bytes)
    }

    pub(crate) fn register(
        &self,
        gpu: &'static Gpu,
        (start, bytes): (Address, usize),
        flags: c_uint,
    ) -> Result {
        let (first, end) = (NonNull::new(start.as_ptr::<u8>()), start.add(bytes)?);
        let data = NonNull::slice_from_raw_parts(first.ok_or(hipErrorInvalidValue)?, bytes);
        start.probe(bytes, true)?;
        ensure(!self.is_taken(start, end), hipErrorHostMemoryAlreadyRegistered)?;
        // SAFETY: the program keeps the memory until it unregisters it, which waits for all work.
        let buffer = unsafe { gpu.device.register(data) }?;
        let mut allocation = Allocation::new(gpu, buffer, Kind::Registered, flags);
        // Programs pass the host's pointer to kernels, since that works wherever there is SVM.
        // SAFETY: as above.
        let shared = unsafe { self.context.svm_range(data) }.and_then(|range| {
            self.gpus.iter().try_for_each(|gpu| range.set_access(&gpu.device, SvmAccess::InPlace))
        });
        allocation.start = start;
        match shared {
            Ok(()) => allocation.device_start = start,
            Err(error) => log(error),
        }
        self.insert(allocation).map(drop)
    }

    fn is_taken(&self, start: Address, end: Address) -> bool {
        let table = unpoisoned(self.table.read());
        let last = table.by_start.range(..end.get()).next_back();
        last.is_some_and(|(first, it)| first + it.buffer.len() > start.get())
    }

    /// Maps it wherever a kernel may be given its address.
    fn insert(&self, allocation: Allocation) -> Result<Arc<Allocation>> {
        let (allocation, mut table) = (Arc::new(allocation), unpoisoned(self.table.write()));
        let owner = allocation.gpu.ordinal;
        for gpu in self.gpus.iter().filter(|gpu| table.is_shared(&allocation, gpu)) {
            allocation.buffer.map_on(&gpu.device)?;
        }
        for start in [allocation.start, allocation.device_start] {
            table.by_start.insert(start.get(), allocation.clone());
        }
        if allocation.kind == Kind::Pooled {
            let usage = table.pools.entry(owner).or_default();
            usage.now += allocation.buffer.len() as u64;
            usage.most = usage.most.max(usage.now);
        }
        Ok(allocation)
    }

    /// Whether the kernels of a device other than its own may be given its address.
    pub(crate) fn is_shared(&self, allocation: &Allocation, with: &Gpu) -> bool {
        unpoisoned(self.table.read()).is_shared(allocation, with)
    }

    /// `None` for plain host memory.
    pub(crate) fn find(&self, address: Address) -> Option<Place> {
        let table = unpoisoned(self.table.read());
        if let Some((start, allocation)) = table.by_start.range(..=address.get()).next_back()
            && address.get() - start < allocation.buffer.len()
        {
            return Some(Place { allocation: allocation.clone(), offset: address.get() - start });
        }
        drop(table);
        let buffer = self.context.buffer_at(GpuAddr::new(address.get() as u64))?;
        let gpu = self.gpu_of(&buffer)?;
        Some(Place { allocation: Allocation::new(gpu, buffer, Kind::Foreign, 0).into(), offset: 0 })
    }

    /// Forgets the allocation that starts there, if `is_right` takes its kind.
    pub(crate) fn remove(
        &self,
        start: Address,
        is_right: impl Fn(Kind) -> bool,
    ) -> Option<Arc<Allocation>> {
        let mut table = unpoisoned(self.table.write());
        let allocation = table.by_start.get(&start.get()).filter(|it| is_right(it.kind))?.clone();
        for start in [allocation.start, allocation.device_start] {
            table.by_start.remove(&start.get());
        }
        if allocation.kind == Kind::Pooled {
            let usage = table.pools.entry(allocation.gpu.ordinal).or_default();
            usage.now -= allocation.buffer.len() as u64;
        }
        Some(allocation)
    }

    pub(crate) fn with_pool<T>(&self, gpu: &Gpu, visit: impl FnOnce(&mut Usage) -> T) -> T {
        visit(unpoisoned(self.table.write()).pools.entry(gpu.ordinal).or_default())
    }

    /// Whether `user` can reach the VRAM of `owner`. Only the driver knows, so this tries.
    pub(crate) fn can_reach(user: &Gpu, owner: &Gpu) -> Result<bool> {
        if user.ordinal == owner.ordinal {
            return Ok(false);
        }
        let sample = owner.device.alloc_in::<u8>(1, Memory::vram().dedicated())?;
        Ok(sample.map_on(&user.device).is_ok())
    }

    /// Memory that is mapped on a peer stays so until it is freed.
    pub(crate) fn set_peer(&self, user: &Gpu, owner: &Gpu, is_on: bool) -> Result {
        let (mut table, pair) = (unpoisoned(self.table.write()), (user.ordinal, owner.ordinal));
        if !is_on {
            return ensure(table.peers.remove(&pair), hipErrorPeerAccessNotEnabled);
        }
        ensure(!table.peers.contains(&pair), hipErrorPeerAccessAlreadyEnabled)?;
        let mut owned = table.by_start.values().filter(|it| it.gpu.ordinal == owner.ordinal);
        owned.try_for_each(|allocation| allocation.buffer.map_on(&user.device))?;
        table.peers.insert(pair);
        Ok(())
    }

    /// Frees all that the program has allocated on the device.
    pub(crate) fn reset(&self, gpu: &Gpu) {
        let mut table = unpoisoned(self.table.write());
        table.by_start.retain(|_, allocation| {
            allocation.gpu.ordinal != gpu.ordinal || allocation.kind == Kind::Variable
        });
        table.peers.retain(|&(user, _)| user != gpu.ordinal);
        table.pools.remove(&gpu.ordinal);
    }
}
