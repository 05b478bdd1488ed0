//! Parts for `Arbitrary` packets. They lean towards values that encode, and include some that do
//! not; [`Fit`] then mends those.

use alloc::vec::Vec;

use arbitrary::{Arbitrary, Error, Result, Unstructured};

use super::{AtomicOp, Cursor, Dword, Encode, EncodeError};
pub use crate::fuzzing::properties;
use crate::{ArbitraryFor, GpuAddr, Properties, Target};

/// The longest payload that [`payload`] makes.
const MAX_PAYLOAD_DWORDS: usize = 64;

/// A number of any width, so that narrow fields are often satisfied.
pub fn number<T: TryFrom<u64>>(u: &mut Unstructured<'_>) -> Result<T> {
    let spare_bits = 64 - 8 * size_of::<T>() as u32;
    let number = u64::arbitrary(u)? >> u.int_in_range(spare_bits..=63)?;
    T::try_from(number).map_err(|_| Error::IncorrectFormat)
}

/// An address or a size of any width and alignment.
pub fn aligned_number(u: &mut Unstructured<'_>) -> Result<u64> {
    Ok(number::<u64>(u)? << u.int_in_range(0..=16_u32)?)
}

/// A dword with any value in each field, and no reserved bit.
pub fn dword<D: Dword>(u: &mut Unstructured<'_>) -> Result<D> {
    u.arbitrary().map(without_reserved)
}

/// The dword with the fields of `bits`.
pub fn without_reserved<D: Dword>(bits: u32) -> D {
    D::from(bits ^ D::from(bits).reserved_bits())
}

/// What payloads are cut from. Borrowed from the input, they would depend on its alignment.
static PAYLOADS: [u32; 256 + MAX_PAYLOAD_DWORDS] = {
    let (mut dwords, mut index) = ([0; 256 + MAX_PAYLOAD_DWORDS], 0);
    while index < dwords.len() {
        // Numbers of every width, between the two extremes.
        let noise = (index as u32).wrapping_mul(0x9e37_79b9);
        dwords[index] = [0, u32::MAX, noise, noise >> (index / 4 % 32)][index % 4];
        index += 1;
    }
    dwords
};

/// Some dwords.
pub fn payload(u: &mut Unstructured<'_>) -> Result<&'static [u32]> {
    let start = u8::arbitrary(u)?.into();
    Ok(&PAYLOADS[start..][..u.int_in_range(0..=MAX_PAYLOAD_DWORDS)?])
}

/// Gives an empty payload one dword.
pub fn not_empty(payload: &mut &[u32]) {
    if payload.is_empty() {
        *payload = &[0];
    }
}

/// Rounds `address` down.
pub fn align(address: &mut GpuAddr, alignment: u32) {
    *address = GpuAddr::new(address.get() & !u64::from(alignment - 1));
}

/// Aligns an atomic's address, and cuts its operands to its size.
pub fn fit_atomic(op: AtomicOp, address: &mut GpuAddr, operands: [&mut u64; 2]) {
    align(address, op.bytes());
    operands.into_iter().for_each(|operand| *operand &= u64::MAX >> (64 - 8 * op.bytes()));
}

/// A packet whose values can be brought within what a GPU takes.
pub trait Fit {
    /// Changes as little as it can.
    fn fit(&mut self, gpu: &Properties, target: Target);
}

/// Fails if `target` has no such packet in any form.
pub fn fitted<'a, P>(target: Target, u: &mut Unstructured<'a>) -> Result<P>
where
    P: Arbitrary<'a> + Fit + Encode,
{
    let mut packet = P::arbitrary(u)?;
    packet.fit(properties(target)?, target);
    match packet.check(target) {
        Err(EncodeError::Unsupported { .. }) => Err(Error::IncorrectFormat),
        _ => Ok(packet),
    }
}

/// Packets until the input ends. The input also gives the last `free_dwords` of each.
pub fn stream<'a, P: ArbitraryFor<'a> + Encode>(
    target: Target,
    u: &mut Unstructured<'a>,
    free_dwords: impl Fn(&P) -> usize,
) -> Result<Vec<u32>> {
    properties(target)?;
    let mut stream = Vec::new();
    while !u.is_empty() {
        let (packet, start) = (P::arbitrary_for(target, u)?, stream.len());
        stream.resize(start + packet.dwords(), 0);
        let mut out = Cursor::new(&mut stream[start..]);
        out.push(target, &packet).map_err(|_| Error::IncorrectFormat)?;
        let free = stream.len() - free_dwords(&packet);
        for dword in &mut stream[free..] {
            *dword = u.arbitrary()?;
        }
    }
    Ok(stream)
}

/// Implements [`Fit`] and `ArbitraryFor` for each packet of an engine, and the latter for its enum.
#[macro_export]
#[doc(hidden)]
macro_rules! fit_packets {
    (|$packet:ident, $gpu:ident, $target:ident| $any:ident {
        $($variant:ident($kind:ident $(<$life:lifetime>)?) => $body:block)*
    }) => {
        $(
            impl $(<$life>)? Fit for $kind $(<$life>)? {
                #[allow(unused_variables, reason = "each packet needs only some")]
                fn fit(&mut self, $gpu: &$crate::Properties, $target: $crate::Target) {
                    let $packet = self;
                    $body
                }
            }

            impl<'u $(: $life, $life)?> $crate::ArbitraryFor<'u> for $kind $(<$life>)? {
                fn arbitrary_for(target: $crate::Target, u: &mut Unstructured<'u>) -> Result<Self> {
                    $crate::__private::fuzzing::fitted(target, u)
                }
            }
        )*

        /// Of any kind that the target has.
        impl<'a> $crate::ArbitraryFor<'a> for $any<'a> {
            fn arbitrary_for(target: $crate::Target, u: &mut Unstructured<'a>) -> Result<Self> {
                type Make<'a> = fn($crate::Target, &mut Unstructured<'a>) -> Result<$any<'a>>;
                let kinds: &[Make<'a>] =
                    &[$(|target, u| $kind::arbitrary_for(target, u).map($any::$variant)),*];
                let (before, after) = kinds.split_at(u.choose_index(kinds.len())?);
                let mut packets = after.iter().chain(before).map(|make| make(target, u));
                packets.find(Result::is_ok).unwrap_or(Err(arbitrary::Error::IncorrectFormat))
            }
        }
    };
}

impl Arbitrary<'_> for GpuAddr {
    fn arbitrary(u: &mut Unstructured<'_>) -> Result<Self> {
        aligned_number(u).map(Self::new)
    }
}

/// Always a supported target.
impl Arbitrary<'_> for Target {
    fn arbitrary(u: &mut Unstructured<'_>) -> Result<Self> {
        u.choose(Self::SUPPORTED).copied()
    }
}
