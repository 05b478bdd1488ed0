//! Our trap handlers' machine code, and the table in which they record faults.
//!
//! The source is `kernels/trap/handler.S`.

use kfd_abi::__private::TrapHandler;
use kfd_abi::Target;

/// Bytes to map, executable, for a handler at their start. The GPU prefetches past its end.
pub(crate) const CODE_BYTES: usize = 4096;

/// Bytes of the handler's data: zeroed, uncached and host-visible, with a record for each
/// doorbell id.
pub(crate) const TABLE_BYTES: usize = 1024 * RECORD_BYTES;

/// Bytes of one record. A wave writes it whole before it interrupts, and the last wave wins.
pub(crate) const RECORD_BYTES: usize = 16;

/// Where a record has its `u64` pc: that of the `s_trap`, or at or a little past the instruction
/// that raised an exception.
///
/// It stays 0 if no handler ran (GFX11.0 code reports an abort by itself), or the wave had
/// already given up the vector registers that the store needs.
pub(crate) const RECORD_PC: usize = 0;

/// Where a record has its `u32` trap id: the operand of `s_trap`, or 0 for an exception.
pub(crate) const RECORD_TRAP_ID: usize = 8;

/// The handler for `target`; empty if that is not supported.
pub(crate) fn handler(target: Target) -> &'static [u8] {
    match target.properties().map(|properties| properties.trap_handler) {
        Ok(TrapHandler::Gfx9) => include_bytes!("../generated/trap-gfx9-generic.bin"),
        Ok(TrapHandler::Gfx942) => include_bytes!("../generated/trap-gfx9-4-generic.bin"),
        Ok(TrapHandler::Gfx10) => include_bytes!("../generated/trap-gfx10-1-generic.bin"),
        Ok(TrapHandler::Gfx10_3) => include_bytes!("../generated/trap-gfx10-3-generic.bin"),
        Ok(TrapHandler::Gfx11) => include_bytes!("../generated/trap-gfx11-generic.bin"),
        Ok(TrapHandler::Gfx12) => include_bytes!("../generated/trap-gfx12-generic.bin"),
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_supported_gpu_has_a_handler_with_room_for_prefetch() {
        // LLVM pads code by 16 cache lines for gfx90a, and by less for all others.
        const PREFETCH_BYTES: usize = 1024;
        for &target in Target::PROCESSORS {
            let len = handler(target).len();
            assert!((1..=CODE_BYTES - PREFETCH_BYTES).contains(&len), "{target}: {len} bytes");
        }
    }
}
