//! Everything but launches, on both engines: copies, fills, writes, atomics, polls, timestamps and
//! raw packets.

use std::sync::atomic::Ordering::{Acquire, Release};

use kfd::abi::packet::{Compare, Cursor, Encode};
use kfd::pm4::layout::copy_data::{CountSel, SrcSel};
use kfd::pm4::layout::release_mem::DataSel;
use kfd::{Atomic, Compute, Condition, Memory, Sdma, Target, pm4, sdma};

use crate::harness::*;
use crate::memory::noise;

pub(crate) const CASES: &[Case] = &[
    case!(copies_and_fills_change_only_their_bytes::<Compute>),
    case!(copies_and_fills_change_only_their_bytes::<Sdma>),
    case!(fills_take_elements_of_any_size::<Compute>),
    case!(fills_take_elements_of_any_size::<Sdma>),
    case!(transfers_longer_than_one_packet_arrive::<Compute>).on(FEW),
    case!(transfers_longer_than_one_packet_arrive::<Sdma>).on(FEW),
    case!(commands_and_kernels_see_each_others_writes),
    case!(writes_reach_every_kind_of_memory::<Compute>),
    case!(writes_reach_every_kind_of_memory::<Sdma>),
    case!(atomics_act_on_all_64_bits),
    case!(a_poll_waits_for_the_host::<Compute>),
    case!(a_poll_waits_for_the_host::<Sdma>),
    case!(a_timestamp_follows_the_work_before_it::<Compute>),
    case!(a_timestamp_follows_the_work_before_it::<Sdma>),
    case!(a_queue_writes_and_adds_in_every_kind_of_memory::<Compute>),
    case!(a_queue_writes_and_adds_in_every_kind_of_memory::<Sdma>),
    case!(a_queues_commands_and_kernels_see_each_others_writes),
    case!(a_queues_commands_hold_other_queues_back::<Compute>),
    case!(a_queues_commands_hold_other_queues_back::<Sdma>),
    case!(slices_that_only_touch_do_not_overlap).once(),
    case!(wrong_operands_are_named).once(),
    case!(raw_pm4_packets_run),
    case!(a_raw_wait_compares_64_bits),
    case!(raw_sdma_packets_run),
    case!(the_copy_kernel_changes_only_its_bytes),
];

fn copies_and_fills_change_only_their_bytes<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, mut random) = (rig.small_queue::<E>()?, fastrand::Rng::with_seed(5));
    let mut model = noise(6, 2048);
    let buffer = rig.gpu.upload(&model)?;
    let mut batch = queue.batch();
    for round in 0..120 {
        let (len, half) = (random.usize(..[9, 500][round % 2]), 1024 * random.usize(..2));
        let (to, from) = (half + random.usize(..500), 1024 - half + random.usize(..500));
        let (pair, is_recorded) = ([random.u8(..), random.u8(..)], round >= 60);
        let mut target = buffer.slice(to..to + len)?;
        if random.bool() {
            let source = buffer.slice(from..from + len)?;
            match is_recorded {
                true => batch.copy(&mut target, &source)?,
                false => drop(queue.copy(&mut target, &source)?),
            }
            model.copy_within(from..from + len, to);
        } else {
            let mut target = target.slice(..len / 2 * 2)?.cast::<[u8; 2]>()?;
            match is_recorded {
                true => batch.fill(&mut target, pair)?,
                false => drop(queue.fill(&mut target, pair)?),
            }
            model[to..][..len / 2 * 2].copy_from_slice(&pair.repeat(len / 2));
        }
    }
    queue.submit(&mut batch)?;
    assert!(buffer.to_vec()? == model);
    Ok(())
}

fn fills_take_elements_of_any_size<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, mut model) = (rig.queue::<E>()?, noise(8, 1024));
    let (bytes, mut batch) = (rig.gpu.upload(&model)?, queue.batch());
    let (odd, long) = ([1u8, 2, 3], *b"eleven byte");
    queue.fill(&mut bytes.slice(8..8 + 8 * 37)?.cast()?, 1.5f64)?;
    queue.fill(&mut bytes.slice(400..400)?.cast()?, 1.5f64)?;
    queue.fill(&mut bytes.slice(401..404)?.cast()?, odd)?;
    batch.fill(&mut bytes.slice(501..501 + 3 * 50)?.cast()?, odd)?;
    batch.fill(&mut bytes.slice(702..702 + 11 * 8)?.cast()?, long)?;
    queue.submit(&mut batch)?;
    for (start, filled) in [
        (8, 1.5f64.to_le_bytes().repeat(37)),
        (401, odd.to_vec()),
        (501, odd.repeat(50)),
        (702, long.repeat(8)),
    ] {
        model[start..][..filled.len()].copy_from_slice(&filled);
    }
    assert_eq!(bytes.to_vec()?, model);
    Ok(())
}

fn transfers_longer_than_one_packet_arrive<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, bytes) = (rig.queue::<E>()?, noise(7, 4099).repeat(1100));
    let (mut host, mut device) =
        (rig.gpu.upload_in(&bytes, Memory::gtt())?, rig.gpu.alloc(bytes.len())?);
    queue.copy(&mut device, &host)?;
    queue.fill(&mut host, 0xa5)?;
    assert!(host.to_vec()? == vec![0xa5; bytes.len()]);
    queue.copy(&mut host, &device)?;
    assert!(host.to_vec()? == bytes);
    Ok(())
}

fn can_add(rig: &Rig, memory: Memory) -> bool {
    memory == Memory::vram() || rig.gpu.has_host_atomics()
}

fn commands_and_kernels_see_each_others_writes(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    for memory in [Memory::vram(), Memory::gtt()] {
        let (mut one, mut two) = (rig.gpu.alloc_in(4, memory)?, rig.gpu.alloc_in(4, memory)?);
        let mut batch = queue.batch();
        batch.fill(&mut one, 1)?;
        kernels.bump(&mut batch, &one, 1)?;
        batch.write(&mut one, 1, &[10])?;
        kernels.bump(&mut batch, &one, 0)?;
        match can_add(rig, memory) {
            true => batch.atomic(&mut one.cast()?, 1, Atomic::Add(1 << 32))?,
            false => batch.write(&mut one, 3, &[13])?,
        }
        batch.copy(&mut two, &one)?;
        kernels.step(&mut batch, (&one, &two), 2)?;
        batch.poll(&one, 0, Condition::Equal(38))?;
        batch.copy(&mut two, &one)?;
        queue.submit(&mut batch)?;
        queue.submit(&mut batch)?;
        assert_eq!(two.to_vec()?, [38, 92, 38, 41]);
    }
    Ok(())
}

fn writes_reach_every_kind_of_memory<E: AnyEngine>(rig: &Rig) -> Outcome {
    let mut queue = rig.queue::<E>()?;
    for memory in [Memory::vram(), Memory::gtt(), Memory::pinned()] {
        let (mut out, mut batch) = (rig.gpu.zeroed_in::<u32>(602, memory)?, queue.batch());
        batch.write(&mut out, 1, &counting(600))?;
        batch.write(&mut out, 1, &[7])?;
        match can_add(rig, memory) {
            true => batch.atomic(&mut out.cast()?, 0, Atomic::Add(3))?,
            false => batch.write(&mut out, 0, &[3])?,
        }
        queue.submit(&mut batch)?;
        assert_eq!(out.to_vec()?, [&[3, 7], &counting(600)[1..], &[0]].concat());
    }
    Ok(())
}

fn atomics_act_on_all_64_bits(rig: &Rig) -> Outcome {
    let (old, new) = (0x8000_00f0_ffff_ffffu64, 0x0000_0033_0000_0001);
    let table = [
        (Atomic::Add(new), old + new),
        (Atomic::Swap(new), new),
        (Atomic::CompareSwap { expected: old, new }, new),
        (Atomic::CompareSwap { expected: old ^ 1 << 40, new }, old),
        (Atomic::Min(new), new),
        (Atomic::Max(new), old),
        (Atomic::And(new), old & new),
        (Atomic::Or(new), old | new),
        (Atomic::Xor(new), old ^ new),
    ];
    let (mut words, mut queue) = (rig.gpu.upload(&[old; 9])?, rig.queue::<Compute>()?);
    let mut batch = queue.batch();
    for (index, (atomic, _)) in table.into_iter().enumerate() {
        batch.overlap().atomic(&mut words, index, atomic)?;
    }
    queue.submit(&mut batch)?;
    assert_eq!(words.to_vec()?, table.map(|(_, expected)| expected));
    Ok(())
}

fn a_poll_waits_for_the_host<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, words) = (rig.queue::<E>()?, rig.gpu.shared::<u32>(3)?);
    let mut batch = queue.batch();
    batch.poll(&words, 0, Condition::Greater(1 << 31))?;
    batch.copy(&mut words.slice(2..)?, &words.slice(1..2)?)?;
    let done = queue.submit(&mut batch)?;
    assert_refused!(done.wait_timeout(BRIEF), Timeout);
    words.atomics()?[1].store(9, Release);
    words.atomics()?[0].store(u32::MAX, Release);
    done.wait()?;
    assert_eq!(load(&words, 2)?, 9);
    Ok(())
}

fn a_timestamp_follows_the_work_before_it<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, go) = (rig.queue::<E>()?, rig.context.signal(0)?);
    let (mut stamps, mut batch) = (rig.gpu.shared::<u64>(5)?, queue.batch());
    batch.timestamp(&mut stamps, 0)?;
    batch.wait_signal(&go, Condition::Equal(1))?;
    batch.overlap().timestamp(&mut stamps, 4)?;
    let before = rig.gpu.clocks()?.gpu_ticks;
    let done = queue.submit(&mut batch)?;
    std::thread::sleep(BRIEF);
    let released = rig.gpu.clocks()?.gpu_ticks;
    go.store(1)?;
    done.wait()?;
    let [first, second] = [0, 4].map(|index| stamps.atomics().unwrap()[index].load(Acquire));
    assert!([before, first, second].is_sorted() && second >= released);
    assert!(second <= rig.gpu.clocks()?.gpu_ticks);
    Ok(())
}

fn a_queue_writes_and_adds_in_every_kind_of_memory<E: AnyEngine>(rig: &Rig) -> Outcome {
    let mut queue = rig.small_queue::<E>()?;
    for memory in [Memory::vram(), Memory::gtt(), Memory::pinned()] {
        let mut out = rig.gpu.zeroed_in::<u32>(602, memory)?;
        queue.write(&mut out, 1, &counting(600))?;
        queue.write(&mut out, 0, &[u32::MAX, 6])?;
        match can_add(rig, memory) {
            true => queue.atomic(&mut out.cast()?, 0, Atomic::Add(4))?,
            false => queue.write(&mut out, 0, &[3, 7])?,
        };
        assert_eq!(out.to_vec()?, [&[3, 7], &counting(600)[1..], &[0]].concat());
    }
    Ok(())
}

/// Each command ends a run, whose results are still in L2.
fn a_queues_commands_and_kernels_see_each_others_writes(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let mut data = rig.gpu.upload(&[1u32; 4])?;
    kernels.bump(&mut Enqueue(&mut queue), &data, 1)?;
    queue.write(&mut data, 1, &[10])?;
    kernels.bump(&mut Enqueue(&mut queue), &data, 0)?;
    queue.atomic(&mut data.cast()?, 1, Atomic::Xor(1 << 32))?;
    kernels.bump(&mut Enqueue(&mut queue), &data, 2)?;
    queue.poll(&data, 0, Condition::Equal(38))?.wait_timeout(PATIENCE)?;
    assert_eq!(data.to_vec()?, [38, 92, 38, 41]);
    Ok(())
}

fn a_queues_commands_hold_other_queues_back<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, go) = (rig.queue::<E>()?, rig.gpu.shared::<u32>(2)?);
    let [written, added, stamped, polled] = [(); 4].map(|()| rig.gpu.upload(&[5u64]));
    let (mut written, mut added, mut stamped) = (written?, added?, stamped?);
    let mut polled = polled?.cast::<u32>()?;
    let mut others = [rig.queue::<Compute>()?, rig.queue()?, rig.queue()?, rig.queue()?];
    let copies = rig.gpu.shared::<u64>(3)?;

    queue.poll(&go, 1, Condition::Greater(1 << 31))?;
    queue.write(&mut written, 0, &[7])?;
    queue.atomic(&mut added, 0, Atomic::Add(1 << 40))?;
    queue.timestamp(&mut stamped, 0)?;
    queue.poll(&polled, 0, Condition::Equal(5))?;
    let mut fences = vec![others[3].write(&mut polled, 0, &[0])?];
    for (index, from) in [written, added, stamped].iter().enumerate() {
        fences.push(others[index].copy(&mut copies.slice(index..=index)?, from)?);
    }
    for fence in &fences {
        assert_refused!(fence.wait_timeout(BRIEF), Timeout);
    }
    let released = rig.gpu.clocks()?.gpu_ticks;
    go.atomics()?[1].store(u32::MAX, Release);
    fences.iter().try_for_each(|fence| fence.wait_timeout(PATIENCE))?;
    let [written, added, stamp] = [0, 1, 2].map(|it| copies.atomics().unwrap()[it].load(Acquire));
    assert_eq!([written, added], [7, (1 << 40) + 5]);
    assert!((released..=rig.gpu.clocks()?.gpu_ticks).contains(&stamp));
    Ok(())
}

fn slices_that_only_touch_do_not_overlap(rig: &Rig) -> Outcome {
    let (mut queue, data) = (rig.queue::<Compute>()?, rig.gpu.upload(&[1u32, 2, 3, 4])?);
    queue.copy(&mut data.slice(0..1)?, &data.slice(1..2)?)?;
    queue.copy(&mut data.slice(3..4)?, &data.slice(2..3)?)?;
    assert_eq!(data.to_vec()?, [2, 2, 3, 3]);
    Ok(())
}

fn wrong_operands_are_named(rig: &Rig) -> Outcome {
    let (mut queue, mut words) = (rig.queue::<Compute>()?, rig.gpu.zeroed::<u32>(8)?);
    let mut batch = queue.batch();
    assert_refused!(queue.copy(&mut words.slice(..2)?, &words.slice(5..)?), Invalid, "3 elements");
    assert_refused!(queue.copy(&mut words.slice(..4)?, &words.slice(3..7)?), Invalid, "overlap");
    let huge: [u8; 1025] = std::array::from_fn(|index| index as u8);
    assert_refused!(queue.fill(&mut rig.gpu.alloc(1)?, huge), Invalid, "has 1025");
    let mut fixed = rig.gpu.alloc_in::<u32>(8, Memory::gtt().read_only())?;
    assert_refused!(queue.copy(&mut fixed, &words), Invalid, "read-only");
    assert_refused!(batch.poll(&words, 0, Condition::Equal(1 << 32)), Invalid, "32 bits");
    assert_refused!(batch.write(&mut words.cast::<u8>()?, 1, &[0; 4]), Invalid, "aligned to 4");
    assert_refused!(batch.poll(&words, 8, Condition::Equal(0)), OutOfBounds);
    assert_refused!(batch.when(&words, 8, |_| Ok(())), OutOfBounds);
    assert_refused!(batch.timestamp(&mut words.cast()?, 4), OutOfBounds);
    assert_refused!(queue.poll(&words, 0, Condition::Equal(1 << 32)), Invalid, "32 bits");
    assert_refused!(queue.write(&mut words, 7, &[0; 2]), OutOfBounds);
    assert_refused!(queue.write(&mut fixed, 0, &[0]), Invalid, "read-only");
    assert_refused!(queue.atomic(&mut words.cast()?, 4, Atomic::Add(1)), OutOfBounds);
    assert_eq!(queue.depth()?, 0);
    // SAFETY: it is refused, so nothing runs.
    assert_refused!(unsafe { batch.raw(&[0; 16_001]) }, Invalid, "16001 dwords");
    assert_eq!(batch.dwords(), 0);
    assert_refused!(rig.queue::<Compute>()?.submit(&mut batch), Invalid, "another queue");
    queue.fill(&mut words, 2)?;
    assert_eq!(words.to_vec()?, [2; 8]);

    let (mut copier, mut words) = (rig.queue::<Sdma>()?, words.cast()?);
    assert_refused!(copier.atomic(&mut words, 0, Atomic::Or(1)), Unsupported, "only atomic");
    assert_refused!(copier.batch().atomic(&mut words, 0, Atomic::Or(1)), Unsupported);
    Ok(())
}

pub(crate) fn encoded(target: Target, packet: &impl Encode) -> Outcome<Vec<u32>> {
    let mut dwords = vec![0; packet.dwords()];
    Cursor::new(&mut dwords).push(target, packet)?;
    Ok(dwords)
}

fn raw_pm4_packets_run(rig: &Rig) -> Outcome {
    let (target, mut queue) = (rig.gpu.target(), rig.queue::<Compute>()?);
    let mut out = rig
        .gpu
        .upload_in(&[0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0u32], Memory::gtt().coherent().uncached())?;
    let start = out.address();
    let at = |index: u64| start.wrapping_add(4 * index);
    let write = |index, value| encoded(target, &pm4::WriteData::new(at(index), &[value]));
    let guard = |index| encoded(target, &pm4::CondExec::new(at(index), write(0, 0)?.len() as u32)?);
    let if_one = |poll, to| pm4::CondWrite::new(at(poll), Compare::EQUAL, 1, at(to), 40);
    let copy =
        |to, from, source| pm4::CopyData::new(at(to), from, source, CountSel::BITS_64_OF_DATA);
    let release = pm4::ReleaseEvent::write_back(target)?;
    let packets = [
        [guard(0)?, write(2, 20)?, guard(1)?, write(3, 30)?].concat(),
        [encoded(target, &if_one(0, 4))?, encoded(target, &if_one(1, 5))?].concat(),
        encoded(target, &copy(6, SrcSel::TC_L2, at(2).get()))?,
        encoded(target, &copy(10, SrcSel::GPU_CLOCK_COUNT, 0))?,
        encoded(
            target,
            &pm4::ReleaseMem::new(release, DataSel::SEND_64_BIT_DATA, at(8), 9 << 32 | 8),
        )?,
    ];
    let mut batch = queue.batch();
    batch.declare(&mut out)?;
    for packets in packets {
        // SAFETY: they are whole packets, and touch only `out`.
        unsafe { batch.raw(&packets) }?;
    }
    queue.submit(&mut batch)?;
    assert_eq!(out.to_vec()?[..10], [0, 1, 0, 30, 0, 40, 0, 30, 8, 9]);
    assert!((1..=rig.gpu.clocks()?.gpu_ticks).contains(&out.cast::<u64>()?.to_vec()?[5]));
    Ok(())
}

fn a_raw_wait_compares_64_bits(rig: &Rig) -> Outcome {
    need(rig.gpu.node().target_properties().pm4.wait64, "WAIT_REG_MEM64")?;
    let (target, mut queue) = (rig.gpu.target(), rig.queue::<Compute>()?);
    let (word, mut batch) = (rig.gpu.shared::<u64>(1)?, queue.batch());
    let wait = pm4::WaitRegMem::new64(target, word.address(), Compare::EQUAL, 1 << 32)?;
    batch.declare(&word)?;
    // SAFETY: it is a whole packet, and reads only `word`.
    unsafe { batch.raw(&encoded(target, &wait)?) }?;
    let done = queue.submit(&mut batch)?;
    assert_refused!(done.wait_timeout(BRIEF), Timeout);
    word.atomics()?[0].store(1 << 32, Release);
    Ok(done.wait()?)
}

fn raw_sdma_packets_run(rig: &Rig) -> Outcome {
    let (mut queue, mut out) = (rig.queue::<Sdma>()?, rig.gpu.zeroed::<u32>(3)?);
    let (mut batch, write) = (queue.batch(), sdma::WriteLinear::new(out.address(), &[1, 2]));
    batch.declare(&mut out)?;
    // SAFETY: it is a whole packet, and writes only `out`.
    unsafe { batch.raw(&encoded(rig.gpu.target(), &write)?) }?;
    queue.submit(&mut batch)?;
    assert_eq!(out.to_vec()?, [1, 2, 0]);
    Ok(())
}

/// Every alignment of either end, with launches between, whose registers the kernel replaces.
fn the_copy_kernel_changes_only_its_bytes(rig: &Rig) -> Outcome {
    const HALF: usize = 3 << 12;
    let (kernels, mut queue, mut model) =
        (rig.basics()?, rig.queue::<Compute>()?, noise(9, 2 * HALF));
    let (bytes, steps, mut batch) =
        (rig.gpu.upload(&model)?, rig.gpu.zeroed::<u32>(1)?, queue.batch());
    let mut random = fastrand::Rng::with_seed(10);
    for round in 0..32 {
        let (to, from) =
            (round % 16 + round % 2 * HALF, random.usize(..16) + (1 - round % 2) * HALF);
        let len = 4096 * random.usize(1..3) + random.usize(..16);
        batch.copy(&mut bytes.slice(to..to + len)?, &bytes.slice(from..from + len)?)?;
        model.copy_within(from..from + len, to);
        kernels.bump(&mut batch, &steps, 1)?;
        if round % 4 == 3 {
            let (to, len, pattern) =
                (to + round, 4096 + round / 4 * 4, random.u32(..).to_le_bytes());
            batch.fill(&mut bytes.slice(to..to + len)?.cast()?, pattern)?;
            model[to..to + len].copy_from_slice(&pattern.repeat(len / 4));
            queue.submit(&mut batch)?;
            batch.clear();
            assert!(bytes.to_vec()? == model, "round {round}");
        }
    }
    assert_eq!(steps.to_vec()?, stepped(&[0], [1; 32]));
    Ok(())
}
