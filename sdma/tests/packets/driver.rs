//! The packets of a driver's own rings, and those that have no type.

use kfd_abi::Target;
use kfd_sdma::*;

use crate::{DST, SRC, T, encode};

/// As `ring_emit_ib`, `ring_init_cond_exec`, `vm_set_pte_pde` and `ring_emit_vm_flush` of Linux's
/// `sdma_v6_0.c` write them.
#[test]
fn each_packet_has_the_dwords_that_linux_writes() {
    let (lo, hi) = (0x3456_7000, 0x7f12);
    let cases: [(Packet<'_>, &[u32]); 4] = [
        (Packet::Indirect(Indirect::new(3, DST, 16).unwrap()), &[0x3_0004, lo, hi, 16, 0, 0]),
        (Packet::CondExe(CondExe::new(SRC, 1, 12).unwrap()), &[9, 0x2008, 1, 1, 12]),
        (
            Packet::PtePde(PtePde::new(DST, 512, 0x2_0000_3000, 4096, 1 << 58 | 0x71)),
            &[12, lo, hi, 0x71, 1 << 26, 0x3000, 2, 4096, 0, 511],
        ),
        (
            Packet::VmInvalidation(VmInvalidation::new(12, 3, 0xf8_0008).unwrap()),
            &[0x1f0c_0408, 0xf8_0008, !0, 0x1f_0008],
        ),
    ];
    for (packet, dwords) in cases {
        assert_eq!(encode(T, packet).unwrap(), dwords, "{packet:?}");
        assert_eq!(Packet::decode(T, dwords).unwrap().packet, packet);
    }
    assert!(encode(T, Indirect::new(0, SRC, 1).unwrap()).unwrap_err().contains("multiple of 32"));
    assert!(VmInvalidation::new(0, 16, 0).is_err());
}

#[test]
fn a_register_write_counts_bytes_on_sdma_7_alone() {
    for (target, dwords) in
        [(Target::GFX900, [0xf000_000e, 0x2e13, 7]), (Target::GFX1201, [0xe, 0xb84c, 7])]
    {
        assert_eq!(encode(target, SrbmWrite::new(target, 0x2e13, 7).unwrap()).unwrap(), dwords);
        let shown = Packet::decode(target, &dwords).unwrap().to_string();
        assert!(shown.ends_with("register=0x2e13:[0x7]"), "{shown}");
    }
}

/// The sub-window copies have the lengths that Mesa's `ac_cmdbuf_sdma.c` gives them.
#[test]
fn a_packet_with_no_type_has_the_name_and_length_of_its_version() {
    let (v4, v7, dcc) = (Target::GFX900, Target::GFX1201, 1 << 19);
    for (target, start, name, dwords) in [
        (v4, &[0x4000_0401][..], "COPY_LINEAR_SUBWIN", 13),
        (v4, &[0x501], "COPY_TILED_SUBWIN", 14),
        (T, &[0x501], "COPY_TILED_SUBWIN", 14),
        (T, &[0x501 | dcc], "COPY_TILED_SUBWIN", 17),
        (v7, &[0x501 | dcc], "COPY_TILED_SUBWIN", 15),
        (T, &[0x601 | dcc], "COPY_T2T", 18),
        (T, &[0x800_0001], "COPY_BROADCAST_LINEAR", 9),
        (T, &[0x102, 0, 0, 0, 0, 0, 0, 0, 2], "WRITE_TILED", 12),
        (v4, &[16], "DUMMY_TRAP", 2),
        (T, &[16], "GPUVM_INV", 4),
    ] {
        let stream = [start, &[0; 20]].concat();
        let decoded = Packet::decode(target, &stream).unwrap();
        assert_eq!((decoded.packet.name(), decoded.dwords.len()), (name, dwords), "on {target}");
        assert_eq!(encode(target, decoded.packet).unwrap(), decoded.dwords);
    }
    let Packet::Other(mut cut) = Packet::decode(T, &[7, 0, 0]).unwrap().packet else { panic!() };
    cut.body = &[0];
    assert!(encode(T, cut).unwrap_err().contains("that header and length"));
}
