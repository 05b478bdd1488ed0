//! A GPU as the driver knows it: a chip, with the profile's choices made.

use kfd_abi::Target;

use crate::chips::Chip;
use crate::memory::PAGE;
use crate::{Driver, Error, GpuOptions};

/// The system memory that the machine claims to have.
pub(crate) const SYSTEM_MEMORY: u64 = 128 << 30;

/// How much of it GPUs may use as GTT: half, as TTM allows by default.
pub(crate) const GTT_LIMIT: u64 = SYSTEM_MEMORY / 2;

/// The rate of the GPU's constant clock.
pub(crate) const CLOCK_KHZ: u32 = 100_000;

#[derive(Debug)]
pub(crate) struct Node {
    /// The place among the machine's GPUs.
    pub(crate) index: usize,
    pub(crate) gpu_id: u32,
    pub(crate) target: Target,
    pub(crate) chip: &'static Chip,
    pub(crate) shaders: &'static kfd_sim_isa::Chip,
    pub(crate) vram: u64,
    pub(crate) small_bar: bool,
    pub(crate) apu: bool,
    pub(crate) svm: bool,
    pub(crate) pcie_atomics: bool,
    pub(crate) hidden: bool,
    pub(crate) hive: Option<u32>,
    pub(crate) xccs: u32,
}

/// The sizes of a queue's wave save area, for one XCC.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SaveArea {
    pub(crate) control_stack: u32,
    /// Includes the control stack.
    pub(crate) context: u32,
    pub(crate) debugger: u32,
}

impl Node {
    pub(crate) fn new(index: usize, gpu: &GpuOptions) -> Result<Self, Error> {
        let target = gpu.target;
        let (chip, shaders) = Chip::of(target)
            .zip(kfd_sim_isa::Chip::by_name(target.name()))
            .ok_or(Error::UnsupportedTarget(target))?;
        let most_xccs = if chip.has_xccs() { 8 } else { 1 };
        let xccs = gpu.xccs.unwrap_or(most_xccs);
        if !(1..=most_xccs).contains(&xccs) {
            return Err(Error::XccCount { target, xccs });
        }
        // A small BAR asks for a discrete GPU.
        let apu = gpu.apu.unwrap_or(chip.vram_gib.is_none() && !gpu.small_bar);
        let usual_vram = if apu { GTT_LIMIT } else { chip.vram_gib.unwrap_or(8) << 30 };
        Ok(Self {
            index,
            // Real ids are 16-bit hashes: keep these distinct, unordered and far from any index.
            gpu_id: 0x1000 + (0x9e37 * (index as u32 + 1)) % 0xefff,
            target,
            chip,
            shaders,
            vram: gpu.vram.unwrap_or(usual_vram) / PAGE * PAGE,
            small_bar: gpu.small_bar && !apu,
            apu,
            svm: gpu.svm,
            pcie_atomics: gpu.pcie_atomics,
            hidden: gpu.hidden,
            hive: gpu.hive,
            xccs,
        })
    }

    /// The number of its sysfs node. The CPU is node 0.
    pub(crate) fn number(&self) -> usize {
        self.index + 1
    }

    pub(crate) fn render_minor(&self) -> usize {
        128 + self.index
    }

    pub(crate) fn shares_hive(&self, other: &Self) -> bool {
        self.hive.is_some() && self.hive == other.hive
    }

    /// Whether `peer` can map this GPU's VRAM.
    pub(crate) fn is_reachable_from(&self, peer: &Self) -> bool {
        self.index == peer.index || self.shares_hive(peer) || !self.small_bar
    }

    pub(crate) fn xgmi_sdma_engines(&self) -> u32 {
        if self.hive.is_some() { self.chip.xgmi_sdma_engines() } else { 0 }
    }

    /// What `driver` believes the save area needs (`kfd_queue_ctx_save_restore_size`).
    pub(crate) fn save_area(&self, driver: Driver) -> SaveArea {
        const HEADER_AND_TAIL: u32 = 48;
        const SGPRS_AND_HARDWARE_REGISTERS: u32 = 0x5000;
        let chip = self.chip;
        let units = chip.compute_units;
        let (waves, stack_per_wave) = match chip.is_gfx9() {
            true => ((units * 40).min(chip.engines * 512), 8),
            false => (units * 32, 12),
        };
        let pages = |bytes: u32| bytes.next_multiple_of(PAGE as u32);
        let stack_limit = if chip.gc.0 == 10 { 0x7000 } else { u32::MAX };
        let control_stack = pages(HEADER_AND_TAIL + waves * stack_per_wave).min(stack_limit);
        let vgprs = match chip.gc {
            // This driver did not know of gfx1151's larger register file.
            (11, 5, 1) if driver == Driver::Linux6_12 => 0x40000,
            _ => chip.vgpr_bytes_per_unit(),
        };
        let per_unit = vgprs + chip.lds_kib() * 1024 + SGPRS_AND_HARDWARE_REGISTERS;
        SaveArea {
            control_stack,
            context: control_stack + pages(units * per_unit),
            debugger: (waves * 32).next_multiple_of(64),
        }
    }
}
