//! What reaches the driver. Numbers and offsets are those of `kfd_ioctl.h` and `amdgpu_drm.h`.

use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kfd_abi::GpuAddr;
use kfd_abi::ioctl::kfd_ioctl_svm_attribute;
use kfd_hal::*;
use zerocopy::{FromBytes, IntoBytes};

use crate::fake::Fake;

const GPU: GpuId = GpuId(0xabcd);

fn dwords(bytes: &mut [u8]) -> &mut [u32] {
    <[u32]>::mut_from_bytes(bytes).unwrap()
}

/// The array of `len` dwords whose address is in `words[at]` and the next.
///
/// # Safety
///
/// The request has such an array.
unsafe fn array<'a>(words: &[u32], at: usize, len: usize) -> &'a mut [u32] {
    let address = GpuAddr::from_lo_hi(words[at], words[at + 1]).get() as usize;
    // SAFETY: the caller knows the request.
    unsafe { std::slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len) }
}

/// The number and argument of the one ioctl that `call` makes.
fn sent<T>(call: impl FnOnce(Kfd<'_>) -> Result<T, IoctlError>) -> (u8, Vec<u32>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let writer = log.clone();
    let os = Fake::with_driver(move |request, args| {
        writer.lock().unwrap().push((request as u8, dwords(args).to_vec()));
        Ok(())
    });
    call(os.kfd()).unwrap();
    let [only] = &log.lock().unwrap()[..] else { panic!("not exactly one ioctl") };
    only.clone()
}

fn at(address: u64) -> GpuAddr {
    GpuAddr::new(address)
}

#[test]
fn each_argument_lands_in_its_field() {
    let (handle, queue, event) = (MemoryHandle(0xabcd_0000_0007), QueueId(5), EventId(9));
    let flags = MemoryFlags::GTT | MemoryFlags::WRITABLE | MemoryFlags::UNCACHED;
    let host = ptr::without_provenance_mut(0x7000);
    let mut ring = Ring::new(at(0x1000), 4096);
    (ring.active, ring.xcc, ring.priority) = (false, 3, 15);
    // SAFETY: this driver only takes notes.
    let cases = unsafe {
        [
            (sent(|k| k.xnack()), 0x21, vec![u32::MAX]),
            (sent(|k| k.set_xnack(true)), 0x21, vec![1]),
            (sent(|k| k.runtime_enable(true)), 0x25, vec![0, 0, 1, 0]),
            (sent(|k| k.runtime_enable(false)), 0x25, vec![0; 4]),
            (sent(|k| k.set_trap_handler(GPU, at(1), at(2))), 0x13, vec![1, 0, 2, 0, 0xabcd, 0]),
            (sent(|k| k.set_scratch_backing(GPU, at(0x3_0000))), 0x11, vec![3, 0, 0xabcd, 0]),
            (
                sent(|k| k.set_memory_policy(GPU, MemoryPolicy::NonCoherent)),
                0x04,
                vec![0, 0, 0, 0, 0xabcd, 1, 0, 0],
            ),
            (
                sent(|k| k.alloc_memory(GPU, at(0x1_0000_2000), 64, flags)),
                0x16,
                vec![0x2000, 1, 64, 0, 0, 0, 0, 0, 0xabcd, 0x8200_0002],
            ),
            (
                sent(|k| k.register_memory(GPU, at(0x2000), host, 64, MemoryFlags::empty())),
                0x16,
                vec![0x2000, 0, 64, 0, 0, 0, 0x7000, 0, 0xabcd, 4],
            ),
            (sent(|k| k.free_memory(handle)), 0x17, vec![7, 0xabcd]),
            (sent(|k| k.available_memory(GPU)), 0x23, vec![0, 0, 0xabcd, 0]),
            (
                sent(|k| k.export_dmabuf(handle)),
                0x24,
                vec![7, 0xabcd, (libc::O_CLOEXEC | libc::O_RDWR) as u32, 0],
            ),
            (
                sent(|k| k.import_dmabuf(GPU, at(0x2000), Fd::from_raw(6))),
                0x1d,
                vec![0x2000, 0, 0, 0, 0xabcd, 6],
            ),
            // Linux 7.3 would refuse size 0 for any buffer that has metadata.
            (
                sent(|k| k.dmabuf_info(Fd::from_raw(6), &mut [])),
                0x1c,
                vec![0, 0, 0, 0, u32::MAX, 0, 0, 6],
            ),
            (sent(|k| k.update_queue(queue, &ring)), 0x07, vec![0x1000, 0, 5, 4096, 0x300, 15]),
            (sent(|k| k.destroy_queue(queue)), 0x03, vec![5, 0]),
            (sent(|k| k.alloc_queue_gws(queue, 64)), 0x1e, vec![5, 64, 0, 0]),
            (
                sent(|k| k.create_first_event(handle, EventReset::Manual)),
                0x08,
                vec![7, 0xabcd, 0, 0, 0, 0, 0, 0],
            ),
            (
                sent(|k| k.create_event(EventKind::MemoryFault, EventReset::Auto)),
                0x08,
                vec![0, 0, 0, 8, 1, 0, 0, 0],
            ),
            (sent(|k| k.destroy_event(event)), 0x09, vec![9, 0]),
            (sent(|k| k.set_event(event)), 0x0a, vec![9, 0]),
            (sent(|k| k.reset_event(event)), 0x0b, vec![9, 0]),
        ]
    };
    for (index, (got, number, words)) in cases.into_iter().enumerate() {
        assert_eq!(got, (number, words), "case {index}");
    }
    assert_eq!(sent(|k| k.set_cu_mask(queue, &[3, 0, 0])).1[..2], [5, 96], "the count is in bits");
}

#[test]
fn a_queue_is_described_whole_and_its_doorbell_is_split_from_the_offset() {
    let os = Fake::with_driver(|request, args| {
        assert_eq!(request, 0xc060_4b02);
        let words = dwords(args);
        let ring = [0x1000, 0, 0x2040, 0, 0x2000, 0, 0, 0, 8192, 0xabcd, 0, 0x264, 7, 0];
        assert_eq!(words[..14], ring);
        assert_eq!(words[14..], [0x3000, 0, 4096, 0, 0x4000, 0, 0x6000, 0x5000, 0, 0]);
        (words[6], words[7], words[13]) = (0x1808, 0xeaf3_4000, 4);
        Ok(())
    });
    let ring = Ring::new(at(0x1000), 8192);
    let mut setup = QueueSetup::new(GPU, QueueKind::Compute, ring, at(0x2000), at(0x2040));
    (setup.ring.xcc, setup.eop, setup.wave_save) = (2, at(0x3000), at(0x4000));
    (setup.wave_save_bytes, setup.control_stack_bytes) = (0x6000, 0x5000);
    // SAFETY: this driver touches only the arguments.
    let (queue, doorbell) = unsafe { os.kfd().create_queue(&setup) }.unwrap();
    assert_eq!((queue, doorbell.mmap_offset()), (QueueId(4), 0xeaf3_4000_0000_0000));
    assert_eq!((doorbell.byte_offset(), doorbell.id()), (0x1808, 0x301));
}

#[test]
fn a_repeat_keeps_the_drivers_progress_and_a_failure_reports_it() {
    let mut answers = [Errno::EINTR, Errno::EAGAIN, Errno::ENOMEM].into_iter();
    let os = Fake::with_driver(move |_, args| {
        let words = dwords(args);
        // SAFETY: the request lists its GPUs there.
        assert_eq!(unsafe { array(words, 2, words[4] as usize) }, [1, 2, 3, 4]);
        words[5] += 1;
        Err(answers.next().unwrap())
    });
    // SAFETY: this driver only reads the list.
    let failure = unsafe { os.kfd().map_memory(MemoryHandle(1), &[1, 2, 3, 4].map(GpuId)) };
    assert_eq!(
        failure.unwrap_err().to_string(),
        "AMDKFD_IOC_MAP_MEMORY_TO_GPU failed: ENOMEM (out of memory), after 3 of its GPUs"
    );
}

#[test]
fn a_driver_that_always_says_try_again_is_an_error_not_a_hang() {
    let os = Fake::with_driver(|_, _| Err(Errno::EAGAIN));
    assert_eq!(os.kfd().version().unwrap_err().errno(), Errno::EAGAIN);
}

#[test]
fn svm_counts_its_attributes_in_the_request_and_returns_their_answers() {
    let os = Fake::with_driver(|request, args| {
        assert_eq!(request, 0xc028_4b20);
        assert_eq!(dwords(args), [0x1000, 0, 0x2000, 0, 1, 2, 2, 0xabcd, 0, 0]);
        dwords(args)[6..].copy_from_slice(&[4, 0xabcd, 0, 77]);
        Ok(())
    });

    let mut attributes: [kfd_ioctl_svm_attribute; 2] = zerocopy::transmute!([2, 0xabcd, 0, 0_u32]);
    os.kfd().svm_attributes(at(0x1000), 0x2000, &mut attributes).unwrap();
    assert_eq!(dwords(attributes.as_mut_bytes()), [4, 0xabcd, 0, 77]);

    let mut too_many = vec![attributes[0]; 2045];
    let refusal = os.kfd().svm_attributes(at(0x1000), 0x2000, &mut too_many);
    assert_eq!(refusal.unwrap_err().errno(), Errno::E2BIG);
}

#[test]
fn a_wait_never_rounds_down_nor_turns_endless() {
    for (timeout, milliseconds) in [
        (None, u32::MAX),
        (Some(Duration::ZERO), 0),
        (Some(Duration::from_nanos(1)), 1),
        (Some(Duration::from_micros(2_000_001)), 2001),
        (Some(Duration::from_millis(u32::MAX.into())), u32::MAX - 1),
        (Some(Duration::MAX), u32::MAX - 1),
    ] {
        let (_, words) = sent(|k| k.wait_events(&mut [], WaitFor::All, timeout));
        assert_eq!(words[2..], [0, 1, milliseconds, 0], "{timeout:?}");
    }
}

#[test]
fn a_wait_tells_a_time_out_from_ages_and_faults() {
    let mut results = [1, 0].into_iter();
    let os = Fake::with_driver(move |_, args| {
        let words = dwords(args);
        words[5] = results.next().unwrap();
        // SAFETY: the request has its entries there, of 48 bytes each.
        let entries = unsafe { array(words, 0, 12 * words[2] as usize) };
        assert_eq!([entries[0], entries[10], entries[22], entries[34]], [5, 1, 2, 3]);
        if words[5] == 0 {
            entries[0] = 6;
            entries[12..20].copy_from_slice(&[0, 1, 0, 0, 0x5000, 2, 0xabcd, 0]);
            entries[24..28].copy_from_slice(&[0, 1, 1, 0xabcd]);
        }
        Ok(())
    });
    let [fault, reset] = [2, 3].map(|id| EventWait::exception(EventId(id)));
    let mut events = [EventWait::signal(EventId(1), 5), fault, reset];
    assert_eq!(os.kfd().wait_events(&mut events, WaitFor::Any, None), Ok(false));
    assert_eq!((events[1].memory_fault(), events[2].hardware_exception()), (None, None));

    assert_eq!(os.kfd().wait_events(&mut events, WaitFor::Any, None), Ok(true));
    assert_eq!(events[0].age(), 6);
    let fault = events[1].memory_fault().unwrap();
    assert_eq!((fault.gpu, fault.address), (GPU, at(0x2_0000_5000)));
    assert!(fault.read_only && !fault.not_present && !fault.ecc);
    let reset = events[2].hardware_exception().unwrap();
    assert!(reset.gpu == GPU && reset.ecc && reset.memory_lost);
}

#[test]
fn apertures_are_counted_then_fetched() {
    let os = Fake::with_driver(|_, args| {
        let words = dwords(args);
        if words[2] != 0 {
            // SAFETY: the request has its entries there, of 56 bytes each.
            let entries = unsafe { array(words, 0, 14 * words[2] as usize) };
            (entries[12], entries[26]) = (11, 22);
        }
        words[2] = 2;
        Ok(())
    });
    let gpus: Vec<_> = os.kfd().apertures().unwrap().iter().map(|entry| entry.gpu_id).collect();
    assert_eq!(gpus, [11, 22]);
}

#[test]
fn a_render_node_gives_its_counters_rate_in_hertz() {
    let os = Fake::with_driver(|request, args| {
        let words = dwords(args);
        assert_eq!((request, words[3]), (0x4020_6445, 0x16));
        // SAFETY: the request has its answer's buffer there.
        let answer = unsafe { array(words, 0, words[2] as usize / 4) };
        (answer[7], answer[34]) = (100_000, 1);
        Ok(())
    });
    os.write("/dev/dri/renderD129", "");
    // SAFETY: this driver answers as amdgpu does.
    let info = unsafe { RenderNode::open(&os, 129).unwrap().device_info() }.unwrap();
    assert_eq!((info.counter_hz(), info.is_apu()), (100_000_000, true));
}
