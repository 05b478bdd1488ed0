//! Discovery tables of the versions that no firmware file has.

use kfd_kmd::discovery::{Discovery, Error};
use kfd_kmd::{DeviceShape, Target};
use kfd_regs::Block;

use crate::table::{GC, MMHUB, Table};

#[test]
fn a_table_gives_the_target_the_shape_and_addresses_under_each_header() {
    for header_version in 0..=2 {
        let mut bytes = Table { header_version, ..Table::navi31() }.bytes();
        // As it is read from VRAM.
        bytes.resize(10 << 10, 0xff);
        let table = Discovery::parse(&bytes).unwrap();
        assert_eq!(table.target(), Ok(Target::GFX1100));
        assert_eq!(table.shape(), Ok(DeviceShape::new(96, 6)));
        let address = |name| table.registers().unwrap().find(name).unwrap().dword_address();
        assert_eq!(address("MMVM_CONTEXT0_CNTL"), Some(0x1_A740));
        assert_eq!(address("IH_RB_CNTL"), None, "its block is not listed");
    }
}

#[test]
fn chiplets_that_are_fused_off_do_not_count_and_wide_bases_keep_their_dword_address() {
    let bytes = Table::chiplets().bytes();
    let table = Discovery::parse(&bytes).unwrap();
    assert_eq!(table.shape(), Ok(DeviceShape::new(80, 8).with_xccs(2)));
    assert_eq!(table.block(Block::Gc).unwrap().instance(), 1);
    let last = table.blocks().last().unwrap();
    assert_eq!((last.die(), last.bases().collect::<Vec<_>>()), (1, vec![0x2_2000, 0x2_A000]));
}

#[test]
fn the_harvest_table_of_an_old_chip_is_ignored() {
    for (version, gc, counts) in
        [(2, [10, 1, 10], false), (3, [10, 1, 3], true), (2, [10, 3, 0], true)]
    {
        let mut table = Table { version, harvested: vec![(MMHUB, 0)], ..Table::navi31() };
        table.dies[0][0].2 = gc;
        let is_gone = Discovery::parse(&table.bytes()).unwrap().block(Block::Mmhub).is_none();
        assert_eq!(is_gone, counts, "{gc:?}");
    }
}

#[test]
fn a_block_that_the_targets_header_does_not_fit_gets_no_address_and_not_a_wrong_one() {
    for (gc, mp, address) in
        [([11, 0, 1], [13, 0, 4], Some(0x1_6063)), ([11, 0, 4], [13, 0, 11], None)]
    {
        let mut table = Table::navi31();
        table.dies[0][0].2 = gc;
        table.dies[0].push((255, 0, mp, &[0x1_3FE0, 0x1_6000]));
        let map = Discovery::parse(&table.bytes()).unwrap().registers().unwrap();
        assert_eq!(map.find("MP0_SMN_C2PMSG_35").unwrap().dword_address(), address);
    }
}

fn target_of(gc: [u8; 3]) -> Result<Target, Error> {
    let mut table = Table::navi31();
    table.dies[0][0].2 = gc;
    Discovery::parse(&table.bytes())?.target()
}

#[test]
fn a_gc_version_is_not_read_as_its_digits() {
    for (gc, name) in [
        ([9, 4, 0], "gfx906"),
        ([10, 1, 10], "gfx1010"),
        ([10, 1, 1], "gfx1012"),
        ([10, 1, 3], "gfx1013"),
        ([10, 3, 1], "gfx1033"),
        ([11, 0, 1], "gfx1103"),
        ([11, 0, 3], "gfx1101"),
    ] {
        assert_eq!(target_of(gc).unwrap().name(), name);
    }
    assert!(
        target_of([12, 1, 0]).unwrap_err().to_string().starts_with("GC 12.1.0 is no supported")
    );
}

#[test]
fn every_processor_has_a_gc_version_but_gfx909_which_linux_calls_gfx902() {
    let versions =
        (9..=12).flat_map(|a| (0..=5).flat_map(move |b| (0..=10).map(move |c| [a, b, c])));
    let found: Vec<_> = versions.flat_map(target_of).collect();
    let missing: Vec<_> = Target::PROCESSORS.iter().filter(|it| !found.contains(it)).collect();
    assert_eq!(missing, [&Target::GFX909]);
}

#[test]
fn any_cut_or_changed_byte_is_noticed() {
    let bytes = Table::chiplets().bytes();
    for at in 0..bytes.len() {
        assert!(matches!(Discovery::parse(&bytes[..at]), Err(Error::Truncated(_))), "{at}");
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        // No checksum covers the header's minor version.
        assert_eq!(Discovery::parse(&changed).is_ok(), at == 6 || at == 7, "{at}");
    }
}

#[test]
fn each_mistake_is_named() {
    let message = |bytes: &[u8]| {
        Discovery::parse(bytes).and_then(|table| table.shape()).unwrap_err().to_string()
    };
    let with = |change: fn(&mut Table)| {
        let mut table = Table::navi31();
        change(&mut table);
        table.bytes()
    };
    for (bytes, part) in [
        (vec![0xff; 100], "starts with 0xffffffff"),
        (with(|it| it.header_version = 3), "the discovery table has version 3"),
        (with(|it| it.version = 5), "the table of blocks has version 5"),
        (with(|it| it.dies.resize(17, vec![])), "more than 16 dies"),
        (with(|it| it.gc_info.0 = 3), "the GC table has version 3"),
        (with(|it| it.gc_info.1.truncate(5)), "the GC table would end at byte 88"),
        (with(|it| it.gc_info.1[0] = 0), "is 0, or far too large"),
        (with(|it| it.gc_info.1[1] = u32::MAX), "is 0, or far too large"),
        (with(|it| it.harvested.push((GC, 0))), "no working GC block"),
    ] {
        assert!(message(&bytes).contains(part), "{part:?} is not in {:?}", message(&bytes));
    }
}
