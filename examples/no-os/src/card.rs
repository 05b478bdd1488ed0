//! Stands in for a card: a discovery table with two blocks of a BC-250. A real one is read from VRAM.

#![forbid(unsafe_code)]

use kfd_kmd::Member;
use kfd_kmd::sys::discovery::*;

/// The hardware id, version and segment bases of each.
const BLOCKS: [(u32, [u32; 3], [u32; 2]); 2] =
    [(GC_HWID, [10, 1, 3], [0x1260, 0xA000]), (MMHUB_HWID, [2, 0, 3], [0x1_A000, 0])];

const BLOCK_BYTES: usize = ip_v4::SIZE + size_of::<[u32; 2]>();
const BLOCKS_AT: usize = binary_header::SIZE;
const DIE_AT: usize = BLOCKS_AT + ip_discovery_header::SIZE;
const GC_AT: usize = DIE_AT + die_header::SIZE + BLOCKS.len() * BLOCK_BYTES;
const SIZE: usize = GC_AT + gc_info_v1_0::SIZE;

pub(crate) fn discovery_table() -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    fill(
        &mut bytes[BLOCKS_AT..],
        &[
            (ip_discovery_header::signature, DISCOVERY_TABLE_SIGNATURE),
            (ip_discovery_header::version, 2),
            (ip_discovery_header::size, (GC_AT - BLOCKS_AT) as u32),
            (ip_discovery_header::num_dies, 1),
            (ip_discovery_header::die_info.then(die_info::die_offset), DIE_AT as u32),
        ],
    );
    fill(&mut bytes[DIE_AT..], &[(die_header::num_ips, BLOCKS.len() as u32)]);
    let entries = bytes[DIE_AT + die_header::SIZE..].chunks_exact_mut(BLOCK_BYTES);
    for (entry, (hw_id, [major, minor, revision], bases)) in entries.zip(BLOCKS) {
        fill(entry, &[(ip_v4::hw_id, hw_id), (ip_v4::num_base_address, bases.len() as u32)]);
        fill(entry, &[(ip_v4::major, major), (ip_v4::minor, minor), (ip_v4::revision, revision)]);
        entry[ip_v4::SIZE..].copy_from_slice(bases.map(u32::to_le_bytes).as_flattened());
    }
    fill(
        &mut bytes[GC_AT..],
        &[
            (gpu_info_header::table_id, GC_TABLE_ID),
            (gpu_info_header::version_major, 1),
            (gpu_info_header::size, gc_info_v1_0::SIZE as u32),
            (gc_info_v1_0::gc_num_se, 2),
            (gc_info_v1_0::gc_num_sa_per_se, 2),
            (gc_info_v1_0::gc_num_wgp0_per_sa, 5),
            (gc_info_v1_0::gc_max_scratch_slots_per_cu, 32),
        ],
    );

    for (id, table) in [(IP_DISCOVERY, BLOCKS_AT..GC_AT), (GC, GC_AT..SIZE)] {
        let info =
            [(table_info::offset, table.start as u32), (table_info::checksum, sum(&bytes[table]))];
        fill(
            &mut bytes[binary_header::table_list.offset() + id as usize * table_info::SIZE..],
            &info,
        );
    }
    fill(
        &mut bytes,
        &[
            (binary_header::binary_signature, BINARY_SIGNATURE),
            (binary_header::version_major, 1),
            (binary_header::binary_size, SIZE as u32),
        ],
    );
    let checksum = sum(&bytes[binary_header::binary_size.offset()..]);
    fill(&mut bytes, &[(binary_header::binary_checksum, checksum)]);
    bytes
}

fn fill(record: &mut [u8], members: &[(Member, u32)]) {
    for &(member, value) in members {
        member.put(record, value).expect("the member holds the value");
    }
}

fn sum(bytes: &[u8]) -> u32 {
    bytes.iter().map(|&byte| u32::from(byte)).sum()
}
