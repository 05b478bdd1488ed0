//! The names and lengths of the packets that have no type.

#[path = "generated/shapes.rs"]
mod generated;

use kfd_abi::Target;
use kfd_abi::packet::DecodeError;
use kfd_abi::properties::SdmaVersion;

use crate::layout::Opcode;

/// On SDMA 7, which has no header, the dwords that `dcc` adds: Mesa's `ac_cmdbuf_sdma.c`.
const METADATA_DWORDS_V7: usize = 1;

/// What a packet may have beyond its fixed dwords.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Extent {
    Fixed,
    /// `extra` dwords about compression, if this flag of the header is set.
    Metadata {
        flag: u32,
        extra: usize,
    },
    /// `each` dwords for every unit of the field with this mask, in this dword.
    Counted {
        dword: usize,
        mask: u32,
        each: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) name: &'static str,
    /// The op and the sub-op.
    pub(crate) opcode: [u32; 2],
    /// A bit of the header that sets it apart from another packet with that opcode, or 0.
    pub(crate) flag: u32,
    pub(crate) dwords: usize,
    pub(crate) extent: Extent,
}

impl Shape {
    const fn new(
        name: &'static str,
        opcode: [u32; 2],
        flag: u32,
        dwords: usize,
        extent: Extent,
    ) -> Self {
        Self { name, opcode, flag, dwords, extent }
    }

    /// Those that `target` has. Like Linux, it takes SDMA 6's header for SDMA 7.
    pub(crate) fn all(target: Target) -> &'static [Self] {
        match target.properties().map(|gpu| gpu.sdma.version) {
            Ok(version) if version >= SdmaVersion::V6 => generated::SDMA_6,
            Ok(version) if version >= SdmaVersion::V5 => generated::SDMA_5,
            Ok(_) => generated::SDMA_4,
            Err(_) => &[],
        }
    }

    pub(crate) fn of(target: Target, header: u32) -> Option<&'static Self> {
        let opcode = Opcode::from_bits(header);
        let opcode = [opcode.op(), opcode.sub_op()];
        Self::all(target).iter().find(|it| it.opcode == opcode && header & it.flag == it.flag)
    }

    /// The length of the packet that has this header, and whose body starts with `body`.
    pub(crate) fn length(
        &self,
        target: Target,
        header: u32,
        body: &[u32],
    ) -> Result<usize, DecodeError> {
        let more = match self.extent {
            Extent::Metadata { flag, extra } if header & flag != 0 => {
                let is_v7 = target.properties()?.sdma.version >= SdmaVersion::V7;
                if is_v7 { METADATA_DWORDS_V7 } else { extra }
            }
            Extent::Counted { dword, mask, each } => {
                let cut = DecodeError::Truncated { needed: dword + 1, available: 1 + body.len() };
                each * ((body.get(dword - 1).ok_or(cut)? & mask) >> mask.trailing_zeros()) as usize
            }
            _ => 0,
        };
        Ok(self.dwords + more)
    }
}
