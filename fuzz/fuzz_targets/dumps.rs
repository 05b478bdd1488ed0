//! The readers of `kfd decode`, and its walk over what they find.
//!
//! The first byte holds the options. The rest is a file, and then also dwords, which are printed in
//! one of the layouts and must be read back.

#![no_main]

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../kfd-cli/tools/src/decode"]
mod decode {
    pub(crate) mod dump;
    pub(crate) mod engine;
    pub(crate) mod walk;
}

use decode::dump::{self, Dump, Groups, Options};
use decode::engine::Engine;
use decode::walk;
use kfd_abi::Target;
use kfd_abi::packet::Decode;
use kfd_fuzz::streams::{self, dwords};
use kfd_fuzz::text::{accepted, assert_clear};
use zerocopy::IntoBytes;

const TARGET: Target = Target::GFX1100;
/// Where the printed dwords start, in bytes.
const START: usize = 0x40;

/// A heading, and the row of the dword at an offset.
type Layout = (&'static str, fn(usize, u32) -> String);

const LAYOUTS: [Layout; 7] = [
    ("ring name: gfx\nRptr: 0x12 Wptr: 0x18 RB mask: 1f\n", |at, it| format!("{at:#x} \t {it:#x}")),
    ("a.gfx.rptr == 17\na.gfx.wptr == 20\n", |at, it| {
        format!("a.gfx.ring[{:4}] == {it:#010x} r..", at / 4)
    }),
    ("Decoding IB at 0x0@0x0 from 0x0@0x0\n", |at, it| {
        format!("[0x0@0x0 + {at:#06x}]\t[  {it:#010x}]\t|--->")
    }),
    ("[ 1.5] amdgpu: a message\n", |at, it| {
        format!("[ 1.6] amdgpu 0000:03:00.0: ring: {at:08x}: {it:08x}")
    }),
    ("", |at, it| format!("Mar 04 10:15:02 host kernel: [drm] ib[{}]=0x{it:08X}", at / 4)),
    ("Node 1, gpu_id 8f3c:\n", |at, it| format!("  {at:08x}: {it:08x}")),
    ("/* a comment */\n", |at, it| format!("{at:08x}: {it:#010x}, // {it}")),
];

fn print((heading, row): Layout, start: usize, dwords: &[u32]) -> String {
    let rows = dwords.iter().enumerate().map(|(index, &it)| row(start + 4 * index, it) + "\n");
    heading.to_owned() + &rows.collect::<String>()
}

kfd_fuzz::target!(run, seeds);

fn seeds() -> Vec<Vec<u8>> {
    let streams = streams::all(TARGET);
    let mut ring = [&streams[2].1[..], &streams[4].1].concat();
    ring.resize(32, 0xffff_1000);
    let whole_ring = "**** AMDGPU Device Coredump ****\nIP Type: 0 Ring Name: gfx\nring name: gfx\n\
                      Rptr: 0x4 Wptr: 0x28 RB mask: 1f\nRing size in dwords: 32\nOffset \t Value\n";
    let texts = LAYOUTS.map(|layout| print(layout, START, &ring[..6])).into_iter().chain([
        print((whole_ring, LAYOUTS[0].1), 0, &ring) + "IB #0 0x8000 1 dw\n0xffff1000\n",
        "[0x0@0x0 + 0x0]\t[0xc0032200]\tOpcode 0x22 (4 words)\n[0x0@0x0 + 0x4]\t[0x0000000100000002]\n\
         Done decoding IB".into(),
        "unsigned char a[] = {\n  0x06, 0x00, 0x00, 0x00\n};\nunsigned int a_len = 4;\n".into(),
        "00000000: 0276 01c0 1302 0000 4241 0000  .v......BA..\n".into(),
        "00000000  02 76 01 c0  |.v..|\n00000004\n".into(),
        "0000000 c0017602 00000213\n0000010 00000084 ffff1000\n".into(),
    ]);
    let files =
        texts.map(String::into_bytes).chain([[[4, 8, 8].as_bytes(), ring.as_bytes()].concat()]);
    files.flat_map(|file| [0, 1].map(|engine| [&[engine], &file[..]].concat())).collect()
}

fn run(input: &[u8]) {
    let Some((&choices, file)) = input.split_first() else { return };
    let choice = |shift: u8, mask: u8| usize::from(choices >> shift & mask);
    let engine =
        [Engine::Pm4, Engine::Sdma, Engine::Aql, Engine::Aql][choice(0, 1) + 2 * choice(5, 1)];
    let starts_packet = &|dword| engine.starts_packet(TARGET, dword);
    let groups =
        [None, Some(Groups::Dwords), Some(Groups::Bytes), Some(Groups::Numbers)][choice(1, 3)];
    let offsets = [None, None, Some(false), Some(true)][choice(3, 3)];
    let plain = Options { raw: false, groups: None, offsets: None, starts_packet };

    let contents = accepted(dump::read(file, Options { groups, offsets, ..plain }));
    for mut dump in contents.map(|contents| contents.dumps).unwrap_or_default() {
        let before = dump.clone();
        let overwritten = walk::align_ring(&mut dump, &|it, sure| engine.length(TARGET, it, sure));
        if dump != before {
            for (index, &dword) in dump.dwords.iter().enumerate() {
                assert_eq!(before.dwords[dump.offset(index) as usize / 4], dword);
            }
        }
        match engine {
            Engine::Pm4 => check_walk::<kfd_pm4::Packet>(&dump, overwritten),
            Engine::Aql => check_walk::<kfd_aql::Packet>(&dump, overwritten),
            Engine::Sdma => check_walk::<kfd_sdma::Packet>(&dump, overwritten),
        }
    }

    let dwords = dwords(&file[..file.len().min(24)]);
    if !dwords.is_empty() {
        let text = print(LAYOUTS[choice(5, 7) % LAYOUTS.len()], START, &dwords);
        let dumps = dump::read(text.as_bytes(), plain).unwrap().dumps;
        assert!(
            matches!(&dumps[..], [it] if it.start == START as u64 && it.dwords == dwords),
            "{text}"
        );
    }
}

/// The pieces are the dump, with nothing left out or repeated.
fn check_walk<'a, P: Decode<'a>>(dump: &'a Dump, overwritten: std::ops::Range<usize>) {
    let (mut end, mut has_remnant) = (0, false);
    for (index, piece) in walk::pieces::<P>(TARGET, dump, overwritten.clone()) {
        let dwords = piece.dwords();
        assert!(index == end && !dwords.is_empty());
        assert!(std::ptr::eq(dwords, &dump.dwords[end..][..dwords.len()]));
        end += dwords.len();
        match piece {
            walk::Piece::Bad(_, cause) => assert_clear(&cause),
            walk::Piece::Overwritten(_) => has_remnant = true,
            walk::Piece::Packet(_) => {}
        }
    }
    assert_eq!((end, has_remnant), (dump.dwords.len(), !overwritten.is_empty()));
}
