//! Copies between all kinds of memory, and how long memory lasts.

use super::*;

fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

/// Plain, pinned and managed memory, and that of three devices.
fn each_kind(plain: &mut Vec<u8>) -> [*mut c_void; 6] {
    let bytes = plain.len();
    let [far, peer, own] = [2, 1, 0].map(|device| {
        ok!(hipSetDevice(device));
        made!(|pointer| hipMalloc(pointer, bytes))
    });
    let pinned = made!(|pointer| hipHostMalloc(pointer, bytes, 0));
    let managed = made!(|pointer| hipMallocManaged(pointer, bytes, hipMemAttachGlobal));
    [plain.as_mut_ptr().cast(), pinned, managed, own, peer, far]
}

fn contents(pointer: *mut c_void, bytes: usize) -> Vec<u8> {
    let mut contents = vec![0; bytes];
    ok!(hipMemcpy(contents.as_mut_ptr().cast(), pointer, bytes, hipMemcpyDefault));
    contents
}

#[test]
fn rows_are_copied_and_filled_between_any_two_kinds() {
    const BYTES: usize = 2048;
    let (_rig, mut random, mut plain) = (Rig::on(0), fastrand::Rng::with_seed(3), vec![0; BYTES]);
    let (kinds, mut models) =
        (each_kind(&mut plain), [1, 2, 3, 4, 5, 6].map(|it| noise(it, BYTES)));
    for (&kind, model) in kinds.iter().zip(&models) {
        ok!(hipMemcpy(kind, model.as_ptr().cast(), BYTES, hipMemcpyDefault));
    }
    let (queue, any) = (stream(0), hipMemcpyDefault);
    for (to, from) in (0..6).flat_map(|to| (0..6).map(move |from| (to, from))) {
        let (width, height) = (random.usize(1..70), random.usize(1..6));
        let [pitch, from_pitch] = [(); 2].map(|()| width + random.usize(..2) * 31);
        let (start, from_start) = (random.usize(..99), 1024 + random.usize(..99));
        let (target, source) = unsafe { (kinds[to].add(start), kinds[from].add(from_start)) };
        ok!(hipMemcpy2DAsync(target, pitch, source, from_pitch, width, height, any, queue));
        if from != 0 {
            ok!(hipMemset2DAsync(source, from_pitch, to as i32, width, height, queue));
        }
        for row in 0..height {
            let source = &mut models[from][from_start + row * from_pitch..][..width];
            let bytes = source.to_vec();
            source.iter_mut().filter(|_| from != 0).for_each(|byte| *byte = to as u8);
            models[to][start + row * pitch..][..width].copy_from_slice(&bytes);
        }
    }
    assert!(kinds.map(|kind| contents(kind, BYTES)) == models);
}

#[test]
fn plain_memory_of_any_size_arrives_and_overlap_is_a_move() {
    let (_rig, any) = (Rig::on(0), hipMemcpyDefault);
    for (width, height) in [(700_001, 1), (3_000_001, 1), (600_001, 2), (5001, 300)] {
        let (data, pitch) = (noise(9, width * height), width + 7);
        let device = made!(|pointer| hipMalloc(pointer, pitch * height));
        let mut back = vec![0u8; data.len()];
        ok!(hipMemcpy2D(device, pitch, data.as_ptr().cast(), width, width, height, any));
        ok!(hipMemcpy2D(back.as_mut_ptr().cast(), width, device, pitch, width, height, any));
        assert!(back == data, "{height} rows of {width}");
        ok!(hipMemcpy(device.add(1), device, 5000, any));
        assert_eq!(contents(device, 5001)[1..], data[..5000]);
    }
}

#[test]
fn a_kernel_reaches_a_peers_memory_from_before_and_after_it_is_enabled() {
    let rig = Rig::on(0);
    let on_peer = |value| {
        ok!(hipSetDevice(1));
        let pointer = number(value);
        ok!(hipSetDevice(0));
        pointer
    };
    let (total, before) = (number(0.0), on_peer(1.0));
    assert_eq!([1, 2].map(|peer| made!(|can| hipDeviceCanAccessPeer(can, 0, peer))), [1, 0]);
    ok!(hipDeviceEnablePeerAccess(1, 0));
    rig.add(NULL, total, before, 1.0);
    rig.add(NULL, total, on_peer(10.0), 1.0);
    assert_eq!(read(total, NULL), 11.0);
}

#[test]
fn memory_that_is_freed_in_a_stream_is_not_reused_before_its_work() {
    let rig = Rig::on(0);
    let (total, queue) = (number(0.0), stream(hipStreamNonBlocking));
    let pool = made!(|pool| hipDeviceGetDefaultMemPool(pool, 0));
    let bytes = |of| -> u64 { made!(|it| hipMemPoolGetAttribute(pool, of, <*mut u64>::cast(it))) };
    let gate = hold(queue);
    let pooled = made!(|pointer| hipMallocAsync(pointer, 4, queue));
    ok!(hipMemsetD32Async(pooled, 5f32.to_bits() as i32, 1, queue));
    rig.add(queue, total, pooled, 1.0);
    ok!(hipFreeAsync(pooled, queue));
    assert_ne!(number(0.0), pooled);
    assert_eq!([hipMemPoolAttrUsedMemCurrent, hipMemPoolAttrUsedMemHigh].map(bytes), [0, 4]);
    drop(gate);
    assert_eq!(read(total, queue), 5.0);
}

#[test]
fn freed_memory_comes_back_even_behind_launches_with_no_fence() {
    let (rig, queue, other) =
        (Rig::on(2), stream(hipStreamNonBlocking), stream(hipStreamNonBlocking));
    let value = number(0.0);
    for _ in 0..4 {
        let most = made!(|pointer| hipMallocAsync(pointer, 600 << 20, queue));
        rig.add(other, value, value, 1.0);
        ok!(hipFreeAsync(most, queue));
    }
}

#[test]
fn rust_and_hip_use_each_others_memory() {
    let (rig, context) = (Rig::on(0), context().unwrap());
    let (ours, theirs) = (context.device(0).unwrap().upload(&[0.0f32, 3.0]).unwrap(), number(1.0));
    rig.add(NULL, theirs, (ours.address().get() + 4) as _, 2.0);
    ok!(hipMemcpy(ours.address().get() as _, theirs, 4, hipMemcpyDefault));
    let found = context.buffer_at(kfd::GpuAddr::new(theirs as u64)).unwrap();
    assert_eq!(
        (ours.to_vec().unwrap(), found.to_vec().unwrap()),
        (vec![7.0, 3.0], 7f32.to_ne_bytes().into())
    );
    assert_eq!(unsafe { hipFree(ours.address().get() as _) }, hipErrorInvalidValue);
}

#[test]
fn mapped_pieces_are_one_buffer_and_keep_their_bytes_when_they_move() {
    const PIECE: usize = 8192;
    let (rig, data, any) = (Rig::on(0), noise(4, 2 * PIECE), hipMemcpyDefault);
    let location = hipMemLocation { type_: hipMemLocationTypeDevice, id: 0 };
    let kind =
        hipMemAllocationProp { type_: hipMemAllocationTypePinned, location, ..Default::default() };
    let start = made!(|pointer| hipMemAddressReserve(pointer, 1 << 34, 0, null_mut(), 0));
    let (next, pieces) = (
        start.wrapping_add(PIECE),
        [(); 2].map(|()| made!(|it| hipMemCreate(it, PIECE, &kind, 0))),
    );
    ok!(hipMemMap(start, PIECE, 0, pieces[0], 0));
    let write = |bytes| unsafe { hipMemcpy(start, data.as_ptr().cast(), bytes, any) };
    assert_eq!([write(PIECE), write(PIECE + 1)], [hipSuccess, hipErrorInvalidValue]);
    assert_eq!(unsafe { hipMemMap(start, PIECE, 0, pieces[1], 0) }, hipErrorInvalidValue);
    ok!(hipMemMap(next, PIECE, 0, pieces[1], 0));
    let right = hipMemAccessDesc { location, flags: hipMemAccessFlagsProtReadWrite };
    ok!(hipMemSetAccess(start, 2 * PIECE, &right, 1));
    assert_eq!(write(2 * PIECE), hipSuccess);
    ok!(hipMemsetD32(next.sub(4), 3f32.to_bits() as i32, 2));
    rig.add(NULL, next, next.wrapping_sub(4), 2.0);

    ok!(hipMemUnmap(start, 2 * PIECE));
    for (at, piece) in [next, start].into_iter().zip(pieces) {
        ok!(hipMemMap(at, PIECE, 0, piece, 0));
        ok!(hipMemRelease(piece));
    }
    let swapped =
        [&9f32.to_ne_bytes(), &data[PIECE + 4..], &data[..PIECE - 4], &3f32.to_ne_bytes()];
    assert!(contents(start, 2 * PIECE) == swapped.concat());
    ok!(hipMemUnmap(start, 2 * PIECE));
    ok!(hipMemAddressFree(start, 1 << 34));
}
