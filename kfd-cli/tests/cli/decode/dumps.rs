//! Rings as the driver and umr print them. The layouts follow their format strings.

use super::{LISTING, STREAM, assert_lists, decode, raw};

/// amdgpu fills a PM4 ring with this.
const FILLER: u32 = 0xffff_1000;

fn rows(dwords: &[u32], row: impl Fn(usize, u32) -> String) -> String {
    dwords.iter().enumerate().map(|(index, &dword)| row(index, dword) + "\n").collect()
}

/// The lines that start a packet or a ring.
fn headings(listing: &str) -> Vec<&str> {
    listing.lines().filter(|line| !line.starts_with(' ')).collect()
}

fn coredump_ring(name: &str, [read, write]: [usize; 2], dwords: &[u32]) -> String {
    let size = dwords.len();
    format!(
        "ring name: {name}\nRptr: {read:#x} Wptr: {write:#x} RB mask: {:x}\n\
         Ring size in dwords: {size}\nRing contents\nOffset \t Value\n{}",
        size - 1,
        rows(dwords, |index, dword| format!("{:#x} \t {dword:#x}", 4 * index))
    )
}

#[track_caller]
fn assert_lists_from_0x400(text: &str) {
    let expected = LISTING.replace("0x0000  ", "0x0400  ").replace("0x000c  ", "0x040c  ");
    for text in [text.to_owned(), format!("\u{feff}```\n{text}```\n").replace('\n', "\r\n")] {
        let (status, listing, message) = decode("pm4", &text);
        assert_eq!((status, &listing), (0, &expected), "{text}{message}");
    }
}

#[test]
fn an_excerpt_is_listed_at_its_own_offsets() {
    let layouts: [fn(usize, u32) -> String; 10] = [
        |at, dword| format!("{:#x} \t {dword:#x}", 4 * at),
        |at, dword| format!("  {:#x}    {dword:#x}", 4 * at),
        |at, dword| format!("{:07o} {dword:08x}", 4 * at),
        |at, dword| format!("navi31.gfx_0.0.0.ring[{at:4}] == {dword:#010x}    ... "),
        |at, dword| {
            format!(
                "[0x0@0x00000400 + {:#06x}]\t[        {dword:#010x}]\t|---> A=1",
                4 * at - 0x400
            )
        },
        |at, dword| {
            format!("[  812.031337] amdgpu 0000:03:00.0: amdgpu: ring: {:08x}: {dword:08x}", 4 * at)
        },
        |at, dword| format!("<6>[812.0][  T725] [drm:dump [amdgpu]] {:#x}: {dword:#010x}", 4 * at),
        |at, dword| format!("[Wed Mar  4 10:15:02 2026] [drm] ib[{at}]=0x{dword:08X}"),
        |at, dword| format!("Mar 04 10:15:02 host kernel: {:08x}: {dword:08x}", 4 * at),
        |at, dword| format!("2026-03-04T10:15:02+01:00 host kernel: amdgpu: {at:04x}: {dword:08x}"),
    ];
    for layout in layouts {
        assert_lists_from_0x400(&rows(&STREAM, |index, dword| layout(0x100 + index, dword)));

        let lose_one =
            |index, dword| if index == 5 { "".into() } else { layout(0x100 + index, dword) };
        let (status, _, message) = decode("pm4", rows(&STREAM, lose_one));
        assert_eq!(status, 1, "a row was lost in silence: {message}");
    }
}

#[test]
fn a_whole_coredump_gives_the_rings_and_buffers_of_one_engine() {
    let text = [
        "**** AMDGPU Device Coredump ****\nversion: 1\nvbios name: \x01\n\nRing timed out details\n",
        "IP Type: 1 Ring Name: comp_1.0.0\n\nIP Dump\nregGRBM_STATUS \t 0x00003028\n0x10 \t 0x20\n",
        "Ring buffer information\n",
        &coredump_ring("comp_1.0.0", [0x13, 0x18], &STREAM),
        &coredump_ring("sdma0", [0, 2], &[6, 17, 0, 0]),
        &coredump_ring("mes_kiq_3.1.0", [0, 0], &[1, 2]),
        "VRAM is lost due to GPU reset!\n\nIB #0 0x8000 3 dw\n0xc0017602\n0x00000213\n0x00000084\n\0\0\0",
    ]
    .concat();
    let (status, listing, message) = decode("pm4", &text);
    let expected = [
        "# comp_1.0.0: the read pointer is at 0x000c, and the write pointer at 0x0000",
        "0x0000  SET_SH_REG (3 dwords)",
        "0x000c  DISPATCH_DIRECT (5 dwords)",
        "# IB #0 at 0x8000",
        "0x0000  SET_SH_REG (3 dwords)",
    ];
    assert_eq!((status, headings(&listing)), (0, expected.into()), "{message}");
    let sdma = ["0x0000  TRAP (2 dwords)", "0x0008  NOP (1 dword, 2 times)"];
    assert_eq!(headings(&decode("sdma", &text).1), sdma);
    assert_eq!(headings(&decode("sdma --ring SDMA0", &text).1), sdma);
    assert!(decode("pm4 --ring gfx", &text).2.contains("takes comp_1.0.0, sdma0, mes_kiq_3.1.0"));
    let other_engine = coredump_ring("sdma0", [0, 0], &[0; 2]);
    assert!(decode("pm4", other_engine).2.contains("no ring for that kind of queue"));
    let garbled = text.replace("0x00000213", "garbled");
    assert!(decode("pm4", garbled).2.contains("\"0x00000084\" is no row"));
}

#[test]
fn a_ring_that_has_wrapped_is_read_round_its_end() {
    // A dispatch starts two dwords before the end. After it are two dwords of an older packet.
    let mut ring = vec![FILLER; 1024];
    ring[1019..].copy_from_slice(&STREAM[..5]);
    ring[..5].copy_from_slice(&[1, 1, 0x8001, 0xffff_ffff, 0x84]);
    let expected = [
        "0x000c  the end of an overwritten packet (2 dwords)",
        "0x0014  NOP (1 dword, 1014 times)",
        "0x0fec  SET_SH_REG (3 dwords)",
        "0x0ff8  DISPATCH_DIRECT (5 dwords)",
    ];
    let debugfs = [&[1022, 3, 3], &ring[..]].concat();
    let od = rows(&debugfs, |index, dword| format!("{:07o} {dword:08x}", 4 * index));
    for file in [raw(&debugfs), od.into(), coredump_ring("gfx", [2046, 2051], &ring).into()] {
        let (status, listing, message) = decode("pm4", file);
        assert_eq!((status, headings(&listing)), (0, expected.into()), "{message}");
        assert!(listing.contains("dim_x = 16706\n        dim_y = 1\n        dim_z = 1\n"));
        assert!(message.contains("read pointer is at 0x0ff8, and the write pointer at 0x000c"));
    }
    assert_eq!(decode("pm4 --raw", raw(&debugfs)).0, 1);
}

#[test]
fn an_sdma_ring_is_taken_up_again_at_its_read_pointer() {
    let mut ring = vec![0; 1024];
    ring[100..106].copy_from_slice(&[0xff, 5, 5, 5, 6, 17]);
    let (status, listing, _) = decode("sdma", raw(&[&[104, 106, 106], &ring[..]].concat()));
    assert_eq!(status, 1);
    assert_eq!(
        headings(&listing)[1..3],
        ["0x0190  not decoded (4 dwords)", "0x01a0  TRAP (2 dwords)"]
    );
    // Too short for one of the driver's rings, so these zeros are packets.
    let (_, listing, _) = decode("sdma", raw(&[0, 0, 0, 6, 1, 6, 2]));
    assert_eq!(headings(&listing)[0], "0x0000  NOP (1 dword, 3 times)");
}

#[test]
fn umrs_older_listing_runs_round_the_end_of_the_ring() {
    let row = |index, dword| {
        format!("vega10.gfx.ring[{:4}] == {dword:#010x}    r.. PKT3", (1021 + index) % 1024)
    };
    let text = format!(
        "vega10.gfx.rptr == 1021\nvega10.gfx.wptr == 5\nvega10.gfx.drv_wptr == 5\n{}",
        rows(&STREAM, row)
    );
    let (status, listing, message) = decode("pm4", text);
    let expected = ["0x0ff4  SET_SH_REG (3 dwords)", "0x0000  DISPATCH_DIRECT (5 dwords)"];
    assert_eq!((status, headings(&listing)), (0, expected.into()));
    assert_eq!(message, "note: the read pointer is at 0x0ff4, and the write pointer at 0x0014\n");
}

#[test]
fn dwords_that_umr_leaves_out_or_joins_keep_their_places() {
    let text = "Decoding IB at 0x0@0x0 from 0x0@0x0 of 8 words (type 4)
[0x0@0x00000000 + 0x0000]\t[        0xc0032202]\tOpcode 0x22 [PKT3_COND_EXEC] (4 words, type: 3, hdr: 0xc0032202)
[0x0@0x00000000 + 0x0004]\t[0x0000007f00401160]\t|---> GPU_ADDR=0x7f00401160
[0x0@0x00000000 + 0x0010]\t[        0x00000003]\t|---> EXEC_COUNT=3
[0x0@0x00000000 + 0x0014]\t[        0xc0011002]\tOpcode 0x10 [PKT3_NOP] (2 words, type: 3, hdr: 0xc0011002)
Done decoding IB\n";
    let (status, listing, message) = decode("pm4", text);
    let plain = decode("pm4", raw(&[0xc003_2202, 0x40_1160, 0x7f, 0, 3, 0xc001_1002, 0, 0]));
    assert_eq!((status, listing), (0, plain.1));
    assert_eq!(message, "note: dwords that umr did not print are shown as 0: 3\n");
}

#[test]
fn other_messages_of_a_log_are_passed_over_and_counted() {
    let row = |index, dword| format!("[ 9.{index}] amdgpu: 0x{dword:2X} \n[ 9.{index}] usb: 12");
    let text = format!("[ 8.5] amdgpu: ring gfx timeout, signaled seq=1\n{}", rows(&STREAM, row));
    let (status, listing, message) = decode("pm4", text);
    assert_eq!((status, &*listing), (0, LISTING));
    assert!(message.ends_with("passed over: 9\n"), "{message}");
}

#[test]
fn each_run_list_has_its_title() {
    let list = "  00000000: c005a200 20000000 00000068 00001000 00000000 00002000 00000000\n";
    let text = format!(
        "Node 1, gpu_id 8f3c:\n{list}Node 2, gpu_id 1a:\n  No active runlist\nNode 3, gpu_id 2b:\n{list}"
    );
    let packet = "0x0000  MAP_QUEUES (7 dwords)";
    let expected = ["# Node 1, gpu_id 8f3c", packet, "# Node 3, gpu_id 2b", packet];
    assert_eq!(headings(&decode("pm4", &text).1), expected);
    assert!(decode("pm4", text + "  junk").2.contains("line 7: \"junk\""));
}

#[test]
fn an_array_from_xxd_is_held_against_its_length() {
    let bytes: Vec<_> = raw(&STREAM).iter().map(|byte| format!("{byte:#04x}")).collect();
    let lines: Vec<_> = bytes.chunks(12).map(|line| format!("  {}", line.join(", "))).collect();
    let text = format!(
        "unsigned char ring[] = {{\n{}\n}};\nunsigned int ring_len = 32;\n",
        lines.join(",\n")
    );
    assert_lists("pm4", &text);
    let cut = text.replace(&lines[1], "");
    assert!(decode("pm4", cut).2.contains("has 20 bytes, but its length says 32"));
}
