//! Where things lie in the shared block and in the device's client, after `libc/shared/rpc.h`.

use alloc::{string::ToString, vec::Vec};
use core::ops::Range;

use crate::Error;

/// The variable through which a program finds the shared block.
pub const CLIENT_SYMBOL: &str = "__llvm_rpc_client";
/// Its counterpart up to LLVM 19, which [`Protocol::of_client`] refuses.
pub const OLD_CLIENT_SYMBOL: &str = "__llvm_libc_rpc_client";

pub(super) const PACKET_WORDS: usize = 16;
const HEADER_WORDS: usize = 4;

/// A version of the wire protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// LLVM 22.
    Llvm22,
    /// Later versions, whose block starts with a doorbell. The server leaves it off, and polls.
    Doorbell,
}

impl Protocol {
    /// Tells the protocol from the name and size of a program's client symbol.
    ///
    /// # Errors
    ///
    /// [`Error::OldClient`] or [`Error::UnknownClient`] for any other version.
    pub fn of_client(symbol: &str, bytes: u64) -> Result<Self, Error> {
        if symbol == OLD_CLIENT_SYMBOL {
            return Err(Error::OldClient);
        }
        [Self::Llvm22, Self::Doorbell]
            .into_iter()
            .find(|protocol| symbol == CLIENT_SYMBOL && bytes == protocol.client_bytes() as u64)
            .ok_or_else(|| Error::UnknownClient { symbol: symbol.to_string(), bytes })
    }

    /// The most ports that the client has lock bits for.
    pub const fn max_ports(self) -> u32 {
        match self {
            Self::Llvm22 => 4096,
            Self::Doorbell => 16384,
        }
    }

    /// Whether `_begin` and `_end` run the constructors and destructors themselves. If so, the
    /// kernels `amdgcn.device.init` and `.fini` must not be launched; if not, they must.
    pub const fn runs_constructors(self) -> bool {
        matches!(self, Self::Llvm22)
    }

    const fn doorbell_words(self) -> usize {
        match self {
            Self::Llvm22 => 0,
            Self::Doorbell => 16,
        }
    }

    /// The port count, the pointers, and a lock bit for each port.
    const fn client_bytes(self) -> usize {
        let pointers = if self.doorbell_words() == 0 { 4 } else { 5 };
        8 + 8 * pointers + self.max_ports() as usize / 8
    }
}

/// The shape of a shared block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(super) protocol: Protocol,
    pub(super) ports: usize,
    pub(super) lanes: u32,
}

impl Layout {
    /// A block of `ports` ports for waves of `lanes` lanes. Waves take turns when ports are few.
    ///
    /// # Errors
    ///
    /// [`Error::PortCount`] or [`Error::LaneCount`] if either is out of range.
    pub fn new(protocol: Protocol, ports: u32, lanes: u32) -> Result<Self, Error> {
        if !(1..=protocol.max_ports()).contains(&ports) {
            return Err(Error::PortCount { ports, max: protocol.max_ports() });
        }
        if !(1..=64).contains(&lanes) {
            return Err(Error::LaneCount { lanes });
        }
        Ok(Self { protocol, ports: ports as usize, lanes })
    }

    /// The block's size in 32-bit words.
    pub fn dwords(&self) -> usize {
        self.packets(self.ports).start
    }

    /// The bytes to write over [`CLIENT_SYMBOL`] when the device sees the block at `address`,
    /// which must be a multiple of 64.
    pub fn client_image(&self, address: u64) -> Vec<u8> {
        let doorbell = (self.protocol == Protocol::Doorbell).then_some(0);
        let areas =
            [self.server_flag(0), self.client_flag(0), self.header(0), self.packets(0).start];
        let pointers =
            doorbell.into_iter().chain(areas).map(|word| address.wrapping_add(4 * word as u64));
        let fields = [self.ports as u64].into_iter().chain(pointers);
        let mut image: Vec<u8> = fields.flat_map(u64::to_le_bytes).collect();
        image.resize(self.protocol.client_bytes(), 0);
        image
    }

    pub(crate) fn server_flag(&self, port: usize) -> usize {
        self.protocol.doorbell_words() + port
    }

    pub(crate) fn client_flag(&self, port: usize) -> usize {
        self.server_flag(self.ports) + port
    }

    /// Where the port's 64-bit lane mask is; its opcode follows.
    pub(crate) fn header(&self, port: usize) -> usize {
        self.client_flag(self.ports) + port * HEADER_WORDS
    }

    pub(crate) fn packets(&self, port: usize) -> Range<usize> {
        let length = self.lanes as usize * PACKET_WORDS;
        let start = self.header(self.ports) + port * length;
        start..start + length
    }
}
