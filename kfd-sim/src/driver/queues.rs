//! Creating, changing and destroying queues.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use kfd_abi::ioctl::*;
use kfd_abi::mmap::{KFD_MMAP_GPU_ID_SHIFT, KFD_MMAP_TYPE_DOORBELL};
use kfd_hal::Errno;

use super::machine::Machine;
use super::queue_buffers::{self, Held};
use super::sdma_slots::{self, Slot};
use super::{Outcome, Process, refuse, require};
use crate::config::LAST_ADDRESS;
use crate::gpu::{Device, Queue, QueueKind, QueueSetup};
use crate::memory::user;
use crate::sync::lock;
use crate::{Cause, Driver, Report};

/// Compute queues take doorbells from 0, and SDMA queues theirs from here.
const FIRST_SDMA_DOORBELL: u32 = 0x100;

/// The driver ignores the bits of a mask beyond these.
const MAX_CU_MASK_BITS: u32 = 1024;

#[derive(Debug)]
pub(super) struct QueueRecord {
    queue: Arc<Queue>,
    held: Held,
    /// `None` for a compute queue.
    sdma_slot: Option<Slot>,
}

impl Process {
    fn queues_on(&self, gpu: usize) -> impl Iterator<Item = &QueueRecord> {
        self.queues.objects.values().filter(move |record| record.queue.gpu == gpu)
    }

    /// The queue that keeps the buffer `handle` mapped on `gpu`.
    pub(super) fn queue_holding(&self, gpu: usize, handle: u64) -> Option<u32> {
        self.queues_on(gpu).find(|record| record.held.holds(handle)).map(|record| record.queue.id)
    }

    /// The queue whose save area runs on into the buffer `handle`, unknown to the driver.
    pub(super) fn queue_overflowing_into(&self, gpu: usize, handle: u64) -> Option<u32> {
        let found = self.queues_on(gpu).find(|record| record.held.overflow == Some(handle));
        found.map(|record| record.queue.id)
    }

    pub(crate) fn gws_queue_count(&self) -> usize {
        let records = self.queues.objects.values();
        records.filter(|record| lock(&record.queue.wave_sync).is_some()).count()
    }

    /// Each change to a GPU's queues gives its scheduler the process's state anew (`pm_map_process`).
    fn reschedule(&self, device: &Device) {
        device.has_memory_policy.store(self.devices[device.node.index].has_memory_policy, SeqCst);
    }

    fn queue(&mut self, id: u32, missing: Errno) -> Outcome<&mut QueueRecord> {
        match self.queues.objects.get_mut(&id) {
            Some(record) => Ok(record),
            None => refuse(missing, format!("no queue has the id {id}")),
        }
    }

    fn pick_sdma_slot(&self, device: &Device, args: &kfd_ioctl_create_queue_args) -> Outcome<Slot> {
        let records = self.queues_on(device.node.index);
        let ours: Vec<_> = records.filter_map(|record| record.sdma_slot).collect();
        sdma_slots::pick(&device.node, args, &ours, device.foreign_sdma_queues.load(Relaxed))
    }
}

/// The checks that creating and updating share. Raises a small `size` to the least there is.
fn check_ring(percentage: u32, priority: u32, ring: u64, size: &mut u32) -> Outcome {
    let share = percentage & 0xff;
    require!(share <= KFD_MAX_QUEUE_PERCENTAGE, EINVAL, "a queue cannot have {share} percent");
    require!(
        priority <= KFD_MAX_QUEUE_PRIORITY,
        EINVAL,
        "priority {priority} is above {KFD_MAX_QUEUE_PRIORITY}"
    );
    require!(ring <= LAST_ADDRESS, EFAULT, "the ring's address {ring:#x} is not a user address");
    require!(
        *size == 0 || size.is_power_of_two(),
        EINVAL,
        "the ring's size {size} is not a power of two"
    );
    *size = KFD_MIN_QUEUE_RING_SIZE.max(*size);
    Ok(())
}

/// Bits 15:8 of the percentage choose a PM4 queue's XCC, and the driver does not check them.
fn choose_xcc(machine: &Machine, queue: &Queue, percentage: u32) {
    let device = &machine.gpus.devices[queue.gpu];
    let (xcc, xccs) = (percentage >> 8 & 0xff, device.node.xccs);
    queue.confine_to((xcc % xccs) as usize);
    if device.node.chip.has_xccs() && xcc >= xccs {
        let message = format!("the queue is for XCC {xcc}, but the GPU has {xccs}");
        machine.gpus.raise(device, Report::new(Cause::UnfitQueueBuffer, message));
    }
}

/// `kfd_ioctl_create_queue` and `pqm_create_queue`.
pub(super) fn create(machine: &Arc<Machine>, args: &mut kfd_ioctl_create_queue_args) -> Outcome {
    let driver = machine.options().driver;
    check_ring(
        args.queue_percentage,
        args.queue_priority,
        args.ring_base_address,
        &mut args.ring_size,
    )?;
    let metadata = args.metadata_ring_size;
    let is_valid = driver < Driver::Latest || metadata == 0 || metadata.is_power_of_two();
    require!(is_valid, EINVAL, "the metadata ring's size {metadata} is not a power of two");
    let pointers = [args.read_pointer_address, args.write_pointer_address];
    for address in
        pointers.into_iter().chain([args.eop_buffer_address, args.ctx_save_restore_address])
    {
        require!(address <= LAST_ADDRESS, EFAULT, "{address:#x} is not a user address");
    }
    let is_compute = match args.queue_type {
        KFD_IOC_QUEUE_TYPE_COMPUTE | KFD_IOC_QUEUE_TYPE_COMPUTE_AQL => true,
        KFD_IOC_QUEUE_TYPE_SDMA | KFD_IOC_QUEUE_TYPE_SDMA_XGMI => false,
        KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID if driver >= Driver::Linux6_12 => false,
        other => return refuse(Errno::ENOTSUPP, format!("there is no queue type {other}")),
    };

    let mut process = lock(&machine.process);
    let device = process.bind(machine, args.gpu_id, Errno::ESRCH)?;
    let gpu = device.node.index;
    let mut held = queue_buffers::acquire(machine, &mut process, device, args, is_compute)?;
    let most = if device.node.chip.has_xccs() { 255 } else { 127 };
    require!(
        process.queues_on(gpu).count() < most,
        ENOSPC,
        "a process has at most {most} queues on this GPU"
    );
    let sdma_slot = (!is_compute).then(|| process.pick_sdma_slot(device, args)).transpose()?;
    let mut doorbell = if is_compute { 0 } else { FIRST_SDMA_DOORBELL };
    while process.queues_on(gpu).any(|record| record.queue.doorbell == doorbell) {
        doorbell += 1;
    }

    let id = process.queues.next();
    let kind = match sdma_slot {
        Some(slot) => QueueKind::Sdma { engine: slot.engine },
        None if args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL => QueueKind::Aql,
        None => QueueKind::Pm4,
    };
    let queue = Queue::new(&machine.gpus, device, &QueueSetup { id, doorbell, kind, args });
    if kind == QueueKind::Pm4 {
        choose_xcc(machine, &queue, args.queue_percentage);
    }
    process.reschedule(device);
    machine.gpus.scheduler.add(&machine.gpus, queue.clone())?;
    if let Some(range) = &held.svm {
        machine.host.svm.count_queue(range, 1);
    }
    let doubt = queue_buffers::doubt(device, args).or_else(|| {
        is_compute
            .then(|| queue_buffers::doubt_save_area(machine, &process, device, args, &mut held))?
    });
    process.queues.add(QueueRecord { queue, held, sdma_slot });
    if let Some((address, message)) = doubt {
        let mut report = Report::new(Cause::UnfitQueueBuffer, message).at_address(address);
        report.queue = Some(id);
        machine.gpus.raise(device, report);
    }
    args.queue_id = id;
    args.doorbell_offset = KFD_MMAP_TYPE_DOORBELL
        | u64::from(args.gpu_id) << KFD_MMAP_GPU_ID_SHIFT
        | u64::from(doorbell * 8);
    Ok(())
}

/// Pending work is discarded.
pub(super) fn destroy(machine: &Machine, args: &mut kfd_ioctl_destroy_queue_args) -> Outcome {
    let mut process = lock(&machine.process);
    let record = process.queue(args.queue_id, Errno::EINVAL)?;
    machine.gpus.scheduler.remove(&machine.gpus, &record.queue);
    if let Some(range) = &record.held.svm {
        machine.host.svm.count_queue(range, -1);
    }
    let device = &machine.gpus.devices[record.queue.gpu];
    process.queues.remove(args.queue_id);
    process.reschedule(device);
    Ok(())
}

/// `pqm_update_queue_properties`.
pub(super) fn update(machine: &Machine, args: &mut kfd_ioctl_update_queue_args) -> Outcome {
    let ring = args.ring_base_address;
    check_ring(args.queue_percentage, args.queue_priority, ring, &mut args.ring_size)?;
    let mut process = lock(&machine.process);
    let record = process.queue(args.queue_id, Errno::EFAULT)?;
    let device = &machine.gpus.devices[record.queue.gpu];
    if ring != 0 && machine.options().driver >= Driver::Linux6_12 {
        let found = queue_buffers::whole_buffer(device, "ring", ring, args.ring_size.into());
        record.held.ring = found.or_else(|refusal| refuse(Errno::EFAULT, refusal.why))?.handle;
    }
    if record.sdma_slot.is_none() && !record.queue.is_aql() {
        choose_xcc(machine, &record.queue, args.queue_percentage);
    }
    let is_paused = record.queue.update(ring, args.ring_size, args.queue_percentage);
    machine.gpus.scheduler.set_paused(&machine.gpus, &record.queue, is_paused);
    process.reschedule(device);
    Ok(())
}

/// `kfd_ioctl_set_cu_mask` and `pqm_update_mqd`.
pub(super) fn set_cu_mask(machine: &Machine, args: &mut kfd_ioctl_set_cu_mask_args) -> Outcome {
    let bits = args.num_cu_mask;
    require!(
        bits != 0 && bits.is_multiple_of(32),
        EINVAL,
        "a mask of {bits} bits is not a whole number of words"
    );
    let words: Vec<u32> =
        user::get_array(args.cu_mask_ptr, bits.min(MAX_CU_MASK_BITS) as usize / 32)?;
    let mut process = lock(&machine.process);
    let queue = &process.queue(args.queue_id, Errno::EFAULT)?.queue;
    let node = &machine.gpus.devices[queue.gpu].node;
    let is_paired = words.iter().all(|word| (word ^ word >> 1) & 0x5555_5555 == 0);
    require!(
        is_paired || node.chip.is_gfx9(),
        EINVAL,
        "from GFX10 on, compute units are enabled in aligned pairs"
    );
    let is_set =
        |bit: &u32| words.get(*bit as usize / 32).is_some_and(|word| word >> (bit % 32) & 1 != 0);
    // The bits go round the XCCs (`mqd_symmetrically_map_cu_mask`).
    for (xcc, units) in (0..).zip(&queue.compute_units) {
        let bits = (0..node.chip.compute_units).map(|unit| unit * node.xccs + xcc);
        units.store(bits.filter(|bit| xcc < node.xccs && is_set(bit)).count() as u32, SeqCst);
    }
    Ok(())
}

/// `pqm_set_gws`.
pub(super) fn allocate_gws(
    machine: &Machine,
    args: &mut kfd_ioctl_alloc_queue_gws_args,
) -> Outcome {
    let mut process = lock(&machine.process);
    let queue = process.queue(args.queue_id, Errno::EINVAL)?.queue.clone();
    require!(
        machine.gpus.devices[queue.gpu].node.chip.has_gws(),
        ENODEV,
        "this GPU has no global wave sync"
    );
    let is_taken =
        process.queues_on(queue.gpu).any(|record| lock(&record.queue.wave_sync).is_some());
    let wanted = args.num_gws != 0;
    require!(
        !(wanted && is_taken),
        EBUSY,
        "one of the process's queues already has the global wave sync"
    );
    require!(wanted || is_taken, EINVAL, "the process has no global wave sync to give back");
    *lock(&queue.wave_sync) = wanted.then(Default::default);
    args.first_gws = 0;
    Ok(())
}
