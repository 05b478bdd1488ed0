//! Finding a buffer by its address, and growing one in place.

use kfd::{Compute, ErrorKind, GpuAddr, Memory};
use kfd_sim::{GpuOptions, Sim};

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(an_address_finds_its_buffer_and_no_neighbour).once(),
    case!(a_found_buffer_shares_the_record_of_uses).on(FEW),
    case!(a_buffer_grows_under_running_work).on(FEW),
    case!(memory_is_mapped_only_on_free_pages_of_its_range).on(FEW),
    case!(growth_that_fails_changes_nothing)
        .once()
        .machine(|it| Sim::builder().gpu(GpuOptions::new(it).vram_bytes(256 << 20))),
    case!(a_peer_reaches_what_was_added_later)
        .once()
        .machine(|it| Sim::builder().gpu(GpuOptions::new(it)).gpu(GpuOptions::new(it))),
];

fn an_address_finds_its_buffer_and_no_neighbour(rig: &Rig) -> Outcome {
    let (first, second) = (rig.gpu.upload(b"first")?, rig.gpu.upload(b"second")?);
    let find = |address| rig.context.buffer_at(address).map(|it| it.to_vec()).transpose();
    let (start, other) = (first.slice(2..3)?.address().wrapping_add(!1), second.address());
    assert_eq!(find(start)?.unwrap(), b"first");
    assert_eq!(find(start.wrapping_add(4))?.unwrap(), b"t");
    assert_eq!((find(start.wrapping_add(5))?, find(GpuAddr::NULL)?), (None, None));
    drop(first);
    assert_eq!((find(start)?, find(other)?), (None, Some(b"second".to_vec())));
    Ok(())
}

fn a_found_buffer_shares_the_record_of_uses(rig: &Rig) -> Outcome {
    let (kernels, mut queue, gate) = (rig.basics()?, rig.queue::<Compute>()?, Gate::new(&rig.gpu)?);
    let mut buffer = rig.gpu.zeroed::<u8>(8)?;
    let found = rig.context.buffer_at(buffer.address()).unwrap();
    kernels.spin(&mut queue, &gate)?;
    queue.fill(&mut buffer, 7)?;
    assert_eq!(found.wait_idle(Some(BRIEF)).unwrap_err().kind(), ErrorKind::Timeout);
    drop(buffer);
    gate.open()?;
    assert_eq!(found.to_vec()?, [7; 8]);
    Ok(())
}

fn a_buffer_grows_under_running_work(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    for memory in [Memory::vram(), Memory::gtt(), Memory::pinned()] {
        let mut buffer = rig.gpu.reserve::<u32>(1 << 36, memory)?;
        let (address, mut model) = (buffer.address(), Vec::new());
        assert!(rig.context.buffer_at(address).is_none());
        for len in [10, 1000, 1025, 5000] {
            let more = counting(len - model.len());
            buffer.grow(len)?;
            buffer.write(model.len(), &more)?;
            kernels.step(&mut queue, (&buffer, &buffer), 1)?;
            model = stepped(&[model, more].concat(), [1]);
        }
        buffer.grow(1 << 20)?;
        queue.fill(&mut buffer.slice((1 << 20) - 1..)?, 9)?;
        assert_eq!(buffer.slice(..5000)?.to_vec()?, model);
        assert_eq!(buffer.slice((1 << 20) - 1..)?.to_vec()?, [9]);
        assert_eq!((buffer.address(), buffer.capacity()), (address, 1 << 36));
        assert_eq!(rig.context.buffer_at(address).unwrap().len(), 4 << 20);
    }
    Ok(())
}

fn memory_is_mapped_only_on_free_pages_of_its_range(rig: &Rig) -> Outcome {
    let range = rig.context.reserve_addresses(4 << 12, 1 << 21)?;
    let pages = rig.gpu.upload_in(&counting(2048), Memory::vram().dedicated())?;
    let first = range.map(1 << 12, &pages)?;
    assert!(range.address().is_aligned(1 << 21));
    for offset in [0, 1 << 12, 2 << 12, 3 << 12, 1, usize::MAX << 12] {
        assert!(range.map(offset, &pages).is_err(), "at {offset}");
    }
    rig.queue::<Compute>()?.fill(&mut first.slice(..4)?, 0)?.wait()?;
    drop(first);
    let second = range.map(2 << 12, &pages)?.cast::<u32>()?;
    drop((range, pages));
    assert_eq!(second.to_vec()?, [&[0], &counting(2048)[1..]].concat());
    Ok(())
}

fn growth_that_fails_changes_nothing(rig: &Rig) -> Outcome {
    let mut buffer = rig.gpu.reserve::<u8>(1 << 30, Memory::vram().dedicated())?;
    buffer.grow(3)?;
    buffer.write(0, b"abc")?;
    assert_eq!(buffer.grow(1 << 30).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(buffer.grow(usize::MAX).unwrap_err().kind(), ErrorKind::OutOfBounds);
    assert_eq!(buffer.export().unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(rig.gpu.alloc::<u8>(3)?.grow(4).unwrap_err().kind(), ErrorKind::OutOfBounds);
    assert_eq!(buffer.to_vec()?, b"abc");
    Ok(buffer.grow(1 << 20)?)
}

fn a_peer_reaches_what_was_added_later(rig: &Rig) -> Outcome {
    let mut peer = rig.context.device(1)?.compute_queue()?;
    let mut buffer = rig.gpu.reserve::<u32>(1 << 20, Memory::gtt())?;
    for len in [100, 3000] {
        buffer.grow(len)?;
        peer.fill(&mut buffer, len as u32)?;
        assert_eq!(buffer.to_vec()?, vec![len as u32; len]);
    }
    Ok(())
}
