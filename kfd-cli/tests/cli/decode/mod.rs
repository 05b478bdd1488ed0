//! `kfd decode`. The dumps are what xxd, hexdump, od and gdb print for the same bytes.

mod dumps;

use std::io::Write;
use std::process::Command;

/// SET_SH_REG of `COMPUTE_PGM_RSRC2`, and DISPATCH_DIRECT.
const STREAM: [u32; 8] = [0xc001_7602, 0x213, 0x84, 0xc003_1502, 0x4142, 1, 1, 0x8001];

const LISTING: &str = "\
0x0000  SET_SH_REG (3 dwords)
        COMPUTE_PGM_RSRC2 (0x2e13) = 0x00000084 USER_SGPR=2 TGID_X_EN=1
0x000c  DISPATCH_DIRECT (5 dwords)
        dim_x = 16706
        dim_y = 1
        dim_z = 1
        compute_shader_en = 1
        cs_w32_en = 1
";

/// The exit status, stdout and stderr.
fn decode(arguments: &str, input: impl AsRef<[u8]>) -> (i32, String, String) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_ref()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    command.arg("decode").args(arguments.split(' ')).arg(file.path()).args(["--target", "gfx1100"]);
    let done = command.env("RUST_BACKTRACE", "0").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (done.status.code().unwrap(), text(done.stdout), text(done.stderr))
}

fn raw(dwords: &[u32]) -> Vec<u8> {
    dwords.iter().flat_map(|dword| dword.to_le_bytes()).collect()
}

#[track_caller]
fn assert_lists(arguments: &str, input: impl AsRef<[u8]>) {
    let shown = input.as_ref().escape_ascii().to_string();
    assert_eq!(decode(arguments, input), (0, LISTING.into(), String::new()), "{shown}");
}

#[test]
fn raw_bytes_and_every_usual_spelling_give_one_listing() {
    assert_lists("pm4", raw(&STREAM));
    let plain = "c0017602 213 84\nc0031502 4142 1 1 8001\n";
    assert_lists(
        "PM4",
        [0xff, 0xfe]
            .into_iter()
            .chain(plain.bytes().flat_map(|byte| [byte, 0]))
            .collect::<Vec<_>>(),
    );
    for text in [
        plain,
        "\u{feff}0XC0017602,0x213,0x84,\r\n\r\n0xC0031502,\u{a0}0x4142, 1, 1, 0x8001\r\n",
        "static const uint32_t ring[] = {\n 0xc0017602u, 0x213u, 0x84u, /* set:\n 1 */\n 0xc003_1502, 0x4142, 1, 1, 0x8001 // x = [1]\n};",
        "# a title\n[\"0xc0017602\", \"0x213\", \"0x84\", \"0xc0031502\", \"0x4142\", \"1\", \"1\", \"0x8001\"]",
        "```c\nc0017602 213 84 c0031502 4142 1 1 8001\n```\n",
        "0: c0017602 213 84\n3: c0031502 4142 1 1 8001",
        "[0x100]: c0017602 213 84\n[0x10c]: c0031502 4142 1 1 8001",
        "00000000 c0017602 00000213 00000084 c0031502\n00000010 00004142 00000001 00000001 00008001",
        "0x7ff0 <ring>:\t0xc0017602\t0x00000213\t0x00000084\t0xc0031502\n0x8000 <ring+16>:\t0x00004142\t0x00000001\t0x00000001\t0x00008001",
        "0000000 c0017602 00000213 00000084 c0031502\n0000020 00004142 00000001 00000001 00008001\n0000040\n",
        "00000000: 0276 01c0 1302 0000 8400 0000 0215 03c0  .v..............\n00000010: 4241 0000 0100 0000 0100 0000 0180 0000  BA..............\n",
        "00000000: 027601c0 13020000 84000000 021503c0  .v..............\n00000010: 42410000 01000000 01000000 01800000  BA..............\n",
        "00000000: c0017602 00000213 00000084 c0031502  .v..............\n00000010: 00004142 00000001 00000001 00008001  BA..............\n",
        "00000000  02 76 01 c0 13 02 00 00  84 00 00 00 02 15 03 c0  |.v..............|\n00000010  42 41 00 00 01 00 00 00  01 00 00 00 01 80 00 00  |BA..............|\n00000020\n",
    ] {
        assert_lists("pm4", text);
    }
}

#[test]
fn ambiguous_text_is_refused_with_the_option_that_settles_it() {
    let halves = "0000000 7602 c001 0213 0000 0084 0000 1502 c003\n0000010 4142 0000 0001 0000 0001 0000 8001 0000\n";
    let run_on = "027601c01302000084000000021503c042410000010000000100000001800000";
    let mixed = "0xc0017602, 0x213, 84, 0xc0031502, 0x4142, 1, 1, 0x8001";
    for (text, option) in
        [(halves, "--groups numbers"), (run_on, "--groups bytes"), (mixed, "--groups dwords")]
    {
        let (status, listing, message) = decode("pm4", text);
        assert!(status == 1 && listing.is_empty() && message.contains(option), "{message}");
        assert_lists(&format!("pm4 {option}"), text);
    }
    let either = "00000000 00000006 00000001\n00000002 00000006 00000002";
    assert!(decode("sdma", either).2.contains("could be offsets or packets"));
    assert_eq!(decode("sdma --offsets yes", either).1.matches("TRAP").count(), 2);
}

#[test]
fn text_that_is_no_stream_is_refused_at_its_line() {
    for (text, cause) in [
        ("", "holds no dwords"),
        ("c0017602\n213 8g", "line 2: \"8g\" is not a hex number"),
        ("\x1b[31mc0017602", "line 1: \"\\u{1b}\" is not a hex number"),
        ("0: c0017602 213 84\n20: c0031502", "line 2: the offset \"20\" does not follow"),
        ("0000000 c0017602 00000213\n*\n", "line 2: `*` stands for lines left out"),
        ("3221321218, 531, 132", "could be decimal"),
        ("c0017602 /* 213", "never closed"),
    ] {
        let (status, listing, message) = decode("pm4", text);
        assert!(status == 1 && listing.is_empty() && message.contains(cause), "{message}");
    }
}

#[test]
fn text_that_a_stray_byte_makes_binary_is_said_to_be_read_raw() {
    let (status, _, message) = decode("pm4", "0xc0017602 0x213\0 0x84\n");
    assert!(status == 1 && message.contains("has control characters"), "{message}");
}

#[test]
fn a_bad_packet_is_reported_at_its_offset_after_all_before_it() {
    for (tail, cause) in [
        (raw(&[0x1234]), "bad packet at dword 8 (byte 0x20): 0x00001234 is a type-0 header"),
        (raw(&[0xc003_1502, 1]), "bad packet at dword 8 (byte 0x20): the packet needs at least 5"),
        (raw(&[0xc002_3f02, 0x1001, 0, 1]), "(byte 0x20): INDIRECT_BUFFER's address is 0x1001"),
        (vec![1, 2], "ends inside a dword, 2 bytes after byte 0x20"),
    ] {
        let (status, listing, message) = decode("pm4", [raw(&STREAM), tail].concat());
        assert!(
            status == 1 && listing.starts_with(LISTING) && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn sdma_padding_is_one_line() {
    let listing =
        "0x0000  NOP (1 dword, 3 times)\n0x000c  TRAP (2 dwords)\n        int_context = 17\n";
    assert_eq!(decode("sdma", raw(&[0, 0, 0, 6, 17])).1, listing);
}

#[test]
fn the_listing_goes_on_after_whatever_is_wrong_with_a_pm4_packet() {
    for (bad, shown) in [
        (
            &[0xc001_1502, 7, 9][..],
            "DISPATCH_DIRECT (3 dwords)\n        dwords[0] = 0xc0011502 0x0",
        ),
        (
            &[0x213, 0x8000_0000],
            "not decoded (2 dwords)\n        dwords[0] = 0x00000213 0x80000000",
        ),
        (&[0xffff_ffff, 0xff], "not decoded (2 dwords)\n        dwords[0] = 0xffffffff 0x000000ff"),
    ] {
        let (status, listing, message) = decode("pm4", raw(&[bad, &STREAM].concat()));
        assert!(listing.contains(shown) && listing.ends_with("cs_w32_en = 1\n"), "{listing}");
        assert!(status == 1 && message.contains("bad packet at dword 0"), "{message}");
    }
}

#[test]
fn sdma_packets_of_the_driver_and_those_with_no_type_do_not_end_the_listing() {
    let rectangle = [[0x401].as_slice(), &[1; 12]].concat();
    let stream = [&[9, 8, 0, 1, 6][..], &[4, 64, 0, 8, 0, 0], &rectangle, &[6, 17]].concat();
    let (status, listing, _) = decode("sdma", raw(&stream));
    let names: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix("0x")).collect();
    let expected = [
        "0000  COND_EXE (5 dwords)",
        "0014  INDIRECT (6 dwords)",
        "002c  COPY_LINEAR_SUBWIN (13 dwords)",
        "0060  TRAP (2 dwords)",
    ];
    assert_eq!((status, names), (0, expected.into()));
}

#[test]
fn header_flags_reserved_bits_and_the_bodies_of_nops_are_shown() {
    for (dwords, line) in [
        (&[0xc003_2203, 8, 0, 0, 1][..], "predicated = 1"),
        (&[0xc003_2200, 8, 0, 0, 1], "shader_type = GRAPHICS"),
        (&[0xc003_2282, 8, 0, 0, 1], "reserved = 0x80 in dword 0"),
        (&[0xc006_5802, 0, 1, 0, 0, 0, 0x1_000a, 0], "reserved = 0x10000 in dword 6"),
        (&[0xc001_1002, 0xcafe, 1], "body[0] = 0x0000cafe 0x00000001"),
        (&[0xc001_1002, 5, 5], "each = 0x00000005"),
    ] {
        let (status, listing, _) = decode("pm4", raw(dwords));
        assert!(status == 0 && listing.ends_with(&format!("        {line}\n")), "{listing}");
    }
}

#[test]
fn aql_packets_are_listed_and_one_that_firmware_refuses_is_named() {
    let mut ring = [0; 48];
    ring[..12].copy_from_slice(&[0x1_0b02, 0x1_0040, 1, 1000, 1, 1, 0, 512, 0xc40, 1, 0x10, 2]);
    (ring[16], ring[30], ring[32]) = (0x1503, 0x40, 1);
    let text: String = ring.iter().map(|dword| format!("{dword:08x}\n")).collect();
    let (status, listing, _) = decode("aql", raw(&ring));
    assert_eq!((status, &listing), (0, &decode("aql", text).1));
    for part in [
        "0x0000  KERNEL_DISPATCH (16 dwords)\n        barrier = 1\n        acquire = AGENT\n",
        "grid_size_x = 1000\n",
        "kernel_object = 0x100000c40\n",
        "0x0040  BARRIER_AND",
        "release = SYSTEM\n        completion_signal = 0x40\n0x0080  INVALID",
    ] {
        assert!(listing.contains(part), "no {part:?} in {listing}");
    }
    ring[1] = 0x1_0800;
    let (status, _, error) = decode("aql", raw(&ring[..40]));
    assert!(
        status == 1 && error.contains("threads is 2048") && error.contains("2 faults"),
        "{error}"
    );
}
