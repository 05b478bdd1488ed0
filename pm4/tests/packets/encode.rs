//! Single packets: what is refused, and other clients' forms.

use kfd_abi::{GpuAddr, Target};
use kfd_pm4::layout::copy_data::{CountSel, SrcSel};
use kfd_pm4::layout::wait_reg_mem::{MemSpace, Operation};
use kfd_pm4::*;

use crate::{A, B, assert_needs, encoded, packets};

const T: Target = Target::GFX1100;

#[track_caller]
fn refusal(target: Target, packet: Result<impl Encode, EncodeError>) -> String {
    packet.and_then(|packet| encoded(target, &packet)).unwrap_err().to_string()
}

#[test]
fn a_value_one_over_its_field_is_refused_not_truncated() {
    assert_eq!(encoded(T, &IndirectBuffer::new(A, 0xf_ffff).unwrap()).unwrap()[3], 0x8f_ffff);
    assert_eq!(
        refusal(T, IndirectBuffer::new(A, 1 << 20)),
        "ib_size is 0x100000, too wide for its 20 bits"
    );
    assert_eq!(encoded(T, &CondExec::new(A, 0x3fff).unwrap()).unwrap()[4], 0x3fff);
    assert!(refusal(T, CondExec::new(A, 0x4000)).contains("14 bits"));
    assert!(refusal(T, DmaData::copy(A, B, 1 << 26)).contains("26 bits"));
    assert_eq!(encoded(T, &DmaData::copy(A, B, 1 << 21).unwrap()).unwrap()[6], 1 << 21);
    assert!(refusal(Target::GFX900, DmaData::copy(A, B, 1 << 21)).contains("21 bits"));
    assert!(refusal(T, Ok(AtomicMem::new(AtomicOp::ADD_RTN_32, A, 1 << 32))).contains("32 bits"));
    let mut wait = WaitRegMem::new(T, A, Compare::EQUAL, 0).unwrap();
    wait.reference = 1 << 32;
    assert!(refusal(T, Ok(wait)).contains("32 bits"));
    let mut acquire = AcquireMem::new(T, Caches::all()).unwrap();
    acquire.bytes = 1 << 48;
    assert!(refusal(T, Ok(acquire)).contains("8 bits"));
    assert_eq!(CachePolicy::new(4), None);
}

#[test]
fn a_misaligned_address_is_refused() {
    let off = |bytes| A.wrapping_add(bytes);
    let event = ReleaseEvent::write_back(T).unwrap();
    let release = |size, address| Ok(ReleaseMem::new(event, size, address, 0));
    let mut flush = EventWrite::CS_PARTIAL_FLUSH;
    flush.address = Some(off(4));
    for (message, alignment) in [
        (refusal(T, Ok(WriteData::new(off(2), &[1]))), 4),
        (refusal(T, Ok(AtomicMem::add(off(4), 1))), 8),
        (refusal(T, WaitRegMem::new(T, off(1), Compare::EQUAL, 0)), 4),
        (refusal(T, WaitRegMem::new64(T, off(4), Compare::EQUAL, 0)), 8),
        (refusal(T, release(layout::release_mem::DataSel::SEND_32_BIT_LOW, off(2))), 4),
        (refusal(T, release(layout::release_mem::DataSel::SEND_64_BIT_DATA, off(4))), 8),
        (refusal(T, Ok(CopyData::new(off(4), SrcSel::TC_L2, 0, CountSel::BITS_64_OF_DATA))), 8),
        (refusal(T, Ok(CopyData::new(A, SrcSel::TC_L2, 2, CountSel::BITS_32_OF_DATA))), 4),
        (refusal(T, DmaData::fill(off(2), 0, 4)), 4),
        (refusal(T, CondExec::new(off(2), 1)), 4),
        (refusal(T, Ok(CondWrite::new(A, Compare::LESS, 0, off(2), 0))), 4),
        (refusal(T, IndirectBuffer::new(off(2), 1)), 4),
        (refusal(T, Ok(flush)), 8),
    ] {
        assert!(message.ends_with(&format!("must be a multiple of {alignment}")), "{message}");
    }
}

#[test]
fn registers_out_of_a_packets_reach_are_refused() {
    assert_eq!(encoded(T, &SetShReg::new(0x2fff, &[9]).unwrap()).unwrap(), [0xc001_7602, 0x3ff, 9]);
    for (register, values) in [(0x2bff, &[0][..]), (0x3000, &[0]), (0x2fff, &[0, 0]), (0x2e00, &[])]
    {
        assert!(refusal(T, SetShReg::new(register, values)).contains("must be from"));
    }
    assert_eq!(
        encoded(T, &SetUconfigReg::new(0xc200, &[9]).unwrap()).unwrap(),
        [0xc001_7902, 0x200, 9]
    );
}

#[test]
fn the_longest_packet_does_not_take_the_count_that_means_one_dword() {
    let body = vec![0; 0x4000];
    assert_eq!(encoded(T, &Nop { body: &body[1..] }).unwrap()[0], 0xfffe_1002);
    assert!(refusal(T, Ok(Nop { body: &body })).contains("16385"));
    assert!(encoded(T, &WriteData::new(A, &body[..WriteData::MAX_DATA_DWORDS])).is_ok());
    assert!(encoded(T, &WriteData::new(A, &body[..=WriteData::MAX_DATA_DWORDS])).is_err());
}

#[test]
fn another_generations_form_is_refused() {
    let gfx9 = Target::GFX90A;
    assert_eq!(
        refusal(gfx9, WaitRegMem::new64(gfx9, A, Compare::EQUAL, 0)),
        "gfx90a has no WAIT_REG_MEM64"
    );
    assert_eq!(
        refusal(gfx9, AcquireMem::new(T, Caches::all())),
        "gfx90a has no ACQUIRE_MEM with GCR_CNTL"
    );
    assert!(refusal(Target::GFX803, Ok(Nop { body: &[] })).contains("older than GFX9"));
}

#[test]
fn a_full_buffer_is_left_as_it_was() {
    assert_needs(7, |out| out.push(T, &WriteData::new(A, &[1, 2, 3])));
    assert_needs(2, |out| out.push(T, &EventWrite::CS_PARTIAL_FLUSH));
}

/// As tinygrad's `AMDComputeQueue.memory_barrier` and `exec` write them.
#[test]
fn tinygrads_register_wait_acquire_and_flush_decode() {
    let wait = [0xc005_3c00, 0x45, 0xe26, 0xe27, u32::MAX, u32::MAX, 4];
    let acquire = [0xc006_5800, 0, u32::MAX, u32::MAX, 0, 0, 0, 0xc3f1];
    let stream = [&wait[..], &acquire, &[0xc000_4600, 0x407]].concat();
    let [Packet::WaitRegMem(wait), Packet::AcquireMem(acquire), flush] = packets(T, &stream)[..]
    else {
        panic!("other packets");
    };
    assert_eq!(wait.control.operation(), Operation::WR_WAIT_WR_REG);
    assert_eq!(wait.control.mem_space(), MemSpace::REGISTER_SPACE);
    assert_eq!((wait.address, wait.check(T)), (GpuAddr::from_lo_hi(0xe26, 0xe27), Ok(())));
    assert_eq!(acquire.bytes, AcquireMem::ALL_BYTES);
    assert!(acquire.gcr.is_some_and(|gcr| gcr.glk_wb() && gcr.gl2_inv() && gcr.gli_inv() == 1));
    assert_eq!(flush, Packet::EventWrite(EventWrite::CS_PARTIAL_FLUSH));
}

#[test]
fn a_bad_packet_ends_the_stream_with_its_offset_and_cause() {
    let error = |target, bad: &[u32]| {
        let stream = [&[0xffff_1002], bad].concat();
        let results: Vec<_> =
            Decoder::new(target, &stream).map(|result| result.map(drop)).collect();
        let [Ok(()), Err(error)] = results[..] else { panic!("{results:?}") };
        error.to_string().strip_prefix("bad packet at dword 1 (byte 0x4): ").unwrap().to_owned()
    };
    assert!(error(T, &[0x8000_0000]).contains("type-2"));
    assert_eq!(
        error(T, &[0xc003_1502, 1]),
        "the packet needs at least 5 dwords, but the stream has 2 left"
    );
    let acquire = [0xc006_5802, 0, 0, 0, 0, 0, 0, 0];
    assert_eq!(
        error(Target::GFX900, &acquire),
        "ACQUIRE_MEM is 8 dwords long, but on gfx900 it has 7"
    );
}

#[test]
fn the_cache_policy_is_shown_under_its_gfx12_name_there() {
    let line = |target| {
        Packet::decode(target, &[0xc002_3f02, 0x1000, 0, 0x3080_0010]).unwrap().to_string()
    };
    assert_eq!(line(T), "INDIRECT_BUFFER address=0x1000 ib_size=0x10 valid=1 cache_policy=BYPASS");
    assert!(line(Target::GFX1201).ends_with(" temporal=LU"));
}
