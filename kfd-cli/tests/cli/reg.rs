//! `kfd reg`. Expected values were read from AMD's headers in Linux.

use std::process::Command;

use serde_json::{Value, json};

/// The exit status, then stdout and stderr with each run of white space as one space.
fn reg(arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    let done =
        command.arg("reg").args(arguments.split(' ')).env("RUST_BACKTRACE", "0").output().unwrap();
    let text =
        |bytes| String::from_utf8(bytes).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    (done.status.code().unwrap(), text(done.stdout), text(done.stderr))
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

#[test]
fn lookup_gives_addresses_fields_and_header_for_each_name() {
    let (status, out, _) =
        reg("lookup mmGRBM_STATUS spi_pg_enable_static_wgp_mask --target gfx1013");
    assert_eq!(status, 0);
    assert_holds(&out, &["dword address 0x2004 byte address 0x8010", "gc_10_1_0_offset.h"]);
    assert_holds(
        &out,
        &["GUI_ACTIVE 31", "dword address 0x24D7 byte address 0x935C", "WGP_MASK 15:0"],
    );
}

#[test]
fn a_value_is_split_into_fields_and_stray_bits_are_shown() {
    for arguments in ["GRBM_STATUS=0x80000018", "GRBM_STATUS --value 2147483672"] {
        let (_, out, _) = reg(&format!("lookup {arguments} --target gfx1013"));
        assert_holds(
            &out,
            &["AVAIL 3:0 = 8", "CP_BUSY 29 = 0", "GUI_ACTIVE 31 = 1", "in no field 0x00000010"],
        );
    }
}

#[test]
fn reverse_lists_every_name_at_an_address() {
    let (_, out, _) = reg("reverse 0xC100 --target gfx900 --json");
    let answer: Value = serde_json::from_str(&out).unwrap();
    let names: Vec<_> =
        answer["registers"].as_array().unwrap().iter().map(|r| &r["name"]).collect();
    assert_eq!(json!(names), json!(["CP_RB0_BASE", "CP_RB_BASE"]));
    assert_holds(&reg("reverse 0x2004 --dword --target gfx1013").1, &["mmGRBM_STATUS "]);
    assert_holds(&reg("reverse 0x3690 --target gfx1013 --bases 0,0xA000").1, &["mmGRBM_STATUS "]);
}

#[test]
fn reverse_in_a_gap_gives_the_neighbours_and_the_likely_slip() {
    let (status, out, notes) = reg("reverse 0x5C3C --target gfx1013");
    assert_eq!(status, 0);
    assert_holds(
        &out,
        &["no GC register", "0x5A24 mmSDMA0_RLC7_MIDCMD_CNTL", "0x6180 mmSDMA1_DEC_START"],
    );
    assert_holds(&notes, &["mmSPI_PG_ENABLE_STATIC_WGP_MASK", "0x935C"]);
}

#[test]
fn list_finds_names_by_a_part_in_address_order() {
    let (_, out, _) = reg("list compute_pgm_rsrc --target gfx90a");
    assert!(out.starts_with("dword 0x2E12 byte 0xB848 regCOMPUTE_PGM_RSRC1"), "{out}");
    assert!(out.ends_with("dword 0x2E2D byte 0xB8B4 regCOMPUTE_PGM_RSRC3"), "{out}");
}

#[test]
fn one_unknown_name_fails_but_does_not_hide_the_others() {
    let (status, out, message) = reg("lookup GRBM_STAUTS GRBM_CNTL --target gfx1100");
    assert_eq!(status, 1);
    assert_holds(&out, &["regGRBM_CNTL"]);
    assert_holds(&message, &["did you mean GRBM_STATUS"]);
}

#[test]
fn each_mistake_is_named() {
    for (arguments, expected_status, part) in [
        ("lookup COMPUTE_PGM_RSRC3 --target gfx900", 1, "it exists on gfx90a, gfx942"),
        ("lookup \x1b[2J --target gfx900", 1, r#"no register "\u{1b}[2J""#),
        ("lookup GRBM_STATUS=0x100000000 --target gfx900", 1, "does not fit the 32 bits"),
        ("lookup GRBM_STATUS --target gfx803", 1, "older than GFX9"),
        ("lookup GRBM_STATUS --target navi10", 2, "the supported ones are gfx900"),
        ("lookup GRBM_STATUS --target gfx900 --bases 0x2000", 1, "needs 2 bases, not 1"),
        ("reverse 0x8011 --target gfx900", 1, "not a multiple of 4"),
        ("reverse 00008010 --target gfx900", 2, "hex or decimal"),
        ("reverse 5C3C --target gfx900", 2, "hex with 0x"),
        ("reverse 0xffffffffffffffff --dword --target gfx900", 1, "too high"),
    ] {
        let (status, _, message) = reg(arguments);
        assert_eq!(status, expected_status, "{arguments}");
        assert_holds(&message, &[part]);
    }
}
