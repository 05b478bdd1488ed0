//! The layout of the image. An offset in the image equals the ELF file's virtual address.

use object::{LittleEndian as Le, elf};

use crate::bytes::{at_most, range};
use crate::header::Segment;
use crate::{Error, limits};

/// The hardware takes a kernel's address without its low 8 bits.
pub(crate) const ENTRY_ALIGNMENT: u64 = 256;

/// Program headers whose loadable segments ascend, do not overlap, and lie within the file.
#[derive(Clone, Copy)]
pub(crate) struct Segments<'a> {
    file: &'a [u8],
    headers: &'a [Segment],
    pub(crate) image_bytes: usize,
    pub(crate) alignment: u64,
}

impl<'a> Segments<'a> {
    pub(crate) fn parse(file: &'a [u8], headers: &'a [Segment]) -> Result<Self, Error> {
        at_most(headers.len() as u64, limits::SEGMENTS, "program headers")?;
        let (mut end, mut alignment) = (0, ENTRY_ALIGNMENT);
        for segment in headers {
            let kind = segment.p_type.get(Le);
            if matches!(kind, elf::PT_LOAD | elf::PT_DYNAMIC | elf::PT_NOTE) {
                range(file, segment.p_offset.get(Le), segment.p_filesz.get(Le), "a segment")?;
            }
            if kind != elf::PT_LOAD {
                continue;
            }
            let (start, size) = (segment.p_vaddr.get(Le), segment.p_memsz.get(Le));
            if start < end || size < segment.p_filesz.get(Le) {
                return Err(Error::Malformed("segments overlap, or are smaller than their data"));
            }
            end = at_most(start.saturating_add(size), limits::IMAGE_BYTES, "bytes of image")?;
            let wanted = segment.p_align.get(Le).max(1);
            if !wanted.is_power_of_two() {
                return Err(Error::Malformed("a segment's alignment is not a power of two"));
            }
            alignment =
                at_most(wanted, limits::IMAGE_ALIGNMENT, "bytes of alignment")?.max(alignment);
        }
        if end == 0 {
            return Err(Error::Malformed("there is no segment to load"));
        }
        let image_bytes = at_most(end, isize::MAX as u64, "bytes of image")? as usize;
        Ok(Self { file, headers, image_bytes, alignment })
    }

    /// Each segment of one of the kinds that `parse` checks, with its bytes in the file.
    pub(crate) fn of_kind(
        &self,
        kind: elf::ProgramType,
    ) -> impl Iterator<Item = (&'a Segment, &'a [u8])> + use<'a> {
        let file = self.file;
        self.headers.iter().filter(move |segment| segment.p_type.get(Le) == kind).map(
            move |segment| {
                let bytes = range(file, segment.p_offset.get(Le), segment.p_filesz.get(Le), "");
                (segment, bytes.unwrap_or_default())
            },
        )
    }

    #[inline(never)]
    fn containing(&self, offset: u64) -> Option<(&'a Segment, &'a [u8])> {
        self.of_kind(elf::PT_LOAD).find_map(|(segment, bytes)| {
            let skipped = usize::try_from(offset.checked_sub(segment.p_vaddr.get(Le))?).ok()?;
            bytes.get(skipped..).filter(|rest| !rest.is_empty()).map(|rest| (segment, rest))
        })
    }

    /// The file's bytes from `offset` in the image to the end of that segment; empty if none.
    pub(crate) fn bytes_at(&self, offset: u64) -> &'a [u8] {
        self.containing(offset).map_or(&[], |(_, rest)| rest)
    }

    pub(crate) fn is_code(&self, offset: u64) -> bool {
        self.containing(offset)
            .is_some_and(|(segment, _)| segment.p_flags.get(Le).0 & elf::PF_X.0 != 0)
    }

    pub(crate) fn holds(&self, offset: u64, size: u64) -> bool {
        offset.checked_add(size).is_some_and(|end| end <= self.image_bytes as u64)
    }

    /// Writes each byte of `image` once and reads none, since it may be write-combined memory.
    pub(crate) fn copy_to(&self, image: &mut [u8]) {
        let mut written = 0;
        for (segment, bytes) in self.of_kind(elf::PT_LOAD) {
            let start = segment.p_vaddr.get(Le) as usize;
            image[written..start].fill(0);
            written = start + bytes.len();
            image[start..written].copy_from_slice(bytes);
        }
        image[written..].fill(0);
    }
}
