//! Which doorbell belongs to which ring.
//!
//! The hardware routes whatever ranges the driver gives it. These are Linux's assignments.

use kfd_abi::{Generation, Target, UnsupportedTarget};

use crate::sys::doorbell::*;
use crate::unlisted::SDMA_DOORBELLS;

/// A 64-bit slot of the doorbell BAR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Doorbell(u32);

impl Doorbell {
    /// The slot with this number.
    pub const fn new(slot: u32) -> Self {
        Self(slot)
    }

    /// Its number, as Linux's constants count.
    pub const fn slot(self) -> u32 {
        self.0
    }

    /// As registers, descriptors and packets count.
    pub const fn dword_index(self) -> u64 {
        2 * self.0 as u64
    }

    /// Where the CPU writes to ring it.
    pub const fn byte_offset(self) -> u64 {
        8 * self.0 as u64
    }
}

/// The doorbells of one target. With several XCCs, those of the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doorbells {
    kiq: u32,
    /// The first and the last.
    compute: [u32; 2],
    user: [u32; 2],
    sdma: [u32; 2],
    sdma_step: u32,
    interrupts: u32,
}

const VEGA10: Doorbells = Doorbells {
    kiq: AMDGPU_DOORBELL64_KIQ,
    compute: [AMDGPU_DOORBELL64_MEC_RING0, AMDGPU_DOORBELL64_MEC_RING7],
    user: [AMDGPU_DOORBELL64_USERQUEUE_START, AMDGPU_DOORBELL64_USERQUEUE_END],
    sdma: [AMDGPU_DOORBELL64_sDMA_ENGINE0, AMDGPU_DOORBELL64_sDMA_ENGINE1],
    sdma_step: AMDGPU_DOORBELL64_sDMA_ENGINE1 - AMDGPU_DOORBELL64_sDMA_ENGINE0,
    interrupts: AMDGPU_DOORBELL64_IH,
};

const VEGA20: Doorbells = Doorbells {
    kiq: AMDGPU_VEGA20_DOORBELL_KIQ,
    compute: [AMDGPU_VEGA20_DOORBELL_MEC_RING0, AMDGPU_VEGA20_DOORBELL_MEC_RING7],
    user: [AMDGPU_VEGA20_DOORBELL_USERQUEUE_START, AMDGPU_VEGA20_DOORBELL_USERQUEUE_END],
    sdma: [AMDGPU_VEGA20_DOORBELL_sDMA_ENGINE0, AMDGPU_VEGA20_DOORBELL_sDMA_ENGINE7],
    sdma_step: AMDGPU_VEGA20_DOORBELL_sDMA_ENGINE1 - AMDGPU_VEGA20_DOORBELL_sDMA_ENGINE0,
    interrupts: AMDGPU_VEGA20_DOORBELL_IH,
};

const LAYOUT1: Doorbells = Doorbells {
    kiq: AMDGPU_DOORBELL_LAYOUT1_KIQ_START,
    compute: [AMDGPU_DOORBELL_LAYOUT1_MEC_RING_START, AMDGPU_DOORBELL_LAYOUT1_MEC_RING_END],
    user: [AMDGPU_DOORBELL_LAYOUT1_USERQUEUE_START, AMDGPU_DOORBELL_LAYOUT1_USERQUEUE_END],
    sdma: [AMDGPU_DOORBELL_LAYOUT1_sDMA_ENGINE_START, AMDGPU_DOORBELL_LAYOUT1_sDMA_ENGINE_END],
    sdma_step: SDMA_DOORBELLS,
    interrupts: AMDGPU_DOORBELL_LAYOUT1_IH,
};

const NAVI10: Doorbells = Doorbells {
    kiq: AMDGPU_NAVI10_DOORBELL_KIQ,
    compute: [AMDGPU_NAVI10_DOORBELL_MEC_RING0, AMDGPU_NAVI10_DOORBELL_MEC_RING7],
    user: [AMDGPU_NAVI10_DOORBELL_USERQUEUE_START, AMDGPU_NAVI10_DOORBELL_USERQUEUE_END],
    sdma: [AMDGPU_NAVI10_DOORBELL_sDMA_ENGINE0, AMDGPU_NAVI10_DOORBELL_sDMA_ENGINE3],
    sdma_step: AMDGPU_NAVI10_DOORBELL_sDMA_ENGINE1 - AMDGPU_NAVI10_DOORBELL_sDMA_ENGINE0,
    interrupts: AMDGPU_NAVI10_DOORBELL_IH,
};

impl Doorbells {
    /// The assignment that Linux uses for `target` (`amdgpu/soc15.c`, `nv.c`, `soc21.c`, `soc24.c`).
    ///
    /// # Errors
    ///
    /// If the target is not supported.
    pub fn new(target: Target) -> Result<Self, UnsupportedTarget> {
        Ok(match (target.properties()?.generation, crate::processor(target)) {
            (_, Target::GFX906 | Target::GFX908 | Target::GFX90A) => VEGA20,
            (_, Target::GFX942 | Target::GFX950) => LAYOUT1,
            (Generation::Gfx9, _) => VEGA10,
            _ => NAVI10,
        })
    }

    /// That of the kernel interface queue, which maps other queues before GFX11.
    pub fn kiq(&self) -> Doorbell {
        Doorbell(self.kiq)
    }

    /// That of one of the driver's own eight compute rings.
    pub fn compute(&self, ring: u32) -> Option<Doorbell> {
        nth(self.compute, 1, ring)
    }

    /// One of those that are left for further compute queues.
    pub fn user(&self, queue: u32) -> Option<Doorbell> {
        nth(self.user, 1, queue)
    }

    /// That of a copy engine's first ring. A chip may have fewer engines than have a doorbell.
    pub fn sdma(&self, engine: u32) -> Option<Doorbell> {
        nth(self.sdma, self.sdma_step, engine)
    }

    /// That of the first interrupt ring, which takes its read pointer.
    pub fn interrupts(&self) -> Doorbell {
        Doorbell(self.interrupts)
    }
}

fn nth([first, last]: [u32; 2], step: u32, n: u32) -> Option<Doorbell> {
    n.checked_mul(step)?.checked_add(first).filter(|&slot| slot <= last).map(Doorbell)
}
