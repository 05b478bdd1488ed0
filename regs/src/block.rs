//! The IP blocks.

use core::fmt;

/// A part of a GPU with registers and segment bases of its own. Each but GC needs a feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Block {
    /// Graphics and compute, with their hub. From GFX10 it holds the copy engines too.
    Gc,
    /// The memory hub. Feature `mmhub`.
    Mmhub,
    /// The interrupt handler (IH). Feature `osssys`.
    Osssys,
    /// The host data path, through which the CPU reaches VRAM. Feature `hdp`.
    Hdp,
    /// The security processor (PSP). Feature `mp`.
    Mp0,
    /// The power controller (SMU). Feature `mp`.
    Mp1,
    /// Of the bus interface, the doorbells, HDP flushes, interrupts and index registers. Feature
    /// `nbio`.
    Nbio,
    /// GFX9's first copy engine; on gfx90a, all five. Feature `sdma`.
    Sdma0,
    /// GFX9's second copy engine. Feature `sdma`.
    Sdma1,
}

impl Block {
    /// Every block, whether or not its feature is on.
    pub const ALL: &[Self] = &[
        Self::Gc,
        Self::Mmhub,
        Self::Osssys,
        Self::Hdp,
        Self::Mp0,
        Self::Mp1,
        Self::Nbio,
        Self::Sdma0,
        Self::Sdma1,
    ];

    /// AMD's name, such as `MMHUB`.
    pub const fn name(self) -> &'static str {
        ["GC", "MMHUB", "OSSSYS", "HDP", "MP0", "MP1", "NBIO", "SDMA0", "SDMA1"][self as usize]
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
