//! Reading and writing C structs as little-endian bytes, at any alignment.

/// Where a member lies in its C struct.
///
/// ```
/// use kfd_kmd::sys::discovery::ip_v4;
///
/// let mut bytes = [0; ip_v4::SIZE];
/// assert_eq!(ip_v4::variant.put(&mut bytes, 3), Some(()));
/// assert_eq!(ip_v4::variant.put(&mut bytes, 16), None);
/// assert_eq!((ip_v4::variant.get(&bytes), bytes[7]), (Some(3), 0x30));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    first_bit: usize,
    bits: usize,
}

impl Member {
    pub(crate) const fn new(offset: usize, size: usize) -> Self {
        Self::bitfield(8 * offset, 8 * size)
    }

    pub(crate) const fn bitfield(first_bit: usize, bits: usize) -> Self {
        Self { first_bit, bits }
    }

    /// Bytes from the start of the struct to the first that it touches.
    pub const fn offset(self) -> usize {
        self.first_bit / 8
    }

    /// How many bytes it touches; 0 for an array of no fixed length.
    pub const fn size(self) -> usize {
        (self.first_bit % 8 + self.bits).div_ceil(8)
    }

    /// A member of this member, which is a struct.
    #[must_use]
    pub const fn then(self, inner: Self) -> Self {
        Self::bitfield(self.first_bit + inner.first_bit, inner.bits)
    }

    /// Its value in a struct; `None` if `bytes` end too soon, or it is no integer of up to 32 bits.
    pub fn get(self, bytes: &[u8]) -> Option<u32> {
        let max = self.max()?;
        let touched = bytes.get(self.offset()..)?.get(..self.size())?;
        let wide = touched.iter().rev().fold(0, |wide, &byte| wide << 8 | u64::from(byte));
        Some((wide >> (self.first_bit % 8)) as u32 & max)
    }

    /// Sets it in a struct; `None` where [`get`](Self::get) gives that, or `value` is too wide.
    #[must_use]
    pub fn put(self, bytes: &mut [u8], value: u32) -> Option<()> {
        let max = self.max().filter(|&max| value <= max)?;
        let [mask, value] =
            [max, value].map(|it| (u64::from(it) << (self.first_bit % 8)).to_le_bytes());
        let touched = bytes.get_mut(self.offset()..)?.get_mut(..self.size())?;
        for (at, byte) in touched.iter_mut().enumerate() {
            *byte = *byte & !mask[at] | value[at];
        }
        Some(())
    }

    fn max(self) -> Option<u32> {
        (1..=32).contains(&self.bits).then(|| u32::MAX >> (32 - self.bits))
    }

    /// For a struct that is known to be whole, and a value that is known to fit.
    pub(crate) fn set(self, bytes: &mut [u8], value: u32) {
        self.put(bytes, value).expect("the member lies in its struct, and holds the value");
    }
}

/// Something lies past the end of what should hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} would end at byte {needed}, but there are only {available}")]
#[non_exhaustive]
pub struct Truncated {
    /// What was being read.
    pub what: &'static str,
    /// Where it ends.
    pub needed: u64,
    /// How many bytes there are.
    pub available: usize,
}

/// `size` bytes at `offset`. `what` names them in the error.
pub(crate) fn range<'a>(
    bytes: &'a [u8],
    offset: u64,
    size: u64,
    what: &'static str,
) -> Result<&'a [u8], Truncated> {
    let needed = offset.saturating_add(size);
    if needed > bytes.len() as u64 {
        return Err(Truncated { what, needed, available: bytes.len() });
    }
    Ok(&bytes[offset as usize..needed as usize])
}

/// The bytes of a whole struct.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a>(pub(crate) &'a [u8]);

impl<'a> Record<'a> {
    pub(crate) fn at(
        bytes: &'a [u8],
        offset: u64,
        size: usize,
        what: &'static str,
    ) -> Result<Self, Truncated> {
        range(bytes, offset, size as u64, what).map(Self)
    }

    pub(crate) fn get(self, member: Member) -> u32 {
        member.get(self.0).expect("the member lies in its struct")
    }

    /// In 64 bits, where sums of offsets and sizes cannot overflow.
    pub(crate) fn wide(self, member: Member) -> u64 {
        self.get(member).into()
    }

    /// The elements of an array of structs.
    pub(crate) fn array(self, member: Member, size: usize) -> impl Iterator<Item = Self> + Clone {
        self.0[member.offset()..][..member.size()].chunks_exact(size).map(Self)
    }
}
