//! The PM4 cases. Selectors in the vectors are the fields' own numbers.

use kfd_pm4::layout::copy_data::{CountSel, SrcSel};
use kfd_pm4::layout::{atomic_mem, copy_data, release_mem, write_data};
use kfd_pm4::registers::{COMPUTE_DISPATCH_SCRATCH_BASE_LO, COMPUTE_TMPRING_SIZE};
use kfd_pm4::sequence::{Barrier, WakeUp, pad};
use kfd_pm4::*;
use serde_json::Value;

use super::{Case, Difference, Seen, amend, dwords};
use crate::written;

pub(super) fn amend_theirs(case: &Case, theirs: &mut Vec<u32>, seen: &mut Seen) {
    // Where each packet has its metadata bits.
    let metadata: &[(usize, u32)] = match case.packet() {
        "release_mem" => &[(1, 0x3000)],
        "acquire_mem" => &[(7, 0x30)],
        "signal_sequence" => &[(6, 0x3000), (30, 0x3000)],
        _ => &[],
    };
    for &(index, mask) in metadata.iter().filter(|_| case.major() == 12) {
        amend(seen, Difference::NoMetadataCacheOnGfx12, &mut theirs[index], mask, 0);
    }
    let releases: &[usize] = match case.packet() {
        "release_mem" => &[1],
        "signal_sequence" => &[6, 30],
        _ => &[],
    };
    for &index in releases.iter().filter(|_| case.major() == 9) {
        amend(seen, Difference::DefaultPolicyOnGfx9, &mut theirs[index], 3 << 25, 0);
    }
    if matches!(case.packet(), "dma_data_copy" | "dma_data_fill") {
        amend(seen, Difference::NoCpSync, &mut theirs[1], 1 << 31, 0);
    }
    if case.packet() == "wait_reg_mem64" && case.major() == 9 {
        seen.insert(Difference::NoWait64OnGfx9);
        theirs.clear();
    }
    let poll = match case.packet() {
        "wait_reg_mem" if case.flag("offload") => Some(6),
        "signal_sequence" => Some(19),
        _ => None,
    };
    if let Some(index) = poll.filter(|_| case.major() == 9) {
        amend(seen, Difference::OffloadOnGfx9, &mut theirs[index], 1 << 31, 1 << 31);
    }
    if case.packet() == "signal_sequence" {
        // 32 bits, after the write-back is confirmed.
        amend(seen, Difference::ConfirmedFence, &mut theirs[7], u32::MAX, 1 << 29 | 3 << 24);
        amend(seen, Difference::BarrierWaitsForEqual, &mut theirs[14], 7, 3);
    }
}

fn caches(names: &Value) -> Caches {
    let cache = |name: &Value| match name.as_str().unwrap() {
        "kcache" => Caches::SCALAR,
        "icache" => Caches::INSTRUCTION,
        "vcache" => Caches::VECTOR,
        "l2_inv" => Caches::L2_INVALIDATE,
        "l2_wb" => Caches::L2_WRITE_BACK,
        "meta" => Caches::METADATA,
        other => panic!("{other} is no cache"),
    };
    names.as_array().unwrap().iter().map(cache).collect()
}

fn release(case: &Case) -> Result<ReleaseMem, EncodeError> {
    let event = match case.input("flush").as_str() {
        Some("fence") => ReleaseEvent::write_back(case.target)?,
        // We have no such preset, so this shows that its bits can be reached.
        Some(_) => match ReleaseEvent::new(case.target, Caches::L2_WRITE_BACK)? {
            ReleaseEvent::Gfx9(event) => ReleaseEvent::Gfx9(event.with_tc_nc_action_en(true)),
            ReleaseEvent::Gfx10(event) => ReleaseEvent::Gfx10(event.with_glm_wb(case.major() < 12)),
            _ => unreachable!(),
        },
        None => ReleaseEvent::new(case.target, caches(case.input("flush")))?,
    };
    let data_sel = release_mem::DataSel::new(case.u32("data_sel")).unwrap();
    let mut packet = ReleaseMem::new(event, data_sel, case.address("address"), case.u64("value"));
    packet.control.set_int_sel(release_mem::IntSel::new(case.u32("int_sel")).unwrap());
    packet.context = case.u32("interrupt_context");
    Ok(packet)
}

fn acquire(case: &Case) -> Result<AcquireMem, EncodeError> {
    const RANGE: u32 = 2;
    let mut packet = AcquireMem::new(case.target, caches(case.input("caches")))?;
    if !case.input("base").is_null() {
        (packet.base, packet.bytes) =
            (case.address("base"), case.u64("bytes").next_multiple_of(256));
        if let Some(gcr) = &mut packet.gcr {
            *gcr = gcr
                .with_gli_inv(RANGE * gcr.gli_inv())?
                .with_gl1_range(RANGE * u32::from(gcr.gl1_inv()))?
                .with_gl2_range(RANGE * u32::from(gcr.gl2_inv()))?;
        }
    }
    Ok(packet)
}

fn wait(case: &Case) -> Result<WaitRegMem, EncodeError> {
    let (target, address) = (case.target, case.address("address"));
    let mut packet = match case.packet() {
        "wait_reg_mem" => WaitRegMem::new(target, address, case.condition(), case.u32("value"))?,
        _ => WaitRegMem::new64(target, address, case.condition(), case.u64("value"))?,
    };
    if !case.flag("offload") {
        packet.poll.set_optimize_ace_offload_mode(false);
    }
    packet.mask = case.u64("mask");
    Ok(packet)
}

pub(super) fn encode(case: &Case) -> Vec<u32> {
    written(|out| match write(case, out) {
        Err(EncodeError::Unsupported { what: "WAIT_REG_MEM64", .. }) => Ok(()),
        result => result,
    })
}

fn write(case: &Case, out: &mut Cursor<'_>) -> Result<(), EncodeError> {
    let target = case.target;
    let (at, word) = (|key| case.address(key), |key| case.u32(key));
    let policy = |key| CachePolicy::new(word(key)).unwrap();
    match case.packet() {
        "nop" => pad(out, word("total_dwords") as usize),
        "write_data" => {
            let data = [word("value")];
            let mut packet = WriteData::new(at("address"), &data);
            packet.control = write_data::Control::new()
                .with_dst_sel(write_data::DstSel::new(word("dst_sel")).unwrap())
                .with_cache_policy(policy("cache_policy"))
                .with_wr_confirm(case.flag("write_confirm"));
            out.push(target, &packet)
        }
        "copy_data" => {
            let control = copy_data::Control::new()
                .with_src_sel(SrcSel::new(word("src_sel")).unwrap())
                .with_dst_sel(copy_data::DstSel::new(word("dst_sel")).unwrap())
                .with_count_sel(CountSel::new(word("is_64_bit")).unwrap())
                .with_wr_confirm(case.flag("write_confirm"))
                .with_src_cache_policy(policy("src_cache_policy"))
                .with_dst_cache_policy(policy("dst_cache_policy"));
            let mut packet =
                CopyData::new(at("dst"), control.src_sel(), case.u64("src"), control.count_sel());
            packet.control = control;
            out.push(target, &packet)
        }
        "copy_data_gpu_clock" => out.push(
            target,
            &CopyData::new(at("dst"), SrcSel::GPU_CLOCK_COUNT, 0, CountSel::BITS_64_OF_DATA),
        ),
        "copy_data_read_reg" => {
            let (from, size) = (SrcSel::MEM_MAPPED_REGISTER, CountSel::BITS_32_OF_DATA);
            out.push(target, &CopyData::new(at("dst"), from, case.u64("register"), size))
        }
        "dma_data_copy" => out.push(target, &DmaData::copy(at("dst"), at("src"), word("bytes"))?),
        "dma_data_fill" => {
            out.push(target, &DmaData::fill(at("dst"), word("value"), word("bytes"))?)
        }
        "dma_data" => {
            let command = layout::dma_data::Command::from(word("command_flags"))
                .with_byte_count(word("bytes"))?;
            let mut packet = DmaData::fill(at("dst"), 0, 4)?;
            (packet.control, packet.src, packet.command) =
                (word("control").into(), case.u64("src"), command);
            out.push(target, &packet)
        }
        "release_mem" => out.push(target, &release(case)?),
        "acquire_mem" => out.push(target, &acquire(case)?),
        "wait_reg_mem" | "wait_reg_mem64" => out.push(target, &wait(case)?),
        "atomic_mem" => {
            let op = AtomicOp::new(word("op_code")).unwrap();
            assert_eq!(format!("{op:?}").to_lowercase(), *case.input("op"));
            let mut packet = AtomicMem::new(op, at("address"), case.u64("operand"));
            packet.control.set_command(atomic_mem::Command::new(word("command")).unwrap());
            packet.control.set_cache_policy(policy("cache_policy"));
            packet.compare = case.u64("compare");
            out.push(target, &packet)
        }
        "set_sh_reg" => {
            out.push(target, &SetShReg::new(word("register"), &dwords(case.input("values")))?)
        }
        "set_scratch_base" => {
            let base = [(case.u64("base") >> 8) as u32, (case.u64("base") >> 40) as u32];
            out.push(target, &SetShReg::new(COMPUTE_DISPATCH_SCRATCH_BASE_LO, &base)?)?;
            out.push(target, &SetShReg::new(COMPUTE_TMPRING_SIZE, &[word("tmpring_size")])?)
        }
        "dispatch_direct" => {
            // The vectors ask for waves of 32 lanes on GFX9 too, which we refuse there.
            let dims = dwords(case.input("dims")).try_into().unwrap();
            let packet = DispatchDirect::new(dims, word("initiator").into());
            let refused = case.major() == 9 && word("initiator") & 0x8000 != 0;
            assert_eq!(packet.check(target).is_err(), refused);
            out.push(if refused { kfd_abi::Target::GFX1030 } else { target }, &packet)
        }
        "indirect_buffer" => {
            let mut packet = IndirectBuffer::new(at("address"), word("length_dwords"))?;
            packet.control.set_cache_policy(policy("cache_policy"));
            out.push(target, &packet)
        }
        "cond_exec" => out.push(target, &CondExec::new(at("address"), word("length_dwords"))?),
        "cond_write" => {
            let mut packet = CondWrite::new(
                at("poll_address"),
                case.condition(),
                word("reference"),
                at("write_address"),
                word("value"),
            );
            packet.mask = word("mask");
            out.push(target, &packet)
        }
        "signal_sequence" => {
            out.push(target, &WriteData::new(at("queue_fence_address"), &[0]))?;
            Barrier::new(target, at("queue_fence_address"))?.write(out, 1)?;
            out.push(target, &AtomicMem::add(at("signal_value_address"), u64::MAX))?;
            Ok(WakeUp::new(target, at("event_slot_address"), word("event_id"))?.write(out)?)
        }
        other => panic!("{other} is not compared"),
    }
}
