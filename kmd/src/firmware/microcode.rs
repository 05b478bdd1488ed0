//! The parts of the engines' files (`amdgpu/amdgpu_ucode.c`, `amdgpu/amdgpu_rlc.c`).

use super::Role::{Microcode, PowerTable};
use super::{Error, Kind, Parts};
use crate::Member;
use crate::sys::firmware::*;
use crate::sys::psp::*;

pub(super) fn split(parts: &mut Parts<'_>, kind: Kind) -> Result<(), Error> {
    match (kind, parts.file.header_version()) {
        (Kind::Pfp, (1, 0)) => parts.add_payload(Microcode(GFX_FW_TYPE_CP_PFP)),
        (Kind::Me, (1, 0)) => parts.add_payload(Microcode(GFX_FW_TYPE_CP_ME)),
        (Kind::Ce, (1, 0)) => parts.add_payload(Microcode(GFX_FW_TYPE_CP_CE)),
        (Kind::Mec, (1, 0)) => mec(parts, GFX_FW_TYPE_CP_MEC_ME1),
        (Kind::Mec2, (1, 0)) => mec(parts, GFX_FW_TYPE_CP_MEC_ME2),
        (Kind::Pfp, (2, 0)) => rs64(parts, GFX_FW_TYPE_RS64_PFP, GFX_FW_TYPE_RS64_PFP_P0_STACK),
        (Kind::Me, (2, 0)) => rs64(parts, GFX_FW_TYPE_RS64_ME, GFX_FW_TYPE_RS64_ME_P0_STACK),
        (Kind::Mec, (2, 0)) => rs64(parts, GFX_FW_TYPE_RS64_MEC, GFX_FW_TYPE_RS64_MEC_P0_STACK),
        (Kind::Mes, (1, 0)) => mes(parts, GFX_FW_TYPE_CP_MES, GFX_FW_TYPE_MES_STACK),
        (Kind::Mes1, (1, 0)) => mes(parts, GFX_FW_TYPE_CP_MES_KIQ, GFX_FW_TYPE_MES_KIQ_STACK),
        (Kind::Sdma, (1, 0 | 1)) => parts.add_payload(Microcode(GFX_FW_TYPE_SDMA0)),
        (Kind::Sdma1, (1, 0 | 1)) => parts.add_payload(Microcode(GFX_FW_TYPE_SDMA1)),
        (Kind::Sdma, (2, 0)) => {
            use sdma_firmware_header_v2_0 as v2;
            at_payload(parts, GFX_FW_TYPE_SDMA_UCODE_TH0, v2::ctx_ucode_size_bytes)?;
            at(parts, GFX_FW_TYPE_SDMA_UCODE_TH1, v2::ctl_ucode_offset, v2::ctl_ucode_size_bytes)
        }
        (Kind::Sdma, (3, 0)) => at_payload(
            parts,
            GFX_FW_TYPE_SDMA_UCODE_TH0,
            sdma_firmware_header_v3_0::ucode_size_bytes,
        ),
        (Kind::Imu, (1, 0)) => imu(parts),
        (Kind::Rlc, (1, 0)) => rlc(parts, 0),
        (Kind::Rlc, (2, minor @ 0..=5)) => rlc(parts, minor),
        (Kind::Smu, (1, 0) | (2, 0 | 1)) => smu(parts),
        (Kind::GpuInfo, _) => parts.file.shape().map(drop),
        _ => Err(parts.file.unknown_version(kind)),
    }
}

fn get(parts: &Parts<'_>, member: Member) -> Result<u64, Error> {
    Ok(parts.file.header(member.offset() + member.size())?.wide(member))
}

/// A part whose offset from the file's start, and size, the header gives.
fn at(parts: &mut Parts<'_>, fw_type: u32, offset: Member, size: Member) -> Result<(), Error> {
    parts.add(Microcode(fw_type), get(parts, offset)?, get(parts, size)?)
}

fn at_payload(parts: &mut Parts<'_>, fw_type: u32, size: Member) -> Result<(), Error> {
    at(parts, fw_type, common_firmware_header::ucode_array_offset_bytes, size)
}

/// The jump table is loaded apart from the code. Its place and size count dwords.
fn mec(parts: &mut Parts<'_>, jump_table: u32) -> Result<(), Error> {
    let offset = 4 * get(parts, gfx_firmware_header_v1_0::jt_offset)?;
    let size = 4 * get(parts, gfx_firmware_header_v1_0::jt_size)?;
    let code_size = (parts.file.payload.len() as u64).checked_sub(size);
    let code_size =
        code_size.ok_or(Error::Malformed("its jump table is larger than its payload"))?;
    let start = parts.file.payload_offset();
    parts.add(Microcode(GFX_FW_TYPE_CP_MEC), start, code_size)?;
    parts.add(Microcode(jump_table), start + offset, size)
}

fn rs64(parts: &mut Parts<'_>, code: u32, stack: u32) -> Result<(), Error> {
    use gfx_firmware_header_v2_0 as v2;
    at_payload(parts, code, v2::ucode_size_bytes)?;
    at(parts, stack, v2::data_offset_bytes, v2::data_size_bytes)
}

fn mes(parts: &mut Parts<'_>, code: u32, stack: u32) -> Result<(), Error> {
    use mes_firmware_header_v1_0 as v1;
    at(parts, code, v1::mes_ucode_offset_bytes, v1::mes_ucode_size_bytes)?;
    at(parts, stack, v1::mes_ucode_data_offset_bytes, v1::mes_ucode_data_size_bytes)
}

/// The data follow the code. Linux ignores the offsets in this header.
fn imu(parts: &mut Parts<'_>) -> Result<(), Error> {
    let code = get(parts, imu_firmware_header_v1_0::imu_iram_ucode_size_bytes)?;
    let data = get(parts, imu_firmware_header_v1_0::imu_dram_ucode_size_bytes)?;
    let start = parts.file.payload_offset();
    parts.add(Microcode(GFX_FW_TYPE_IMU_I), start, code)?;
    parts.add(Microcode(GFX_FW_TYPE_IMU_D), start + code, data)
}

fn rlc(parts: &mut Parts<'_>, minor: u32) -> Result<(), Error> {
    use rlc_firmware_header_v2_5 as v5;
    use {rlc_firmware_header_v2_1 as v1, rlc_firmware_header_v2_2 as v2};
    use {rlc_firmware_header_v2_3 as v3, rlc_firmware_header_v2_4 as v4};
    // The minor versions that have a part. 2.4 has the members of 2.3, but Linux does not load those.
    #[rustfmt::skip]
    const PARTS: &[(&[u32], u32, Member, Member)] = &[
        (&[1, 2, 3, 4, 5], GFX_FW_TYPE_RLC_RESTORE_LIST_SRM_CNTL,
            v1::save_restore_list_cntl_offset_bytes, v1::save_restore_list_cntl_size_bytes),
        (&[1, 2, 3, 4, 5], GFX_FW_TYPE_RLC_RESTORE_LIST_GPM_MEM,
            v1::save_restore_list_gpm_offset_bytes, v1::save_restore_list_gpm_size_bytes),
        (&[1, 2, 3, 4, 5], GFX_FW_TYPE_RLC_RESTORE_LIST_SRM_MEM,
            v1::save_restore_list_srm_offset_bytes, v1::save_restore_list_srm_size_bytes),
        (&[2, 3, 4, 5], GFX_FW_TYPE_RLC_IRAM,
            v2::rlc_iram_ucode_offset_bytes, v2::rlc_iram_ucode_size_bytes),
        (&[2, 3, 4, 5], GFX_FW_TYPE_RLC_DRAM_BOOT,
            v2::rlc_dram_ucode_offset_bytes, v2::rlc_dram_ucode_size_bytes),
        (&[3], GFX_FW_TYPE_RLC_P, v3::rlcp_ucode_offset_bytes, v3::rlcp_ucode_size_bytes),
        (&[3], GFX_FW_TYPE_RLC_V, v3::rlcv_ucode_offset_bytes, v3::rlcv_ucode_size_bytes),
        (&[4], GFX_FW_TYPE_GLOBAL_TAP_DELAYS,
            v4::global_tap_delays_ucode_offset_bytes, v4::global_tap_delays_ucode_size_bytes),
        (&[4], GFX_FW_TYPE_SE0_TAP_DELAYS,
            v4::se0_tap_delays_ucode_offset_bytes, v4::se0_tap_delays_ucode_size_bytes),
        (&[4], GFX_FW_TYPE_SE1_TAP_DELAYS,
            v4::se1_tap_delays_ucode_offset_bytes, v4::se1_tap_delays_ucode_size_bytes),
        (&[4], GFX_FW_TYPE_SE2_TAP_DELAYS,
            v4::se2_tap_delays_ucode_offset_bytes, v4::se2_tap_delays_ucode_size_bytes),
        (&[4], GFX_FW_TYPE_SE3_TAP_DELAYS,
            v4::se3_tap_delays_ucode_offset_bytes, v4::se3_tap_delays_ucode_size_bytes),
        (&[5], GFX_FW_TYPE_RLX6_UCODE_CORE1,
            v5::rlc_1_iram_ucode_offset_bytes, v5::rlc_1_iram_ucode_size_bytes),
        (&[5], GFX_FW_TYPE_RLX6_DRAM_BOOT_CORE1,
            v5::rlc_1_dram_ucode_offset_bytes, v5::rlc_1_dram_ucode_size_bytes),
    ];
    for &(_, fw_type, offset, size) in PARTS.iter().filter(|part| part.0.contains(&minor)) {
        at(parts, fw_type, offset, size)?;
    }
    parts.add_payload(Microcode(GFX_FW_TYPE_RLC_G))
}

fn smu(parts: &mut Parts<'_>) -> Result<(), Error> {
    use smc_soft_pptable_entry as entry;
    use {smc_firmware_header_v2_0 as v2_0, smc_firmware_header_v2_1 as v2_1};
    parts.add_payload(Microcode(GFX_FW_TYPE_SMU))?;
    match parts.file.header_version() {
        (2, 0) => {
            let (offset, size) =
                (get(parts, v2_0::ppt_offset_bytes)?, get(parts, v2_0::ppt_size_bytes)?);
            parts.add(PowerTable(0), offset, size)
        }
        (2, 1) => {
            let header = parts.file.header(v2_1::SIZE)?;
            let (offset, count) =
                (header.wide(v2_1::pptable_entry_offset), header.get(v2_1::pptable_count));
            parts.file.list(offset, count, entry::SIZE)?.try_for_each(|table| {
                let role = PowerTable(table.get(entry::id));
                parts.add(
                    role,
                    table.wide(entry::ppt_offset_bytes),
                    table.wide(entry::ppt_size_bytes),
                )
            })
        }
        _ => Ok(()),
    }
}
