//! The IP discovery table, in which a GPU lists its blocks, their versions and their register bases.
//!
//! A card's table starts [`DISCOVERY_TMR_OFFSET`](sys::DISCOVERY_TMR_OFFSET) bytes before the end
//! of its VRAM. Most GFX9 chips have none there; theirs is the firmware file `*_ip_discovery.bin`.

mod block;
mod tables;

use core::fmt;

use kfd_abi::Target;
use kfd_regs::{Block, RegisterMap};

pub use block::{IpBlock, IpVersion};

use crate::member::Record;
use crate::sys::discovery::{self as sys, gc_info_v1_0, gc_info_v2_0, gpu_info_header};
use crate::{DeviceShape, Truncated, unlisted};
use block::Blocks;
use tables::Tables;

/// Why a discovery table is refused, or cannot answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes end too soon.
    #[error(transparent)]
    Truncated(#[from] Truncated),
    /// This is no discovery table, or one of its offsets is wrong.
    #[error("{what} starts with {found:#010x}, and not with its signature {expected:#010x}")]
    Signature {
        /// The part that is wrong.
        what: &'static str,
        /// Its first dword.
        found: u32,
        /// What that should be.
        expected: u32,
    },
    /// The bytes are damaged.
    #[error("the bytes of {what} add up to {found:#06x}, but its checksum is {stated:#06x}")]
    Checksum {
        /// The part that is damaged.
        what: &'static str,
        /// The sum of its bytes.
        found: u32,
        /// The sum that is stated.
        stated: u32,
    },
    /// The layout is unknown.
    #[error("{what} has version {version}, whose layout is unknown")]
    Version {
        /// The part in question.
        what: &'static str,
        /// Its major version.
        version: u32,
    },
    /// The table contradicts itself.
    #[error("the discovery table is malformed: {0}")]
    Malformed(&'static str),
    /// No GC block is listed, or each is fused off.
    #[error("the discovery table lists no working GC block")]
    NoGc,
    /// The GPU is none of those supported.
    #[error("GC {0} is no supported GPU; GC 9.0.1 to 12.0.1 are")]
    UnknownGc(IpVersion),
    /// As on gfx906 and gfx90a, whose figures are in the driver's code.
    #[error("the discovery table has no GC table, so it does not count compute units")]
    NoShape,
}

/// A checked discovery table.
#[derive(Clone, Copy)]
pub struct Discovery<'a> {
    blocks: Blocks<'a>,
    gc_info: Option<&'a [u8]>,
}

impl<'a> Discovery<'a> {
    /// Checks signatures, checksums and sizes. Bytes after the table's end are ignored.
    ///
    /// # Errors
    ///
    /// If the table is damaged, or of an unknown version.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let tables = Tables::parse(bytes)?;
        let mut blocks = Blocks::parse(tables.binary, tables.blocks)?;
        let (first_gc, first_version) = unlisted::FIRST_WITH_HARVEST;
        let gc = blocks.iter().find(|block| block.hw_id() == sys::GC_HWID);
        if blocks.version() >= first_version || gc.is_some_and(|gc| gc.version() >= first_gc.into())
        {
            blocks.harvest = tables.harvest;
        }
        Ok(Self { blocks, gc_info: tables.gc_info })
    }

    /// Every block of every die, those that are fused off too.
    pub fn blocks(&self) -> impl Iterator<Item = IpBlock<'a>> + Clone + use<'a> {
        self.blocks.iter()
    }

    /// The working instances of one block, such as [`sys::GC_HWID`].
    pub fn instances(&self, hw_id: u32) -> impl Iterator<Item = IpBlock<'a>> + Clone + use<'a> {
        self.blocks().filter(move |block| block.hw_id() == hw_id && !block.is_harvested())
    }

    /// The processor, from the version of its GC block. The digits differ: GC 11.0.3 is gfx1101.
    ///
    /// # Errors
    ///
    /// If there is no GC block, or it is of no supported GPU.
    pub fn target(&self) -> Result<Target, Error> {
        let version = self.first(sys::GC_HWID).ok_or(Error::NoGc)?.version();
        let row = unlisted::TARGETS.iter().find(|row| version == row.0.into());
        row.map(|row| row.1).ok_or(Error::UnknownGc(version))
    }

    /// The figures that scratch is sized by. They count the compute units of the design, of which
    /// a product may have fewer; scratch that suits the design suits the product.
    ///
    /// # Errors
    ///
    /// If the table does not have them, or they make no sense.
    pub fn shape(&self) -> Result<DeviceShape, Error> {
        const WHAT: &str = "the GC table";
        let bytes = self.gc_info.ok_or(Error::NoShape)?;
        let xccs = self.instances(sys::GC_HWID).count() as u32;
        if xccs == 0 {
            return Err(Error::NoGc);
        }
        let shape = match Record(bytes).get(gpu_info_header::version_major) {
            1 => {
                use gc_info_v1_0 as v1;
                let info = Record::at(bytes, 0, v1::SIZE, WHAT)?;
                let groups = info.wide(v1::gc_num_wgp0_per_sa) + info.wide(v1::gc_num_wgp1_per_sa);
                let [engines, arrays, slots] =
                    [v1::gc_num_se, v1::gc_num_sa_per_se, v1::gc_max_scratch_slots_per_cu];
                shape([xccs, info.get(engines), info.get(arrays)], 2 * groups, info.get(slots))
            }
            2 => {
                use gc_info_v2_0 as v2;
                let info = Record::at(bytes, 0, v2::SIZE, WHAT)?;
                let units = info.wide(v2::gc_num_cu_per_sh);
                let [engines, arrays, slots] =
                    [v2::gc_num_se, v2::gc_num_sh_per_se, v2::gc_max_scratch_slots_per_cu];
                shape([xccs, info.get(engines), info.get(arrays)], units, info.get(slots))
            }
            version => return Err(Error::Version { what: WHAT, version }),
        };
        shape.ok_or(Error::Malformed("a count in the GC table is 0, or far too large"))
    }

    /// The target's registers, with the first working instance of each block at its own bases.
    ///
    /// # Errors
    ///
    /// As [`target`](Self::target).
    pub fn registers(&self) -> Result<RegisterMap, Error> {
        let map = RegisterMap::new(self.target()?).expect("only supported targets are listed");
        Ok(map.blocks().fold(map, |map, block| {
            map.with_block_bases(block, self.block(block).into_iter().flat_map(|it| it.bases()))
        }))
    }

    /// The first working instance of a block of `kfd-regs`. Its bases give the address of a
    /// [typed register](kfd_regs::Location::dword_address_in). `None` if there is none, or the
    /// target's header does not fit it.
    pub fn block(&self, block: Block) -> Option<IpBlock<'a>> {
        let found = self.first(match block {
            Block::Gc => sys::GC_HWID,
            Block::Mmhub => sys::MMHUB_HWID,
            Block::Osssys => sys::OSSSYS_HWID,
            Block::Hdp => sys::HDP_HWID,
            Block::Mp0 => sys::MP0_HWID,
            Block::Mp1 => sys::MP1_HWID,
            Block::Nbio => sys::NBIF_HWID,
            Block::Sdma0 => sys::SDMA0_HWID,
            Block::Sdma1 => sys::SDMA1_HWID,
            _ => return None,
        })?;
        let is_mp = matches!(block, Block::Mp0 | Block::Mp1);
        (!is_mp || found.version() != unlisted::MP_IN_OTHER_SEGMENT.into()).then_some(found)
    }

    fn first(&self, hw_id: u32) -> Option<IpBlock<'a>> {
        self.instances(hw_id).min_by_key(IpBlock::instance)
    }
}

impl fmt::Debug for Discovery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.blocks()).finish()
    }
}

/// From the XCCs, the engines of each and the arrays of each engine. `None` if a count is 0 or
/// the total overflows.
pub(crate) fn shape(
    [xccs, engines, arrays]: [u32; 3],
    units_per_array: u64,
    slots_per_cu: u32,
) -> Option<DeviceShape> {
    let engines = engines.checked_mul(xccs)?;
    let units = engines.checked_mul(arrays)?.checked_mul(units_per_array.try_into().ok()?)?;
    let shape = DeviceShape::new(units, engines).with_xccs(xccs).with_slots_per_cu(slots_per_cu);
    (units != 0 && slots_per_cu != 0).then_some(shape)
}
