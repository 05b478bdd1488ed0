//! What a kernel needs, and how much of it a GPU holds.

use std::sync::atomic::Ordering::Relaxed;

use kfd::Grid;

use super::prelude::*;
use crate::code::{Function, registry};
use crate::properties::capability;

fn by_symbol(runtime: &Runtime, symbol: Address) -> Result<Arc<Function>> {
    registry::function(symbol, runtime.current().gpu)
}

fn by_handle(runtime: &Runtime, function: hipFunction_t) -> Result<Arc<Function>> {
    runtime.functions.get(function).ok_or(hipErrorInvalidHandle)
}

pub(crate) fn hipGetFuncBySymbol(
    runtime: &Runtime,
    function: Out<hipFunction_t>,
    symbol: Address,
) -> Result {
    function.set(runtime.function_handle(&by_symbol(runtime, symbol)?))
}

/// The name lasts as long as the function's module.
pub(crate) fn hipKernelNameRef(function: hipFunction_t) -> *const c_char {
    let function = Runtime::get().and_then(|runtime| by_handle(runtime, function));
    function.map_or(std::ptr::null(), |function| function.name.as_ptr())
}

pub(crate) fn hipKernelNameRefByPtr(symbol: Address) -> *const c_char {
    let function = Runtime::get().and_then(|runtime| by_symbol(runtime, symbol));
    function.map_or(std::ptr::null(), |function| function.name.as_ptr())
}

fn attributes(Function { kernel, gpu, dynamic_lds_bytes, .. }: &Function) -> hipFuncAttributes {
    let (descriptor, (major, minor)) = (kernel.descriptor(), capability(gpu));
    let architecture = gpu.device.node().target_properties();
    // A register of a wave of 64 takes two of those that a GPU with waves of 32 counts.
    let is_wide = architecture.wave32 && !descriptor.properties().enable_wavefront_size32();
    let unit = architecture.vgprs.descriptor_unit >> u32::from(is_wide);
    hipFuncAttributes {
        binaryVersion: major * 10 + minor,
        ptxVersion: major * 10 + minor,
        localSizeBytes: descriptor.private_segment_fixed_size as usize,
        sharedSizeBytes: descriptor.group_segment_fixed_size as usize,
        maxDynamicSharedSizeBytes: dynamic_lds_bytes.load(Relaxed) as c_int,
        maxThreadsPerBlock: kernel.max_block_threads() as c_int,
        numRegs: ((descriptor.rsrc1().granulated_workitem_vgpr_count() + 1) * unit) as c_int,
        ..Default::default()
    }
}

pub(crate) fn hipFuncGetAttributes(
    runtime: &Runtime,
    all: Out<hipFuncAttributes>,
    symbol: Address,
) -> Result {
    all.check()?;
    all.set(attributes(&*by_symbol(runtime, symbol)?))
}

pub(crate) fn hipFuncGetAttribute(
    runtime: &Runtime,
    value: Out<c_int>,
    attribute: hipFunction_attribute,
    function: hipFunction_t,
) -> Result {
    value.check()?;
    let all = attributes(&*by_handle(runtime, function)?);
    value.set(match attribute {
        HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => all.maxThreadsPerBlock,
        HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => all.sharedSizeBytes as c_int,
        HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => all.constSizeBytes as c_int,
        HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => all.localSizeBytes as c_int,
        HIP_FUNC_ATTRIBUTE_NUM_REGS => all.numRegs,
        HIP_FUNC_ATTRIBUTE_PTX_VERSION | HIP_FUNC_ATTRIBUTE_BINARY_VERSION => all.binaryVersion,
        HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA => all.cacheModeCA,
        HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => all.maxDynamicSharedSizeBytes,
        HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => all.preferredShmemCarveout,
        _ => return Err(hipErrorInvalidValue),
    })
}

pub(crate) fn hipFuncSetAttribute(
    runtime: &Runtime,
    symbol: Address,
    attribute: hipFuncAttribute,
    value: c_int,
) -> Result {
    let function = by_symbol(runtime, symbol)?;
    match attribute {
        hipFuncAttributeMaxDynamicSharedMemorySize => {
            valid(value as u32 <= function.free_lds_bytes)
                .map(|()| function.dynamic_lds_bytes.store(value as u32, Relaxed))
        }
        hipFuncAttributePreferredSharedMemoryCarveout => valid((-1..=100).contains(&value)),
        _ => valid(attribute <= hipFuncAttributeMax),
    }
}

pub(crate) fn hipFuncSetCacheConfig(
    runtime: &Runtime,
    symbol: Address,
    to: hipFuncCache_t,
) -> Result {
    ensure(!symbol.is_null(), hipErrorInvalidDeviceFunction)?;
    super::device::hipDeviceSetCacheConfig(runtime, to)
}

pub(crate) fn hipFuncSetSharedMemConfig(
    runtime: &Runtime,
    symbol: Address,
    to: hipSharedMemConfig,
) -> Result {
    ensure(!symbol.is_null(), hipErrorInvalidDeviceFunction)?;
    super::device::hipDeviceSetSharedMemConfig(runtime, to)
}

/// The workgroups that the whole GPU holds at once; 0 if the kernel cannot have this shape.
fn resident_groups(function: &Function, block_threads: u32, lds_bytes: usize) -> u32 {
    let lds_bytes = lds_bytes.try_into().unwrap_or(u32::MAX);
    function.kernel.occupancy(Grid::new(1, block_threads).with_lds_bytes(lds_bytes)).unwrap_or(0)
}

fn occupancy(function: &Function, groups: Out<c_int>, block: c_int, lds_bytes: usize) -> Result {
    valid(block > 0)?;
    let all = resident_groups(function, block as u32, lds_bytes);
    groups.set((all / function.gpu.multiprocessors()) as c_int)
}

pub(crate) fn hipOccupancyMaxActiveBlocksPerMultiprocessor(
    runtime: &Runtime,
    groups: Out<c_int>,
    symbol: Address,
    block_threads: c_int,
    lds_bytes: usize,
) -> Result {
    groups.check()?;
    occupancy(&*by_symbol(runtime, symbol)?, groups, block_threads, lds_bytes)
}

pub(crate) use hipOccupancyMaxActiveBlocksPerMultiprocessor as hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags;

pub(crate) fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
    runtime: &Runtime,
    groups: Out<c_int>,
    function: hipFunction_t,
    block_threads: c_int,
    lds_bytes: usize,
) -> Result {
    let function = by_handle(runtime, function).or(Err(hipErrorInvalidValue))?;
    occupancy(&function, groups, block_threads, lds_bytes)
}

pub(crate) use hipModuleOccupancyMaxActiveBlocksPerMultiprocessor as hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags;

/// The largest block that runs, and the grid that then fills the GPU.
fn fullest_grid(
    function: &Function,
    (groups, block): (Out<c_int>, Out<c_int>),
    lds_bytes: usize,
    limit: c_int,
) -> Result {
    let most = function.max_block_threads;
    let most = if limit > 0 { most.min(limit as u32) } else { most };
    let wave = function.gpu.device.node().properties().wave_front_size.max(1);
    let sizes = [most].into_iter().chain((1..=most / wave).rev().map(|waves| waves * wave));
    let mut grids = sizes.map(|threads| (resident_groups(function, threads, lds_bytes), threads));
    let fullest = grids.find(|&(groups, _)| groups > 0).unwrap_or((0, most));
    groups.set(fullest.0 as c_int).and(block.set(fullest.1 as c_int))
}

pub(crate) fn hipOccupancyMaxPotentialBlockSize(
    runtime: &Runtime,
    groups: Out<c_int>,
    block_threads: Out<c_int>,
    symbol: Address,
    lds_bytes: usize,
    limit: c_int,
) -> Result {
    fullest_grid(&*by_symbol(runtime, symbol)?, (groups, block_threads), lds_bytes, limit)
}

pub(crate) fn hipModuleOccupancyMaxPotentialBlockSize(
    runtime: &Runtime,
    groups: Out<c_int>,
    block_threads: Out<c_int>,
    function: hipFunction_t,
    lds_bytes: usize,
    limit: c_int,
) -> Result {
    let function = by_handle(runtime, function).or(Err(hipErrorInvalidValue))?;
    fullest_grid(&function, (groups, block_threads), lds_bytes, limit)
}

pub(crate) use hipModuleOccupancyMaxPotentialBlockSize as hipModuleOccupancyMaxPotentialBlockSizeWithFlags;
