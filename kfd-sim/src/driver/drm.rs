//! The few ioctls of a render node that compute clients and libdrm make.

use kfd_abi::Request;
use kfd_abi::drm::*;
use kfd_hal::Errno;
use zerocopy::IntoBytes;

use super::ioctl::Call;
use super::machine::Machine;
use super::setup::FIRST_ADDRESS;
use super::{Outcome, not_modelled, require};
use crate::Driver;
use crate::config::LAST_ADDRESS;
use crate::gpu::Device;
use crate::memory::{PAGE, Quota, user};
use crate::node::{CLOCK_KHZ, GTT_LIMIT, Node};
use crate::sysfs::{ENGINE_MHZ, MEMORY_BUS_BITS, MEMORY_MHZ};

/// The one register that libdrm reads: the tiling configuration, which means nothing to compute.
const GB_ADDR_CONFIG: u32 = 0x263e;

const SMALL_BAR_BYTES: u64 = 256 << 20;

const NAMES: [(u32, &str); 3] = [
    (DRM_IOCTL_VERSION, "DRM_IOCTL_VERSION"),
    (DRM_IOCTL_GET_CLIENT, "DRM_IOCTL_GET_CLIENT"),
    (DRM_IOCTL_AMDGPU_INFO, "DRM_IOCTL_AMDGPU_INFO"),
];

fn known(request: u32) -> Option<(u32, &'static str)> {
    let without_size = |request| (Request::new(request).group(), Request::new(request).number());
    NAMES.into_iter().find(|(known, _)| without_size(*known) == without_size(request))
}

pub(super) fn name(request: u32) -> Option<&'static str> {
    known(request).map(|(_, name)| name)
}

pub(crate) fn drm_ioctl(
    machine: &Machine,
    gpu: usize,
    request: u32,
    argument: u64,
) -> Result<(), Errno> {
    let call = Call { machine, request, argument };
    match known(request) {
        Some((DRM_IOCTL_VERSION, _)) => call.run(|args| version(machine, args)),
        Some((DRM_IOCTL_GET_CLIENT, _)) => call.run(client),
        Some((DRM_IOCTL_AMDGPU_INFO, _)) => {
            call.run(|args| info(machine, &machine.gpus.devices[gpu], args))
        }
        _ if Request::new(request).group() != Request::new(DRM_IOCTL_VERSION).group() => {
            Err(Errno::ENOTTY)
        }
        _ => call.fail(not_modelled("a render node only answers queries")),
    }
}

fn version(machine: &Machine, args: &mut drm_version) -> Outcome {
    args.version_major = 3;
    args.version_minor = match machine.options().driver {
        Driver::Linux6_7 => 57,
        Driver::Linux6_12 => 59,
        Driver::Latest => 64,
    };
    args.version_patchlevel = 0;
    let fields = [
        (args.name, &mut args.name_len, "amdgpu"),
        (args.date, &mut args.date_len, "0"),
        (args.desc, &mut args.desc_len, "AMD GPU"),
    ];
    for (address, len, text) in fields {
        let room = std::mem::replace(len, text.len() as u64);
        if address != 0 {
            user::write(address, &text.as_bytes()[..text.len().min(room as usize)])?;
        }
    }
    Ok(())
}

fn client(args: &mut drm_client) -> Outcome {
    require!(args.idx == 0, EINVAL, "only the caller itself, client 0, can be queried");
    *args = drm_client { pid: std::process::id().into(), ..Default::default() };
    Ok(())
}

fn device_info(machine: &Machine, node: &Node) -> drm_amdgpu_info_device {
    let chip = node.chip;
    let arrays = chip.engines * chip.arrays_per_engine;
    let mut cu_bitmap = [[0; 4]; 4];
    for unit in 0..chip.compute_units {
        let (engine, array) =
            (unit % arrays / chip.arrays_per_engine, unit % chip.arrays_per_engine);
        // Engines 4 to 7 share the rows of 0 to 3.
        cu_bitmap[engine as usize % 4][(array + engine / 4 * chip.arrays_per_engine) as usize] |=
            1 << (unit / arrays);
    }
    drm_amdgpu_info_device {
        device_id: chip.device_id,
        family: chip.family,
        num_shader_engines: chip.engines,
        num_shader_arrays_per_engine: chip.arrays_per_engine,
        gpu_counter_freq: CLOCK_KHZ,
        max_engine_clock: u64::from(ENGINE_MHZ) * 1000,
        max_memory_clock: u64::from(MEMORY_MHZ) * 1000,
        cu_active_number: chip.compute_units * node.xccs,
        cu_bitmap,
        ids_flags: if node.apu { AMDGPU_IDS_FLAGS_FUSION } else { 0 },
        virtual_address_offset: FIRST_ADDRESS,
        virtual_address_max: machine.options().address_end(),
        virtual_address_alignment: PAGE as u32,
        pte_fragment_size: 2 << 20,
        gart_page_size: PAGE as u32,
        vram_bit_width: MEMORY_BUS_BITS,
        wave_front_size: chip.wave_size(),
        num_cu_per_sh: chip.compute_units.div_ceil(arrays),
        high_va_offset: !LAST_ADDRESS,
        high_va_max: !0x3f_ffff,
        ..Default::default()
    }
}

/// `amdgpu_hw_ip_info`. The model has no video blocks, and no ring that a render node submits to.
fn ip_block(node: &Node, args: &drm_amdgpu_info) -> Option<drm_amdgpu_info_hw_ip> {
    let (major, minor, revision) = match args.query_hw_ip().type_ {
        AMDGPU_HW_IP_GFX | AMDGPU_HW_IP_COMPUTE => node.chip.gc,
        AMDGPU_HW_IP_DMA => node.chip.sdma,
        _ => return None,
    };
    Some(drm_amdgpu_info_hw_ip {
        hw_ip_version_major: major.into(),
        hw_ip_version_minor: minor.into(),
        ip_discovery_version: u32::from_be_bytes([0, major, minor, revision]),
        ..Default::default()
    })
}

fn memory_info(machine: &Machine, device: &Device) -> drm_amdgpu_memory_info {
    let heap = |total: u64, quota: &Quota| drm_amdgpu_heap_info {
        total_heap_size: total,
        usable_heap_size: total,
        heap_usage: quota.used().min(total),
        max_allocation: total / 4 * 3,
    };
    let vram = device.node.vram;
    let visible = if device.node.small_bar { vram.min(SMALL_BAR_BYTES) } else { vram };
    drm_amdgpu_memory_info {
        vram: heap(vram, &device.vram),
        cpu_accessible_vram: heap(visible, &device.vram),
        gtt: heap(GTT_LIMIT, &machine.gtt),
    }
}

/// `amdgpu_info_ioctl`: the answer is cut to the size that the caller has room for.
fn info(machine: &Machine, device: &Device, args: &mut drm_amdgpu_info) -> Outcome {
    require!(
        args.return_pointer != 0 && args.return_size != 0,
        EINVAL,
        "there is no room for the answer"
    );
    let answer = |bytes: &[u8]| {
        Ok(user::write(args.return_pointer, &bytes[..bytes.len().min(args.return_size as usize)])?)
    };
    match args.query {
        AMDGPU_INFO_ACCEL_WORKING => answer(1_u32.as_bytes()),
        AMDGPU_INFO_HW_IP_COUNT => {
            answer(u32::from(ip_block(&device.node, args).is_some()).as_bytes())
        }
        AMDGPU_INFO_HW_IP_INFO => {
            answer(ip_block(&device.node, args).unwrap_or_default().as_bytes())
        }
        AMDGPU_INFO_DEV_INFO => answer(device_info(machine, &device.node).as_bytes()),
        AMDGPU_INFO_MEMORY => answer(memory_info(machine, device).as_bytes()),
        AMDGPU_INFO_TIMESTAMP => answer(machine.gpus.clock().as_bytes()),
        AMDGPU_INFO_VRAM_USAGE => answer(device.vram.used().as_bytes()),
        AMDGPU_INFO_GTT_USAGE => answer(machine.gtt.used().as_bytes()),
        AMDGPU_INFO_READ_MMR_REG => match args.read_mmr_reg() {
            read if read.dword_offset == GB_ADDR_CONFIG && read.count == 1 => {
                answer(0_u32.as_bytes())
            }
            read => not_modelled(format!("reading register {:#x}", read.dword_offset)),
        },
        query => not_modelled(format!("query {query:#x}")),
    }
}
