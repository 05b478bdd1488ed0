//! The registers of a compute dispatch, and the buffer descriptor that scratch uses.

use anyhow::{Result, ensure};

use super::headers::{Header, agreed};
use super::model::{Dword, Field};
use super::{Sources, render};

/// The register headers of the supported GPUs, oldest first.
const VERSIONS: &[&str] =
    &["9_0", "9_4_2", "9_4_3", "10_1_0", "10_3_0", "11_0_0", "11_0_3", "11_5_0", "12_0_0"];

/// Registers that are at one address on every GPU, without their `COMPUTE_`.
const REGISTERS: &str = "DISPATCH_INITIATOR DIM_X DIM_Y DIM_Z START_X START_Y START_Z NUM_THREAD_X
    NUM_THREAD_Y NUM_THREAD_Z PIPELINESTAT_ENABLE PERFCOUNT_ENABLE PGM_LO PGM_HI DISPATCH_PKT_ADDR_LO
    DISPATCH_PKT_ADDR_HI DISPATCH_SCRATCH_BASE_LO DISPATCH_SCRATCH_BASE_HI PGM_RSRC1 PGM_RSRC2 VMID
    RESOURCE_LIMITS STATIC_THREAD_MGMT_SE0 STATIC_THREAD_MGMT_SE1 TMPRING_SIZE STATIC_THREAD_MGMT_SE2
    STATIC_THREAD_MGMT_SE3 RESTART_X RESTART_Y RESTART_Z THREAD_TRACE_ENABLE USER_DATA_0 USER_DATA_15";

/// Each bitfield type: its register, and the version whose layout it has.
const LAYOUTS: &[(&str, &str, &str)] = &[
    ("DispatchInitiator", "COMPUTE_DISPATCH_INITIATOR", "11_0_0"),
    ("NumThread", "COMPUTE_NUM_THREAD_X", "11_0_0"),
    ("PgmHi", "COMPUTE_PGM_HI", "11_0_0"),
    ("ScratchBaseHi", "COMPUTE_DISPATCH_SCRATCH_BASE_HI", "11_0_0"),
    ("PgmRsrc1", "COMPUTE_PGM_RSRC1", "11_0_0"),
    ("PgmRsrc2", "COMPUTE_PGM_RSRC2", "11_0_0"),
    ("PgmRsrc3Gfx90a", "COMPUTE_PGM_RSRC3", "9_4_3"),
    ("PgmRsrc3Gfx11", "COMPUTE_PGM_RSRC3", "11_0_0"),
    ("PgmRsrc3Gfx12", "COMPUTE_PGM_RSRC3", "12_0_0"),
    ("ResourceLimits", "COMPUTE_RESOURCE_LIMITS", "11_0_0"),
    ("TmpringSize", "COMPUTE_TMPRING_SIZE", "12_0_0"),
    ("BufferWord1", "SQ_BUF_RSRC_WORD1", "9_0"),
    ("BufferWord3Gfx9", "SQ_BUF_RSRC_WORD3", "9_0"),
];

/// Fields that keep their place in every version, but not their width.
const RESIZED: &[&str] = &["wavesize", "num_thread_full", "inst_pref_size"];

pub(super) fn generate(sources: &Sources) -> Result<String> {
    let read = |kind| -> Result<Vec<Header>> {
        let path = |version| format!("include/asic_reg/gc/gc_{version}_{kind}.h");
        VERSIONS.iter().map(|version| sources.header(&path(version))).collect()
    };
    let (offsets, masks) = (read("offset")?, read("sh_mask")?);
    let base = |chip| {
        sources.header(&format!("include/{chip}_ip_offset.h"))?.define("GC_BASE__INST0_SEG0")
    };
    // GFX11 and later read their bases from the chip. That they equal GFX10's follows from the
    // registers coming out at the same addresses.
    let (gfx9_base, later_base) = (base("vega10")?, base("navi10")?);
    let address = |name: &str, headers: &[Header]| {
        agreed(name, headers, |header| {
            let define = |name| {
                header
                    .define(&format!("reg{name}"))
                    .or_else(|_| header.define(&format!("mm{name}")))
            };
            ensure!(define(format!("{name}_BASE_IDX"))? == 0, "{name} left the first segment");
            let base = if header.name.starts_with("gc_9_") { gfx9_base } else { later_base };
            Ok(base + define(name.to_owned())?)
        })
    };

    let mut code = "use kfd_abi::packet;\n".to_owned();
    for name in REGISTERS.split_whitespace().map(|name| format!("COMPUTE_{name}")) {
        code += &render::constant(&name, "A dword address.", address(&name, &offsets)?);
    }
    let (gfx90a, gfx10) = offsets[1..].split_at(2);
    for (suffix, doc, headers) in
        [("GFX90A", "On gfx90a, gfx942 and gfx950.", gfx90a), ("GFX10", "From GFX10.", gfx10)]
    {
        let name = "COMPUTE_PGM_RSRC3";
        code += &render::constant(&format!("{name}_{suffix}"), doc, address(name, headers)?);
    }

    for &(type_name, register, version) in LAYOUTS {
        let doc = format!(
            "`{register}`, with the fields that GC {} gives it.",
            version.replace('_', ".")
        );
        let mut layout = Vec::new();
        let mut others = Vec::new();
        for header in &masks {
            let chosen = header.name == format!("gc_{version}_sh_mask.h");
            if chosen { &mut layout } else { &mut others }
                .extend(header.register_fields(register)?);
        }
        check_unmoved(register, &layout, &others)?;
        code += &render::dword(&Dword::new(type_name, &doc, layout)?);
    }
    Ok(code + &buffer_descriptor(sources, &masks[0])?)
}

/// One type serves every GPU, so a field must be in the same place wherever it exists.
fn check_unmoved(register: &str, layout: &[Field], others: &[Field]) -> Result<()> {
    for field in layout {
        for other in others.iter().filter(|other| other.name == field.name) {
            let same_width = other.width == field.width || RESIZED.contains(&&*field.name);
            ensure!(other.shift == field.shift && same_width, "{register}.{} moves", field.name);
        }
    }
    Ok(())
}

fn buffer_descriptor(sources: &Sources, gfx9_masks: &Header) -> Result<String> {
    let (gfx9, gfx10) =
        (sources.header("include/vega10_enum.h")?, sources.mesa("registers/gfx10-rsrc.json")?);
    let word1 = "SQ_BUF_RSRC_WORD1";
    check_unmoved(word1, &gfx9_masks.register_fields(word1)?, &gfx10.register_fields(word1)?)?;
    let word3 = gfx10.register_fields("SQ_BUF_RSRC_WORD3")?;
    let mut code =
        render::dword(&Dword::new("BufferWord3Gfx10", "`SQ_BUF_RSRC_WORD3` on GFX10.", word3)?);
    for name in ["SQ_SEL_X", "SQ_SEL_Y", "SQ_SEL_Z", "SQ_SEL_W"] {
        code +=
            &render::constant(name, "A buffer's `dst_sel`.", gfx9.member("SQ_SEL_XYZW01", name)?);
    }
    for (name, doc, enumeration) in [
        ("BUF_NUM_FORMAT_UINT", "A GFX9 buffer's `num_format`.", "BUF_NUM_FORMAT"),
        ("BUF_DATA_FORMAT_32", "A GFX9 buffer's `data_format`.", "BUF_DATA_FORMAT"),
    ] {
        code += &render::constant(name, doc, gfx9.member(enumeration, name)?);
    }
    for (name, doc, enumeration) in [
        ("GFX10_FORMAT_32_UINT", "A GFX10 buffer's `format`.", "GFX10_FORMAT"),
        ("OOB_SELECT_DISABLED", "A GFX10 buffer's `oob_select`.", "SQ_BUF_RSRC_WORD3__OOB_SELECT"),
    ] {
        code += &render::constant(name, doc, gfx10.member(enumeration, name)?);
    }
    Ok(code)
}
