//! What the command processor and SDMA have in common: long copies, atomics and comparisons.

use std::sync::Arc;

use kfd_pm4::{AtomicOp, Compare};

use super::port::{Port, Route};
use super::{Step, bad_packet, not_modelled};
use crate::Check;
use crate::hazards::Work;
use crate::memory::Domain;

const CHUNK_BYTES: u64 = 64 << 10;

/// How much one step moves, so that a long copy does not hold up other queues.
const BYTES_PER_STEP: u64 = 16 * CHUNK_BYTES;

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Memory(u64),
    /// Repeated from the first byte on.
    Pattern([u8; 4]),
}

/// A copy or fill that is under way.
#[derive(Debug)]
pub(super) struct Transfer {
    pub(super) work: Arc<Work>,
    pub(super) route: Route,
    pub(super) source: Source,
    pub(super) destination: u64,
    pub(super) remaining: u64,
}

impl Transfer {
    /// Moves some more bytes, and returns how many.
    pub(super) fn step(&mut self, port: &mut Port<'_>) -> Step<u64> {
        port.act_for(Some(&self.work));
        let total = self.remaining.min(BYTES_PER_STEP);
        let mut buffer = match self.source {
            Source::Memory(_) => vec![0; total.min(CHUNK_BYTES) as usize],
            Source::Pattern(pattern) => pattern.repeat(total.min(CHUNK_BYTES).div_ceil(4) as usize),
        };
        let end = self.remaining - total;
        while self.remaining > end {
            let len = (self.remaining - end).min(CHUNK_BYTES);
            let chunk = &mut buffer[..len as usize];
            if let Source::Memory(address) = &mut self.source {
                port.read(self.route, *address, chunk)?;
                note_upload(port, *address, self.destination, chunk);
                *address += len;
            }
            port.write(self.route, self.destination, chunk)?;
            (self.destination, self.remaining) = (self.destination + len, self.remaining - len);
        }
        Ok(total)
    }
}

/// What comes from the host is data, even if it looks like poison.
fn note_upload(port: &mut Port<'_>, from: u64, to: u64, bytes: &[u8]) {
    let gpus = port.gpus;
    if gpus.options().checks(Check::Init)
        && port.mapping(from, "a read of").is_ok_and(|it| it.memory.domain() == Domain::System)
        && let Ok(mapping) = port.mapping(to, "a write to")
    {
        gpus.checker.unwritten.store_data(mapping, to, bytes);
    }
}

/// Hardware ignores an address's low bits, and so would act on other bytes than were meant.
pub(super) fn aligned(what: &str, address: u64, size: usize) -> Step<u64> {
    match address % size as u64 {
        0 => Ok(address),
        _ => bad_packet(format!("{what} is not aligned to {size} bytes"))
            .map_err(|report| report.at_address(address)),
    }
}

pub(super) fn holds(compare: Compare, value: u64, reference: u64) -> Step<bool> {
    Ok(match compare {
        Compare::ALWAYS => true,
        Compare::LESS => value < reference,
        Compare::LESS_OR_EQUAL => value <= reference,
        Compare::EQUAL => value == reference,
        Compare::NOT_EQUAL => value != reference,
        Compare::GREATER_OR_EQUAL => value >= reference,
        Compare::GREATER => value > reference,
        _ => return bad_packet(format!("comparison {compare:?} is reserved")),
    })
}

/// An atomic of the command processor or of SDMA.
#[derive(Clone, Copy, Debug)]
pub(super) struct Atomic {
    pub(super) op: AtomicOp,
    pub(super) address: u64,
    pub(super) operand: u64,
    pub(super) expected: u64,
}

/// An operation's number is that of its 32-bit returning form, plus these.
const WIDE: u32 = 0x20;
const NOT_RETURNING: u32 = 0x40;

impl Atomic {
    pub(super) fn returns(&self) -> bool {
        self.op.get() & NOT_RETURNING == 0
    }

    fn basic_op(&self) -> AtomicOp {
        AtomicOp::from_bits(self.op.get() & !(WIDE | NOT_RETURNING))
    }

    /// Carries it out. Returns the old value, and whether a compare-and-swap failed.
    pub(super) fn perform(&self, port: &mut Port<'_>, route: Route) -> Step<(u64, bool)> {
        let size = if self.op.get() & WIDE == 0 { 4 } else { 8 };
        let unused_bits = 64 - 8 * size;
        let signed = |value: u64| (value << unused_bits) as i64;
        let [operand, expected] =
            [self.operand, self.expected].map(|value| value << unused_bits >> unused_bits);
        let pick = |old: u64, is_better: bool| if is_better { operand } else { old };
        let op = self.basic_op();
        let new: &dyn Fn(u64) -> u64 = match op {
            AtomicOp::SWAP_RTN_32 => &|_| operand,
            AtomicOp::CMPSWAP_RTN_32 => &|old| pick(old, old == expected),
            AtomicOp::ADD_RTN_32 => &|old| old.wrapping_add(operand),
            AtomicOp::SUB_RTN_32 => &|old| old.wrapping_sub(operand),
            AtomicOp::SMIN_RTN_32 => &|old| pick(old, signed(operand) < signed(old)),
            AtomicOp::UMIN_RTN_32 => &|old| old.min(operand),
            AtomicOp::SMAX_RTN_32 => &|old| pick(old, signed(operand) > signed(old)),
            AtomicOp::UMAX_RTN_32 => &|old| old.max(operand),
            AtomicOp::AND_RTN_32 => &|old| old & operand,
            AtomicOp::OR_RTN_32 => &|old| old | operand,
            AtomicOp::XOR_RTN_32 => &|old| old ^ operand,
            AtomicOp::INC_RTN_32 => &|old| if old >= operand { 0 } else { old + 1 },
            AtomicOp::DEC_RTN_32 => &|old| pick(old.wrapping_sub(1), old == 0 || old > operand),
            _ => return not_modelled(format!("atomic operation {:#x}", self.op.get())),
        };
        let pcie_has_it =
            matches!(op, AtomicOp::SWAP_RTN_32 | AtomicOp::CMPSWAP_RTN_32 | AtomicOp::ADD_RTN_32);
        let old = port.update(
            route,
            aligned("the atomic's address", self.address, size)?,
            size,
            pcie_has_it,
            new,
        )?;
        Ok((old, op == AtomicOp::CMPSWAP_RTN_32 && old != expected))
    }
}
