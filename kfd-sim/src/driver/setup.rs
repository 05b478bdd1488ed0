//! The ioctls that a client makes as it starts.

use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::ioctl::*;
use kfd_hal::Errno;
use kfd_sim_isa::TrapHandler;
use rustix::time::{ClockId, clock_gettime};

use super::machine::Machine;
use super::{File, Outcome, device_by_id, refuse, require};
use crate::Driver;
use crate::memory::user;
use crate::sync::lock;

/// The lowest GPU address that a process may use.
pub(super) const FIRST_ADDRESS: u64 = 0x1_0000;

pub(super) fn version(machine: &Machine, args: &mut kfd_ioctl_get_version_args) -> Outcome {
    args.major_version = KFD_IOCTL_MAJOR_VERSION;
    args.minor_version = match machine.options().driver {
        Driver::Linux6_7 => 14,
        Driver::Linux6_12 => 17,
        Driver::Latest => KFD_IOCTL_MINOR_VERSION,
    };
    Ok(())
}

pub(super) fn acquire_vm(machine: &Machine, args: &mut kfd_ioctl_acquire_vm_args) -> Outcome {
    let gpu = device_by_id(machine, args.gpu_id)?.node.index;
    let file = machine.files.find(args.drm_fd as i32);
    let vm = &mut lock(&machine.process).devices[gpu].vm;
    if let Some(acquired) = *vm {
        let is_same = file.is_some_and(|(id, _)| id == acquired);
        require!(is_same, EBUSY, "the process acquired this GPU with another open file");
        return Ok(());
    }
    match file {
        Some((id, File::Render(node))) if node == gpu => *vm = Some(id),
        _ => {
            return refuse(
                Errno::EINVAL,
                "the descriptor is not this process's own open of the GPU's render node",
            );
        }
    }
    Ok(())
}

pub(super) fn set_memory_policy(
    machine: &Machine,
    args: &mut kfd_ioctl_set_memory_policy_args,
) -> Outcome {
    for policy in [args.default_policy, args.alternate_policy] {
        let is_known =
            matches!(policy, KFD_IOC_CACHE_POLICY_COHERENT | KFD_IOC_CACHE_POLICY_NONCOHERENT);
        require!(is_known, EINVAL, "there is no cache policy {policy}");
    }
    // From GFX9 on the policies are ignored, but GFX10 needs the call itself.
    let mut process = lock(&machine.process);
    let gpu = process.bind(machine, args.gpu_id, Errno::ESRCH)?.node.index;
    process.devices[gpu].has_memory_policy = true;
    Ok(())
}

pub(super) fn clock_counters(
    machine: &Machine,
    args: &mut kfd_ioctl_get_clock_counters_args,
) -> Outcome {
    let nanoseconds = |clock| {
        let time = clock_gettime(clock);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    args.gpu_clock_counter = device_by_id(machine, args.gpu_id).map_or(0, |_| machine.gpus.clock());
    args.cpu_clock_counter = nanoseconds(ClockId::MonotonicRaw);
    args.system_clock_counter = nanoseconds(ClockId::Boottime);
    args.system_clock_freq = 1_000_000_000;
    Ok(())
}

/// `kfd_init_apertures_v9`.
fn all_apertures(machine: &Machine) -> Vec<kfd_process_device_apertures> {
    let of = |gpu_id| kfd_process_device_apertures {
        lds_base: 1 << 48,
        lds_limit: 1 << 48 | 0xffff_ffff,
        scratch_base: 2 << 48,
        scratch_limit: 2 << 48 | 0xffff_ffff,
        gpuvm_base: FIRST_ADDRESS,
        gpuvm_limit: machine.options().address_end() - 1,
        gpu_id,
        pad: 0,
    };
    machine.visible_devices().map(|device| of(device.node.gpu_id)).collect()
}

pub(super) fn first_apertures(
    machine: &Machine,
    args: &mut kfd_ioctl_get_process_apertures_args,
) -> Outcome {
    for (slot, apertures) in args.process_apertures.iter_mut().zip(all_apertures(machine)) {
        *slot = apertures;
        args.num_of_nodes += 1;
    }
    Ok(())
}

pub(super) fn apertures(
    machine: &Machine,
    args: &mut kfd_ioctl_get_process_apertures_new_args,
) -> Outcome {
    let mut all = all_apertures(machine);
    let (wanted, nodes) = (args.num_of_nodes as usize, machine.gpus.devices.len() + 1);
    if wanted == 0 {
        args.num_of_nodes = all.len() as u32;
        return Ok(());
    }
    let is_allowed = wanted <= nodes || machine.options().driver == Driver::Linux6_7;
    require!(
        is_allowed,
        EINVAL,
        "{wanted} apertures asked for, but the topology has {nodes} nodes"
    );
    all.truncate(wanted);
    args.num_of_nodes = all.len() as u32;
    Ok(user::put(args.kfd_process_device_apertures_ptr, &all[..])?)
}

pub(super) fn set_scratch_backing(
    machine: &Machine,
    args: &mut kfd_ioctl_set_scratch_backing_va_args,
) -> Outcome {
    // Only GFX8 and older use the address.
    lock(&machine.process).bind(machine, args.gpu_id, Errno::ENODEV).map(drop)
}

/// Only GFX8 and older have tiling tables. ROCr asks all the same, for its images.
pub(super) fn tile_config(machine: &Machine, args: &mut kfd_ioctl_get_tile_config_args) -> Outcome {
    const ENTRIES: [u32; 2] = [32, 16];
    device_by_id(machine, args.gpu_id)?;
    (args.gb_addr_config, args.num_banks, args.num_ranks) = (0, 0, 0);
    let tables = [
        (args.tile_config_ptr, &mut args.num_tile_configs),
        (args.macro_tile_config_ptr, &mut args.num_macro_tile_configs),
    ];
    for ((address, count), most) in tables.into_iter().zip(ENTRIES) {
        *count = most.min(*count);
        user::put(address, &vec![0_u32; *count as usize][..])?;
    }
    Ok(())
}

pub(super) fn set_trap_handler(
    machine: &Machine,
    args: &mut kfd_ioctl_set_trap_handler_args,
) -> Outcome {
    let device = lock(&machine.process).bind(machine, args.gpu_id, Errno::ESRCH)?;
    let handler = TrapHandler { code: args.tba_addr, data: args.tma_addr };
    *lock(&device.trap_handler) = (args.tba_addr != 0).then_some(handler);
    Ok(())
}

pub(super) fn set_xnack_mode(
    machine: &Machine,
    args: &mut kfd_ioctl_set_xnack_mode_args,
) -> Outcome {
    require!(!machine.options().lacks_svm, EPERM, "the kernel was built without SVM");
    let process = lock(&machine.process);
    if args.xnack_enabled < 0 {
        args.xnack_enabled = machine.host.xnack.load(SeqCst).into();
        return Ok(());
    }
    require!(
        process.queue_count() == 0,
        EBUSY,
        "the XNACK mode is fixed while the process has queues"
    );
    let enable = args.xnack_enabled > 0;
    for node in machine.visible_devices().map(|device| &device.node) {
        require!(
            !enable || node.chip.allows_xnack(),
            EPERM,
            "{} cannot retry page faults",
            node.target
        );
    }
    machine.host.xnack.store(enable, SeqCst);
    Ok(())
}

pub(super) fn runtime_enable(
    machine: &Machine,
    args: &mut kfd_ioctl_runtime_enable_args,
) -> Outcome {
    let process = lock(&machine.process);
    let enable = args.mode_mask & KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK != 0;
    if enable {
        require!(!machine.host.runtime_enabled.load(SeqCst), EBUSY, "a runtime is already enabled");
        require!(
            process.queue_count() == 0,
            EEXIST,
            "the runtime must be enabled before the first queue"
        );
    }
    machine.host.runtime_enabled.store(enable, SeqCst);
    machine.reports.sources.debugger_list.store(if enable { args.r_debug } else { 0 }, SeqCst);
    Ok(())
}
