//! Buffers, and the host's copies into and out of them.

use std::io::ErrorKind;

use kfd::{Compute, Context, GpuAddr, Memory};

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(the_device_describes_itself),
    case!(every_kind_of_memory_serves_a_kernel),
    case!(copies_of_any_size_and_offset_change_only_their_bytes),
    case!(direct_copies_take_every_alignment).once(),
    case!(readers_and_writers_stream_through_a_buffer).once(),
    case!(views_share_their_buffer_and_check_their_bounds).once(),
    case!(small_buffers_never_overlap).once(),
    case!(reused_memory_is_zeroed_on_request),
    case!(a_fixed_address_is_honoured_once).alone().once(),
    case!(impossible_sizes_are_refused).once(),
    case!(a_second_context_shares_the_first).once(),
];

pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn the_device_describes_itself(rig: &Rig) -> Outcome {
    let (gpu, count) = (&rig.gpu, rig.context.device_count());
    assert!(rig.context.driver_version().minor >= 14);
    assert!(rig.context.devices().any(|it| it.is_ok_and(|it| it == *gpu)));
    assert_refused!(rig.context.device(count), NoDevice, &format!("no GPU {count}"));
    assert!(gpu.node().compute_units() > 0 && gpu.node().properties().lds_size_in_kb >= 64);
    assert!((1..=gpu.node().vram_bytes()).contains(&gpu.available_memory()?));
    assert!(gpu.info()?.counter_hz() >= 1_000_000);
    let earlier = gpu.clocks()?;
    std::thread::sleep(std::time::Duration::from_millis(1));
    assert!(gpu.clocks()?.gpu_ticks > earlier.gpu_ticks);
    assert_eq!(gpu.fault(), None);
    Ok(())
}

pub(crate) fn every_kind_of_memory_serves_a_kernel(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (vram, gtt) = (Memory::vram(), Memory::gtt());
    let mut kinds = vec![vram, gtt, Memory::pinned(), vram.uncached(), vram.coherent()];
    kinds.extend([vram.contiguous(), vram.no_substitute(), vram.ext_coherent(), gtt.dedicated()]);
    kinds.extend([gtt.coherent(), gtt.coherent().uncached(), gtt.executable()]);
    match rig.gpu.node().has_large_bar() {
        true => kinds.push(vram.host_visible()),
        false => {
            assert_refused!(rig.gpu.alloc_in::<u8>(1, vram.host_visible()), Unsupported, "BAR")
        }
    }
    let mut source = rig.gpu.alloc_in(100, gtt.read_only())?;
    for (memory, add) in kinds.into_iter().zip(0..) {
        let mut data = rig.gpu.upload_in(&counting(100), memory)?;
        assert_eq!(data.memory().is_host_visible(), memory.is_host_visible());
        kernels.bump(&mut queue, &data, add)?;
        assert_eq!(data.to_vec()?, stepped(&counting(100), [add]), "{memory:?}");
        // The GPU's caches now hold the old contents of both.
        data.write(0, &[add; 100])?;
        source.write(0, &[add; 100])?;
        kernels.step(&mut queue, (&data.slice(50..)?, &source), 2)?;
        kernels.bump(&mut queue, &data.slice(..50)?, 2)?;
        assert_eq!(data.to_vec()?, [3 * add + 2; 100], "{memory:?}");
    }
    Ok(())
}

pub(crate) fn copies_of_any_size_and_offset_change_only_their_bytes(rig: &Rig) -> Outcome {
    // Longer than the staging memory.
    let mut model = vec![0u8; (4 << 20) + 4099];
    let mut buffer = rig.gpu.zeroed::<u8>(model.len())?;
    let pattern = noise(1, 4099).repeat(1025);
    let sizes = [(3, model.len() - 5), (0, 0), (1, 1), (4095, 2), (5, 4097), (model.len(), 0)];
    for (index, (offset, len)) in sizes.into_iter().enumerate() {
        let data = &pattern[index..][..len];
        buffer.write(offset, data)?;
        model[offset..][..len].copy_from_slice(data);
        let around = offset.saturating_sub(3)..model.len().min(offset + len + 2);
        let mut back = vec![0; around.len()];
        buffer.read(around.start, &mut back)?;
        assert!(back == model[around], "{len} bytes at {offset}");
    }
    // Read-only pages, which the driver would refuse to pin.
    assert!(rig.gpu.upload(BASICS)?.to_vec()? == BASICS);
    Ok(())
}

fn direct_copies_take_every_alignment(rig: &Rig) -> Outcome {
    let mut model = vec![0u8; 80];
    let mut buffer = rig.gpu.upload_in(&model, Memory::gtt())?;
    for (offset, len) in (0..=16).flat_map(|offset| (0..=50).map(move |len| (offset, len))) {
        let (data, mut back) = (noise((64 * offset + len) as u64, len), vec![0; len]);
        buffer.write(offset, &data)?;
        buffer.read(offset, &mut back)?;
        model[offset..][..len].copy_from_slice(&data);
        assert!(back == data && buffer.to_vec()? == model, "{len} bytes at {offset}");
    }
    Ok(())
}

fn readers_and_writers_stream_through_a_buffer(rig: &Rig) -> Outcome {
    let bytes = noise(2, 4099).repeat(4100);
    let (mut buffer, mut back) = (rig.gpu.alloc::<u8>(bytes.len())?, Vec::new());
    buffer.write_from_reader(&bytes[..])?;
    buffer.read_to_writer(&mut back)?;
    assert!(back == bytes);
    assert_eq!(buffer.write_from_reader(&bytes[..9]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(buffer.read_to_writer(&mut [0; 9][..]).unwrap_err().kind(), ErrorKind::WriteZero);
    Ok(())
}

fn views_share_their_buffer_and_check_their_bounds(rig: &Rig) -> Outcome {
    let mut whole = rig.gpu.upload(&[1u32, 2, 3, 4])?;
    let mut bytes = whole.slice(1..=2)?.cast::<u8>()?;
    bytes.write(5, &[1])?;
    assert_eq!(whole.to_vec()?, [1, 2, 0x103, 4]);
    assert_refused!(whole.slice(2..5), OutOfBounds, "2..5", "of 4");
    assert_refused!(whole.slice(..=usize::MAX), OutOfBounds);
    assert_refused!(whole.write(usize::MAX, &[1]), OutOfBounds);
    assert_refused!(whole.read(3, &mut [0; 2]), OutOfBounds, "3..5");
    assert_refused!(bytes.cast::<u64>(), Invalid, "aligned to 8");
    assert_refused!(bytes.slice(..7)?.cast::<u32>(), Invalid, "7 bytes");
    drop(whole);
    assert_eq!(bytes.to_vec()?, [2, 0, 0, 0, 3, 1, 0, 0]);
    assert_eq!(rig.gpu.upload::<u32>(&[])?.to_vec()?, []);
    Ok(())
}

fn small_buffers_never_overlap(rig: &Rig) -> Outcome {
    let (mut random, mut live) = (fastrand::Rng::with_seed(3), Vec::new());
    for round in 0..2000u32 {
        let most = 1 << random.usize(1..18);
        let len = random.usize(1..most);
        let buffer = rig.gpu.upload_in(&vec![round as u8; len], Memory::gtt())?;
        assert!(buffer.address().is_aligned(256));
        live.push((buffer, round as u8));
        while live.len() > random.usize(50..400) {
            let (buffer, tag) = live.swap_remove(random.usize(..live.len()));
            assert!(buffer.to_vec()? == vec![tag; buffer.len()]);
        }
    }
    Ok(())
}

fn reused_memory_is_zeroed_on_request(rig: &Rig) -> Outcome {
    for memory in [Memory::vram(), Memory::gtt(), Memory::gtt().coherent().uncached()] {
        drop(rig.gpu.upload_in(&[0xffu8; 1001], memory)?);
        assert_eq!(rig.gpu.zeroed_in::<u8>(1001, memory)?.to_vec()?, [0; 1001]);
        drop(rig.gpu.upload_in(&[0xffu8; 1001], memory)?);
    }
    let shared = rig.gpu.shared::<u8>(1001)?;
    assert!(shared.atomics()?.iter().all(|it| it.load(std::sync::atomic::Ordering::Relaxed) == 0));
    Ok(())
}

fn a_fixed_address_is_honoured_once(rig: &Rig) -> Outcome {
    let _alone = fixed_addresses();
    // Far from where Linux puts mappings by itself.
    let address = GpuAddr::new(0x2345_6789_a000);
    for memory in [Memory::vram(), Memory::gtt()] {
        let buffer = rig.gpu.upload_in(&counting(1 << 19), memory.at(address))?;
        assert_eq!(buffer.address(), address);
        assert_eq!(buffer.slice(77..78)?.to_vec()?, [77]);
        let inside = memory.at(address.wrapping_add(4096));
        assert_refused!(rig.gpu.alloc_in::<u8>(1, inside), Invalid, "already in use");
    }
    for wrong in [GpuAddr::NULL, address.wrapping_add(8)] {
        assert_refused!(
            rig.gpu.alloc_in::<u8>(1, Memory::gtt().at(wrong)),
            Invalid,
            "page-aligned"
        );
    }
    Ok(())
}

fn impossible_sizes_are_refused(rig: &Rig) -> Outcome {
    assert_refused!(rig.gpu.alloc::<u64>(usize::MAX / 4), Invalid, "overflow");
    assert_refused!(rig.gpu.alloc::<u8>(isize::MAX as usize), OutOfMemory, "VRAM");
    assert_refused!(rig.gpu.alloc::<u8>(1 << 44), OutOfMemory, "17592186044416 bytes of VRAM");
    assert_refused!(rig.gpu.shared::<u8>(1 << 44), OutOfMemory, "GTT");
    assert_eq!(rig.gpu.upload(&[1u8])?.to_vec()?, [1]);
    Ok(())
}

fn a_second_context_shares_the_first(rig: &Rig) -> Outcome {
    let second = Context::with_os(rig.context.os().clone())?;
    let (gpu, signal) = (second.device(rig.gpu.index())?, second.signal(0)?);
    assert_eq!(gpu, rig.gpu);
    drop(second);
    let (mut buffer, mut queue) = (gpu.alloc::<u32>(2)?, rig.queue::<Compute>()?);
    queue.fill(&mut buffer, 8)?;
    queue.signal(&signal, kfd::SignalUpdate::Set(1))?.wait()?;
    assert_eq!((buffer.to_vec()?, signal.load()?), (vec![8, 8], 1));
    Ok(())
}
