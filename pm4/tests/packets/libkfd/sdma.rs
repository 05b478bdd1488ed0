//! The SDMA cases.

use kfd_sdma::layout::poll_regmem::Poll;
use kfd_sdma::sequence::{self, WakeUp};
use kfd_sdma::*;

use super::{Case, Difference, Seen, amend};
use crate::written;

pub(super) fn amend_theirs(case: &Case, theirs: &mut [u32], seen: &mut Seen) {
    let starts: Vec<_> =
        Decoder::new(case.target, theirs).map(|packet| packet.unwrap().offset).collect();
    for start in starts {
        let packet = &mut theirs[start..];
        match packet[0] & 0xff {
            5 => {
                let uncached = if case.major() == 9 { 0 } else { 3 << 16 };
                amend(seen, Difference::FenceFlags, &mut packet[0], 0xffff_0000, uncached);
            }
            10 => amend(seen, Difference::LoopBit, &mut packet[0], 1 << 16, 0),
            11 => amend(seen, Difference::FillCount, &mut packet[4], 3, 0),
            17 if case.packet() == "signal_sequence" => {
                // Sub-op 1, and a write-back of the L2 and the scalar cache.
                amend(seen, Difference::UserGcr, &mut packet[0], 0xff00, 0x100);
                amend(seen, Difference::UserGcr, &mut packet[2], u32::MAX, 0x8040_0000);
            }
            _ => {}
        }
    }
}

pub(super) fn encode(case: &Case) -> Vec<u32> {
    written(|out| write(case, out))
}

fn write(case: &Case, out: &mut Cursor<'_>) -> Result<(), EncodeError> {
    let target = case.target;
    let (at, word) = (|key| case.address(key), |key| case.u32(key));
    match case.packet() {
        "nop" => out.push(target, &Nop { body: &vec![0; word("total_dwords") as usize - 1] }),
        "copy_linear" => out.push(target, &CopyLinear::new(at("dst"), at("src"), word("bytes"))),
        "fence" => out.push(target, &Fence::new(target, at("address"), word("value"))?),
        "timestamp" => out.push(target, &Timestamp::new(at("address"))),
        "trap" => out.push(target, &Trap { context: word("interrupt_context") }),
        "const_fill" => {
            out.push(target, &ConstantFill::of_dwords(at("dst"), word("value"), word("bytes")))
        }
        "poll_regmem" => {
            let poll = Poll::new()
                .with_interval(word("interval"))?
                .with_retry_count(word("retry_count"))?;
            let mut packet = PollRegMem::new(at("address"), case.condition(), word("value"));
            (packet.mask, packet.poll) = (word("mask"), poll);
            out.push(target, &packet)
        }
        "atomic" => {
            let mut packet = Atomic::new(
                AtomicOp::new(word("op_code")).unwrap(),
                at("address"),
                case.u64("operand"),
            );
            packet.compare = case.u64("compare");
            out.push(target, &packet)
        }
        "gcr_req" => {
            let mut packet = GcrRequest::new(word("gcr_control").into());
            packet.user = false;
            out.push(target, &packet)
        }
        "signal_sequence" => {
            sequence::release(target, out)?;
            out.push(target, &Atomic::add(at("signal_value_address"), u64::MAX))?;
            Ok(WakeUp::new(target, at("event_slot_address"), word("event_id"))?.write(out)?)
        }
        other => panic!("{other} is not compared"),
    }
}
