//! SDMA's copy of a box out of one pitched array into another.

use kfd_sdma::layout::copy_linear_subwin::*;

use crate::chips::Chip;
use crate::gpu::{Step, bad_packet, not_modelled};

/// The largest element is of 16 bytes.
const MAX_ELEMENT_SHIFT: u32 = 4;

/// Where one side's rows are, in bytes.
#[derive(Clone, Copy, Debug)]
struct Side {
    first: u64,
    pitch: u64,
    slice: u64,
}

/// The rows that are yet to be copied.
#[derive(Debug)]
pub(super) struct Rectangle {
    source: Side,
    destination: Side,
    pub(super) row_bytes: u64,
    rows_per_slice: u64,
    rows: std::ops::Range<u64>,
}

/// The fields of a side or of the size: x, y, z, and the two pitches less 1.
fn fields(chip: &Chip, xy: u32, z_pitch: u32, slice: u32) -> [u64; 5] {
    let z = if chip.sdma.0 < 6 { SRC_Z_BEFORE_V6 } else { SRC_Z };
    match chip.is_gfx12() {
        // Linux has no header for it. This is ROCr's `SDMA_PKT_COPY_LINEAR_RECT_GFX12`.
        true => [xy & 0xffff, xy >> 16, z_pitch & 0x3fff, z_pitch >> 16, slice],
        false => [
            SRC_X.get(xy),
            SRC_Y.get(xy),
            z.get(z_pitch),
            SRC_PITCH.get(z_pitch),
            SRC_SLICE_PITCH.get(slice),
        ],
    }
    .map(u64::from)
}

impl Rectangle {
    pub(super) fn new(chip: &Chip, packet: &Layout) -> Step<Self> {
        let shift = packet.header.elementsize();
        let swaps = SRC_SW.get(packet.rect_z) | DST_SW.get(packet.rect_z) != 0 && !chip.is_gfx12();
        if shift > MAX_ELEMENT_SHIFT {
            return bad_packet(format!("the element size {shift} is reserved"));
        } else if packet.header.tmz() || swaps {
            return not_modelled("an encrypted or byte-swapping copy");
        }
        let side = |lo: u32, hi: u32, [x, y, z, pitch, slice]: [u64; 5]| {
            let (pitch, slice) = ((pitch + 1) << shift, (slice + 1) << shift);
            let base = u64::from(hi) << 32 | u64::from(lo);
            Side { first: base.wrapping_add((x << shift) + y * pitch + z * slice), pitch, slice }
        };
        let source = fields(chip, packet.src_xy, packet.src_z_pitch, packet.src_slice);
        let destination = fields(chip, packet.dst_xy, packet.dst_z_pitch, packet.dst_slice);
        let [width, height, depth, ..] =
            fields(chip, packet.rect_xy, packet.rect_z, 0).map(|less| less + 1);
        Ok(Self {
            source: side(packet.src_lo, packet.src_hi, source),
            destination: side(packet.dst_lo, packet.dst_hi, destination),
            row_bytes: width << shift,
            rows_per_slice: height,
            rows: 0..height * depth,
        })
    }

    /// The next row's source and destination.
    pub(super) fn next_row(&mut self) -> Option<(u64, u64)> {
        let row = self.rows.next()?;
        let (z, y) = (row / self.rows_per_slice, row % self.rows_per_slice);
        let at = |side: Side| side.first.wrapping_add(y * side.pitch + z * side.slice);
        Some((at(self.source), at(self.destination)))
    }
}
