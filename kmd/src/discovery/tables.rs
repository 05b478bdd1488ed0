//! The binary's header, and the tables that it points to.

use super::Error;
use crate::Member;
use crate::member::{Record, range};
use crate::sys::discovery::{self as sys, binary_header, binary_header_v2, table_info};
use crate::sys::discovery::{gpu_info_header, harvest_table, ip_discovery_header};

/// Each is at least as long as its header, and has its signature and checksum.
pub(super) struct Tables<'a> {
    /// All of it. Offsets count from its start.
    pub(super) binary: &'a [u8],
    pub(super) blocks: Record<'a>,
    pub(super) gc_info: Option<&'a [u8]>,
    pub(super) harvest: Option<Record<'a>>,
}

struct Kind {
    what: &'static str,
    /// Its place in the header's list.
    id: u32,
    signature: u32,
    header_size: usize,
    /// `None` if the header is all of it.
    size: Option<Member>,
}

const BLOCKS: Kind = Kind {
    what: "the table of blocks",
    id: sys::IP_DISCOVERY,
    signature: sys::DISCOVERY_TABLE_SIGNATURE,
    header_size: ip_discovery_header::SIZE,
    size: Some(ip_discovery_header::size),
};

const GC_INFO: Kind = Kind {
    what: "the GC table",
    id: sys::GC,
    signature: sys::GC_TABLE_ID,
    header_size: gpu_info_header::SIZE,
    size: Some(gpu_info_header::size),
};

const HARVEST: Kind = Kind {
    what: "the harvest table",
    id: sys::HARVEST_INFO,
    signature: sys::HARVEST_TABLE_SIGNATURE,
    header_size: harvest_table::SIZE,
    size: None,
};

impl<'a> Tables<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        const WHAT: &str = "the discovery table";
        const HEADER: &str = "the discovery table's header";
        // The versions agree up to the list of tables.
        let header = Record::at(bytes, 0, binary_header_v2::SIZE, HEADER)?;
        check_signature(header, sys::BINARY_SIGNATURE, WHAT)?;
        let binary = range(bytes, 0, header.wide(binary_header::binary_size), WHAT)?;
        let (list, count) = match header.get(binary_header::version_major) {
            0 | 1 => {
                (binary_header::table_list, binary_header::table_list.size() / table_info::SIZE)
            }
            2 => (binary_header_v2::table_list, header.get(binary_header_v2::num_tables) as usize),
            version => return Err(Error::Version { what: WHAT, version }),
        };
        let list = range(binary, list.offset() as u64, (count * table_info::SIZE) as u64, HEADER)?;
        let summed = &binary[binary_header::binary_size.offset()..];
        check_sum(summed, header.get(binary_header::binary_checksum), WHAT)?;

        let find = |kind: &Kind| {
            let info = list.chunks_exact(table_info::SIZE).nth(kind.id as usize).map(Record);
            let info = info.filter(|info| info.get(table_info::offset) != 0);
            info.map(|info| kind.read(binary, info)).transpose()
        };
        Ok(Self {
            binary,
            blocks: Record(find(&BLOCKS)?.ok_or(Error::Malformed("it has no table of blocks"))?),
            gc_info: find(&GC_INFO)?,
            harvest: find(&HARVEST)?.map(Record),
        })
    }
}

impl Kind {
    fn read<'a>(&self, binary: &'a [u8], info: Record<'_>) -> Result<&'a [u8], Error> {
        let offset = info.wide(table_info::offset);
        let header = Record::at(binary, offset, self.header_size, self.what)?;
        check_signature(header, self.signature, self.what)?;
        let size = self.size.map_or(self.header_size as u64, |size| header.wide(size));
        if size < self.header_size as u64 {
            return Err(Error::Malformed("a table is shorter than its own header"));
        }
        let table = range(binary, offset, size, self.what)?;
        check_sum(table, info.get(table_info::checksum), self.what)?;
        Ok(table)
    }
}

/// The binary and each table start with theirs.
fn check_signature(header: Record<'_>, expected: u32, what: &'static str) -> Result<(), Error> {
    let found = header.get(binary_header::binary_signature);
    if found == expected { Ok(()) } else { Err(Error::Signature { what, found, expected }) }
}

fn check_sum(bytes: &[u8], stated: u32, what: &'static str) -> Result<(), Error> {
    let found = bytes.iter().fold(0_u16, |sum, &byte| sum.wrapping_add(byte.into())).into();
    if found == stated { Ok(()) } else { Err(Error::Checksum { what, found, stated }) }
}
