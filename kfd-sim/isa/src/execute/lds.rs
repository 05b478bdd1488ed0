//! Accesses to the workgroup's LDS.

use zerocopy::IntoBytes;

use super::address::Addresses;
use super::lane_data::Data;
use super::memory::Request;
use super::{Flow, Unit, raise};
use crate::check::Touch;
use crate::instruction::{Action, Instruction, Memory};
use crate::memory::{LDS_APERTURE, Scope, Segment};
use crate::observer::Verb;
use crate::registers::sgpr;
use crate::report::{Exception, Hazard};
use crate::row::lanes_of;

/// Copies between LDS and the lanes' data. Returns the lanes that lie outside, whose loads give zero.
#[inline(always)]
fn copy_lds<const N: usize>(
    lds: &mut [u8],
    offsets: &Addresses,
    lanes: u64,
    store: bool,
    data: &mut Data,
) -> u64 {
    let (data, mut outside) = (data.as_mut_bytes(), 0);
    for lane in lanes_of(lanes) {
        let (own, start) = (&mut data[(lane & 63) * N..][..N], offsets[lane & 63] as u32 as usize);
        match lds.get_mut(start..start + N) {
            Some(bytes) if store => bytes.copy_from_slice(own),
            Some(bytes) => own.copy_from_slice(bytes),
            None => {
                outside |= 1 << lane;
                own.fill(0);
            }
        }
    }
    outside
}

impl Unit<'_> {
    #[inline(never)]
    pub(super) fn lds(&mut self, request: Request<'_>) -> Flow {
        self.show(request, Segment::Lds, false, false)?;
        if matches!(request.action, Action::Atomic { .. }) {
            return self.each_atomic(request, |unit, lane, apply| {
                unit.lds_atomic(
                    request.at,
                    Some(lane),
                    unit.work.memory.operands[lane] as u32,
                    request.bytes,
                    apply,
                )
            });
        }
        let copy = match request.bytes {
            1 => copy_lds::<1>,
            2 => copy_lds::<2>,
            4 => copy_lds::<4>,
            8 => copy_lds::<8>,
            12 => copy_lds::<12>,
            _ => copy_lds::<16>,
        };
        let (work, store) = (&mut self.work.memory, matches!(request.action, Action::Store { .. }));
        let usable = self.dispatch.usable_lds();
        let lds = &mut self.shared.lds;
        let outside =
            copy(&mut lds[..usable as usize], &work.operands, request.lanes, store, &mut work.data);
        if outside == 0 {
            return Ok(());
        }
        // Hardware stops only at the allocation's end, and a compiler may load more than it needs.
        let unallocated = copy(lds, &work.operands, outside, store, &mut work.data);
        let offset = |lane: usize| work.operands[lane] as u32;
        let is_wrong =
            |&lane: &usize| store || offset(lane) >= usable || unallocated >> lane & 1 != 0;
        let wrong = lanes_of(outside).find(is_wrong).map(|lane| (lane, offset(lane)));
        wrong.map_or(Ok(()), |(lane, offset)| self.beyond_lds(request.at, Some(lane), offset))
    }

    fn beyond_lds(&mut self, at: &Instruction, lane: Option<usize>, address: u32) -> Flow {
        let size = self.dispatch.usable_lds();
        self.hazard(at, lane, Hazard::LdsBeyondSize { address: address.max(size), size })
    }

    pub(super) fn lds_atomic(
        &mut self,
        at: &Instruction,
        lane: Option<usize>,
        address: u32,
        bytes: usize,
        apply: &dyn Fn(u64) -> u64,
    ) -> Flow<u64> {
        if !(address as usize).is_multiple_of(bytes) {
            return Err(raise(
                Exception::MemoryViolation(LDS_APERTURE | u64::from(address)),
                lane.map(|lane| lane as u32),
            ));
        }
        if address >= self.dispatch.usable_lds() {
            self.beyond_lds(at, lane, address)?;
        }
        let Some(word) = self.shared.lds.get_mut(address as usize..address as usize + bytes) else {
            return Ok(0);
        };
        let mut old = [0; 8];
        old[..bytes].copy_from_slice(word);
        word.copy_from_slice(&apply(u64::from_le_bytes(old)).to_le_bytes()[..bytes]);
        Ok(u64::from_le_bytes(old))
    }

    /// Puts loaded data in LDS, from M0 plus the instruction's offset on. A lane takes one dword or four.
    #[cold]
    pub(super) fn deposit_in_lds(&mut self, at: &Instruction, memory: &Memory) -> Flow {
        let bytes = usize::from(memory.bytes);
        let start = (self.wave.sgpr(sgpr::M0) & 0x3_fffc).wrapping_add_signed(memory.offset);
        let addresses: [u64; 64] = std::array::from_fn(|lane| {
            start.wrapping_add(lane as u32 * if bytes > 4 { 16 } else { 4 }).into()
        });
        let (segment, verb, active) = (Segment::Lds, Verb::Store, self.wave.exec());
        let touch =
            Touch { segment, verb, is_scalar: false, active, bytes: bytes.max(4), addresses };
        self.show_touch(at, touch, (Scope::ComputeUnit, false), (bytes >= 4).then_some(false))?;
        for lane in lanes_of(active) {
            let address = addresses[lane] as u32;
            if address.saturating_add(bytes as u32) > self.dispatch.usable_lds() {
                self.beyond_lds(at, Some(lane), address)?;
            }
            match self.shared.lds.get_mut(address as usize..address as usize + bytes.max(4)) {
                Some(target) => {
                    target.fill(0);
                    target[..bytes].copy_from_slice(
                        &self.work.memory.data.as_bytes()[lane * bytes..][..bytes],
                    );
                }
                None => continue,
            }
        }
        Ok(())
    }
}
