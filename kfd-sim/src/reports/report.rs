//! What went wrong, and where.

use std::fmt;

use kfd_hal::Errno;
use kfd_sim_isa::Site;

use super::SourceLine;

/// How grave a [`Report`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// Hardware lets it pass, but may give wrong results or hang. Strict mode stops the GPU.
    Hazard,
    /// The driver or the GPU would refuse it.
    Refusal,
    /// The GPU would fault.
    Fault,
    /// Hardware may well do it, but the model cannot.
    NotModelled,
}

macro_rules! causes {
    ($($class:ident { $($(#[$doc:meta])* $name:ident = $title:literal,)* })*) => {
        /// The diagnosis of a [`Report`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Cause {
            $($($(#[$doc])* $name,)*)*
        }

        impl Cause {
            /// Every cause.
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            /// How grave it is.
            pub const fn class(self) -> Class {
                match self {
                    $($(Self::$name)|* => Class::$class,)*
                }
            }

            /// A short name for messages and command lines, such as `stale-l2`.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$name => $title,)*)*
                }
            }
        }
    };
}

// A new cause goes at the end, since `as` shows users each one's position.
causes! {
    Hazard {
        /// A scalar load of data that changed after the scalar cache took it.
        StaleScalarCache = "stale-scalar-cache",
        /// A vector load of data that changed after the vector caches took it.
        StaleVectorCache = "stale-vector-cache",
        /// Code changed, and the instruction cache was not invalidated.
        StaleInstructionCache = "stale-instruction-cache",
        /// The host, SDMA, a peer or another XCC changed memory that L2 holds.
        StaleL2 = "stale-l2",
        /// Results are read or announced while they may still be in L2.
        MissingRelease = "missing-release",
        /// Work that overlaps in time touches the same bytes, and some of it writes.
        MissingBarrier = "missing-barrier",
        /// The CPU wrote VRAM, and the host data path was not flushed.
        UnflushedHostWrite = "unflushed-host-write",
        /// More was submitted than the ring holds, which is one dword less than its size.
        RingOverrun = "ring-overrun",
        /// The doorbell or write pointer is in the wrong units, went back, or was not updated.
        WrongWritePointer = "wrong-write-pointer",
        /// An SDMA packet crosses the ring's end, or a submission lacks its padding.
        RingPadding = "ring-padding",
        /// A queue's ring, pointers or save area pass the driver's checks, but are unfit.
        UnfitQueueBuffer = "unfit-queue-buffer",
        /// A packet in a form that is known to stall or get lost on this generation.
        UnreliablePacket = "unreliable-packet",
        /// An atomic on memory that is behind a link which cannot carry it.
        UnsupportedAtomic = "unsupported-atomic",
        /// A dispatch register, SGPR or VGPR is used but was never set.
        RegisterNeverSet = "register-never-set",
        /// A kernel uses more registers than the dispatch allocates.
        RegisterBeyondAllocation = "register-beyond-allocation",
        /// A kernel uses more LDS than the dispatch allocates.
        LdsBeyondSize = "lds-beyond-size",
        /// Scratch is not set up, too small, or laid out anew while in use.
        WrongScratch = "wrong-scratch",
        /// `COMPUTE_PGM_RSRC3` is missing, at the wrong address, or wrong.
        WrongRsrc3 = "wrong-rsrc3",
        /// The PRIV bit is wrong for the generation.
        WrongPriv = "wrong-priv",
        /// The TRAP_PRESENT bit is wrong for the generation.
        WrongTrapPresent = "wrong-trap-present",
        /// The dispatch registers contradict the kernel's descriptor.
        DescriptorMismatch = "descriptor-mismatch",
        /// Any other hazard in a kernel's code.
        Shader = "shader",
    }
    Refusal {
        /// The driver refused an ioctl or a mapping, for a reason that its errno does not tell.
        CallRefused = "call-refused",
        /// A malformed packet.
        BadPacket = "bad-packet",
        /// A dispatch of which no workgroup could start.
        BadDispatch = "bad-dispatch",
    }
    Fault {
        /// An access to an address that is not mapped on the GPU.
        PageFault = "page-fault",
        /// An access to memory that was unmapped while still in use.
        UseAfterUnmap = "use-after-unmap",
        /// A write to memory that is not WRITABLE.
        ReadOnly = "read-only",
        /// Code or packets in memory that is not EXECUTABLE.
        NotExecutable = "not-executable",
        /// A wave halted, after a trap or an exception.
        WaveHalted = "wave-halted",
        /// A workgroup waits at a barrier that can never open.
        Deadlock = "deadlock",
        /// [`Sim::reset`](crate::Sim::reset) was called.
        Reset = "reset",
    }
    NotModelled {
        /// An ioctl, packet or instruction that the model lacks.
        NotModelled = "not-modelled",
        /// More work than a check can keep track of.
        CheckLimit = "check-limit",
    }
    Hazard {
        /// A peer wrote VRAM over PCIe, and its owner's host data path was not flushed.
        UnflushedPeerWrite = "unflushed-peer-write",
        /// A GFX10 dispatch of a process that has not called `SET_MEMORY_POLICY`.
        NoMemoryPolicy = "no-memory-policy",
        /// A copy on gfx90a's first SDMA engine that is not an upload.
        WrongSdmaEngine = "wrong-sdma-engine",
        /// A fill by DMA_DATA on gfx942 or gfx950, which AMD's own software never sends.
        CpDmaFill = "cp-dma-fill",
        /// A cooperative dispatch clears the FORCE_SIMD_DIST that the driver set for its queue.
        UnevenWaves = "uneven-waves",
        /// On several XCCs: each repeats what must happen once, or only some do what all must.
        WrongXccs = "wrong-xccs",
        /// A kernel touches bytes outside the buffers that it was given.
        OutOfBounds = "out-of-bounds",
        /// A kernel touches a pooled buffer that has been freed.
        UseAfterFree = "use-after-free",
        /// A kernel writes through an argument that was passed as `&buffer`.
        ReadOnlyArgument = "read-only-argument",
        /// A kernel uses bytes that were never written.
        Uninitialised = "uninitialised",
        /// Two waves touch the same bytes, one writes, and nothing orders them.
        Race = "race",
        /// A register is used before the wait for its load.
        MissingWait = "missing-wait",
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One finding. Each part of its place is given where it applies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The diagnosis.
    pub cause: Cause,
    /// The particulars and the remedy, for people.
    pub message: String,
    /// What a refused call returned.
    pub errno: Option<Errno>,
    /// The GPU's index in the machine.
    pub gpu: Option<usize>,
    /// The driver's id of the queue.
    pub queue: Option<u32>,
    /// The packet's name and position.
    pub packet: Option<String>,
    /// The kernel's name, if its loaded image has symbols; otherwise its address.
    pub kernel: Option<String>,
    /// The instruction's address.
    pub pc: Option<u64>,
    /// The same, in bytes from the kernel's first instruction.
    pub offset: Option<i64>,
    /// Its source line, and then each call that it was inlined into. It takes code built with `-g`.
    pub source: Vec<SourceLine>,
    /// The instruction, in assembly.
    pub instruction: Option<String>,
    /// The workgroup's id.
    pub workgroup: Option<[u32; 3]>,
    /// The wave's number in its workgroup.
    pub wave: Option<u32>,
    /// The lane.
    pub lane: Option<u32>,
    /// The GPU address of the data.
    pub address: Option<u64>,
    /// Where that is among the kernel's buffers, for a fault. A hazard's message says it.
    pub data: Option<String>,
    /// A second instruction that is involved, such as the other side of a race. Its message says which.
    pub other: Option<Box<Report>>,
    /// How often it has been found.
    pub count: u64,
}

impl Report {
    pub(crate) fn new(cause: Cause, message: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            cause,
            message: message.into(),
            errno: None,
            gpu: None,
            queue: None,
            packet: None,
            kernel: None,
            pc: None,
            instruction: None,
            workgroup: None,
            wave: None,
            lane: None,
            address: None,
            offset: None,
            source: Vec::new(),
            data: None,
            other: None,
            count: 1,
        })
    }

    /// How grave it is.
    pub fn class(&self) -> Class {
        self.cause.class()
    }

    pub(crate) fn at_address(mut self: Box<Self>, address: u64) -> Box<Self> {
        self.address = Some(address);
        self
    }

    pub(crate) fn with_other(mut self: Box<Self>, other: Box<Self>) -> Box<Self> {
        self.other = Some(other);
        self
    }

    pub(crate) fn at_site(mut self: Box<Self>, site: &Site) -> Box<Self> {
        self.pc = Some(site.pc);
        self.instruction = Some(site.instruction.clone());
        self.workgroup = Some(site.group);
        self.wave = Some(site.wave);
        self.lane = site.lane;
        self
    }
}

impl std::error::Error for Report {}
