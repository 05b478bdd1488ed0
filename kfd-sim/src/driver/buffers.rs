//! Buffer objects: allocating, mapping on GPUs, and sharing as dma-bufs.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::ioctl::*;
use kfd_abi::mmap::{KFD_MMAP_GPU_ID_SHIFT, KFD_MMAP_TYPE_MMIO};
use kfd_hal::Errno;

use super::files::FileId;
use super::machine::Machine;
use super::{File, Outcome, Process, device_by_id, not_modelled, refuse, require};
use crate::gpu::Device;
use crate::memory::{Charge, Domain, Mapping, Memory, PAGE, errno, user};
use crate::node::{Node, SYSTEM_MEMORY};
use crate::sync::{lock, write};
use crate::{Cause, Check, Driver, Report};

const VRAM: u32 = KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
const GTT: u32 = KFD_IOC_ALLOC_MEM_FLAGS_GTT;
const USERPTR: u32 = KFD_IOC_ALLOC_MEM_FLAGS_USERPTR;
const DOORBELL: u32 = KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL;
const MMIO: u32 = KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP;

/// Where DRM starts the offsets that stand for buffers.
const FIRST_MMAP_OFFSET: u64 = 1 << 32;

/// Mapping checks only against this, and not against `gpuvm_limit` (`amdgpu_vm_verify_parameters`).
const PAGE_TABLE_END: u64 = 1 << 48;

/// VRAM is accounted for in pieces of this size.
const VRAM_AVAILABILITY_ALIGN: u64 = 2 << 20;

/// The most GPU ids that one call may list.
const MAX_DEVICE_IDS: u32 = 1 << 16;

/// Memory with the properties that it keeps through export and import.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub(super) memory: Memory,
    pub(super) size: u64,
    /// The index of the GPU that it was allocated for.
    pub(super) gpu: usize,
    flags: u32,
    _charge: Option<Charge>,
}

/// An allocation as one handle has it.
#[derive(Debug)]
pub(super) struct Buffer {
    pub(super) allocation: Arc<Allocation>,
    address: u64,
    flags: u32,
    mmap_offset: Option<u64>,
    /// A bit for each GPU that maps it.
    mapped_on: u64,
}

impl Process {
    pub(super) fn buffer(
        &mut self,
        machine: &Machine,
        handle: u64,
        missing: Errno,
    ) -> Outcome<&mut Buffer> {
        let gpu = device_by_id(machine, (handle >> 32) as u32)?.node.index;
        match self.devices[gpu].buffers.objects.get_mut(&(handle as u32)) {
            Some(buffer) => Ok(buffer),
            None => refuse(missing, format!("no buffer has the handle {handle:#x}")),
        }
    }

    fn add_buffer(&mut self, node: &Node, buffer: Buffer) -> u64 {
        u64::from(node.gpu_id) << 32 | u64::from(self.devices[node.index].buffers.add(buffer))
    }

    /// The buffer that the render node `file` shows at `offset`.
    pub(super) fn mappable(
        &mut self,
        machine: &Machine,
        file: FileId,
        offset: u64,
    ) -> Outcome<Arc<Allocation>> {
        let Some(&handle) = self.by_mmap_offset.get(&offset) else {
            return refuse(Errno::EINVAL, format!("no buffer starts at offset {offset:#x}"));
        };
        let allocation = self.buffer(machine, handle, Errno::EINVAL)?.allocation.clone();
        let is_acquired = self.devices[allocation.gpu].vm == Some(file);
        require!(
            is_acquired,
            EACCES,
            "a buffer is mapped through the descriptor that ACQUIRE_VM got"
        );
        Ok(allocation)
    }
}

fn device_pages(
    machine: &Machine,
    device: &Device,
    size: u64,
    is_vram: bool,
) -> Outcome<(Memory, Charge)> {
    let (quota, name) = if is_vram { (&device.vram, "VRAM") } else { (&machine.gtt, "GTT") };
    let charge = quota.charge(size).or_else(|| {
        // A dma-buf that was closed unseen may still hold some.
        machine.files.sweep();
        quota.charge(size)
    });
    let Some(charge) = charge else {
        return refuse(
            Errno::ENOMEM,
            format!("{size} bytes asked for, but {} of {name} are free", quota.free()),
        );
    };
    let node = &device.node;
    let domain = if is_vram && !node.apu { Domain::Vram(node.index) } else { Domain::System };
    let (pages, options) = (machine.store.allocate(size, domain)?, machine.options());
    // Only drivers from 2026 on clear new VRAM ("drm/amdkfd: Clear VRAM on allocation").
    let is_unspecified = options.driver < Driver::Latest && options.checks(Check::Memory);
    if domain != Domain::System && (is_unspecified || options.checks(Check::Init)) {
        pages.poison(0..size);
    }
    Ok((Memory::Pages(pages), charge))
}

fn user_pages(machine: &Machine, address: u64, size: u64) -> Outcome<Memory> {
    require!(address != 0, EINVAL, "a user pointer goes in mmap_offset, which is 0");
    // The driver takes whole pages, from the one that the pointer is in.
    let address = address / PAGE * PAGE;
    require!(size < SYSTEM_MEMORY, ENOMEM, "{size} bytes are more than the system has");
    let range = address..address.saturating_add(size);
    let is_usable = !machine.host.cpu_mappings.shows_device_memory(&range)
        && user::populate(address, size).is_ok();
    require!(is_usable, EFAULT, "{range:#x?} is not all ordinary, writable memory");
    Ok(Memory::User { address, physical: machine.store.reserve(size)? })
}

/// `kfd_ioctl_alloc_memory_of_gpu`.
pub(super) fn allocate(
    machine: &Machine,
    args: &mut kfd_ioctl_alloc_memory_of_gpu_args,
) -> Outcome {
    let (flags, address) = (args.flags, args.va_addr);
    let has = |flag: u32| flags & flag != 0;
    let size = args.size.checked_next_multiple_of(PAGE).unwrap_or(0);
    require!(size != 0, EINVAL, "a buffer cannot have {} bytes", args.size);
    for start in [Some(address), has(USERPTR).then_some(args.mmap_offset)].into_iter().flatten() {
        let is_taken = start != 0 && machine.host.svm.overlaps(start..start.saturating_add(size));
        require!(!is_taken, EADDRINUSE, "{start:#x} overlaps a range of shared virtual memory");
    }
    let is_public_vram = has(VRAM) && has(KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC);
    let small_bar = device_by_id(machine, args.gpu_id)?.node.small_bar;
    require!(!(is_public_vram && small_bar), EINVAL, "VRAM cannot be host-visible on a small BAR");
    let mut process = lock(&machine.process);
    let device = process.bind(machine, args.gpu_id, Errno::ENODEV)?;
    if has(KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM) {
        return not_modelled("doubly mapped AQL rings, which only GFX7 and GFX8 need");
    }
    let io =
        has(DOORBELL).then_some(&device.doorbells).or(has(MMIO).then_some(&device.hdp.registers));
    if let Some(pages) = io {
        require!(
            args.size == pages.len,
            EINVAL,
            "this page has {} bytes, not {}",
            pages.len,
            args.size
        );
    }
    let (memory, charge) = if has(VRAM | GTT) {
        device_pages(machine, device, size, has(VRAM))
            .map(|(memory, charge)| (memory, Some(charge)))?
    } else if has(USERPTR) {
        (user_pages(machine, args.mmap_offset, size)?, None)
    } else if let Some(pages) = io {
        (Memory::Pages(pages.clone()), None)
    } else {
        return refuse(Errno::EINVAL, format!("the flags {flags:#x} name no kind of memory"));
    };
    let mmap_offset = FIRST_MMAP_OFFSET + machine.store.reserve(PAGE)?;
    let allocation =
        Arc::new(Allocation { memory, size, gpu: device.node.index, flags, _charge: charge });
    let buffer =
        Buffer { allocation, address, flags, mmap_offset: Some(mmap_offset), mapped_on: 0 };
    args.handle = process.add_buffer(&device.node, buffer);
    process.by_mmap_offset.insert(mmap_offset, args.handle);
    args.mmap_offset = match has(MMIO) {
        true => KFD_MMAP_TYPE_MMIO | u64::from(args.gpu_id) << KFD_MMAP_GPU_ID_SHIFT,
        false => mmap_offset,
    };
    Ok(())
}

pub(super) fn free(machine: &Machine, args: &mut kfd_ioctl_free_memory_of_gpu_args) -> Outcome {
    let mut process = lock(&machine.process);
    require!(process.event_page != Some(args.handle), EPERM, "the event page cannot be freed");
    let &mut Buffer { mapped_on, mmap_offset, address, ref allocation, .. } =
        process.buffer(machine, args.handle, Errno::EINVAL)?;
    require!(mapped_on == 0, EBUSY, "the buffer at {address:#x} is still mapped on a GPU");
    let range = address..address.saturating_add(allocation.size);
    machine.reports.sources.forget(&range);
    write(&machine.gpus.checker.allocations).forget(range);
    mmap_offset.and_then(|offset| process.by_mmap_offset.remove(&offset));
    let gpu = device_by_id(machine, (args.handle >> 32) as u32)?.node.index;
    process.devices[gpu].buffers.remove(args.handle as u32);
    Ok(())
}

/// Whether `node`'s L2 keeps the memory without hearing of others' writes (`gmc_v*_get_vm_pte`).
fn is_cached(node: &Node, allocation: &Allocation) -> bool {
    let has = |flag: u32| allocation.flags & flag != 0;
    let domain = allocation.memory.domain();
    let coherent_everywhere = has(KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT);
    match node.chip.gc {
        _ if has(KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED) || matches!(domain, Domain::Io(_)) => false,
        (12, ..) => true,
        (9, 4, 3..) if domain == Domain::System && !node.apu => false,
        _ if node.chip.has_xccs() => !coherent_everywhere,
        _ => !coherent_everywhere && !has(KFD_IOC_ALLOC_MEM_FLAGS_COHERENT),
    }
}

/// `kfd_mem_attach` and `amdgpu_vm_bo_map`.
fn map_on(machine: &Machine, device: &Device, handle: u64, buffer: &mut Buffer) -> Outcome {
    let (node, allocation) = (&device.node, &buffer.allocation);
    if buffer.mapped_on & 1 << node.index != 0 {
        return Ok(());
    }
    let (start, end) = (buffer.address, buffer.address.saturating_add(allocation.size));
    require!(start != 0, EINVAL, "the buffer was allocated without an address");
    require!(start % PAGE == 0, EINVAL, "the address {start:#x} is not page-aligned");
    require!(end <= PAGE_TABLE_END, EINVAL, "the address {start:#x} is beyond the page table");
    let across_pcie = match allocation.memory.domain() {
        Domain::System => !node.apu,
        domain @ (Domain::Vram(owner) | Domain::Io(owner)) => {
            let owner = &machine.gpus.devices[owner].node;
            // Registers and doorbells are reached over PCIe even within a hive.
            let is_linked = matches!(domain, Domain::Vram(_)) && owner.shares_hive(node);
            let across_pcie = owner.index != node.index && !is_linked;
            require!(
                !(across_pcie && owner.small_bar),
                EINVAL,
                "GPU {} cannot reach through its peer's small BAR",
                node.gpu_id
            );
            across_pcie
        }
    };
    if let Some(other) = device.page_table.overlap(start..end) {
        let (from, to) = (other.start, other.end);
        return refuse(
            Errno::EINVAL,
            format!("{start:#x}..{end:#x} overlaps the buffer at {from:#x}..{to:#x}"),
        );
    }
    device.page_table.insert(Mapping {
        start,
        end,
        memory: allocation.memory.clone(),
        handle: Some(handle),
        writable: buffer.flags & KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE != 0,
        executable: buffer.flags & KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE != 0,
        cached: is_cached(node, allocation),
        across_pcie,
    });
    buffer.mapped_on |= 1 << node.index;
    Ok(())
}

/// The GPU ids of a map or unmap call that are still to be done.
fn remaining_ids(array: u64, count: u32, done: u32) -> Outcome<Vec<u32>> {
    require!(count != 0, EINVAL, "the list of GPUs is empty");
    require!(done <= count, EINVAL, "n_success is {done}, but the list has {count} GPUs");
    require!(count <= MAX_DEVICE_IDS, ENOMEM, "a list of {count} GPUs is too long");
    Ok(user::get_array(array, count as usize)?.split_off(done as usize))
}

pub(super) fn map(machine: &Machine, args: &mut kfd_ioctl_map_memory_to_gpu_args) -> Outcome {
    let ids = remaining_ids(args.device_ids_array_ptr, args.n_devices, args.n_success)?;
    let mut process = lock(&machine.process);
    process.bind(machine, (args.handle >> 32) as u32, Errno::ENODEV)?;
    process.buffer(machine, args.handle, Errno::ENOMEM)?;
    for id in ids {
        let device = process.bind(machine, id, Errno::ENODEV)?;
        map_on(machine, device, args.handle, process.buffer(machine, args.handle, Errno::ENOMEM)?)?;
        args.n_success += 1;
    }
    Ok(())
}

pub(super) fn unmap(machine: &Machine, args: &mut kfd_ioctl_unmap_memory_from_gpu_args) -> Outcome {
    let ids = remaining_ids(args.device_ids_array_ptr, args.n_devices, args.n_success)?;
    let mut process = lock(&machine.process);
    process.buffer(machine, args.handle, Errno::ENOMEM)?;
    for id in ids {
        let device = device_by_id(machine, id)?;
        let gpu = device.node.index;
        let holder = process.queue_holding(gpu, args.handle);
        let saver = process.queue_overflowing_into(gpu, args.handle);
        let buffer = process.buffer(machine, args.handle, Errno::ENOMEM)?;
        let address = buffer.address;
        require!(
            buffer.mapped_on & 1 << gpu != 0,
            EINVAL,
            "the buffer at {address:#x} is not mapped on GPU {id}"
        );
        if let Some(queue) = holder {
            return refuse(
                Errno::EBUSY,
                format!("queue {queue} still uses the buffer at {address:#x}"),
            );
        }
        buffer.mapped_on &= !(1 << gpu);
        device.page_table.remove(address);
        machine.gpus.unmappings.fetch_add(1, SeqCst);
        if let Some(queue) = saver {
            let message =
                "the end of a live queue's save area was unmapped; destroy the queue first";
            let mut report = Report::new(Cause::UnfitQueueBuffer, message).at_address(address);
            report.queue = Some(queue);
            machine.gpus.raise(device, report);
        }
        args.n_success += 1;
    }
    Ok(())
}

pub(super) fn available(
    machine: &Machine,
    args: &mut kfd_ioctl_get_available_memory_args,
) -> Outcome {
    let device = device_by_id(machine, args.gpu_id)?;
    let unit = if device.node.apu { PAGE } else { VRAM_AVAILABILITY_ALIGN };
    args.available = device.vram.free() / unit * unit;
    Ok(())
}

pub(super) fn export(machine: &Machine, args: &mut kfd_ioctl_export_dmabuf_args) -> Outcome {
    let allocation =
        lock(&machine.process).buffer(machine, args.handle, Errno::EINVAL)?.allocation.clone();
    require!(allocation.memory.pages().is_some(), EPERM, "a user pointer cannot be exported");
    machine.files.sweep();
    let size = allocation.size;
    let raw = machine.files.open(File::DmaBuf(allocation), b"")?;
    // SAFETY: the descriptor is new, and nobody else knows of it yet.
    let fd = unsafe { BorrowedFd::borrow_raw(raw) };
    let inherit = args.flags & libc::O_CLOEXEC as u32 == 0;
    let flags = if inherit { rustix::io::FdFlags::empty() } else { rustix::io::FdFlags::CLOEXEC };
    // Seeking to the end is how clients learn a dma-buf's size.
    if let Err(error) =
        rustix::fs::ftruncate(fd, size).and_then(|()| rustix::io::fcntl_setfd(fd, flags))
    {
        // SAFETY: as above.
        machine.files.close(raw, || unsafe { rustix::io::close(raw) });
        return Err(errno(error).into());
    }
    args.dmabuf_fd = raw as u32;
    Ok(())
}

fn dma_buf(machine: &Machine, fd: u32) -> Outcome<Arc<Allocation>> {
    match machine.files.find(fd as i32) {
        Some((_, File::DmaBuf(allocation))) if allocation.flags & (VRAM | GTT) != 0 => {
            Ok(allocation)
        }
        _ if !super::files::is_open(fd as i32) => {
            refuse(Errno::EBADF, format!("descriptor {fd} is not open"))
        }
        _ => refuse(
            Errno::EINVAL,
            format!("descriptor {fd} is not a dma-buf of this machine's VRAM or GTT"),
        ),
    }
}

pub(super) fn describe(machine: &Machine, args: &mut kfd_ioctl_get_dmabuf_info_args) -> Outcome {
    let allocation = dma_buf(machine, args.dmabuf_fd)?;
    args.size = allocation.size;
    args.metadata_size = 0;
    args.gpu_id = machine.gpus.devices[allocation.gpu].node.gpu_id;
    args.flags = match allocation.memory.domain() {
        Domain::Vram(_) => VRAM | allocation.flags & KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC,
        _ => GTT,
    };
    Ok(())
}

pub(super) fn import(machine: &Machine, args: &mut kfd_ioctl_import_dmabuf_args) -> Outcome {
    let mut process = lock(&machine.process);
    let device = process.bind(machine, args.gpu_id, Errno::ENODEV)?;
    let buffer = Buffer {
        allocation: dma_buf(machine, args.dmabuf_fd)?,
        address: args.va_addr,
        flags: KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE,
        mmap_offset: None,
        mapped_on: 0,
    };
    args.handle = process.add_buffer(&device.node, buffer);
    Ok(())
}
