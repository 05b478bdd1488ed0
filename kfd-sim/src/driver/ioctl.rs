//! The way into `/dev/kfd`: copying arguments in and out, and choosing the handler.

use std::fmt::Debug;
use std::sync::Arc;

use kfd_abi::ioctl::*;
use kfd_abi::{Ioctl, Request};
use kfd_hal::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::machine::Machine;
use super::{Outcome, buffers, events, not_modelled, queues, refuse, setup, svm};
use crate::Driver;
use crate::memory::user;

/// The direction bits of a request number: the kernel reads, and the kernel writes.
const COPIES_IN: u32 = 1 << 30;
const COPIES_OUT: u32 = 1 << 31;

pub(super) fn ioctl_name(request: u32) -> String {
    let name = kfd_abi::ioctl::name(request).or_else(|| super::drm::name(request));
    name.map_or_else(|| format!("ioctl {request:#x}"), str::to_owned)
}

/// One ioctl in progress.
pub(super) struct Call<'a> {
    pub(super) machine: &'a Machine,
    pub(super) request: u32,
    pub(super) argument: u64,
}

impl Call<'_> {
    /// Runs `handler` as `kfd_ioctl` does: the caller's struct may be shorter or longer than the
    /// driver's, and is copied back even after a failure.
    pub(super) fn run<A>(&self, handler: impl FnOnce(&mut A) -> Outcome) -> Result<(), Errno>
    where
        A: Ioctl + FromBytes + IntoBytes + Immutable + Debug,
    {
        let mut args = A::new_zeroed();
        let size = Request::new(self.request).size().min(size_of::<A>());
        let outcome = (|| {
            if A::REQUEST & COPIES_IN != 0 {
                user::read(self.argument, &mut args.as_mut_bytes()[..size])?;
            }
            let outcome = handler(&mut args);
            if A::REQUEST & COPIES_OUT != 0 {
                user::write(self.argument, &args.as_bytes()[..size])?;
            }
            outcome
        })();
        match &outcome {
            Ok(()) => self.machine.reports.trace(format_args!("{} {args:x?}", A::NAME)),
            Err(refusal) => {
                let super::Refusal { errno, why, .. } = refusal;
                self.machine.reports.trace(format_args!("{} {args:x?} = {errno}: {why}", A::NAME));
            }
        }
        outcome.map_err(|refusal| refusal.report(self.machine, A::NAME))
    }

    /// Ends a call that has no handler.
    pub(super) fn fail(&self, outcome: Outcome) -> Result<(), Errno> {
        let name = ioctl_name(self.request);
        self.machine.reports.trace(format_args!("{name} has no handler"));
        outcome.map_err(|refusal| refusal.report(self.machine, &name))
    }
}

pub(crate) fn kfd_ioctl(machine: &Arc<Machine>, request: u32, argument: u64) -> Result<(), Errno> {
    let call = Call { machine, request, argument };
    let request = Request::new(request);
    // The driver looks at nothing but the number.
    let is = |known: u32| Request::new(known).number() == request.number();
    macro_rules! handlers {
        ($($known:ident => $handler:path,)*) => {
            $(if is($known) {
                return call.run(|args| $handler(machine, args));
            })*
        };
    }
    handlers! {
        AMDKFD_IOC_WAIT_EVENTS => events::wait,
        AMDKFD_IOC_CREATE_EVENT => events::create,
        AMDKFD_IOC_DESTROY_EVENT => events::destroy,
        AMDKFD_IOC_SET_EVENT => events::set,
        AMDKFD_IOC_RESET_EVENT => events::reset,
        AMDKFD_IOC_ALLOC_MEMORY_OF_GPU => buffers::allocate,
        AMDKFD_IOC_FREE_MEMORY_OF_GPU => buffers::free,
        AMDKFD_IOC_MAP_MEMORY_TO_GPU => buffers::map,
        AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU => buffers::unmap,
        AMDKFD_IOC_AVAILABLE_MEMORY => buffers::available,
        AMDKFD_IOC_EXPORT_DMABUF => buffers::export,
        AMDKFD_IOC_IMPORT_DMABUF => buffers::import,
        AMDKFD_IOC_GET_DMABUF_INFO => buffers::describe,
        AMDKFD_IOC_CREATE_QUEUE => queues::create,
        AMDKFD_IOC_DESTROY_QUEUE => queues::destroy,
        AMDKFD_IOC_UPDATE_QUEUE => queues::update,
        AMDKFD_IOC_SET_CU_MASK => queues::set_cu_mask,
        AMDKFD_IOC_ALLOC_QUEUE_GWS => queues::allocate_gws,
        AMDKFD_IOC_GET_VERSION => setup::version,
        AMDKFD_IOC_ACQUIRE_VM => setup::acquire_vm,
        AMDKFD_IOC_SET_MEMORY_POLICY => setup::set_memory_policy,
        AMDKFD_IOC_GET_CLOCK_COUNTERS => setup::clock_counters,
        AMDKFD_IOC_GET_PROCESS_APERTURES => setup::first_apertures,
        AMDKFD_IOC_GET_PROCESS_APERTURES_NEW => setup::apertures,
        AMDKFD_IOC_SET_SCRATCH_BACKING_VA => setup::set_scratch_backing,
        AMDKFD_IOC_GET_TILE_CONFIG => setup::tile_config,
        AMDKFD_IOC_SET_TRAP_HANDLER => setup::set_trap_handler,
        AMDKFD_IOC_SET_XNACK_MODE => setup::set_xnack_mode,
        AMDKFD_IOC_RUNTIME_ENABLE => setup::runtime_enable,
    }
    if is(AMDKFD_IOC_SVM) {
        return call.run(|args| svm::ioctl(machine, args, argument, request.size()));
    }
    let number = |known: u32| Request::new(known).number();
    let is_latest = machine.options().driver == Driver::Latest;
    let last = if is_latest { AMDKFD_IOC_PROFILER } else { AMDKFD_IOC_DBG_TRAP };
    let retired =
        number(AMDKFD_IOC_DBG_REGISTER_DEPRECATED)..=number(AMDKFD_IOC_DBG_WAVE_CONTROL_DEPRECATED);
    call.fail(if retired.contains(&request.number()) {
        refuse(Errno::EPERM, "the old debugger interface is gone")
    } else if (1..=number(last)).contains(&request.number()) {
        not_modelled("debugging, profiling, checkpoints and secondary contexts are left out")
    } else {
        refuse(
            if is_latest { Errno::ENOTTY } else { Errno::EINVAL },
            "the driver has no such ioctl",
        )
    })
}
