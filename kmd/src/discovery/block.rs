//! The dies, and the blocks that each lists.

use core::fmt;

use super::Error;
use crate::member::{Record, range};
use crate::sys::discovery::{die_header, die_info, ip_discovery_header, ip_v4};
use crate::sys::discovery::{harvest_info, harvest_table};
use crate::{Truncated, unlisted};

/// The version of a block. Firmware files are named after it, as in `gc_11_0_3_mec.bin`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IpVersion {
    /// The first number.
    pub major: u8,
    /// The second.
    pub minor: u8,
    /// The third. On VCN, its top two bits say what is fused off.
    pub revision: u8,
}

impl From<[u8; 3]> for IpVersion {
    fn from([major, minor, revision]: [u8; 3]) -> Self {
        Self { major, minor, revision }
    }
}

impl fmt::Display for IpVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.revision)
    }
}

/// One instance of a block.
#[derive(Clone, Copy)]
pub struct IpBlock<'a> {
    /// Every version of the entry has these members in the same place.
    entry: Record<'a>,
    bases: &'a [u8],
    base_size: usize,
    die: u32,
    harvest: Option<Record<'a>>,
}

impl<'a> IpBlock<'a> {
    /// Which block it is: one of the `_HWID` constants of [`sys::discovery`](crate::sys::discovery).
    pub fn hw_id(&self) -> u32 {
        self.entry.get(ip_v4::hw_id)
    }

    /// Which of several.
    pub fn instance(&self) -> u32 {
        self.entry.get(ip_v4::instance_number)
    }

    /// The die that lists it.
    pub fn die(&self) -> u32 {
        self.die
    }

    /// Its version.
    pub fn version(&self) -> IpVersion {
        [ip_v4::major, ip_v4::minor, ip_v4::revision].map(|it| self.entry.get(it) as u8).into()
    }

    /// The dword address of each segment. Of a 64-bit base, this is the part inside its die.
    pub fn bases(&self) -> impl ExactSizeIterator<Item = u32> + Clone + use<'a> {
        let mask = if self.base_size == 8 { unlisted::WIDE_BASE_MASK } else { u32::MAX };
        let bases = self.bases.chunks_exact(self.base_size);
        bases.map(move |base| u32::from_le_bytes([base[0], base[1], base[2], base[3]]) & mask)
    }

    /// Whether the harvest table lists it as fused off. As in Linux, that of a chip before GFX10.3
    /// counts only if its table of blocks has version 3 or later.
    pub fn is_harvested(&self) -> bool {
        let list =
            self.harvest.iter().flat_map(|it| it.array(harvest_table::list, harvest_info::SIZE));
        list.map(|it| (it.get(harvest_info::hw_id), it.get(harvest_info::number_instance)))
            .take_while(|&(hw_id, _)| hw_id != 0)
            .any(|listed| listed == (self.hw_id(), self.instance()))
    }
}

impl fmt::Debug for IpBlock<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IpBlock")
            .field("hw_id", &self.hw_id())
            .field("instance", &self.instance())
            .field("version", &self.version())
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Blocks<'a> {
    binary: &'a [u8],
    header: Record<'a>,
    pub(super) harvest: Option<Record<'a>>,
}

impl<'a> Blocks<'a> {
    pub(super) fn parse(binary: &'a [u8], header: Record<'a>) -> Result<Self, Error> {
        let this = Self { binary, header, harvest: None };
        if let version @ 5.. = this.version() {
            return Err(Error::Version { what: "the table of blocks", version });
        }
        if this.dies().count() != header.get(ip_discovery_header::num_dies) as usize {
            return Err(Error::Malformed("it has more than 16 dies"));
        }
        for (die, offset) in this.dies() {
            let header = Record::at(binary, offset, die_header::SIZE, "a die's header")?;
            if header.get(die_header::die_id) != die {
                return Err(Error::Malformed("its dies are not numbered in order"));
            }
        }
        this.walk().try_for_each(|block| block.map(drop))?;
        Ok(this)
    }

    pub(super) fn version(self) -> u32 {
        self.header.get(ip_discovery_header::version)
    }

    pub(super) fn iter(self) -> impl Iterator<Item = IpBlock<'a>> + Clone {
        self.walk().map_while(Result::ok)
    }

    /// The number and offset of each.
    fn dies(self) -> impl Iterator<Item = (u32, u64)> + Clone {
        let dies = self.header.array(ip_discovery_header::die_info, die_info::SIZE);
        (0..self.header.get(ip_discovery_header::num_dies))
            .zip(dies.map(|die| die.wide(die_info::die_offset)))
    }

    /// The dies' headers have been checked.
    fn walk(self) -> impl Iterator<Item = Result<IpBlock<'a>, Truncated>> + Clone {
        let base_size = 4 << self.header.get(ip_discovery_header::base_addr_64_bit);
        self.dies().flat_map(move |(die, offset)| {
            let count = Record(&self.binary[offset as usize..]).get(die_header::num_ips);
            let mut next = offset + die_header::SIZE as u64;
            (0..count).map(move |_| {
                let entry = Record::at(self.binary, next, ip_v4::SIZE, "a block's entry")?;
                let start = next + ip_v4::SIZE as u64;
                let size = entry.wide(ip_v4::num_base_address) * base_size as u64;
                let bases = range(self.binary, start, size, "a block's bases")?;
                next = start + size;
                Ok(IpBlock { entry, bases, base_size, die, harvest: self.harvest })
            })
        })
    }
}
