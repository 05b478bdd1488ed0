//! The registers behind `s_getreg` and `s_setreg`.

use super::trap::{ILLEGAL_INSTRUCTION, MEMORY_VIOLATION};
use super::{Flow, Unit, not_modelled};
use crate::chip::Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
use crate::instruction::HardwareField;
use crate::memory::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::registers::sgpr;
use crate::wave::{State, mode};

/// The arithmetic exceptions, as flags or as enables.
const ARITHMETIC: u32 = 0x7f;
/// What GFX12 still has in MODE.
const GFX12_MODE: u32 = 0xff | mode::HALF_OVERFLOW;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Register {
    Mode,
    Status,
    TrapStatus,
    /// GFX12 splits the three above into these and itself.
    PrivateState,
    PrivateFlags,
    UserFlags,
    TrapControl,
    SchedulingMode,
    Apertures,
    /// With the bit at which its half starts.
    ScratchBase(u32),
    /// With the bit at which it starts, and the bits that it has.
    Cycles(u32, u32),
    WaveId,
    XccId,
    /// Counters of outstanding work, replay state and the ids of the one unit that there is.
    AlwaysZero,
}

impl Unit<'_> {
    fn register(&self, id: u8) -> Flow<Register> {
        Ok(match (id, self.dispatch.chip.generation) {
            (1, _) => Register::Mode,
            (2, _) => Register::Status,
            (3, Gfx9 | Gfx10 | Gfx11) => Register::TrapStatus,
            (4, Gfx12) => Register::PrivateState,
            (4, Gfx9 | Gfx10) | (23, Gfx10 | Gfx11 | Gfx12) => Register::WaveId,
            (7, _) | (22, Gfx10) | (24 | 28, Gfx10 | Gfx11 | Gfx12) => Register::AlwaysZero,
            (15, Gfx9 | Gfx10 | Gfx11) => Register::Apertures,
            (17, Gfx12) => Register::PrivateFlags,
            (18, Gfx12) => Register::UserFlags,
            (19, Gfx12) => Register::TrapControl,
            (20, Gfx9) if self.dispatch.chip.scope_bits => Register::XccId,
            (20 | 21, Gfx10 | Gfx11 | Gfx12) => Register::ScratchBase(32 * u32::from(id - 20)),
            (26, Gfx12) => Register::SchedulingMode,
            (29, Gfx10 | Gfx11) => Register::Cycles(0, 0xf_ffff),
            (29 | 30, Gfx12) => Register::Cycles(32 * u32::from(id - 29), u32::MAX),
            _ => return Err(not_modelled(format!("the hardware register {id}"))),
        })
    }

    pub(super) fn status(&self) -> u32 {
        let (wave, generation) = (&*self.wave, self.dispatch.chip.generation);
        let bits = [
            (0, wave.scc() && generation < Gfx12),
            (5, self.is_privileged()),
            (6, true),
            (9, wave.exec() == 0),
            (10, wave.mask(sgpr::VCC) == 0),
            (11, self.dispatch.waves_per_group() > 1),
            (13, wave.trap.halt && generation < Gfx12),
            (16, true),
            (29, wave.wave64 && generation == Gfx12),
        ];
        bits.into_iter().map(|(bit, set)| u32::from(set) << bit).sum()
    }

    pub(super) fn private_state(&self) -> u32 {
        u32::from(self.wave.scc()) << 9 | u32::from(self.wave.trap.halt) << 14
    }

    fn read(&mut self, register: Register) -> u32 {
        let wave = &*self.wave;
        match register {
            Register::Mode if self.dispatch.chip.generation == Gfx12 => wave.mode & GFX12_MODE,
            Register::Mode => wave.mode,
            Register::Status => self.status(),
            Register::TrapStatus => wave.trap.status,
            Register::PrivateState => self.private_state(),
            Register::PrivateFlags => {
                (wave.trap.status & MEMORY_VIOLATION) >> 4
                    | (wave.trap.status & ILLEGAL_INSTRUCTION) >> 5
            }
            Register::UserFlags => wave.trap.status & ARITHMETIC,
            Register::TrapControl => wave.enabled_exceptions().into(),
            Register::SchedulingMode => wave.trap.scheduling_mode,
            Register::Apertures => (LDS_APERTURE >> 32 | SCRATCH_APERTURE >> 48) as u32,
            Register::ScratchBase(shift) => (wave.scratch_base >> shift) as u32,
            Register::Cycles(shift, mask) => (self.bus.clock() >> shift) as u32 & mask,
            Register::WaveId => wave.index,
            Register::XccId => self.bus.xcc_id(),
            Register::AlwaysZero => 0,
        }
    }

    fn write(&mut self, register: Register, value: u32) -> Flow {
        let (privileged, gfx12) = (self.is_privileged(), self.dispatch.chip.generation == Gfx12);
        let wave = &mut *self.wave;
        let merged = |old: u32, new: u32, mask: u32| old & !mask | new & mask;
        match register {
            Register::Mode if value & mode::SKIP_VECTORS != 0 => {
                return Err(not_modelled("MODE's VSKIP"));
            }
            Register::Mode => {
                wave.set_mode(merged(wave.mode, value, if gfx12 { GFX12_MODE } else { u32::MAX }))
            }
            Register::TrapControl => {
                wave.set_mode(merged(
                    wave.mode,
                    value << mode::EXCEPTIONS_SHIFT,
                    ARITHMETIC << mode::EXCEPTIONS_SHIFT,
                ));
            }
            Register::Status | Register::PrivateState
                if privileged && gfx12 == (register == Register::PrivateState) =>
            {
                let (scc, halt) = if gfx12 { (9, 14) } else { (0, 13) };
                wave.set_scc(value >> scc & 1 != 0);
                wave.trap.halt = value >> halt & 1 != 0;
                if wave.trap.halt && !wave.trap.in_handler {
                    wave.state = State::Halted;
                }
            }
            Register::TrapStatus => wave.trap.status = value,
            Register::UserFlags => wave.trap.status = merged(wave.trap.status, value, ARITHMETIC),
            Register::PrivateFlags if privileged => {
                wave.trap.status = wave.trap.status & ARITHMETIC
                    | value << 4 & MEMORY_VIOLATION
                    | value << 5 & ILLEGAL_INSTRUCTION;
            }
            Register::SchedulingMode => wave.trap.scheduling_mode = value,
            Register::ScratchBase(shift) => {
                wave.scratch_base =
                    wave.scratch_base & !(0xffff_ffff << shift) | u64::from(value) << shift
            }
            // Hardware ignores writes to what is read-only, or needs a privilege that the wave lacks.
            _ => {}
        }
        Ok(())
    }

    /// Arithmetic flags are slow to collect, so that starts when a kernel first shows an interest.
    fn field_register(&mut self, field: HardwareField) -> Flow<(Register, u32)> {
        let register = self.register(field.id)?;
        if matches!(register, Register::TrapStatus | Register::UserFlags)
            && !self.wave.trap.in_handler
        {
            self.wave.trap.flags_watched = true;
            self.wave.set_mode(self.wave.mode);
        }
        Ok((register, u32::MAX >> (32 - field.bits) << field.shift))
    }

    pub(super) fn get_field(&mut self, field: HardwareField) -> Flow<u32> {
        let (register, mask) = self.field_register(field)?;
        Ok((self.read(register) & mask) >> field.shift)
    }

    pub(super) fn set_field(&mut self, field: HardwareField, value: u32) -> Flow {
        let (register, mask) = self.field_register(field)?;
        let others = self.read(register) & !mask;
        self.write(register, others | value << field.shift & mask)
    }
}
