//! The driver's files in debugfs: `dri/N/amdgpu_ring_NAME`, and `kfd/rls`.

use super::Dump;

/// The read pointer, the write pointer, and the driver's copy of that.
const HEADER_DWORDS: usize = 3;
/// The driver's rings have at least this many dwords.
const SMALLEST_RING: usize = 1024;

/// If `dump` is a ring's file, moves its header into the fields.
pub(super) fn take_ring_header(dump: &mut Dump, starts_packet: &dyn Fn(u32) -> bool) {
    let Some((header, ring)) = dump.dwords.split_first_chunk::<HEADER_DWORDS>() else { return };
    let is_whole_file = dump.start == 0 && dump.name.is_empty() && dump.spare_bytes == 0;
    // Small numbers are also the headers of SDMA packets.
    let is_no_stream = ring.len() >= SMALLEST_RING || !starts_packet(header[0]);
    let points_inside = header.iter().all(|&pointer| (pointer as usize) < ring.len());
    if is_whole_file && is_no_stream && ring.len().is_power_of_two() && points_inside {
        dump.pointers = Some([header[0].into(), header[1].into()]);
        dump.ring_dwords = Some(ring.len() as u64);
        dump.dwords.drain(..HEADER_DWORDS);
    }
}

/// Cuts `kfd/rls` at its headings, such as `Node 1, gpu_id 8f3c:`. Gives each part's name, the
/// number of its first line, and its rows. Any other text is one part.
pub(super) fn run_lists(text: &str) -> Vec<(&str, usize, &str)> {
    let (mut parts, mut start, mut end) = (vec![("", 1, "")], 0, 0);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        end += line.len();
        let heading = line.trim().strip_suffix(':');
        match heading.filter(|it| it.starts_with("Node ") && it.contains(", gpu_id ")) {
            Some(name) if parts.len() <= super::MAX_DUMPS + 1 => {
                parts.push((name, number + 1, ""));
                start = end;
            }
            _ if start + line.len() == end && line.trim() == "No active runlist" => start = end,
            _ => parts.last_mut().into_iter().for_each(|part| part.2 = &text[start..end]),
        }
    }
    parts
}
