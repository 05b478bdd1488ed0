//! Expected values were read from AMD's headers in Linux.

use std::collections::BTreeMap;

use kfd_regs::{Register, RegisterMap, Target};

fn map(target: Target) -> RegisterMap {
    RegisterMap::new(target).unwrap()
}

fn layout(register: Register) -> String {
    let fields =
        register.fields().map(|f| format!("{} {}:{}", f.name(), f.high_bit(), f.low_bit()));
    fields.collect::<Vec<_>>().join(", ")
}

#[test]
fn gfx1013_registers_have_their_known_addresses_and_fields() {
    let status = map(Target::GFX1013).find("mmGRBM_STATUS").unwrap();
    assert_eq!((status.offset(), status.segment()), (0x0DA4, Some(0)));
    assert_eq!((status.dword_address(), status.byte_address()), (Some(0x2004), Some(0x8010)));
    assert_eq!((status.header(), status.fields().len()), ("gc_10_1_0_offset.h", 21));
    assert!(layout(status).starts_with("ME0PIPE0_CMDFIFO_AVAIL 3:0, RSMU_RQ_PENDING 5:5, "));
    assert!(layout(status).ends_with("CP_BUSY 29:29, CB_BUSY 30:30, GUI_ACTIVE 31:31"));

    let mask = map(Target::GFX1013).find("SPI_PG_ENABLE_STATIC_WGP_MASK").unwrap();
    assert_eq!((mask.byte_address(), layout(mask).as_str()), (Some(0x935C), "WGP_MASK 15:0"));
}

#[test]
fn an_address_in_a_gap_has_neighbours_and_no_register() {
    let map = map(Target::GFX1013);
    assert_eq!(map.at(0x170F).count(), 0);
    let near = map.neighbours(0x170F);
    let named =
        |register: Option<Register>| register.map(|r| (r.name(), r.dword_address().unwrap()));
    assert_eq!(named(near.below), Some(("SDMA0_RLC7_MIDCMD_CNTL", 0x1689)));
    assert_eq!(named(near.above), Some(("SDMA1_DEC_START", 0x1860)));
    assert_eq!((map.neighbours(0).below, map.neighbours(u64::MAX).above), (None, None));
}

#[test]
fn every_supported_target_has_compute_pgm_lo_where_packets_put_it() {
    for &target in Target::SUPPORTED {
        let register = map(target).find("COMPUTE_PGM_LO").unwrap();
        assert_eq!(register.dword_address(), Some(0x2E0C), "{target}");
    }
    assert!(RegisterMap::new(Target::GFX803).is_err());
}

#[test]
fn the_table_of_differences_agrees_with_the_register_headers() {
    use kfd_abi::properties::Rsrc3;
    for &target in Target::PROCESSORS {
        let (map, properties) = (map(target), target.properties().unwrap());
        let rsrc3 = match map.find("COMPUTE_PGM_RSRC3").and_then(Register::dword_address) {
            None => Rsrc3::Absent,
            Some(0x2E2D) => Rsrc3::Gfx90a,
            Some(0x2E28) => Rsrc3::Gfx10,
            Some(other) => panic!("{target} has RSRC3 at {other:#x}"),
        };
        assert_eq!(properties.rsrc3, rsrc3, "{target}");
        let field = |register, field| map.find(register).unwrap().field(field);
        let wave_size = field("COMPUTE_TMPRING_SIZE", "WAVESIZE").unwrap();
        assert_eq!(properties.scratch.wave_size_bits, wave_size.width(), "{target}");
        let trap_present = field("COMPUTE_PGM_RSRC2", "TRAP_PRESENT");
        assert_eq!(properties.set_trap_present, trap_present.is_some(), "{target}");
        assert_eq!(properties.wave32, field("COMPUTE_DISPATCH_INITIATOR", "CS_W32_EN").is_some());
    }
}

#[test]
fn a_name_is_found_in_any_case_with_any_prefix_or_none() {
    let map = map(Target::GFX1100);
    for name in
        ["regGRBM_STATUS", "mmGRBM_STATUS", "grbm_status", "MMgrbm_Status", "REGGRBM_STATUS"]
    {
        assert_eq!(map.find(name).map(|r| r.to_string()).as_deref(), Some("regGRBM_STATUS"));
    }
    assert_eq!(map.find("GFX_IMU_RESETN").map(Register::name), Some("GFX_IMU_RESETn"));
    for name in ["", "mm", "m\u{e9}", "GRBM_STATUS ", "mmmmGRBM_STATUS", "GRBM_STATU"] {
        assert_eq!(map.find(name), None, "{name:?}");
    }
}

#[test]
fn searches_agree_with_a_plain_scan_even_where_segments_overlap() {
    let overlapping = map(Target::GFX1030).with_segment_bases(&[0x100, 0, u32::MAX]).unwrap();
    for map in [map(Target::GFX908), map(Target::GFX1201), overlapping] {
        let mut by_address = BTreeMap::<u64, Vec<_>>::new();
        for register in map.iter() {
            assert_eq!(map.find(&register.to_string()), Some(register));
            if let Some(address) = register.dword_address() {
                by_address.entry(address).or_default().push(register.name());
            }
        }
        assert!(by_address.values().any(|names| names.len() > 1));
        for (&address, names) in &mut by_address.clone() {
            let mut found: Vec<_> = map.at(address).map(Register::name).collect();
            found.sort_unstable();
            names.sort_unstable();
            assert_eq!(found, *names);
            let near = map.neighbours(address);
            let below = by_address.range(..address).next_back().map(|entry| *entry.0);
            let above = by_address.range(address + 1..).next().map(|entry| *entry.0);
            assert_eq!(near.below.and_then(Register::dword_address), below);
            assert_eq!(near.above.and_then(Register::dword_address), above);
        }
    }
}

#[test]
fn too_few_bases_are_refused() {
    let error = map(Target::GFX1030).with_segment_bases(&[0x1260, 0xA000]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "gfx1030 has registers in 3 segments, so it needs 3 bases, not 2"
    );
}

#[test]
fn gfx908_adds_its_own_header_to_gfx900s() {
    let header = |target, name| map(target).find(name).map(Register::header);
    assert_eq!(header(Target::GFX908, "RLC_EDC_CNT"), Some("gc_9_4_1_offset.h"));
    assert_eq!(header(Target::GFX908, "COMPUTE_PGM_LO"), Some("gc_9_0_offset.h"));
    assert_eq!(header(Target::GFX900, "RLC_EDC_CNT"), None);
}

#[test]
fn flaws_in_the_headers_lose_no_register_or_field() {
    let find = |target, name| map(target).find(name).unwrap();
    // No `_BASE_IDX`.
    assert_eq!(
        find(Target::GFX1010, "SDMA0_GFX_DOORBELL_LOG").dword_address(),
        Some(0x1260 + 0xA9)
    );
    assert_eq!(find(Target::GFX1200, "RLC_RLCS_DSM_TRIG").segment(), Some(1));
    // Shift 27, but the mask 0x06000000.
    let order = find(Target::GFX1100, "GL1C_UTCL0_CNTL1").field("FORCE_IN_ORDER").unwrap();
    assert_eq!((order.mask(), order.width_is_inferred()), (1 << 27, true));
    // Indirect, and wider than a dword.
    let word = find(Target::GFX1010, "ixSQ_INTERRUPT_WORD_WAVE");
    assert_eq!((word.byte_address(), word.bits()), (None, 64));
    assert_eq!(word.field("ENCODING").unwrap().mask(), 0xC0_0000_0000);
}

#[test]
fn a_value_too_wide_for_its_field_is_refused_not_truncated() {
    let size = map(Target::GFX900).find("COMPUTE_TMPRING_SIZE").unwrap();
    let wave_size = size.field("wavesize").unwrap();
    assert_eq!(wave_size.put(0x1020, 0x1FFE), Some(0x01FF_E020));
    assert_eq!(wave_size.put(0, 0x2000), None);
    assert_eq!(size.unnamed_bits(0xFFFF_FFFF), 0xFE00_0000);
}
