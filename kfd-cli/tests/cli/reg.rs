//! `kfd reg`. Expected values were read from AMD's headers in Linux.

use std::process::Command;

use serde_json::{Value, json};

/// The exit status, then stdout and stderr with each run of white space as one space.
fn reg(arguments: &str) -> (i32, String, String) {
    run(&arguments.split(' ').collect::<Vec<_>>())
}

fn run(arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    let done = command.arg("reg").args(arguments).env("RUST_BACKTRACE", "0").output().unwrap();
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
        &["no known register", "0x5A24 mmSDMA0_RLC7_MIDCMD_CNTL", "0x6180 mmSDMA1_DEC_START"],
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

/// The block, name and value of each register found, and the notes.
#[track_caller]
fn found(target: &str, pasted: &[&str]) -> (Value, String) {
    let (status, out, notes) = run(&[&["lookup", "--json", "--target", target], pasted].concat());
    assert_eq!(status, 0, "{pasted:?}: {notes}");
    let answer: Value = serde_json::from_str(&out).unwrap();
    let registers = answer["registers"].as_array().unwrap().iter();
    (registers.map(|it| json!([it["block"], it["name"], it["value"]])).collect(), notes)
}

#[test]
fn a_line_of_dmesg_a_coredump_umr_or_mesa_gives_the_register_and_its_value() {
    for pasted in [
        &["GRBM_STATUS:0x00003028"][..],
        &["[  12.345678] amdgpu 0000:03:00.0: amdgpu: GRBM_STATUS:0x00003028\r\n"],
        &["Jan 01 10:00:00 host kernel: [drm] GRBM_STATUS: 0x3028"],
        &["amdgpu 0000:03:00.0: GRBM_STATUS=0x00003028"],
        &["mmGRBM_STATUS                    \t 0x00003028"],
        &["mmGRBM_STATUS", "0x00003028"],
        &["GRBM_STATUS:", "0x00003028"],
        &["cyan_skillfish.gfx1013.mmGRBM_STATUS", "--value", "0x3028"],
        &["*.*.mmGRBM_STATUS=0x3028"],
        &["gfx1013{0}.mmGRBM_STATUS => 0x00003028"],
        &["R_008010_GRBM_STATUS=12328"],
        &["  GRBM_STATUS <- 12328 (0x00003028)"],
    ] {
        let expected = json!([["GC", "GRBM_STATUS", 0x3028]]);
        assert_eq!(found("gfx1013", pasted), (expected, String::new()), "{pasted:?}");
    }
    let two = found("gfx1013", &["mmCP_STAT \t 0x1\n\nmmIH_RB_CNTL \t 0x2\n"]).0;
    assert_eq!(two, json!([["GC", "CP_STAT", 1], ["OSSSYS", "IH_RB_CNTL", 2]]));
}

#[test]
fn a_name_of_the_memory_hub_never_gives_gcs_register() {
    const FAULT: &str = "VM_L2_PROTECTION_FAULT_STATUS";
    for (target, pasted, block, name, note) in [
        ("gfx1100", "MM@", "MMHUB", "MM@", ""),
        ("gfx1030", "GC@", "GC", "GC@", ""),
        ("gfx906", "MM@", "MMHUB", "@", "gfx906 calls it @, in MMHUB"),
        ("gfx906", "GC@", "GC", "@", "gfx906 calls it @, in GC"),
        ("gfx906", "vega20.mmhub100.mm@", "MMHUB", "@", ""),
        ("gfx906", "mm@", "GC", "@", "MMHUB has this name too; ask for MM@"),
        ("gfx1100", "*.mmhub100.mm@", "MMHUB", "MM@", "calls it MM@"),
        ("gfx1201", "GC@", "GC", "GC@_LO32", "gfx1201 calls it GC@_LO32"),
        ("gfx942", "MM@_LO32", "MMHUB", "@", "gfx942 calls it @"),
    ] {
        let [pasted, name, note] = [pasted, name, note].map(|text| text.replace('@', FAULT));
        let (registers, notes) = found(target, &[&format!("{pasted}:0x00203811")]);
        assert_eq!(registers, json!([[block, name, 0x20_3811]]), "{pasted} on {target}");
        assert!(notes.contains(&note) && notes.is_empty() == note.is_empty(), "{pasted}: {notes}");
    }
}

#[test]
fn a_name_that_the_target_spells_another_way_is_used_or_offered() {
    assert_eq!(
        found("gfx906", &["mmSDMA0_STATUS_REG"]).0,
        json!([["SDMA0", "SDMA0_STATUS_REG", null]])
    );
    assert_eq!(
        found("gfx942", &["mmSDMA0_STATUS_REG"]).0,
        json!([["SDMA0", "SDMA_STATUS_REG", null]])
    );
    assert_holds(
        &found("gfx90a", &["R_00B8A0_COMPUTE_PGM_RSRC3"]).1,
        &["0xB8A0", "at byte 0xB8B4"],
    );
    for (arguments, offer) in [
        ("mmVM_L2_CNTL --target gfx1100", "did you mean GCVM_L2_CNTL, MMVM_L2_CNTL,"),
        (
            "MMVM_L2_PROTECTION_FAULT_STATUS --target gfx908",
            "mean VML2PF0_VM_L2_PROTECTION_FAULT_STATUS,",
        ),
        ("BIF_FB_EN --target gfx1100", "did you mean BIF_BX0_BIF_FB_EN"),
        ("R_00B848_RSRC_ONE --target gfx1100", "did you mean COMPUTE_PGM_RSRC1?"),
    ] {
        let (status, _, message) = reg(&format!("lookup {arguments}"));
        assert_eq!(status, 1, "{arguments}");
        assert_holds(&message, &[offer]);
    }
}

#[test]
fn a_block_whose_bases_only_the_chip_knows_has_no_address_until_they_are_given() {
    let lookup = "lookup MMMC_VM_FB_LOCATION_BASE --target gfx1100";
    let (status, out, _) = reg(lookup);
    assert!(status == 0 && !out.contains("address"), "{out}");
    assert_holds(
        &out,
        &["block MMHUB offset 0x08EC in segment 0", "give --bases mmhub=BASE", "FB_BASE 23:0"],
    );
    assert_holds(&reg(&format!("{lookup} --bases mmhub=0x1A000")).1, &["dword address 0x1A8EC"]);

    let reverse = "reverse 0x1A8EC --dword --target gfx1100";
    assert_holds(&reg(reverse).2, &["bases of MMHUB, OSSSYS"]);
    assert_holds(
        &reg(&format!("{reverse} --bases MMHUB=0x1A000")).1,
        &["regMMMC_VM_FB_LOCATION_BASE on"],
    );
}

#[test]
fn list_tells_gfx9s_hubs_apart() {
    let (gc, hub) = ("dword 0x2880 byte 0xA200", "dword 0x1A6C0 byte 0x69B00");
    let list = |arguments| reg(&format!("list {arguments} --target gfx900")).1;
    assert_eq!(list("MMVM_CONTEXT0_CNTL"), format!("{hub} mmVM_CONTEXT0_CNTL (MMHUB)"));
    assert_eq!(list("mmVM_CONTEXT0_CNTL --block gc"), format!("{gc} mmVM_CONTEXT0_CNTL"));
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
        ("lookup GRBM_STATUS:12345678 --target gfx900", 2, "hex or decimal"),
        ("lookup 0x8010 --target gfx900", 1, "`kfd reg reverse` takes an address"),
        ("lookup GRBM_STATUS=1 0x2 --target gfx900", 1, "follows no register's name"),
        ("lookup GRBM_STATUS:0x1\tGRBM_CNTL:0x2 --target gfx900", 2, "is more than a name"),
        ("lookup *.*. --target gfx900", 2, "the name is empty"),
        ("lookup GRBM_STATUS --block mmhub --target gfx900", 1, r#""GRBM_STATUS" in MMHUB"#),
        ("list --block dcn --target gfx900", 2, "the blocks are gc, mmhub"),
        ("list --block sdma0 --target gfx1100", 1, "has no block SDMA0 of its own"),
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
