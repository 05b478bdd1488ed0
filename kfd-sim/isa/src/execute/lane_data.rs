//! Between registers, which hold a dword of every lane, and memory order, which has lane after lane.

use zerocopy::IntoBytes;

use crate::instruction::{Action, Slice};
use crate::row::{ROW, Row, lanes_of};
use crate::wave::Wave;

/// Every lane's bytes, one lane after another, as a contiguous access has them in memory.
pub(super) type Data = [u32; 64 * 4];

#[inline(always)]
pub(super) fn pack(wave: &Wave, from: u16, shift: u8, bytes: usize, data: &mut Data) {
    #[inline(always)]
    fn dwords<const N: usize>(wave: &Wave, from: u16, half: usize, data: &mut Data) {
        let rows: [&Row; N] = std::array::from_fn(|index| wave.row(from + index as u16, half));
        for (lane, target) in
            data[(half & 1) * ROW * N..][..ROW * N].chunks_exact_mut(N).enumerate()
        {
            (0..N).for_each(|index| target[index] = rows[index].0[lane]);
        }
    }
    for half in 0..wave.halves() {
        let narrow = wave.row(from, half).0.iter().map(|value| value >> (shift & 31));
        match bytes {
            1 => data.as_mut_bytes()[half * ROW..]
                .iter_mut()
                .zip(narrow)
                .for_each(|(byte, value)| *byte = value as u8),
            2 => (data.as_mut_bytes()[half * ROW * 2..].chunks_exact_mut(2).zip(narrow))
                .for_each(|(bytes, value)| bytes.copy_from_slice(&(value as u16).to_le_bytes())),
            4 => dwords::<1>(wave, from, half, data),
            8 => dwords::<2>(wave, from, half, data),
            12 => dwords::<3>(wave, from, half, data),
            _ => dwords::<4>(wave, from, half, data),
        }
    }
}

/// Turns loaded bytes or shorts into what a register holds afterwards, where it held `old`.
#[inline(always)]
pub(super) fn place(values: &mut Row, old: &Row, bytes: usize, signed: bool, part: Option<Slice>) {
    let sign = u32::from(signed) << (8 * bytes - 1);
    let (shift, mask) = part.map_or((0, u32::MAX), |part| (u32::from(part.shift), part.mask()));
    for lane in 0..ROW {
        let extended = (values.0[lane] ^ sign).wrapping_sub(sign);
        values.0[lane] = extended.wrapping_shl(shift) & mask | old.0[lane] & !mask;
    }
}

pub(super) fn unpack(wave: &mut Wave, action: &Action, bytes: usize, data: &Data, exec: u64) {
    #[inline(always)]
    fn dwords(wave: &mut Wave, to: u16, (half, active): (usize, u32), data: &Data, count: usize) {
        let data = &data[(half & 1) * ROW * count..][..ROW * count];
        for index in 0..count {
            let mut row = Row([0; ROW]);
            for lane in 0..ROW {
                row.0[lane] = data[lane * count + index];
            }
            wave.row_mut(to + index as u16, half).write(active, &row);
        }
    }
    let Action::Load { to, signed, half: part } = *action else { return };
    for half in 0..wave.halves() {
        let lanes = (half, (exec >> (ROW * half)) as u32);
        match bytes {
            4 => dwords(wave, to, lanes, data, 1),
            8.. => dwords(wave, to, lanes, data, bytes / 4),
            _ => {
                let (mut row, data) =
                    (Row::default(), &data.as_bytes()[(half & 1) * ROW * bytes..][..2 * ROW]);
                if bytes == 1 {
                    (0..ROW).for_each(|lane| row.0[lane] = data[lane].into());
                } else {
                    let short =
                        |lane: usize| u16::from_le_bytes([data[2 * lane], data[2 * lane + 1]]);
                    (0..ROW).for_each(|lane| row.0[lane] = short(lane).into());
                }
                place(&mut row, wave.row(to, half), bytes, signed, part);
                wave.row_mut(to, half).write(lanes.1, &row);
            }
        }
    }
}

/// Copies the data of `lane` to the `copies` lanes after it.
#[inline(always)]
pub(super) fn repeat_lane(data: &mut Data, bytes: usize, lane: usize, copies: usize) {
    if bytes == 4 {
        let value = data[lane];
        data[lane + 1..][..copies].fill(value);
    } else {
        let data = &mut data.as_mut_bytes()[lane * bytes..][..(copies + 1) * bytes];
        let mut filled = bytes;
        while filled < data.len() {
            data.copy_within(..filled.min(data.len() - filled), filled);
            filled *= 2;
        }
    }
}

/// Copies a dword or a byte for each lane, between buffers given with their stride and offset.
#[inline(never)]
pub(super) fn move_pieces(
    bytes: usize,
    lanes: u64,
    from: (&Data, usize, usize),
    to: (&mut Data, usize, usize),
) {
    for lane in lanes_of(lanes) {
        let (source, target) = (lane * from.1 + from.2, lane * to.1 + to.2);
        if bytes == 4 {
            to.0[target / 4] = from.0[source / 4];
        } else {
            to.0.as_mut_bytes()[target] = from.0.as_bytes()[source];
        }
    }
}
