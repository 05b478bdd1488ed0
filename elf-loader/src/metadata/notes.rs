//! The notes of one segment.

use core::mem;

use object::LittleEndian as Le;
use object::elf::NoteHeader64;

use crate::Error;
use crate::bytes::{range, record};

const BAD_NOTE: Error = Error::Malformed("a note does not fit its segment");

#[derive(Default)]
pub(super) struct Notes<'a> {
    rest: &'a [u8],
    alignment: u64,
}

impl<'a> Notes<'a> {
    pub(super) fn new(bytes: &'a [u8], alignment: u64) -> Result<Self, Error> {
        match alignment {
            0..=4 | 8 => Ok(Self { rest: bytes, alignment: alignment.max(4) }),
            _ => Err(BAD_NOTE),
        }
    }

    /// The contents of the next note with this owner and type. A bad note is the last.
    pub(super) fn find(&mut self, owner: &[u8], kind: u32) -> Result<Option<&'a [u8]>, Error> {
        while let bytes @ [_, ..] = mem::take(&mut self.rest) {
            let header: &NoteHeader64<Le> = record(bytes, 0, "").map_err(|_| BAD_NOTE)?;
            let part = |offset: u64, size: u32| {
                let next = (offset + u64::from(size)).next_multiple_of(self.alignment);
                range(bytes, offset, size.into(), "").map(|part| (part, next)).map_err(|_| BAD_NOTE)
            };
            let (name, next) = part(size_of_val(header) as u64, header.n_namesz.get(Le))?;
            let (contents, next) = part(next, header.n_descsz.get(Le))?;
            // The last note may lack its padding.
            self.rest = bytes.get(next as usize..).unwrap_or_default();
            let is_owners =
                name.strip_prefix(owner).is_some_and(|end| end.iter().all(|&it| it == 0));
            if is_owners && header.n_type.get(Le).0 == kind {
                return Ok(Some(contents));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Laid out as the ELF specification says.
    fn note(owner: &[u8], kind: u32, contents: &[u8], alignment: usize) -> Vec<u8> {
        let mut bytes =
            [owner.len() as u32, contents.len() as u32, kind].map(u32::to_le_bytes).concat();
        for part in [owner, contents] {
            bytes.extend(part);
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
        }
        bytes
    }

    #[test]
    fn only_the_owners_notes_of_one_type_are_found_at_either_alignment() {
        for alignment in [4, 8] {
            let all: [(&[u8], _, &[u8]); 4] = [
                (b"AMD\0", 7, b"a"),
                (b"AMDGPUX\0", 7, b"bc"),
                (b"AMDGPU\0", 8, b""),
                (b"AMDGPU\0", 7, b"defgh"),
            ];
            let bytes =
                all.map(|(owner, kind, contents)| note(owner, kind, contents, alignment)).concat();
            let find = |cut: usize| {
                Notes::new(&bytes[..bytes.len() - cut], alignment as u64)?.find(b"AMDGPU", 7)
            };
            assert_eq!(
                [find(0), find(3), find(4)],
                [Ok(Some(&b"defgh"[..])), Ok(Some(b"defgh")), Err(BAD_NOTE)]
            );
        }
        assert!(Notes::new(&[], 16).is_err());
    }
}
