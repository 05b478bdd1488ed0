//! What HIP says of a device. The fixed numbers are those that AMD's library reports, and a test
//! compares the two. What we do not serve, such as textures, reads as 0.

use std::ffi::{c_char, c_int};

use kfd::abi::sysfs;
use kfd::hal::{Products, Topology};

use crate::error::Result;
use crate::gpu::Gpu;
use crate::sys::*;

pub(crate) const MAX_BLOCK_THREADS: u32 = 1024;
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 1 << 16, 1 << 16];
/// Of every allocation, and of each row of a pitched one.
pub(crate) const ALIGNMENT: usize = 256;
/// AMD's library counts 64 lanes of the 256 that a wave can name, whatever the SIMD has.
const REGISTERS_PER_SIMD: c_int = 64 * 256;

/// As much of `text` as fits before a zero.
fn c_text<const N: usize>(text: &str) -> [c_char; N] {
    let mut bytes = text.bytes().take(N - 1);
    [(); N].map(|()| bytes.next().unwrap_or(0) as c_char)
}

/// The major and minor version of the instruction set.
pub(crate) fn capability(gpu: &Gpu) -> (c_int, c_int) {
    let version = gpu.device.node().properties().gfx_target_version as c_int;
    (version / 10_000, version / 100 % 100)
}

pub(crate) struct Properties {
    pub(crate) public: hipDeviceProp_tR0600,
    pub(crate) pci_function: u32,
    pub(crate) counter_hz: u64,
    /// As in ROCr, that takes a link that keeps VRAM coherent.
    has_fine_grained_vram: bool,
}

// SAFETY: the two pointers among the properties are null, and nothing changes them.
unsafe impl Send for Properties {}
// SAFETY: as above.
unsafe impl Sync for Properties {}

impl Properties {
    /// It reads hundreds of files, so it waits until a program asks.
    pub(crate) fn read(gpu: &Gpu) -> Result<Self> {
        let (device, context) = (&gpu.device, gpu.device.context());
        let (node, os, info) = (device.node(), &**context.os(), device.info()?);
        let (topology, (major, minor)) = (node.properties(), capability(gpu));
        let name = Products::from_firmware(os, node).or_else(|| {
            Products::installed(os).name(topology.device_id, Some(info.raw.pci_rev)).map(Into::into)
        });
        let caches = Topology::read_caches(os, Topology::ROOT, node.node()).unwrap_or_default();
        let l2 = caches.iter().find(|cache| cache.level == 2).map_or(0, |it| it.size_in_kb * 1024);
        let bank = node.banks().iter().find(|bank| bank.is_vram()).cloned().unwrap_or_default();
        let (lds, units) = (gpu.lds_bytes() as usize, gpu.units_per_multiprocessor());
        let waves = topology.max_waves_per_simd * topology.simd_per_cu * units;
        let threads = waves * topology.wave_front_size;
        let registers = REGISTERS_PER_SIMD * (topology.simd_per_cu * units) as c_int;
        let revision = topology.capability & sysfs::HSA_CAP_ASIC_REVISION_MASK;
        let (bus, slot) = (topology.location_id >> 8 & 0xff, topology.location_id >> 3 & 0x1f);
        let uuid = c_text::<17>(&format!("{:016x}", topology.unique_id));

        let mut arch = hipDeviceArch_t::default();
        for set in [
            hipDeviceArch_t::set_hasGlobalInt32Atomics,
            hipDeviceArch_t::set_hasGlobalFloatAtomicExch,
            hipDeviceArch_t::set_hasSharedInt32Atomics,
            hipDeviceArch_t::set_hasSharedFloatAtomicExch,
            hipDeviceArch_t::set_hasFloatAtomicAdd,
            hipDeviceArch_t::set_hasGlobalInt64Atomics,
            hipDeviceArch_t::set_hasSharedInt64Atomics,
            hipDeviceArch_t::set_hasDoubles,
            hipDeviceArch_t::set_hasWarpVote,
            hipDeviceArch_t::set_hasWarpBallot,
            hipDeviceArch_t::set_hasWarpShuffle,
            hipDeviceArch_t::set_hasThreadFenceSystem,
            hipDeviceArch_t::set_has3dGrid,
        ] {
            set(&mut arch, 1);
        }
        let public = hipDeviceProp_tR0600 {
            name: c_text(name.as_deref().unwrap_or("AMD Radeon Graphics")),
            uuid: hipUUID { bytes: std::array::from_fn(|index| uuid[index]) },
            gcnArchName: c_text(&device.isa().to_string()),
            major,
            minor,
            arch,
            asicRevision: (revision >> sysfs::HSA_CAP_ASIC_REVISION_SHIFT) as c_int,
            pciDomainID: topology.domain as c_int,
            pciBusID: bus as c_int,
            pciDeviceID: slot as c_int,
            multiGpuBoardGroupID: slot as c_int,
            integrated: node.is_apu().into(),
            isLargeBar: node.has_large_bar().into(),

            multiProcessorCount: gpu.multiprocessors() as c_int,
            warpSize: topology.wave_front_size as c_int,
            maxThreadsPerBlock: MAX_BLOCK_THREADS as c_int,
            maxThreadsDim: [MAX_BLOCK_THREADS as c_int; 3],
            maxGridSize: MAX_GRID.map(|groups| groups as c_int),
            maxThreadsPerMultiProcessor: threads as c_int,
            maxBlocksPerMultiProcessor: (threads / MAX_BLOCK_THREADS) as c_int,
            regsPerBlock: registers,
            regsPerMultiprocessor: registers,
            sharedMemPerBlock: lds,
            sharedMemPerBlockOptin: lds,
            sharedMemPerMultiprocessor: lds,
            maxSharedMemoryPerMultiProcessor: lds,
            clockRate: topology.max_engine_clk_fcompute as c_int * 1000,
            clockInstructionRate: 1_000_000,
            concurrentKernels: 1,
            cooperativeLaunch: (topology.num_gws > 0).into(),
            streamPrioritiesSupported: 1,
            asyncEngineCount: 8,
            deviceOverlap: 1,

            totalGlobalMem: node.vram_bytes() as usize,
            totalConstMem: node.vram_bytes().min(i32::MAX as u64) as usize,
            memPitch: node.vram_bytes().min(i32::MAX as u64) as usize,
            memoryClockRate: bank.mem_clk_max as c_int * 1000,
            memoryBusWidth: bank.width as c_int,
            l2CacheSize: l2 as c_int,
            persistingL2CacheMaxSize: l2 as c_int,
            globalL1CacheSupported: 1,
            localL1CacheSupported: 1,
            textureAlignment: ALIGNMENT,
            texturePitchAlignment: ALIGNMENT,
            surfaceAlignment: ALIGNMENT,
            canMapHostMemory: 1,
            hostRegisterSupported: 1,
            canUseHostPointerForRegisteredMem: (node.is_apu() && node.has_svm()).into(),
            hostNativeAtomicSupported: node.has_host_atomics().into(),
            managedMemory: 1,
            concurrentManagedAccess: 1,
            memoryPoolsSupported: 1,
            ..Default::default()
        };
        let (pci_function, has_fine_grained_vram) =
            (topology.location_id & 7, topology.hive_id != 0);
        Ok(Self { public, pci_function, counter_hz: info.counter_hz(), has_fine_grained_vram })
    }

    /// In the layout of HIP 5.
    pub(crate) fn old(&self) -> hipDeviceProp_tR0000 {
        macro_rules! same {
            ($($field:ident)*) => {
                hipDeviceProp_tR0000 { $($field: self.public.$field,)* ..Default::default() }
            };
        }
        same! {
            name totalGlobalMem sharedMemPerBlock regsPerBlock warpSize maxThreadsPerBlock
            maxThreadsDim maxGridSize clockRate memoryClockRate memoryBusWidth totalConstMem major
            minor multiProcessorCount l2CacheSize maxThreadsPerMultiProcessor clockInstructionRate
            arch concurrentKernels pciDomainID pciBusID pciDeviceID maxSharedMemoryPerMultiProcessor
            canMapHostMemory gcnArchName integrated cooperativeLaunch memPitch textureAlignment
            texturePitchAlignment isLargeBar asicRevision managedMemory concurrentManagedAccess
        }
    }

    pub(crate) fn attribute(&self, attribute: hipDeviceAttribute_t) -> Result<c_int> {
        let all = &self.public;
        let clamped = |size: usize| size.min(c_int::MAX as usize) as c_int;
        Ok(match attribute {
            hipDeviceAttributeAsicRevision => all.asicRevision,
            hipDeviceAttributeAsyncEngineCount => all.asyncEngineCount,
            hipDeviceAttributeCanMapHostMemory => all.canMapHostMemory,
            hipDeviceAttributeCanUseHostPointerForRegisteredMem => {
                all.canUseHostPointerForRegisteredMem
            }
            hipDeviceAttributeClockRate => all.clockRate,
            hipDeviceAttributeComputeCapabilityMajor => all.major,
            hipDeviceAttributeComputeCapabilityMinor => all.minor,
            hipDeviceAttributeConcurrentKernels => all.concurrentKernels,
            hipDeviceAttributeConcurrentManagedAccess => all.concurrentManagedAccess,
            hipDeviceAttributeCooperativeLaunch => all.cooperativeLaunch,
            hipDeviceAttributeDeviceOverlap => all.deviceOverlap,
            hipDeviceAttributeGlobalL1CacheSupported => all.globalL1CacheSupported,
            hipDeviceAttributeHostNativeAtomicSupported => all.hostNativeAtomicSupported,
            hipDeviceAttributeHostRegisterSupported => all.hostRegisterSupported,
            hipDeviceAttributeIntegrated => all.integrated,
            hipDeviceAttributeIsLargeBar => all.isLargeBar,
            hipDeviceAttributeL2CacheSize => all.l2CacheSize,
            hipDeviceAttributeLocalL1CacheSupported => all.localL1CacheSupported,
            hipDeviceAttributeManagedMemory => all.managedMemory,
            hipDeviceAttributeMaxBlockDimX => all.maxThreadsDim[0],
            hipDeviceAttributeMaxBlockDimY => all.maxThreadsDim[1],
            hipDeviceAttributeMaxBlockDimZ => all.maxThreadsDim[2],
            hipDeviceAttributeMaxBlocksPerMultiProcessor => all.maxBlocksPerMultiProcessor,
            hipDeviceAttributeMaxGridDimX => all.maxGridSize[0],
            hipDeviceAttributeMaxGridDimY => all.maxGridSize[1],
            hipDeviceAttributeMaxGridDimZ => all.maxGridSize[2],
            hipDeviceAttributeMaxPitch => clamped(all.memPitch),
            hipDeviceAttributeMaxRegistersPerBlock => all.regsPerBlock,
            hipDeviceAttributeMaxRegistersPerMultiprocessor => all.regsPerMultiprocessor,
            hipDeviceAttributeMaxSharedMemoryPerBlock
            | hipDeviceAttributeMaxSharedMemoryPerMultiprocessor
            | hipDeviceAttributeSharedMemPerBlockOptin
            | hipDeviceAttributeSharedMemPerMultiprocessor => clamped(all.sharedMemPerBlock),
            hipDeviceAttributeMaxThreadsPerBlock => all.maxThreadsPerBlock,
            hipDeviceAttributeMaxThreadsPerMultiProcessor => all.maxThreadsPerMultiProcessor,
            hipDeviceAttributeMemoryBusWidth => all.memoryBusWidth,
            hipDeviceAttributeMemoryClockRate => all.memoryClockRate,
            hipDeviceAttributeMemoryPoolsSupported => all.memoryPoolsSupported,
            hipDeviceAttributeMultiGpuBoardGroupID => all.multiGpuBoardGroupID,
            hipDeviceAttributeMultiprocessorCount => all.multiProcessorCount,
            hipDeviceAttributePciBusId => all.pciBusID,
            hipDeviceAttributePciDeviceId => all.pciDeviceID,
            hipDeviceAttributePciDomainID => all.pciDomainID,
            hipDeviceAttributePersistingL2CacheMaxSize => all.persistingL2CacheMaxSize,
            hipDeviceAttributePhysicalMultiProcessorCount => all.multiProcessorCount,
            hipDeviceAttributeStreamPrioritiesSupported => all.streamPrioritiesSupported,
            hipDeviceAttributeSurfaceAlignment
            | hipDeviceAttributeTextureAlignment
            | hipDeviceAttributeTexturePitchAlignment => clamped(ALIGNMENT),
            hipDeviceAttributeTotalConstantMemory => clamped(all.totalConstMem),
            hipDeviceAttributeTotalGlobalMem => clamped(all.totalGlobalMem),
            hipDeviceAttributeWallClockRate => (self.counter_hz / 1000) as c_int,
            hipDeviceAttributeWarpSize => all.warpSize,
            hipDeviceAttributeFineGrainSupport => self.has_fine_grained_vram.into(),
            hipDeviceAttributeUnifiedAddressing
            | hipDeviceAttributeVirtualMemoryManagementSupported => 1,
            hipDeviceAttributeAccessPolicyMaxWindowSize
            | hipDeviceAttributeCanUseStreamWaitValue
            | hipDeviceAttributeComputeMode
            | hipDeviceAttributeComputePreemptionSupported
            | hipDeviceAttributeCooperativeMultiDeviceLaunch
            | hipDeviceAttributeCooperativeMultiDeviceUnmatchedBlockDim
            | hipDeviceAttributeCooperativeMultiDeviceUnmatchedFunc
            | hipDeviceAttributeCooperativeMultiDeviceUnmatchedGridDim
            | hipDeviceAttributeCooperativeMultiDeviceUnmatchedSharedMem
            | hipDeviceAttributeDirectManagedMemAccessFromHost
            | hipDeviceAttributeEccEnabled
            | hipDeviceAttributeImageSupport
            | hipDeviceAttributeIsMultiGpuBoard
            | hipDeviceAttributeKernelExecTimeout
            | hipDeviceAttributeLuidDeviceNodeMask
            | hipDeviceAttributeMaxSurface1D
            | hipDeviceAttributeMaxTexture1DLinear
            | hipDeviceAttributeMaxTexture1DMipmap
            | hipDeviceAttributeMaxTexture1DWidth
            | hipDeviceAttributeMaxTexture2DHeight
            | hipDeviceAttributeMaxTexture2DWidth
            | hipDeviceAttributeMaxTexture3DDepth
            | hipDeviceAttributeMaxTexture3DHeight
            | hipDeviceAttributeMaxTexture3DWidth
            | hipDeviceAttributeMaxTextureCubemap
            | hipDeviceAttributeMemoryPoolSupportedHandleTypes
            | hipDeviceAttributePageableMemoryAccess
            | hipDeviceAttributePageableMemoryAccessUsesHostPageTables
            | hipDeviceAttributeReservedSharedMemPerBlock => 0,
            _ => return Err(hipErrorInvalidValue),
        })
    }
}
