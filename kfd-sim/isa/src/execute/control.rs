//! Instructions that act on the wave as a whole: ending, waiting, barriers and messages.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Flow, Unit, bus_failure, not_modelled};
use crate::bus::WaveSync;
use crate::chip::Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
use crate::instruction::{Control, Footprint, Instruction, Relative, Scalar, SyncOperation};
use crate::memory::CacheControl;
use crate::registers::sgpr;
use crate::report::{Hazard, Operation};
use crate::wave::{State, mode};

const MSG_INTERRUPT: u8 = 1;
const MSG_DEALLOC_VGPRS: u8 = 3;
const MSG_GET_DOORBELL: u8 = 10;
const MSG_RTN_GET_DOORBELL: u8 = 128;
const MSG_RTN_GET_REALTIME: u8 = 131;

impl Unit<'_> {
    #[inline(never)]
    pub(super) fn control(&mut self, at: &Instruction, control: &Control) -> Flow {
        match *control {
            Control::End => self.end(),
            Control::Sleep => self.wave.state = State::Sleeping,
            Control::Halt(bits) => self.set_halt(at, bits),
            Control::Trap(id) => self.software_trap(at, id)?,
            Control::ReturnFromTrap(target) => self.leave_trap(self.wave.scalar(target))?,
            Control::Barrier { signal, wait, report_first } => {
                self.barrier(signal, wait, report_first)
            }
            Control::Message { id, destination, wide } => {
                let answer = self.message(at, id)?;
                self.wave.set_scalar(destination, wide, answer);
            }
            Control::GetRegister(field, destination) => {
                let value = self.get_field(field)?;
                self.wave.set_scalar(destination, false, value.into());
            }
            Control::SetRegister(field, value) => {
                self.set_field(field, self.wave.scalar(value) as u32)?
            }
            Control::ReadClock(destination) => {
                self.wave.set_scalar(destination, true, self.bus.clock())
            }
            Control::WaveInGroup(destination) => {
                self.wave.set_scalar(destination, false, self.wave.index.into())
            }
            Control::InvalidateInstructions => {
                self.invalidate_code = true;
                self.bus.cache_control(CacheControl::InvalidateInstructions);
            }
            Control::ClearExceptions => self.wave.trap.status &= !0x1ff,
            Control::Indexing { enable, index, operands } => {
                self.set_indexing(enable, index, operands)
            }
            Control::MoveRelative { source, destination, offsets } => {
                self.move_scalar(at, source, destination, offsets)?
            }
            Control::WaveSync { operation, value, resource } => {
                self.wave_sync(operation, value, resource)?
            }
            Control::BarrierState(destination) => {
                let state = self.shared.at_barrier << 16 | self.shared.live_waves << 4 | 1;
                self.wave.set_scalar(destination, false, state.into());
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn end(&mut self) {
        self.wave.state = State::Ended;
        self.shared.live_waves -= 1;
        self.shared.open_barrier_if_full();
    }

    #[inline]
    pub(super) fn barrier(&mut self, signal: bool, wait: bool, report_first: bool) {
        if report_first {
            self.wave.set_scc(self.shared.at_barrier == 0);
        }
        if signal {
            self.wave.signalled_in = self.shared.barrier_generation;
            self.shared.at_barrier += 1;
            self.shared.open_barrier_if_full();
        }
        if wait && self.wave.signalled_in == self.shared.barrier_generation {
            self.wave.state = State::AtBarrier;
        }
    }

    fn message(&mut self, at: &Instruction, id: u8) -> Flow<u64> {
        match (id, self.dispatch.chip.generation) {
            (MSG_INTERRUPT, _) => {
                let (privileged, site) = (self.is_privileged(), self.origin(at).site(None));
                // A handler reports on behalf of the instruction that trapped.
                let site = self.wave.trap.cause.as_ref().map_or(&site, |(_, cause)| cause);
                self.bus.interrupt(self.wave.sgpr(sgpr::M0), privileged, site);
            }
            (MSG_DEALLOC_VGPRS, Gfx11 | Gfx12) => {}
            (MSG_RTN_GET_DOORBELL, Gfx11 | Gfx12) => return Ok(self.bus.doorbell_id().into()),
            (MSG_RTN_GET_REALTIME, Gfx11 | Gfx12) => return Ok(self.bus.clock()),
            (MSG_GET_DOORBELL, Gfx9 | Gfx10) => {
                self.wave.set_scalar(sgpr::EXEC, false, self.bus.doorbell_id().into())
            }
            _ => return Err(not_modelled(format!("the message {id}"))),
        }
        Ok(0)
    }

    fn set_indexing(&mut self, enable: Option<bool>, index: Option<Scalar>, operands: Option<u8>) {
        let mut m0 = self.wave.sgpr(sgpr::M0);
        if let Some(index) = index {
            m0 = m0 & !0xff | self.wave.scalar(index) as u32 & 0xff;
        }
        if let Some(operands) = operands {
            m0 = m0 & !0xf000 | u32::from(operands & 15) << 12;
        }
        self.wave.set_scalar(sgpr::M0, false, m0.into());
        if let Some(enable) = enable {
            self.wave.set_mode(
                self.wave.mode & !mode::INDEXING | if enable { mode::INDEXING } else { 0 },
            );
        }
    }

    fn move_scalar(
        &mut self,
        at: &Instruction,
        mut source: Scalar,
        destination: u8,
        offsets: Relative,
    ) -> Flow {
        let (from, to) = offsets.offsets(self.wave.sgpr(sgpr::M0));
        let mut moved = |register: u8, offset: u32| {
            let register = u32::from(register).wrapping_add(offset);
            if offset == 0 {
                return Ok(Some(register as u8));
            } else if register >= sgpr::VCC.into() {
                let allocated = self.dispatch.allocation.sgprs.min(sgpr::VCC.into()).into();
                return self
                    .hazard(at, None, Hazard::SgprBeyondAllocation { register, allocated })
                    .map(|()| None);
            }
            self.check_footprint(
                at,
                Footprint { sgprs: register as u16 + 1, ..Footprint::default() },
            )
            .map(|()| Some(register as u8))
        };
        source.register = moved(source.register, from)?.unwrap_or(sgpr::ZERO);
        let destination = moved(destination, to)?.unwrap_or(sgpr::SINK);
        self.wave.set_scalar(destination, source.wide, self.wave.scalar(source));
        Ok(())
    }

    fn wave_sync(&mut self, operation: SyncOperation, value: Option<u16>, offset: u8) -> Flow {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        let resource = ((self.wave.sgpr(sgpr::M0) >> 16) + u32::from(offset)) & 63;
        let lane = self.wave.exec().trailing_zeros() as usize % self.wave.lanes();
        let value = value.map_or(1, |register| self.wave.lane(register, lane));
        let ticket = TICKETS.fetch_add(1, Ordering::Relaxed);
        let operation = match operation {
            SyncOperation::Init => WaveSync::Init(value),
            SyncOperation::Barrier => WaveSync::Arrive { reload: value, ticket },
            SyncOperation::Post => WaveSync::Post(value),
            SyncOperation::Take => WaveSync::Take { ticket },
            SyncOperation::ReleaseAll => WaveSync::ReleaseAll,
        };
        let done = self
            .bus
            .global_wave_sync(resource, operation)
            .map_err(|error| bus_failure(error, Operation::Write, None))?;
        if !done {
            self.wave.state = State::AtGlobalBarrier { resource, ticket };
        }
        Ok(())
    }
}
