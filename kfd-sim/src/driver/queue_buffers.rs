//! What a new queue's buffers must be (`kfd_queue_acquire_buffers`), and what they had better be.

use std::ops::Range;
use std::sync::Arc;

use kfd_abi::ioctl::kfd_ioctl_create_queue_args;
use kfd_hal::Errno;

use super::machine::Machine;
use super::{Outcome, Process, refuse, require};
use crate::Driver;
use crate::gpu::Device;
use crate::memory::{Domain, Mapping, PAGE};

const EOP_BYTES: u64 = 4096;

/// What a queue keeps from being unmapped.
#[derive(Debug, Default)]
pub(super) struct Held {
    pub(super) ring: Option<u64>,
    /// The handles of the other buffers.
    pub(super) others: Vec<u64>,
    pub(super) svm: Option<Range<u64>>,
    /// The buffer behind a save area that is too short. The driver does not hold it.
    pub(super) overflow: Option<u64>,
}

impl Held {
    pub(super) fn holds(&self, handle: u64) -> bool {
        self.ring == Some(handle) || self.others.contains(&handle)
    }
}

/// `kfd_queue_buffer_get`: `address` is in the first page of a buffer of `size` bytes.
pub(super) fn whole_buffer(
    device: &Device,
    what: &str,
    address: u64,
    size: u64,
) -> Outcome<Arc<Mapping>> {
    let Some(mapping) = device.page_table.find(address) else {
        return refuse(
            Errno::EINVAL,
            format!("the {what} at {address:#x} is not mapped on this GPU"),
        );
    };
    let (start, len, wanted) = (mapping.start, mapping.end - mapping.start, size / PAGE * PAGE);
    require!(
        address - start < PAGE && (wanted == 0 || wanted == len),
        EINVAL,
        "the {what} at {address:#x} must be a whole buffer of {:#x} bytes, but is in one of {len:#x} at {start:#x}",
        wanted.max(PAGE)
    );
    Ok(mapping)
}

/// MES reads the write pointer through the kernel's own address space (`init_user_queue`).
fn check_pinnable(
    machine: &Machine,
    process: &mut Process,
    device: &Device,
    address: u64,
) -> Outcome {
    let mapping = whole_buffer(device, "write pointer", address, PAGE)?;
    let allocation =
        &process.buffer(machine, mapping.handle.unwrap_or(0), Errno::EINVAL)?.allocation;
    require!(
        allocation.gpu == device.node.index,
        EINVAL,
        "the write pointer was allocated for another GPU"
    );
    require!(
        allocation.memory.pages().is_some(),
        EPERM,
        "the write pointer cannot be a user pointer"
    );
    require!(
        allocation.memory.domain() == Domain::System,
        EINVAL,
        "the write pointer must be in GTT"
    );
    Ok(())
}

fn save_area_bytes(device: &Device, context: u32, debugger: u32) -> u64 {
    ((u64::from(context) + u64::from(debugger)) * u64::from(device.node.xccs))
        .next_multiple_of(PAGE)
}

fn check_compute(
    machine: &Machine,
    device: &Device,
    args: &kfd_ioctl_create_queue_args,
    held: &mut Held,
) -> Outcome {
    let driver = machine.options().driver;
    let is_exact = driver == Driver::Linux6_12;
    let suits = |given: u64, needed: u64| given == needed || (given > needed && !is_exact);
    if args.eop_buffer_address != 0 {
        let size = u64::from(args.eop_buffer_size as u32);
        require!(
            suits(size, EOP_BYTES),
            EINVAL,
            "the EOP buffer has {size:#x} bytes, and needs {EOP_BYTES:#x}"
        );
        let size = size.next_multiple_of(PAGE);
        held.others
            .extend(whole_buffer(device, "EOP buffer", args.eop_buffer_address, size)?.handle);
    }
    let needed = device.node.save_area(driver);
    let (stack, context) = (args.ctl_stack_size, args.ctx_save_restore_size);
    require!(
        stack == needed.control_stack,
        EINVAL,
        "ctl_stack_size is {stack:#x}, and must be {:#x}",
        needed.control_stack
    );
    let is_enough = suits(context.into(), needed.context.into());
    require!(
        is_enough,
        EINVAL,
        "ctx_save_restore_size is {context:#x}, and must be {:#x}",
        needed.context
    );

    let (address, total) =
        (args.ctx_save_restore_address, save_area_bytes(device, context, needed.debugger));
    let range = address / PAGE * PAGE..address / PAGE * PAGE + total;
    match whole_buffer(device, "save area", address, total) {
        Ok(mapping) => held.others.extend(mapping.handle),
        Err(_) if machine.host.svm.is_always_mapped(&device.node, &range) => held.svm = Some(range),
        Err(refusal) => {
            return refuse(Errno::EINVAL, refusal.why + ", nor is it in always-mapped SVM");
        }
    }
    Ok(())
}

pub(super) fn acquire(
    machine: &Machine,
    process: &mut Process,
    device: &Device,
    args: &kfd_ioctl_create_queue_args,
    is_compute: bool,
) -> Outcome<Held> {
    let mut held = Held::default();
    let driver = machine.options().driver;
    if driver >= Driver::Linux6_12 {
        held.others.extend(
            whole_buffer(device, "write pointer", args.write_pointer_address, PAGE)?.handle,
        );
        held.others
            .extend(whole_buffer(device, "read pointer", args.read_pointer_address, PAGE)?.handle);
        let size = u64::from(args.ring_size).next_multiple_of(if driver == Driver::Latest {
            PAGE
        } else {
            1
        });
        held.ring = whole_buffer(device, "ring", args.ring_base_address, size)?.handle;
        if is_compute {
            check_compute(machine, device, args, &mut held)?;
        }
    }
    if device.node.chip.has_mes() {
        check_pinnable(machine, process, device, args.write_pointer_address)?;
    }
    Ok(held)
}

/// What the driver lets pass, but hardware may not: the address and a message.
pub(super) fn doubt(device: &Device, args: &kfd_ioctl_create_queue_args) -> Option<(u64, String)> {
    let (ring, read, write) =
        (args.ring_base_address, args.read_pointer_address, args.write_pointer_address);
    if ring % 256 != 0 {
        return Some((
            ring,
            "the ring is not 256-byte aligned, and hardware drops the low bits".into(),
        ));
    }
    if read.abs_diff(write) < 8 || read % 4 != 0 || write % 8 != 0 {
        return Some((write, "the read and write pointers must be separate, aligned words".into()));
    }
    for (what, address) in [("ring", ring), ("read pointer", read), ("write pointer", write)] {
        if device.page_table.find(address).is_some_and(|mapping| mapping.cached) {
            return Some((
                address,
                format!("L2 may cache the {what}; allocate it COHERENT and UNCACHED"),
            ));
        }
    }
    None
}

/// As [`doubt`], for a save area. Hardware writes all its state there, whatever size the driver
/// accepted: Linux 6.7 checks none, and 6.12 insists on too little for gfx1151.
pub(super) fn doubt_save_area(
    machine: &Machine,
    process: &Process,
    device: &Device,
    args: &kfd_ioctl_create_queue_args,
    held: &mut Held,
) -> Option<(u64, String)> {
    let needed = device.node.save_area(Driver::Latest);
    let (area, total) = (args.ctx_save_restore_address, save_area_bytes(device, needed.context, 0));
    let unfit = |address, problem: &str| {
        let (context, stack) = (needed.context, needed.control_stack);
        let message = format!(
            "the save area needs {context:#x} bytes for each XCC, {stack:#x} of them control stack, but {problem}"
        );
        Some((address, message))
    };
    let believed = device.node.save_area(machine.options().driver);
    if args.ctx_save_restore_size < believed.context || args.ctl_stack_size < needed.control_stack {
        return unfit(area, "the sizes given are smaller");
    }
    let mut address = area;
    while address < area + total {
        let found = machine.gpus.translate(device, address).filter(|mapping| mapping.writable);
        let Some(mapping) = found else {
            return unfit(address, "not all of that is mapped and writable");
        };
        if let Some(handle) = mapping.handle.filter(|_| address != area) {
            // Only a driver that insists on too little excuses a second buffer.
            if believed.context == needed.context {
                return unfit(address, "its buffer is shorter");
            }
            let (gpu, end) = (device.node.index, mapping.end);
            let is_taken = held.holds(handle)
                || process.queue_holding(gpu, handle).is_some()
                || process.queue_overflowing_into(gpu, handle).is_some();
            if is_taken || end < area + total {
                return unfit(address, "other memory follows it; map a buffer for the rest there");
            }
            held.overflow = Some(handle);
        }
        address = mapping.end;
    }
    None
}
