//! The model as the memory tool of a program that uses our own runtime.

use kfd_abi::GpuAddr;
use kfd_hal::__private::ToolTable;
use kfd_hal::{GpuId, MemoryTool, Note};

use crate::inside::Inside;
use crate::model;

/// The runtime asks only after it has opened the driver, and so started the model.
fn with_tool<T: Default>(call: impl FnOnce(&dyn MemoryTool) -> T) -> T {
    let _inside = Inside::enter();
    model::running().map(|model| call(&*model.sim)).unwrap_or_default()
}

extern "C" fn guard_bytes() -> usize {
    with_tool(|tool| tool.guard_bytes())
}

extern "C" fn quarantine_bytes() -> usize {
    with_tool(|tool| tool.quarantine_bytes())
}

extern "C" fn note(note: &Note) {
    with_tool(|tool| tool.note(*note));
}

unsafe extern "C" fn code_loaded(base: u64, file: *const u8, len: usize) {
    // SAFETY: the caller lends that many bytes.
    let file = unsafe { std::slice::from_raw_parts(file, len) };
    with_tool(|tool| tool.code_loaded(GpuAddr::new(base), file));
}

unsafe extern "C" fn diagnosis(gpu: u32, text: *mut u8, room: usize) -> usize {
    let found = with_tool(|tool| tool.diagnosis(GpuId(gpu))).unwrap_or_default();
    let len = found.len().min(room);
    // SAFETY: the caller lends `room` bytes.
    unsafe { text.copy_from(found.as_ptr(), len) };
    len
}

/// [`ToolTable::SYMBOL`].
#[unsafe(export_name = "kfd_memory_tool_1")]
static TABLE: ToolTable = ToolTable { guard_bytes, quarantine_bytes, note, code_loaded, diagnosis };
