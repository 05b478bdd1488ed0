//! The terms in which instructions, the bus and the checks speak of memory.

/// Where the driver puts LDS and scratch in the flat address space, 4 GiB each.
pub(crate) const LDS_APERTURE: u64 = 1 << 48;
pub(crate) const SCRATCH_APERTURE: u64 = 2 << 48;

/// The memory that an access reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    /// Memory at a GPU address, scratch apart.
    Global,
    /// The workgroup's LDS, at an offset.
    Lds,
    /// The lane's scratch, at its swizzled GPU address.
    Scratch,
}

/// How far an instruction's cache policy makes it coherent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// May hit in the scalar or vector cache.
    ComputeUnit,
    /// Goes to L2.
    Device,
    /// Asks for coherence with the host (gfx942's `sc0 sc1`, GFX12's `SCOPE_SYS`).
    System,
}

/// What a cache-control instruction does. One instruction may do several of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheControl {
    /// Drops the scalar cache.
    InvalidateScalar,
    /// Writes back scalar stores.
    WriteBackScalar,
    /// Drops the vector caches in front of L2.
    InvalidateVector,
    /// Drops L2's non-coherent lines.
    InvalidateL2,
    /// Writes back L2.
    WriteBackL2,
    /// Drops the instruction cache. The running [`CodeCache`](crate::CodeCache) has been invalidated.
    InvalidateInstructions,
}

/// Why the bus did not complete a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BusError {
    /// A page fault.
    Fault {
        /// The first byte that could not be accessed.
        address: u64,
    },
    /// The bus wants the workgroup stopped, and keeps the reason itself.
    Refused,
    /// A load reaches out of its buffer. The workgroup makes it again, and from there on follows
    /// [`Blank`] bytes. So no load may write a register before its last bus call.
    Overhang,
}

/// Why a byte that was loaded holds nothing that the program may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blank {
    /// Nothing has written it.
    Unwritten,
    /// It lies beyond the buffer that the rest of the load is in.
    Outside,
}

/// The load that brought undefined bits in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Provenance {
    /// What was wrong with the byte.
    pub blank: Blank,
    /// Where it is.
    pub segment: Segment,
    /// Its address.
    pub address: u64,
    /// The load's address.
    pub pc: u64,
    /// The wave that loaded it.
    pub wave: u32,
    /// The lane, unless the load was scalar.
    pub lane: Option<u8>,
    /// The bits have been computed with since, and not only moved.
    pub is_computed: bool,
}

impl Provenance {
    /// Whether the bits could be a struct's padding on its way through.
    pub(crate) fn may_be_padding(&self) -> bool {
        self.blank == Blank::Unwritten && !self.is_computed
    }
}
