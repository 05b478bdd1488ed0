//! A supported GPU, and what follows from its properties.

use alloc::string::String;
use alloc::vec::Vec;

use kfd_abi::{Generation, Properties, Target, sysfs};

use super::records::{Link, MemoryBank, NodeProperties};
use super::wave_save::WaveSaveArea;
use crate::{GpuId, SkipReason};

// Several times the largest GPU's, and small enough that no size derived from them overflows.
const MAX_COMPUTE_UNITS: u32 = 2048;
const MAX_XCCS: u32 = 64;
const MAX_LDS_KIB: u32 = 1024;
const MAX_PER_UNIT: u32 = 256;

/// The processors that exist only as part of a CPU.
const INTEGRATED: &[Target] = &[
    Target::GFX902,
    Target::GFX909,
    Target::GFX90C,
    Target::GFX1013,
    Target::GFX1033,
    Target::GFX1035,
    Target::GFX1036,
    Target::GFX1103,
    Target::GFX1150,
    Target::GFX1151,
    Target::GFX1152,
    Target::GFX1153,
];
/// The one APU that shares its processor with discrete cards.
const MI300A_DEVICE_ID: u32 = 0x74a0;

/// A supported GPU, or one partition of one. Its counts are not zero, and are of sane size.
///
/// ```
/// use kfd_hal::{Gpu, NodeProperties};
///
/// let text = b"gfx_target_version 110000\nsimd_count 192\nsimd_per_cu 2\n";
/// let gpu = Gpu::from_properties(1, NodeProperties::parse(text)?)?;
/// assert_eq!((gpu.target().name(), gpu.compute_units()), ("gfx1100", 96));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    node: u32,
    target: Target,
    architecture: &'static Properties,
    compute_units: u32,
    properties: NodeProperties,
    pub(super) id: Option<GpuId>,
    pub(super) name: String,
    pub(super) banks: Vec<MemoryBank>,
    pub(super) links: Vec<Link>,
    pub(super) indirect_links: Vec<Link>,
}

impl Gpu {
    /// The GPU that `properties` describe, with no id, name, banks or links.
    ///
    /// # Errors
    ///
    /// If its processor is not supported, or it claims over 2048 compute units, 64 chiplets,
    /// 1024 KiB of LDS, or 256 waves for a SIMD or scratch slots for a compute unit.
    pub fn from_properties(node: u32, properties: NodeProperties) -> Result<Self, SkipReason> {
        let target = Target::from_gfx_target_version(properties.gfx_target_version)?;
        let architecture = target.properties()?;
        let simds_per_cu = match properties.simd_per_cu {
            0 if architecture.generation == Generation::Gfx9 => 4,
            0 => 2,
            given => given,
        };
        let compute_units = properties.simd_count / simds_per_cu;
        let xccs = properties.num_xcc.max(1);
        for (what, value, min, max) in [
            ("num_xcc", xccs, 1, MAX_XCCS),
            ("simd_count / simd_per_cu", compute_units, xccs, MAX_COMPUTE_UNITS),
            ("array_count", properties.array_count, 0, MAX_COMPUTE_UNITS),
            ("lds_size_in_kb", properties.lds_size_in_kb, 0, MAX_LDS_KIB),
            ("max_waves_per_simd", properties.max_waves_per_simd, 0, MAX_PER_UNIT),
            ("max_slots_scratch_cu", properties.max_slots_scratch_cu, 0, MAX_PER_UNIT),
        ] {
            if !(min..=max).contains(&value) {
                return Err(SkipReason::Implausible { what, value, min, max });
            }
        }
        Ok(Self {
            node,
            target,
            architecture,
            compute_units,
            properties,
            id: None,
            name: String::new(),
            banks: Vec::new(),
            links: Vec::new(),
            indirect_links: Vec::new(),
        })
    }

    /// The number of its node, by which links name it.
    pub fn node(&self) -> u32 {
        self.node
    }

    /// Its name in ioctls. Only an incomplete copy of a topology lacks it.
    pub fn id(&self) -> Option<GpuId> {
        self.id
    }

    /// The driver's word for its family, safe to print. It is no product name, and may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its processor.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Its processor's row in the table of differences.
    pub fn target_properties(&self) -> &'static Properties {
        self.architecture
    }

    /// Its properties, as the driver gives them.
    pub fn properties(&self) -> &NodeProperties {
        &self.properties
    }

    /// Its memory.
    pub fn banks(&self) -> &[MemoryBank] {
        &self.banks
    }

    /// Its direct links: to its CPU, and to other GPUs by XGMI.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// Its paths that lead through other nodes, such as to a peer by PCIe.
    pub fn indirect_links(&self) -> &[Link] {
        &self.indirect_links
    }

    /// Its path to another node, direct if there is one. Without any, it cannot reach a peer.
    pub fn link_to(&self, node: u32) -> Option<&Link> {
        self.links.iter().chain(&self.indirect_links).find(|link| link.node_to == node)
    }

    /// Compute units in all its chiplets.
    pub fn compute_units(&self) -> u32 {
        self.compute_units
    }

    /// Its chiplets. A PM4 queue drives one of them.
    pub fn xccs(&self) -> u32 {
        self.properties.num_xcc.max(1)
    }

    /// Compute units in one chiplet.
    pub fn compute_units_per_xcc(&self) -> u32 {
        self.compute_units / self.xccs()
    }

    /// Shader engines in one chiplet; 1 if the topology does not say.
    pub fn engines_per_xcc(&self) -> u32 {
        let NodeProperties { array_count, simd_arrays_per_engine, .. } = self.properties;
        (array_count / simd_arrays_per_engine.max(1) / self.xccs()).max(1)
    }

    /// Bytes of its own memory; on an APU, of the host memory that it may take as such.
    pub fn vram_bytes(&self) -> u64 {
        let vram = self.banks.iter().filter(|bank| bank.is_vram());
        vram.fold(0, |sum, bank| sum.saturating_add(bank.size_in_bytes))
    }

    /// Whether the CPU can map its memory. Behind a small BAR the driver lets it map none.
    pub fn has_large_bar(&self) -> bool {
        let has = |heap| self.banks.iter().any(|bank| bank.heap_type == heap);
        has(sysfs::HSA_MEM_HEAP_TYPE_FB_PUBLIC) && !has(sysfs::HSA_MEM_HEAP_TYPE_FB_PRIVATE)
    }

    /// Whether it shares the host's memory, judged by its model: the topology has no such flag.
    /// [`DeviceInfo::is_apu`](crate::DeviceInfo::is_apu) asks the driver.
    pub fn is_apu(&self) -> bool {
        INTEGRATED.contains(&self.target)
            || self.properties.device_id == MI300A_DEVICE_ID
            || self.properties.cpu_cores_count > 0
    }

    /// Whether it can use the process's ordinary memory through the SVM ioctl.
    pub fn has_svm(&self) -> bool {
        self.properties.capability & sysfs::HSA_CAP_SVMAPI_SUPPORTED != 0
    }

    /// Whether its registers and caches are error-corrected (`:sramecc+`).
    pub fn has_sramecc(&self) -> bool {
        self.properties.capability & sysfs::HSA_CAP_SRAM_EDCSUPPORTED != 0
    }

    /// Whether its atomics work on host memory; false if no link says so.
    pub fn has_host_atomics(&self) -> bool {
        // The driver marks all of a GPU's PCIe links alike, and never marks XGMI.
        !self.links.is_empty() && self.links.iter().all(Link::has_atomics)
    }

    /// The wave-save area that each of its compute queues needs.
    ///
    /// The sizes are the driver's where it gives them, and otherwise follow its formula.
    pub fn wave_save_area(&self) -> WaveSaveArea {
        WaveSaveArea::new(self, self.architecture.wave_save.vgpr_bytes_per_cu)
    }

    /// The area to try if a queue with the first gives `EINVAL`: Linux 6.12.0 to 6.17.8 insist
    /// on a smaller one for gfx1151. It needs its [`overflow_bytes`](WaveSaveArea::overflow_bytes).
    pub fn fallback_wave_save_area(&self) -> Option<WaveSaveArea> {
        let area = WaveSaveArea::new(self, self.architecture.wave_save.old_vgpr_bytes_per_cu?);
        (area != self.wave_save_area()).then_some(area)
    }
}
