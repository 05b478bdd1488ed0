//! Page tables, read by a walker that knows only the bit tables in Linux's `gmc_v*.c`.

use kfd_kmd::vm::{Attributes, Entry, Error, Format, Level, MemoryType, PageTables, TablePool};
use kfd_kmd::{GpuAddr, Target};

const POOL: u64 = 0x40_0000_0000;
const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const TARGETS: [Target; 4] = [Target::GFX900, Target::GFX942, Target::GFX1013, Target::GFX1201];

type Tables<'a> = PageTables<TablePool<'a>>;

/// The physical address, the size of its page, and the size of its fragment.
fn walk(target: Target, tables: &Tables<'_>, address: u64) -> Option<(u64, u64, u64)> {
    let mut entry = tables.base_register();
    for shift in [39, 30, 21, 12] {
        let table = ((entry & 0xFFFF_FFFF_FFC0) - POOL) / 4096;
        entry = tables.memory().used()[table as usize][(address >> shift) as usize % 512];
        let bit = |bit: u32| entry >> bit & 1 != 0;
        let is_page = match (target, shift) {
            (Target::GFX1201, _) => bit(63),
            (_, 12) => true,
            (Target::GFX942, 21) => !bit(56),
            _ => bit(54),
        };
        if !bit(0) {
            return None;
        } else if is_page {
            let physical = (entry & 0xFFFF_FFFF_F000) + address % (1 << shift);
            return Some((physical, 1 << shift, 4096 << (entry >> 7 & 31)));
        }
    }
    panic!("{address:#x} has a fifth level");
}

fn map(tables: &mut Tables<'_>, address: u64, physical: u64, bytes: u64) -> Result<(), Error> {
    tables.map(GpuAddr::new(address), physical, bytes, Attributes::VRAM)
}

#[test]
fn a_range_gets_the_largest_pages_that_both_addresses_allow() {
    for target in TARGETS {
        let mut pages = vec![[0x5555; 512]; 16];
        let mut tables = PageTables::new(target, TablePool::new(&mut pages, POOL)).unwrap();
        let start = 2 * GIB - 2 * MIB - 64 * KIB;
        map(&mut tables, start, start + 4 * GIB, 2 * GIB + 2 * MIB + 68 * KIB).unwrap();
        map(&mut tables, 8 * GIB, 4 * KIB, 2 * MIB).unwrap();
        for (address, expected) in [
            (start - 1, None),
            (start, Some((start + 4 * GIB, 4 * KIB, 64 * KIB))),
            (2 * GIB - 1, Some((6 * GIB - 1, 2 * MIB, 2 * MIB))),
            (3 * GIB + 5, Some((7 * GIB + 5, GIB, 2 * GIB))),
            (4 * GIB, Some((8 * GIB, 4 * KIB, 4 * KIB))),
            (4 * GIB + 4 * KIB, None),
            (8 * GIB, Some((4 * KIB, 4 * KIB, 4 * KIB))),
        ] {
            assert_eq!(walk(target, &tables, address), expected, "{target} at {address:#x}");
        }
    }
}

#[test]
fn random_maps_and_unmaps_agree_with_a_list_of_ranges() {
    let mut random = fastrand::Rng::with_seed(18);
    for target in TARGETS {
        let mut pages = vec![[0; 512]; 48];
        let mut tables = PageTables::new(target, TablePool::new(&mut pages, POOL)).unwrap();
        let mut mapped: Vec<(u64, u64, u64)> = Vec::new();
        let mut outcomes = [0; 3];
        for _ in 0..400 {
            // Around the border of two entries of the root.
            let unit = random.choice([4 * KIB, 64 * KIB, 2 * MIB, GIB]).unwrap();
            let start = 512 * GIB - 16 * unit + random.u64(..32) * unit;
            let (physical, bytes) = (random.u64(..64) * unit, random.u64(1..6) * unit);
            let mut probes = vec![start - 1, start, start + bytes - 1, start + bytes];
            if !mapped.is_empty() && random.u8(..3) == 0 {
                let (start, _, bytes) = mapped.swap_remove(random.usize(..mapped.len()));
                tables.unmap(GpuAddr::new(start), bytes).unwrap();
                probes.extend([start, start + bytes - 1]);
                outcomes[0] += 1;
            } else if mapped.iter().any(|it| it.0 < start + bytes && start < it.0 + it.2) {
                assert!(matches!(map(&mut tables, start, physical, bytes), Err(Error::Mapped(_))));
                outcomes[1] += 1;
            } else {
                map(&mut tables, start, physical, bytes).unwrap();
                mapped.push((start, physical, bytes));
                outcomes[2] += 1;
            }
            probes.extend(mapped.iter().map(|it| it.0 + random.u64(..it.2)));
            for address in probes {
                let owner = mapped.iter().find(|it| (it.0..it.0 + it.2).contains(&address));
                let expected = owner.map(|it| it.1 + (address - it.0));
                let walked = walk(target, &tables, address);
                assert_eq!(walked.map(|it| it.0), expected, "{target} at {address:#x}");
                assert_eq!(tables.translate(GpuAddr::new(address)).map(|it| it.0), expected);
                if let Some(((start, _, bytes), (_, page, fragment))) = owner.zip(walked) {
                    let first = address - address % fragment;
                    assert!(
                        page <= fragment && *start <= first && first + fragment <= start + bytes
                    );
                }
            }
        }
        assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
    }
}

#[test]
fn a_refused_call_changes_no_translation() {
    let mut pages = [[0; 512]; 4];
    let mut tables = PageTables::new(Target::GFX1201, TablePool::new(&mut pages, POOL)).unwrap();
    map(&mut tables, 0, 0, 64 * KIB).unwrap();
    let coherent = Attributes::VRAM.with_memory_type(MemoryType::CC);
    for (result, part) in [
        (map(&mut tables, 2 * MIB - 4 * KIB, 0, 8 * KIB), "no memory for another page table"),
        (map(&mut tables, 60 * KIB, 0, 2 * MIB - 60 * KIB), "0xf000 is mapped already"),
        (map(&mut tables, MIB + 1, 0, 4 * KIB), "the address 0x100001 is not a multiple of 0x1000"),
        (map(&mut tables, MIB, 8, 4 * KIB), "the physical address 0x8"),
        (map(&mut tables, MIB, 0, 1), "the size 0x1"),
        (map(&mut tables, MIB, (1 << 48) - 4 * KIB, 8 * KIB), "do not fit 48 bits"),
        (map(&mut tables, !0xFFF, 0, 8 * KIB), "do not fit 48 bits"),
        (tables.map(GpuAddr::new(MIB), 0, 4 * KIB, coherent), "gfx1201 has no memory type 2"),
        (tables.unmap(GpuAddr::new(0), 60 * KIB), "cuts through the 0x10000 bytes at 0x0"),
        (tables.unmap(GpuAddr::new(4 * KIB), MIB), "cuts through"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
    for address in (0..4 * MIB).step_by(4096) {
        let expected = (address < 64 * KIB).then_some(address);
        assert_eq!(walk(Target::GFX1201, &tables, address).map(|it| it.0), expected);
    }
    assert_eq!(tables.translate(GpuAddr::new(1 << 48)), None);
}

/// As `amdgpu_vm_pt_clear` and `gmc_v*_get_vm_pde` make them.
#[test]
fn invalid_entries_and_the_hubs_settings_are_linuxs() {
    for (target, entries, depth, block_size) in [
        (Target::GFX906, [0x10, 1 << 54, 1 << 54], 3, 0),
        (Target::GFX908, [0x10, 0x1000, 1 << 54], 2, 9),
        (Target::GFX1013, [0x10, 1 << 54, 1 << 54], 3, 0),
        (Target::GFX1200, [0x10, 1 << 63, 1 << 63], 3, 0),
    ] {
        let format = Format::new(target).unwrap();
        let levels = [Level::Ptb, Level::Pdb0, Level::Pdb1];
        assert_eq!(levels.map(|level| format.encode(level, Entry::Invalid).unwrap()), entries);
        assert_eq!(
            (format.page_table_depth(), format.page_table_block_size()),
            (depth, block_size)
        );
    }
}

#[test]
fn read_only_data_lacks_the_write_and_execute_bits() {
    let attributes = Attributes::SYSTEM.with_writable(false);
    let entry = Entry::Page { address: 0x1234_5000, attributes, fragment: 0 };
    for (target, high_bits) in
        [(Target::GFX900, 3 << 57), (Target::GFX1013, 3 << 48), (Target::GFX1201, 0x80C << 52)]
    {
        assert_eq!(
            Format::new(target).unwrap().encode(Level::Ptb, entry),
            Ok(high_bits | 0x1234_5027)
        );
    }
}
