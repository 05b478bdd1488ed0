//! PM4 packets: Mesa's GFX11 and GFX12 tables, held against the kernel's GFX9 and GFX10 macros.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::headers::{Header, agreed, number};
use super::mesa::Forms;
use super::model::{Dword, Field, Packet, Values};
use super::{Sources, render, scheduler};

/// Each packet, and our names for its dwords. One that starts with `+` gets a bitfield type.
const PACKETS: &[(&str, &str)] = &[
    ("NOP", ""),
    ("SET_SH_REG", "+control"),
    ("SET_UCONFIG_REG", "+control"),
    ("DISPATCH_DIRECT", "dim_x dim_y dim_z initiator"),
    ("ACQUIRE_MEM", "coher_cntl size_lo size_hi base_lo base_hi poll_interval gcr_cntl"),
    ("RELEASE_MEM", "event +control address_lo address_hi data_lo data_hi int_ctxid"),
    ("EVENT_WRITE", "+control address_lo address_hi"),
    ("WRITE_DATA", "+control address_lo address_hi"),
    ("COPY_DATA", "+control src_lo src_hi dst_lo dst_hi"),
    ("DMA_DATA", "+control src_lo src_hi dst_lo dst_hi +command"),
    ("WAIT_REG_MEM", "+control address_lo address_hi reference mask +poll"),
    (
        "WAIT_REG_MEM64",
        "control address_lo address_hi reference_lo reference_hi mask_lo mask_hi poll",
    ),
    ("ATOMIC_MEM", "+control address_lo address_hi src_lo src_hi cmp_lo cmp_hi loop_interval"),
    ("COND_EXEC", "address_lo address_hi +control +count"),
    ("COND_WRITE", "+control poll_lo poll_hi reference mask write_lo write_hi data"),
    ("INDIRECT_BUFFER", "address_lo address_hi +control"),
    ("INVALIDATE_TLBS", "+control"),
];

/// Where the kernel's macros differ from Mesa's tables. Any more, or fewer, stop the generator.
const KNOWN_DIFFERENCES: &[(&str, &str, &str)] = &[
    // Too narrow for the operations from 0x40, which the same GPUs have.
    ("soc15d.h", "ATOMIC_MEM", "atomic"),
    // GFX9 has no such dword.
    ("soc15d.h", "ACQUIRE_MEM", "gcr_cntl"),
    // The same header's older macros, and soc15d.h, agree with Mesa.
    ("nvd.h", "WRITE_DATA", "temporal"),
    ("nvd.h", "WRITE_DATA", "aid_id"),
    ("nvd.h", "EVENT_WRITE", "offload_enable"),
    // Upper halves of GFX12's register addresses, for which Mesa's widths are the narrower.
    ("nvd.h", "WRITE_DATA", "dst_mmreg_addr_hi"),
    ("nvd.h", "COPY_DATA", "src_reg_offset_hi"),
    ("nvd.h", "COPY_DATA", "dst_reg_offset_hi"),
];

const ENUM_HEADERS: &[&str] = &["vega10", "navi10", "soc21", "soc24"];

pub(super) fn generate(sources: &Sources) -> Result<String> {
    let (gfx11, gfx12) = (sources.pm4_table(11)?, sources.pm4_table(12)?);
    let kernel = [sources.header("amdgpu/soc15d.h")?, sources.header("amdgpu/nvd.h")?];
    let opcodes = sources.mesa_header("packets/pm4_it_opcodes_gfx11.h")?;
    let define = |name: &str| agreed(name, &kernel, |header| header.define(name));

    let header = Dword::new("Header", "The first dword of a type-3 packet.", gfx11.header()?)?;
    let mut opcode_names = opcodes.enumeration("IT_OpCodeType")?;
    opcode_names.iter_mut().for_each(|(_, name)| *name = name.trim_start_matches("IT_").into());
    for (name, body) in kernel.iter().rev().flat_map(|header| header.defines("PACKET3_")) {
        // Only an opcode is written as two hex digits.
        if let Ok(opcode) = number(body)
            && (body.len() == 4 && body.starts_with("0x"))
            && !opcode_names.iter().any(|(known, _)| *known == opcode)
        {
            opcode_names.push((opcode, name.into()));
        }
    }
    opcode_names.sort_by_key(|(opcode, _)| *opcode);
    let branch_dwords = 1 + gfx11.body("COND_INDIRECT_BUFFER")?.len() as u32;
    let policy = gfx11.values("WRITE_DATA", "cache_policy")?;
    let width_in = |packet, field| -> Result<u32> {
        let control = Dword::new(packet, "", gfx11.body(packet)?.swap_remove(0).swap_remove(0))?;
        Ok(control.field(field)?.width)
    };
    let policy_doc = "How an access uses the L2. GFX12 reads the same bits as a temporal hint.";
    let mut code = [
        "use kfd_abi::packet;\n".to_owned(),
        render::constant("TYPE_3", "The `kind` of every compute packet.", define("PACKET_TYPE3")?),
        render::names(
            "OPCODES",
            "AMD's names for opcodes: GFX11's, or else Linux's.",
            &opcode_names,
        ),
        render::dword(&header),
        render::values(&policy, policy_doc, width_in("WRITE_DATA", "cache_policy")?),
        render::values(
            &event_types(sources)?,
            "The events that every generation has under the same number.",
            width_in("EVENT_WRITE", "event_type")?,
        ),
    ]
    .concat();

    for &(name, members) in PACKETS {
        let (older, newer) = (gfx11.body(name)?, gfx12.body(name)?);
        // The GFX11 layouts also serve GFX9 and GFX10, so the kernel's macros for those must agree.
        for header in &kernel {
            let found = differing_fields(header, name, older.iter().chain(&newer))?;
            let known =
                KNOWN_DIFFERENCES.iter().filter(|known| (known.0, known.1) == (&header.name, name));
            let known: BTreeSet<_> = known.map(|known| known.2).collect();
            ensure!(
                found == known,
                "{name} in {} differs from Mesa's in {found:?}, not {known:?}",
                header.name
            );
        }
        let opcode = opcodes.member("IT_OpCodeType", &format!("IT_{name}"))?;
        let macro_name = format!("PACKET3_{name}");
        let having = if name == "WAIT_REG_MEM64" { &kernel[1..] } else { &kernel };
        let in_kernel = agreed(&macro_name, having, |header| header.define(&macro_name))?;
        ensure!(in_kernel == opcode, "{name} is {opcode:#x} in Mesa, {in_kernel:#x} in Linux");

        let mut packet = Packet { name: name.into(), ..Packet::default() };
        packet.constants.push(("OPCODE", "The header's opcode.", opcode));
        packet.members.push(("header".into(), "Header".into()));
        let members: Vec<_> = members.split_whitespace().collect();
        ensure!(
            members.len() == older.len() && older.len() == newer.len(),
            "{name} changed length"
        );
        for ((member, older), newer) in members.into_iter().zip(older).zip(newer) {
            match (name, member, member.strip_prefix('+')) {
                ("RELEASE_MEM", "event", _) => {
                    release_events(&mut packet, merge(older, newer)?, &kernel[0], sources)?;
                }
                ("WAIT_REG_MEM64", "control" | "poll", _) => {
                    let narrow = gfx11.body("WAIT_REG_MEM")?;
                    ensure!(narrow.contains(&older), "the two waits differ in {member}");
                    packet.push_plain(member, []);
                }
                (.., Some(member)) => {
                    let mut fields = merge(older, newer)?;
                    if (name, member) == ("DMA_DATA", "control") {
                        fields.push(cp_sync(&kernel)?);
                    }
                    packet.push_fields(member, fields)?;
                }
                _ => packet.push_plain(member, older.into_iter().flatten()),
            }
        }
        match name {
            "SET_SH_REG" | "SET_UCONFIG_REG" => {
                let start = define(&format!("{macro_name}_START"))?;
                packet.constants.push(("START", "The register at offset 0.", start));
                if name == "SET_SH_REG" {
                    let end = define(&format!("{macro_name}_END"))?;
                    packet.constants.push(("END", "The first register out of reach.", end));
                }
            }
            "ACQUIRE_MEM" => {
                let fields = sources.header("include/asic_reg/gc/gc_9_0_sh_mask.h")?;
                let doc = "What the caches of GFX9 write back and invalidate (`CP_COHER_CNTL`).";
                let fields = fields.register_fields("CP_COHER_CNTL")?;
                packet.dwords.push(Dword::new("CoherControl", doc, fields)?);
            }
            "INDIRECT_BUFFER" => {
                let doc = "The length at which this opcode means COND_INDIRECT_BUFFER.";
                packet.constants.push(("CONDITIONAL_DWORDS", doc, branch_dwords));
            }
            "DMA_DATA" => {
                let command =
                    sources.mesa("registers/pkt3.json")?.register_fields("CP_DMA_COMMAND")?;
                let count = Dword::new(name, "", command)?.field("byte_count")?.clone();
                let note = "As before GFX9, and as `soc15d.h` still has it for GFX9.";
                let count = Field { name: "byte_count_gfx9".into(), note, ..count };
                packet.loose_fields.push(("command".into(), count));
            }
            _ => {}
        }
        code += &render::packet(&packet, &["CachePolicy", "EventType"]);
    }
    code += &render::packet(&pred_exec(&kernel)?, &[]);
    Ok(code + &scheduler::generate(&sources.header("amdkfd/kfd_pm4_headers_ai.h")?, &kernel[1])?)
}

/// Mesa's tables have only the graphics engine's PRED_EXEC.
fn pred_exec(kernel: &[Header; 2]) -> Result<Packet> {
    let opcode = agreed("PACKET3_PRED_EXEC", kernel, |header| header.define("PACKET3_PRED_EXEC"))?;
    let mut packet = Packet { name: "PRED_EXEC".into(), ..Packet::default() };
    packet.constants.push(("OPCODE", "The header's opcode.", opcode));
    packet.members.push(("header".into(), "Header".into()));
    let fields = kernel[0].macro_fields("PACKET3_PRED_EXEC__")?;
    packet.push_fields("control", fields.into_values().collect())?;
    Ok(packet)
}

/// One list of fields for both tables, with the types that several packets share.
fn merge(older: Forms, newer: Forms) -> Result<Vec<Field>> {
    let (Ok([mut fields]), Ok([newer])) = (<[_; 1]>::try_from(older), <[_; 1]>::try_from(newer))
    else {
        bail!("a dword with several forms cannot be a bitfield");
    };
    for field in &mut fields {
        match newer.iter().find(|later| later.mask() == field.mask()) {
            Some(later) if later.name != field.name => field.gfx12 = Some(Box::new(later.clone())),
            Some(_) => {}
            None => field.note = "Not on GFX12.",
        }
        let shared = match field.name.as_str() {
            "function" => "Compare",
            "atomic" => "AtomicOp",
            "event_type" => "EventType",
            name if name.ends_with("cache_policy") => "CachePolicy",
            "wr_confirm" => {
                field.values = None;
                continue;
            }
            _ => continue,
        };
        field.values = Some(Values { type_name: shared.into(), names: Vec::new() });
    }
    for later in newer {
        if !fields.iter().any(|field| field.mask() == later.mask()) {
            fields.push(Field { note: "From GFX12.", ..later });
        }
    }
    Ok(fields)
}

/// RELEASE_MEM's second dword, whose cache bits are not the same on GFX9 as later.
fn release_events(
    packet: &mut Packet,
    mut fields: Vec<Field>,
    gfx9: &Header,
    sources: &Sources,
) -> Result<()> {
    fields.retain(|field| field.name != "gcr_cntl");
    let mut early = fields.clone();
    early.retain(|field| ["event_type", "event_index", "cache_policy"].contains(&&*field.name));
    early.iter_mut().for_each(|field| field.gfx12 = None);
    early.extend(gfx9.macro_fields("EOP_")?.into_values());
    fields.extend(sources.mesa("registers/pkt3.json")?.register_fields("RELEASE_MEM_OP_gfx11")?);
    packet.push_plain("event", []);
    packet.dwords.push(Dword::new("EventGfx9", "The `event` dword on GFX9.", early)?);
    packet.dwords.push(Dword::new("EventGfx10", "The `event` dword from GFX10.", fields)?);
    Ok(())
}

fn cp_sync(kernel: &[Header]) -> Result<Field> {
    let mask = agreed("CP_SYNC", kernel, |header| {
        let fields = header.macro_fields("PACKET3_DMA_DATA_")?;
        Ok(fields.get("cp_sync").context("DMA_DATA has no CP_SYNC")?.mask())
    })?;
    let note = "Later packets wait for the transfer. Mesa holds that compute queues always do.";
    Ok(Field { note, ..Field::from_mask("cp_sync", mask)? })
}

fn event_types(sources: &Sources) -> Result<Values> {
    let mut lists = ENUM_HEADERS
        .iter()
        .map(|chip| {
            sources.header(&format!("include/{chip}_enum.h"))?.enumeration("VGT_EVENT_TYPE")
        })
        .collect::<Result<Vec<_>>>()?;
    let mut names = lists.swap_remove(0);
    names.retain(|event| {
        !event.1.starts_with("Reserved") && lists.iter().all(|list| list.contains(event))
    });
    Ok(Values { type_name: "EventType".into(), names })
}

/// The fields of `packet` that the kernel's `header` puts elsewhere than Mesa does.
fn differing_fields<'a>(
    header: &Header,
    packet: &str,
    body: impl Iterator<Item = &'a Forms>,
) -> Result<BTreeSet<&'a str>> {
    let theirs = header.macro_fields(&format!("PACKET3_{packet}__"))?;
    let differs = |field: &&Field| {
        theirs.get(&field.name).is_some_and(|kernel| kernel.mask() != field.mask())
    };
    Ok(body.flatten().flatten().filter(differs).map(|field| field.name.as_str()).collect())
}
