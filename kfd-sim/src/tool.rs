//! The machine as a runtime's memory tool.

use kfd_abi::GpuAddr;
use kfd_hal::{GpuId, MemoryTool, Note};

use crate::sync::write;
use crate::{Cause, Check, Sim};

/// One more block of the runtime's smallest size, so that no buffer starts where another ends.
const GUARD_BYTES: usize = 256;
const QUARANTINE_BYTES: usize = 16 << 20;

impl MemoryTool for Sim {
    fn guard_bytes(&self) -> usize {
        if self.options().checks(Check::All) { GUARD_BYTES } else { 0 }
    }

    fn quarantine_bytes(&self) -> usize {
        if self.options().checks(Check::Memory) { QUARANTINE_BYTES } else { 0 }
    }

    fn note(&self, note: Note) {
        let Ok(machine) = self.machine() else { return };
        let checker = &machine.gpus.checker;
        let Some(range) = write(&checker.allocations).note(note) else { return };
        let mapping =
            machine.gpus.devices.iter().find_map(|device| device.page_table.find(range.start));
        if let Some(mapping) = mapping.filter(|it| range.end <= it.end)
            && let Some(pages) = mapping.memory.pages()
        {
            pages.poison(range.start - mapping.start..range.end - mapping.start);
            checker.unwritten.forget(mapping.physical(range.start)..mapping.physical(range.end));
        }
    }

    fn code_loaded(&self, base: GpuAddr, file: &[u8]) {
        if let Ok(machine) = self.machine() {
            machine.reports.sources.add(base.get(), file);
        }
    }

    fn diagnosis(&self, gpu: GpuId) -> Option<String> {
        let machine = self.machine().ok()?;
        let device = machine.gpus.devices.iter().find(|it| it.node.gpu_id == gpu.0)?;
        let &cause = device.stopped_by.get().filter(|&&cause| cause != Cause::Reset)?;
        let is_it = |it: &crate::Report| it.cause == cause && it.gpu == Some(device.node.index);
        let report = machine.reports.journal.all().into_iter().find(is_it)?;
        Some(format!("The software GPU says: {report}"))
    }
}
