//! An IP discovery table, as it is and with its checksums made right.

#![no_main]

#[allow(dead_code)]
#[path = "../../kmd/tests/kmd/table.rs"]
mod table;

use kfd_kmd::discovery::Discovery;
use kfd_kmd::sys::discovery::GC_HWID;
use kfd_pm4::scratch::ScratchNeed;

use kfd_fuzz::limits::without_allocating;
use kfd_fuzz::text::accepted;
use table::Table;

kfd_fuzz::target!(run, seeds);

fn seeds() -> Vec<Vec<u8>> {
    let others = [Table::navi31(), Table { header_version: 2, version: 2, ..Table::navi31() }];
    others.iter().chain([&Table::chiplets()]).map(Table::bytes).collect()
}

fn run(input: &[u8]) {
    check(input);
    let mut sealed = input.to_vec();
    if seal(&mut sealed).is_some() {
        check(&sealed);
    }
}

fn half(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

fn list_offset(bytes: &[u8]) -> Option<usize> {
    Some(if half(bytes, 4)? == 2 { 16 } else { 12 })
}

/// Without this, nearly every mutation would end at a checksum.
fn seal(bytes: &mut [u8]) -> Option<()> {
    fn put_sum(bytes: &mut [u8], at: usize, start: usize, size: usize) -> Option<()> {
        let summed = bytes.get(start..start + size)?.iter();
        let sum = summed.fold(0_u16, |sum, &byte| sum.wrapping_add(byte.into()));
        bytes.get_mut(at..at + 2)?.copy_from_slice(&sum.to_le_bytes());
        Some(())
    }
    let size = u16::try_from(bytes.len()).ok()?;
    bytes.get_mut(10..12)?.copy_from_slice(&size.to_le_bytes());
    for (id, size_at) in [Some(6), Some(8), None].into_iter().enumerate() {
        let info = list_offset(bytes)? + 8 * id;
        let start = half(bytes, info)?;
        if let Some(size) = size_at.map_or(Some(136), |at| half(bytes, start + at)) {
            put_sum(bytes, info + 2, start, size);
        }
    }
    put_sum(bytes, 8, 10, usize::from(size) - 10)
}

/// The id, instance and count of bases of each block, read as `amdgpu_discovery.c` reads them.
fn blocks(bytes: &[u8]) -> Option<Vec<[usize; 3]>> {
    let (bytes, mut found) = (&bytes[..half(bytes, 10)?], Vec::new());
    let table = half(bytes, list_offset(bytes)?)?;
    let base_size = 4 << (bytes.get(table + 78)? & 1);
    for die in 0..half(bytes, table + 12)? {
        let start = half(bytes, table + 16 + 4 * die)?;
        let mut next = start + 4;
        for _ in 0..half(bytes, start + 2)? {
            let [instance, bases] = [2, 3].map(|at| bytes.get(next + at).copied().map(usize::from));
            found.push([half(bytes, next)?, instance?, bases?]);
            next += 8 + base_size * bases?;
            bytes.get(..next)?;
        }
    }
    Some(found)
}

fn check(bytes: &[u8]) {
    let Some(table) = accepted(without_allocating(|| Discovery::parse(bytes))) else { return };
    let ours =
        table.blocks().map(|it| [it.hw_id() as usize, it.instance() as usize, it.bases().count()]);
    assert_eq!(Some(ours.collect()), blocks(bytes));

    let (target, shape, map) =
        without_allocating(|| (table.target(), table.shape(), table.registers()));
    let (target, shape) = (accepted(target), accepted(shape));
    assert_eq!(accepted(map).map(|map| map.target()), target);
    if let Some(shape) = shape {
        assert_eq!(shape.xccs as usize, table.instances(GC_HWID).count());
        assert!(shape.compute_units >= shape.engines && shape.engines >= shape.xccs);
    }
    if let Some((target, shape)) = target.zip(shape) {
        accepted(ScratchNeed::new(target, shape, 1024, 64, 4));
    }
    if let Ok(map) = map {
        let status = map.find("GRBM_STATUS").unwrap();
        let base = table.block(status.block()).unwrap().bases().next();
        assert_eq!(
            status.dword_address(),
            base.map(|base| u64::from(base) + u64::from(status.offset()))
        );
        assert!(
            status.dword_address().is_none_or(|address| map.at(address).any(|it| it == status))
        );
    }
}
