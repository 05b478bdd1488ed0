//! The part of the driver that answers the GPUs: interrupts, faults and queue exceptions.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::ioctl::{kfd_context_save_area_header, kfd_memory_exception_failure};

use super::{CpuMappings, Events, Svm};
use crate::config::Config;
use crate::gpu::{Host, Queue};
use crate::memory::{Mapping, user};
use crate::node::Node;
use crate::reports::Reports;
use crate::sync::lock;

/// It is outside the driver's big lock, which no GPU thread may take.
pub(crate) struct Handlers {
    pub(super) config: Arc<Config>,
    reports: Arc<Reports>,
    pub(crate) events: Events,
    pub(crate) svm: Svm,
    pub(crate) cpu_mappings: CpuMappings,
    pub(crate) runtime_enabled: AtomicBool,
    pub(crate) xnack: AtomicBool,
    pub(crate) drops_interrupts: AtomicBool,
}

impl Handlers {
    pub(crate) fn new(config: Arc<Config>, reports: Arc<Reports>) -> Arc<Self> {
        let xnack = config.nodes.iter().all(|node| node.hidden || node.chip.retries_faults());
        Arc::new(Self {
            config,
            reports,
            events: Events::default(),
            svm: Svm::default(),
            cpu_mappings: CpuMappings::default(),
            runtime_enabled: false.into(),
            xnack: xnack.into(),
            drops_interrupts: false.into(),
        })
    }
}

impl Host for Handlers {
    fn interrupt(&self, event_id: u32) {
        lock(&self.reports.statistics).interrupts += 1;
        let dropped = self.drops_interrupts.load(SeqCst);
        let fate = if dropped { ", dropped" } else { "" };
        self.reports.trace(format_args!("interrupt for event {event_id}{fate}"));
        if !dropped {
            self.events.interrupt(event_id);
        }
    }

    fn fault(&self, node: &Node, page: u64, failure: kfd_memory_exception_failure) {
        self.events.memory_fault(node.gpu_id, page, failure);
    }

    /// It goes through the header of the queue's save area (`send_exception_work_handler`).
    fn exception(&self, queue: &Queue, causes: u64) -> bool {
        type Header = kfd_context_save_area_header;
        self.reports.trace(format_args!("queue {}: exception {causes:#x}", queue.id));
        let deliver = || {
            let field = |offset: usize| queue.save_area.wrapping_add(offset as u64);
            let word: u64 = user::get(field(offset_of!(Header, err_payload_addr))).ok()?;
            let event: u32 = user::get(field(offset_of!(Header, err_event_id))).ok()?;
            user::put(word, &(user::get::<u64>(word).ok()? | causes)).ok()?;
            self.events.set(event).ok()
        };
        self.runtime_enabled.load(SeqCst) && deliver().is_some()
    }

    fn reset(&self, node: &Node) {
        self.events.reset(node.gpu_id);
    }

    fn translate(&self, node: &Node, address: u64) -> Option<Arc<Mapping>> {
        self.svm.translate(self, node, address)
    }
}
