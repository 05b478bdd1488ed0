//! Parts for `Arbitrary` packets. They lean towards values that encode, and include some that do
//! not.

use arbitrary::{Arbitrary, Result, Unstructured};
use zerocopy::FromBytes;

use super::Dword;
use crate::{GpuAddr, Target};

/// The longest payload that [`payload`] makes.
const MAX_PAYLOAD_DWORDS: usize = 64;

/// A number of any width, so that narrow fields are often satisfied.
pub fn number<T: TryFrom<u64>>(u: &mut Unstructured<'_>) -> Result<T> {
    let spare_bits = 64 - 8 * size_of::<T>() as u32;
    let number = u64::arbitrary(u)? >> u.int_in_range(spare_bits..=63)?;
    T::try_from(number).map_err(|_| arbitrary::Error::IncorrectFormat)
}

/// An address or a size of any width and alignment.
pub fn aligned_number(u: &mut Unstructured<'_>) -> Result<u64> {
    Ok(number::<u64>(u)? << u.int_in_range(0..=16_u32)?)
}

/// A dword with any value in each field, and no reserved bit.
pub fn dword<D: Dword>(u: &mut Unstructured<'_>) -> Result<D> {
    let bits = u32::arbitrary(u)?;
    Ok(D::from(bits ^ D::from(bits).reserved_bits()))
}

/// Dwords borrowed from the input.
pub fn payload<'a>(u: &mut Unstructured<'a>) -> Result<&'a [u32]> {
    let dwords = u.int_in_range(0..=MAX_PAYLOAD_DWORDS)?.min(u.len().saturating_sub(3) / 4);
    // Three spare bytes, so that as much input is used wherever the input happens to lie.
    let bytes = u.bytes((dwords * 4 + 3).min(u.len()))?;
    let aligned = bytes.get(bytes.as_ptr().align_offset(4)..).unwrap_or_default();
    Ok(<[u32]>::ref_from_prefix_with_elems(aligned, dwords).map_or(&[], |(payload, _)| payload))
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
