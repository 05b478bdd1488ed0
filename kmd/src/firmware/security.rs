//! The parts of the security processor's files (`amdgpu/amdgpu_psp.c`). Their offsets count from
//! the payload's start.

use super::Role::{Psp, PspAlternative, TrustedApplication};
use super::{Error, Kind, Parts, Role};
use crate::Member;
use crate::member::Record;
use crate::sys::firmware::{psp_fw_bin_desc as desc, psp_fw_legacy_bin_desc as legacy, *};

pub(super) fn split(parts: &mut Parts<'_>, kind: Kind) -> Result<(), Error> {
    let file = parts.file;
    match (kind, file.header_version()) {
        (Kind::Toc, (1, 0)) => parts.add_payload(Psp(PSP_FW_TYPE_PSP_TOC)),
        (Kind::Asd, (1, 0 | 1)) => parts.add_payload(TrustedApplication(TA_FW_TYPE_PSP_ASD)),
        (Kind::Sos, (1, minor @ 0..=3)) => old_sos(parts, minor),
        (Kind::Sos, (2, 0)) => {
            use psp_firmware_header_v2_0 as v2;
            let count = file.header(v2::SIZE)?.get(v2::psp_fw_bin_count);
            listed(parts, v2::psp_fw_bin, count, |_, fw_type| Psp(fw_type))
        }
        (Kind::Sos, (2, 1)) => {
            use psp_firmware_header_v2_1 as v2;
            let header = file.header(v2::SIZE)?;
            let first_other = header.get(v2::psp_aux_fw_bin_index);
            // With no index there is no second set.
            let is_other = |at| first_other != 0 && at >= first_other;
            listed(parts, v2::psp_fw_bin, header.get(v2::psp_fw_bin_count), |at, fw_type| {
                if is_other(at) { PspAlternative(fw_type) } else { Psp(fw_type) }
            })
        }
        (Kind::Ta, (1, 0)) => old_applications(parts),
        (Kind::Ta, (2, 0)) => {
            use ta_firmware_header_v2_0 as v2;
            let count = file.header(v2::SIZE)?.get(v2::ta_fw_bin_count);
            listed(parts, v2::ta_fw_bin, count, |_, fw_type| TrustedApplication(fw_type))
        }
        _ => Err(file.unknown_version(kind)),
    }
}

/// `role` is given each part's place in the list, and its type.
fn listed(
    parts: &mut Parts<'_>,
    list: Member,
    count: u32,
    role: impl Fn(u32, u32) -> Role,
) -> Result<(), Error> {
    for (at, part) in (0..).zip(parts.file.list(list.offset() as u64, count, desc::SIZE)?) {
        let offset = parts.file.payload_offset() + part.wide(desc::offset_bytes);
        parts.add(role(at, part.get(desc::fw_type)), offset, part.wide(desc::size_bytes))?;
    }
    Ok(())
}

/// The offset and size in one of the old headers' members.
fn place(parts: &Parts<'_>, member: Member) -> Result<(u64, u64), Error> {
    let part = Record::at(
        parts.file.bytes,
        member.offset() as u64,
        legacy::SIZE,
        "the firmware's header",
    )?;
    Ok((part.wide(legacy::offset_bytes), part.wide(legacy::size_bytes)))
}

fn add_all(parts: &mut Parts<'_>, members: &[(Role, Member)]) -> Result<(), Error> {
    members.iter().try_for_each(|&(role, member)| {
        let (offset, size) = place(parts, member)?;
        parts.add(role, parts.file.payload_offset() + offset, size)
    })
}

fn old_sos(parts: &mut Parts<'_>, minor: u32) -> Result<(), Error> {
    use {psp_firmware_header_v1_0 as v0, psp_firmware_header_v1_1 as v1};
    use {psp_firmware_header_v1_2 as v2, psp_firmware_header_v1_3 as v3};
    // The system driver is all that comes before the operating system.
    parts.add(
        Psp(PSP_FW_TYPE_PSP_SYS_DRV),
        parts.file.payload_offset(),
        place(parts, v0::sos)?.0,
    )?;
    add_all(parts, &[(Psp(PSP_FW_TYPE_PSP_SOS), v0::sos)])?;
    let (toc, kdb) = (Psp(PSP_FW_TYPE_PSP_TOC), Psp(PSP_FW_TYPE_PSP_KDB));
    match minor {
        1 => add_all(parts, &[(toc, v1::toc), (kdb, v1::kdb)]),
        2 => add_all(parts, &[(kdb, v2::kdb)]),
        3 => add_all(
            parts,
            &[
                (toc, v1::toc),
                (kdb, v1::kdb),
                (Psp(PSP_FW_TYPE_PSP_SPL), v3::spl),
                (Psp(PSP_FW_TYPE_PSP_RL), v3::rl),
                (PspAlternative(PSP_FW_TYPE_PSP_SYS_DRV), v3::sys_drv_aux),
                (PspAlternative(PSP_FW_TYPE_PSP_SOS), v3::sos_aux),
            ],
        ),
        _ => Ok(()),
    }
}

fn old_applications(parts: &mut Parts<'_>) -> Result<(), Error> {
    use ta_firmware_header_v1_0 as v1;
    // A file has one or the other, at the start, whatever its offset says.
    for (fw_type, member) in [(TA_FW_TYPE_PSP_XGMI, v1::xgmi), (TA_FW_TYPE_PSP_HDCP, v1::hdcp)] {
        let size = place(parts, member)?.1;
        parts.add(TrustedApplication(fw_type), parts.file.payload_offset(), size)?;
    }
    add_all(
        parts,
        &[
            (TrustedApplication(TA_FW_TYPE_PSP_RAS), v1::ras),
            (TrustedApplication(TA_FW_TYPE_PSP_DTM), v1::dtm),
            (TrustedApplication(TA_FW_TYPE_PSP_SECUREDISPLAY), v1::securedisplay),
        ],
    )
}
