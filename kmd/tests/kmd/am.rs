//! Against tinygrad's AM driver, which runs on gfx942, GFX11 and GFX12 cards. `am.py` asks it.

use std::collections::BTreeSet;
use std::process;
use std::sync::LazyLock;

use kfd_kmd::discovery::Discovery;
use kfd_kmd::doorbell::Doorbells;
use kfd_kmd::firmware::{Firmware, Kind, Role};
use kfd_kmd::mqd::{Mqd, SdmaQueue};
use kfd_kmd::psp::{self, Command};
use kfd_kmd::sys::psp::{GFX_CMD_ID_AUTOLOAD_RLC, GFX_FW_TYPE_P2S_TABLE, GFX_FW_TYPE_RLC_G};
use kfd_kmd::vm::{Attributes, Entry, Format, Level, MemoryType};
use kfd_kmd::{GpuAddr, Target};
use kfd_regs::{Block, RegisterMap};
use serde_json::{Value, json};

use crate::queues::{RING, compute};
use crate::table::Table;
use crate::{named_by, real_files, small_formats, to_dwords};

fn tables() -> Vec<Vec<u8>> {
    let real =
        real_files::CHIPS.map(|(chip, _)| real_files::read(format!("{chip}_ip_discovery.bin")));
    real.into_iter().chain([Table::navi31().bytes(), Table::chiplets().bytes()]).collect()
}

static AM: LazyLock<Value> = LazyLock::new(|| {
    let hex = |table: Vec<u8>| table.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let done = process::Command::new("python3")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kmd/am.py"))
        .arg(named_by("KFD_FIRMWARE").join("amdgpu"))
        .args(tables().into_iter().map(hex))
        .env("PYTHONPATH", named_by("KFD_TINYGRAD"))
        .output()
        .unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    serde_json::from_slice(&done.stdout).unwrap()
});

/// One part of AM's answer for each of its six chips.
fn chips(part: &str) -> [(Target, &'static Value); 6] {
    let chips = AM["chips"].as_object().unwrap().iter();
    chips
        .map(|(name, chip)| (name.parse().unwrap(), &chip[part]))
        .collect::<Vec<_>>()
        .try_into()
        .unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().filter(|items| !items.is_empty()).unwrap_or_else(|| panic!("{list}"))
}

fn numbers(list: &Value) -> Vec<u64> {
    items(list).iter().map(|it| it.as_u64().or(it.as_bool().map(u64::from)).unwrap()).collect()
}

fn dwords(list: &Value) -> Vec<u32> {
    numbers(list).into_iter().map(|number| number.try_into().unwrap()).collect()
}

#[test]
#[ignore = "needs tinygrad and Debian's firmware"]
fn discovery_tables_give_the_same_blocks() {
    for (at, bytes) in tables().iter().enumerate() {
        let (table, theirs) = (Discovery::parse(bytes).unwrap(), &AM["discovery"][at]);
        let gc = table.block(Block::Gc).unwrap().version();
        assert_eq!(json!([gc.major, gc.minor, gc.revision]), theirs["gc"]);
        for block in items(&theirs["blocks"]) {
            // Where an instance is listed twice, AM keeps the last.
            let ours =
                table.blocks().filter(|it| block[0] == it.hw_id() && block[1] == it.instance());
            let ours = ours.last().unwrap();
            let bases = numbers(&block[2]).into_iter().map(|base| base as u32 & 0x3FFF_FFFF);
            assert!(ours.bases().eq(bases) && block[3] == ours.is_harvested(), "{block}: {ours:?}");
        }
    }
}

fn adler32(bytes: &[u8]) -> u64 {
    let step = |(a, b), &byte| ((a + u64::from(byte)) % 65521, (a + b + u64::from(byte)) % 65521);
    let (a, b) = bytes.iter().fold((1, 0), step);
    b << 16 | a
}

#[test]
#[ignore = "needs tinygrad and Debian's firmware"]
fn firmware_is_cut_into_the_same_parts() {
    for (target, theirs) in chips("firmware") {
        let (mut microcode, mut psp) = (BTreeSet::new(), BTreeSet::new());
        for name in items(&theirs["files"]).iter().map(|name| name.as_str().unwrap()) {
            let bytes = real_files::read(name);
            let parts =
                Firmware::parse(&bytes).unwrap().parts(Kind::of_file(name).unwrap()).unwrap();
            for part in parts.iter() {
                let (set, fw_type) = match part.role {
                    // Unlike Linux, AM loads the RLC's restore lists only from a header of version 2.1.
                    Role::Microcode(20..=22) if target != Target::GFX942 => continue,
                    Role::Microcode(fw_type) => (&mut microcode, fw_type),
                    Role::PowerTable(0x5032_5358) => (&mut microcode, GFX_FW_TYPE_P2S_TABLE),
                    // AM reads gfx942's version 2.1 header as one list, so the later set wins.
                    Role::PspAlternative(fw_type) => (&mut psp, fw_type),
                    Role::Psp(fw_type) if target != Target::GFX942 => (&mut psp, fw_type),
                    _ => continue,
                };
                set.insert(vec![fw_type.into(), part.bytes.len() as u64, adler32(part.bytes)]);
            }
        }
        // AM also sends parts that are empty.
        let set =
            |list| items(list).iter().map(numbers).filter(|it| it[1] != 0).collect::<BTreeSet<_>>();
        assert_eq!(microcode, set(&theirs["microcode"]), "{target}");
        assert_eq!(psp, set(&theirs["psp"]), "{target}");
    }
}

#[test]
#[ignore = "needs tinygrad and Debian's firmware"]
fn page_table_entries_are_the_same() {
    for (target, entries) in chips("entries") {
        let format = Format::new(target).unwrap();
        for row in items(entries) {
            let [level, is_table, system, uncached, bits] = numbers(row)[..] else {
                panic!("{row}")
            };
            let (address, fragment) = (5 << 39, 9 * level as u32);
            let attributes = [Attributes::VRAM, Attributes::SYSTEM][system as usize]
                .with_memory_type([MemoryType::NC, MemoryType::UC][uncached as usize])
                .with_executable(true);
            let entry = match is_table {
                0 => Entry::Page { address, attributes, fragment },
                _ => Entry::Table { address, system: system != 0 },
            };
            let level = [Level::Ptb, Level::Pdb0, Level::Pdb1, Level::Pdb2][level as usize];
            assert_eq!(format.encode(level, entry), Ok(bits), "{target} {level:?} {entry:?}");
            assert_eq!(format.decode(level, bits), entry, "{target} {level:?}");
        }
    }
}

#[test]
#[ignore = "needs tinygrad and Debian's firmware"]
fn compute_descriptors_differ_only_where_am_differs_from_linux() {
    for (target, theirs) in chips("queues") {
        let mut ring = RING.with_vmid(0);
        ring.doorbell = kfd_kmd::doorbell::Doorbell::new(dwords(&theirs["doorbells"])[0]);
        let ours = to_dwords(Mqd::compute(target, &compute(ring)).unwrap().as_bytes());
        let differences =
            ours.iter().zip(dwords(&theirs["mqd"])).map(|(ours, theirs)| ours ^ theirs);
        let differences: Vec<_> = differences.enumerate().filter(|it| it.1 != 0).collect();

        // Pipeline statistics, the two priorities, UNORD_DISPATCH, and a claim of PCIe atomics.
        let mut expected = vec![(11, 1), (133, 3), (134, 15), (145, 1 << 28), (160, 1 << 29)];
        if target == Target::GFX942 {
            // Unused masks, GFX11's preload size, IB_EXE_DISABLE, and the distance between XCCs' copies.
            expected.extend([(40, !0), (42, !0), (132, 0x600), (149, 1 << 23), (226, 2048)]);
            expected.sort_unstable();
        } else {
            assert_eq!(Doorbells::new(target).unwrap().compute(0), Some(ring.doorbell));
        }
        assert_eq!(differences, expected, "{target}");
    }
}

#[test]
#[ignore = "needs tinygrad and Debian's firmware"]
fn copy_descriptors_hold_what_am_writes_to_the_registers() {
    for (target, theirs) in chips("queues") {
        let mut ring = RING.with_vmid(0).with_privileged(true);
        ring.doorbell = Doorbells::new(target).unwrap().sdma(0).unwrap();
        let ours = to_dwords(Mqd::sdma(target, &SdmaQueue::new(ring, 0, 0)).unwrap().as_bytes());
        let places = match target {
            Target::GFX942 => [0, 1, 2, 9, 8, 18, 22],
            Target::GFX1200 | Target::GFX1201 => [0, 1, 2, 7, 8, 15, 17],
            _ => [0, 1, 2, 8, 7, 17, 19],
        };
        let mut theirs = dwords(&theirs["sdma"]);
        // AM starts the ring at once, and its write-back timer is 4 where KFD's is 6.
        theirs[0] ^= 1 | 2 << 16;
        assert_eq!(places.map(|at| ours[at]), theirs[..], "{target}");
    }
}

#[test]
#[ignore = "needs tinygrad and Debian's firmware"]
fn psp_commands_and_frames_are_the_same() {
    let at = |offset: u64| GpuAddr::new(0x80_0000_0000 + offset);
    let commands = [
        Command::load_toc(at(0x10_0000), 99).unwrap(),
        Command::setup_tmr(at(0x20_0000), 0x20_0000, 0x40_0000).unwrap(),
        Command::load_firmware(GFX_FW_TYPE_RLC_G, at(0x10_0000), 77).unwrap(),
        Command::new(GFX_CMD_ID_AUTOLOAD_RLC),
    ];
    let mut ours = commands.map(|command| to_dwords(command.as_bytes())).to_vec();
    ours.push(to_dwords(&psp::frame(at(0x1000), at(0x2000), 1).unwrap()));
    for (target, theirs) in chips("commands") {
        assert_eq!(json!(ours), *theirs, "{target}");
    }
}

#[test]
#[ignore = "needs tinygrad and Debian's firmware"]
fn an_interrupt_entry_has_the_same_fields() {
    let entry = small_formats::entry(dwords(&AM["interrupt"]["entry"]).try_into().unwrap());
    let fields =
        [entry.client(), entry.source(), entry.ring(), entry.vmid(), entry.pasid(), entry.node()];
    assert_eq!([&fields[..], &entry.data()].concat(), dwords(&AM["interrupt"]["fields"]));
}

#[test]
#[ignore = "needs tinygrad and Debian's firmware"]
fn kfd_regs_has_each_register_of_ams_tables_at_the_same_place() {
    let mut count = 0;
    for (target, headers) in [
        (Target::GFX942, "gc_9_4_3 mmhub_1_8_0 nbio_7_9_0 hdp_4_4_2 osssys_4_4_2 sdma_4_4_2"),
        (Target::GFX1100, "gc_11_0_0 mmhub_3_0_0 nbio_4_3_0 hdp_6_0_0 osssys_6_0_0 mp_13_0_0"),
        (Target::GFX1101, "gc_11_0_3"),
        (Target::GFX1102, "mmhub_3_0_2"),
        (Target::GFX1103, "mmhub_3_0_1 nbio_7_7_0"),
        (Target::GFX1151, "gc_11_5_0 mmhub_3_3_0 nbio_7_11_0 osssys_6_1_0"),
        (Target::GFX1201, "gc_12_0_0 mmhub_4_1_0 nbif_6_3_1 hdp_7_0_0 osssys_7_0_0 mp_14_0_2"),
    ] {
        let map = RegisterMap::new(target).unwrap();
        for header in headers.split(' ') {
            for (name, theirs) in AM["registers"][header].as_object().unwrap() {
                let ours = map.find(name).unwrap_or_else(|| panic!("{target} lacks {name}"));
                assert_eq!(ours.header(), format!("{header}_offset.h"), "{name}");
                assert!(theirs[0] == ours.offset() && theirs[1] == json!(ours.segment()), "{name}");
                for field in ours.fields().filter(|field| !field.width_is_inferred()) {
                    let bits = &theirs[2][field.name().to_lowercase()];
                    assert_eq!(
                        *bits,
                        json!([field.low_bit(), field.high_bit()]),
                        "{name} {field:?}"
                    );
                }
                count += 1;
            }
        }
    }
    println!("{count} registers");
    assert!(count > 5000);
}
