//! Bounds-checked reads at any alignment.

use core::ffi::CStr;

use object::Pod;

use crate::{Error, Name, limits};

/// `size` bytes at `offset`. `what` names them in the error.
pub(crate) fn range<'a>(
    data: &'a [u8],
    offset: u64,
    size: u64,
    what: &'static str,
) -> Result<&'a [u8], Error> {
    let (needed, available) = (offset.saturating_add(size), data.len() as u64);
    if needed > available {
        return Err(Error::Truncated { what, needed, available });
    }
    Ok(&data[offset as usize..needed as usize])
}

/// `count` records at `offset`. `object`'s records are made of byte arrays, so none is misaligned.
pub(crate) fn table<'a, T: Pod>(
    data: &'a [u8],
    offset: u64,
    count: u64,
    what: &'static str,
) -> Result<&'a [T], Error> {
    let bytes = range(data, offset, count.saturating_mul(size_of::<T>() as u64), what)?;
    Ok(whole_records(bytes))
}

pub(crate) fn record<'a, T: Pod>(
    data: &'a [u8],
    offset: u64,
    what: &'static str,
) -> Result<&'a T, Error> {
    table(data, offset, 1, what)?.first().ok_or(Error::Malformed(what))
}

/// As many records as fit in `bytes`.
pub(crate) fn whole_records<T: Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(table, _)| table)
}

/// A little-endian integer of `width` bytes, at most 8.
pub(crate) fn integer(
    data: &[u8],
    offset: u64,
    width: u64,
    what: &'static str,
) -> Result<u64, Error> {
    let bytes = range(data, offset, width, what)?;
    Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// The zero-terminated string at `offset`.
pub(crate) fn string(strings: &[u8], offset: u64) -> Result<Name<'_>, Error> {
    let rest = usize::try_from(offset).ok().and_then(|offset| strings.get(offset..));
    let name = rest.and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
    let name = name.ok_or(Error::Malformed("a name lies outside its string table"))?.to_bytes();
    at_most(name.len() as u64, limits::NAME_BYTES, "bytes in a name")?;
    Ok(Name::new(name))
}

pub(crate) fn at_most(claimed: u64, limit: u64, what: &'static str) -> Result<u64, Error> {
    if claimed > limit { Err(Error::TooLarge { what, claimed, limit }) } else { Ok(claimed) }
}

/// A running total with a limit. It keeps work linear where records may point at the same bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    spent: u64,
    limit: u64,
    what: &'static str,
}

impl Budget {
    pub(crate) const fn new(limit: u64, what: &'static str) -> Self {
        Self { spent: 0, limit, what }
    }

    pub(crate) fn spend(&mut self, amount: u64) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(amount);
        at_most(self.spent, self.limit, self.what).map(drop)
    }
}
