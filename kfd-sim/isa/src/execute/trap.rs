//! Into and out of the trap handler.
//!
//! The driver's first-level handler is not run. A wave enters the process's own with the state that
//! `L_FETCH_2ND_TRAP` in the driver's `cwsr_trap_handler_*.asm` leaves, or acts as `L_NO_NEXT_TRAP` does.

use super::{Flow, Unit, not_modelled, raise};
use crate::chip::Generation::Gfx12;
use crate::instruction::Instruction;
use crate::registers::sgpr;
use crate::report::{Cause, Exception};
use crate::wave::State;

/// The bits of TRAPSTS above the arithmetic ones.
pub(super) const MEMORY_VIOLATION: u32 = 1 << 8;
pub(super) const ILLEGAL_INSTRUCTION: u32 = 1 << 11;

/// `s_sethalt` with this bit halts even a privileged wave.
const FATAL_HALT: u8 = 4;
const ABORT: u8 = 2;

impl Unit<'_> {
    pub(super) fn is_privileged(&self) -> bool {
        self.wave.trap.in_handler || self.dispatch.registers.privileged()
    }

    pub(super) fn software_trap(&mut self, at: &Instruction, id: u8) -> Flow {
        if id == ABORT && self.dispatch.chip.needs_priv && self.is_privileged() {
            // LLVM follows it with code that reports the abort and halts.
            self.wave.trap.cause = Some((Some(Exception::Trap(id)), self.origin(at).site(None)));
        } else if self.dispatch.registers.trap_handler.is_some() {
            return Err(raise(Exception::Trap(id), None));
        }
        Ok(())
    }

    pub(super) fn enter_trap(
        &mut self,
        at: &Instruction,
        exception: Exception,
        lane: Option<u32>,
    ) -> Result<(), Cause> {
        if self.wave.trap.in_handler {
            return Err(Cause::ExceptionInHandler(exception));
        }
        self.wave.trap.cause = Some((Some(exception), self.origin(at).site(lane)));
        // Memory and arithmetic exceptions arrive once the wave has moved on.
        let next = at.pc.wrapping_add(4 * u64::from(at.dwords));
        let (status, id, pc) = match exception {
            Exception::Trap(id) => (0, id, at.pc),
            Exception::IllegalInstruction => (ILLEGAL_INSTRUCTION, 0, at.pc),
            Exception::MemoryViolation(_) => (MEMORY_VIOLATION, 0, next),
            Exception::Arithmetic(_) => (0, 0, next),
        };
        self.wave.trap.status |= status;
        let Some(handler) = self.dispatch.registers.trap_handler else {
            self.wave.state = State::Halted;
            return Ok(());
        };
        self.wave.trap.in_handler = true;
        let (saved_status, id) = match self.dispatch.chip.generation {
            Gfx12 => (self.private_state(), u64::from(id & 15) << 60),
            _ => (self.status(), u64::from(id) << 48),
        };
        // No debugger is attached, and there is no replay state to save.
        let flags = sgpr::TTMP + if self.dispatch.chip.scope_bits { 13 } else { 11 };
        let wave = &mut *self.wave;
        wave.set_scalar(flags, false, (wave.sgpr(flags) & 0x7f_ffff).into());
        wave.set_scalar(sgpr::TTMP, true, pc & 0xffff_ffff_ffff | id);
        wave.set_scalar(sgpr::TTMP + 2, true, handler.code);
        wave.set_scalar(sgpr::TTMP + 12, false, saved_status.into());
        wave.set_scalar(sgpr::TTMP + 14, true, handler.data);
        wave.set_scc(true);
        wave.pc = handler.code & !3;
        Ok(())
    }

    pub(super) fn leave_trap(&mut self, target: u64) -> Flow {
        if !self.is_privileged() {
            return Err(not_modelled("s_rfe outside a trap handler"));
        }
        let wave = &mut *self.wave;
        (wave.pc, wave.trap.in_handler) = (((target << 16) as i64 >> 16) as u64 & !3, false);
        if wave.trap.halt {
            wave.state = State::Halted;
        } else {
            wave.trap.cause = None;
        }
        Ok(())
    }

    pub(super) fn set_halt(&mut self, at: &Instruction, bits: u8) {
        let site = self.origin(at).site(None);
        let trap = &mut self.wave.trap;
        trap.halt = bits & 1 != 0;
        if trap.halt && (!trap.in_handler || bits & FATAL_HALT != 0) {
            trap.cause.get_or_insert((None, site));
            self.wave.state = State::Halted;
        }
    }
}
