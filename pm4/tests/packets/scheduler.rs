//! The packets of a driver's own rings. Expected dwords are those of Linux's `gfx11_kiq_*` and
//! `pm_runlist_v9`.

use kfd_abi::Target;
use kfd_pm4::layout::unmap_queues::Action;
use kfd_pm4::*;

use crate::{A, B, encoded};

const T: Target = Target::GFX1100;

#[test]
fn each_packet_has_the_dwords_that_linux_writes() {
    let (a, b) = ([0x3456_7000, 0x7f12], [0x2008, 1]);
    let cases: [(Packet<'_>, &[u32]); 6] = [
        (
            Packet::SetResources(SetResources::new(0x1_0000_00ff)),
            &[0xc006_a000, 0, 0xff, 1, 0, 0, 0, 0],
        ),
        (
            Packet::MapQueues(MapQueues::new([1, 2, 5], 0x1a, A, B).unwrap()),
            &[
                0xc005_a200,
                1 << 29 | 1 << 18 | 2 << 16 | 5 << 13,
                0x1a << 2,
                a[0],
                a[1],
                b[0],
                b[1],
            ],
        ),
        (
            Packet::UnmapQueues(UnmapQueues::new(Action::RESET_QUEUES, 0x1a).unwrap()),
            &[0xc004_a300, 1 << 29 | 1, 0x1a << 2, 0, 0, 0],
        ),
        (
            Packet::QueryStatus(QueryStatus::new(0x1a, B, 0x5_0000_0006).unwrap()),
            &[0xc005_a400, 2 << 30, 0x1a << 2, b[0], b[1], 6, 5],
        ),
        (
            Packet::RunList(RunList::new(A, 23, 8).unwrap()),
            &[0xc002_a500, a[0], a[1], 8 << 24 | 1 << 23 | 23],
        ),
        (
            Packet::InvalidateTlbs(InvalidateTlbs::new(0x8001, 2, true).unwrap()),
            &[0xc000_9800, 2 << 29 | 0x8001 << 5 | 1 << 4 | 1],
        ),
    ];
    for (packet, dwords) in cases {
        assert_eq!(encoded(T, &packet).unwrap(), dwords, "{packet:?}");
        assert_eq!(Packet::decode(T, dwords).unwrap().packet, packet);
    }
    assert!(MapQueues::new([1, 4, 0], 0, A, B).unwrap_err().to_string().contains("pipe is 0x4"));
}

#[test]
fn a_packet_with_no_type_has_its_name_from_either_source() {
    let branch = [[0xc00c_3f02].as_slice(), &[0; 13]].concat();
    for (dwords, name) in [
        (&[0xc000_9000, 0][..], "FRAME_CONTROL"),
        (&[0xc000_a100, 0], "MAP_PROCESS"),
        (&[0xc000_d200, 0], "CLEANER_SHADER"),
        (&branch, "COND_INDIRECT_BUFFER"),
    ] {
        assert_eq!(Packet::decode(T, dwords).unwrap().packet.name(), name);
    }
}
