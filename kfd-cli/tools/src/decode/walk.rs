//! Cuts a dump into packets. Every dword ends up in exactly one piece, whatever is wrong.

use std::ops::Range;

use kfd_abi::Target;
use kfd_abi::packet::{Decode, DecodeError, Decoded};

use super::dump::Dump;

/// The most that is left of a packet whose start the driver has written over.
const LONGEST_REMNANT: usize = 32;

pub(crate) enum Piece<'a, P> {
    Packet(Decoded<'a, P>),
    /// Dwords that are no packet.
    Bad(&'a [u32], DecodeError),
    /// The end of an old packet, just after the write pointer.
    Overwritten(&'a [u32]),
}

impl<'a, P> Piece<'a, P> {
    pub(crate) fn dwords(&self) -> &'a [u32] {
        match *self {
            Self::Packet(Decoded { dwords, .. })
            | Self::Bad(dwords, _)
            | Self::Overwritten(dwords) => dwords,
        }
    }
}

/// A packet of a whole ring may run over its end, and the oldest may have lost its start. Turns
/// the ring so that it begins with its first whole packet, and gives what is left of that oldest.
///
/// `length` is that of the packet at the start of a stream. When asked to be sure, it takes only
/// one that is unlikely to be the inside of another.
pub(crate) fn align_ring(
    dump: &mut Dump,
    length: &dyn Fn(&[u32], bool) -> Option<usize>,
) -> Range<usize> {
    let size = dump.dwords.len();
    let is_whole = size > 0 && dump.start == 0 && dump.ring_dwords == Some(size as u64);
    let Some([_, write]) = dump.pointers.filter(|_| is_whole) else { return 0..0 };
    let write = (write % size as u64) as usize;
    let oldest_first = [&dump.dwords[write..], &dump.dwords[..write]].concat();

    // Packets are known to end at the write pointer, so search back from there.
    let next = |at: usize| length(&oldest_first[at..], at < LONGEST_REMNANT).map(|it| at + it);
    let mut reaches_end = vec![true; size + 1];
    for at in (0..size).rev() {
        reaches_end[at] = next(at).is_some_and(|next| reaches_end.get(next) == Some(&true));
    }
    let remnant = reaches_end[..size.min(LONGEST_REMNANT)].iter().position(|&reaches| reaches);
    let Some(remnant) = remnant else { return 0..0 };
    let mut boundaries = std::iter::successors(Some(remnant), |&at| next(at));
    let first = boundaries.find(|&at| at >= size - write).unwrap_or(size);

    let turn = (write + first) % size;
    dump.dwords.rotate_left(turn);
    dump.start = 4 * turn as u64;
    let start = (size - first) % size;
    start..start + remnant
}

/// The pieces of `dump`, each with the index of its first dword.
pub(crate) fn pieces<'a, P: Decode<'a>>(
    target: Target,
    dump: &'a Dump,
    overwritten: Range<usize>,
) -> impl Iterator<Item = (usize, Piece<'a, P>)> {
    let read_pointer = dump.pointers.and_then(|[read, _]| dump.index_of(read));
    let mut index = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (index, dump.dwords.get(index..).filter(|rest| !rest.is_empty())?);
        let piece = if start == overwritten.start && !overwritten.is_empty() {
            Piece::Overwritten(&dump.dwords[overwritten.clone()])
        } else {
            P::decode(target, rest).map(Piece::Packet).unwrap_or_else(|cause| {
                let to_read_pointer = read_pointer.filter(|&at| at > start).map(|at| at - start);
                Piece::Bad(&rest[..bad_dwords::<P>(target, rest, cause, to_read_pointer)], cause)
            })
        };
        index += piece.dwords().len();
        Some((start, piece))
    })
}

/// How far it is to the next place where a packet can be trusted to start.
fn bad_dwords<'a, P: Decode<'a>>(
    target: Target,
    rest: &'a [u32],
    cause: DecodeError,
    to_read_pointer: Option<usize>,
) -> usize {
    let has_telling_headers = P::length(target, &[0]).is_err();
    let starts_packet = |&at: &usize| P::decode(target, &rest[at..]).is_ok();
    match cause {
        DecodeError::Length { dwords, .. } => dwords.into(),
        _ if has_telling_headers => (1..rest.len()).find(starts_packet).unwrap_or(rest.len()),
        // Nearly any dword looks like an SDMA header, so there is nothing to search for.
        _ => to_read_pointer.unwrap_or(rest.len()),
    }
}
