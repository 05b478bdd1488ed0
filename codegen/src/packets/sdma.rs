//! SDMA packets. The newest header has every field; the older ones must agree with it.

use anyhow::{Context, Result, ensure};

use super::headers::{Header, agreed, number};
use super::model::{Field, Packet, Values};
use super::{Sources, render};

/// Each header, and the note for a field that first appears in it.
const HEADERS: [(&str, &str); 3] = [
    ("amdgpu/vega10_sdma_pkt_open.h", ""),
    ("amdgpu/navi10_sdma_pkt_open.h", "From SDMA 5."),
    ("amdgpu/sdma_v6_0_0_pkt_open.h", "From SDMA 6."),
];

/// Each packet, its op and sub-op, and our names for its dwords. One that starts with `+` gets a
/// bitfield type.
const PACKETS: &[(&str, &str, Option<&str>, &str)] = &[
    ("NOP", "NOP", None, "header"),
    (
        "COPY_LINEAR",
        "COPY",
        Some("COPY_LINEAR"),
        "+header count +parameter src_lo src_hi dst_lo dst_hi",
    ),
    (
        "COPY_LINEAR_SUBWIN",
        "COPY",
        Some("COPY_LINEAR_SUB_WIND"),
        "+header src_lo src_hi src_xy src_z_pitch src_slice dst_lo dst_hi dst_xy dst_z_pitch dst_slice rect_xy rect_z",
    ),
    ("WRITE_UNTILED", "WRITE", Some("WRITE_LINEAR"), "+header dst_lo dst_hi +parameter"),
    ("CONSTANT_FILL", "CONST_FILL", None, "+header dst_lo dst_hi data count"),
    ("FENCE", "FENCE", None, "+header address_lo address_hi data"),
    ("TRAP", "TRAP", None, "header context"),
    ("POLL_REGMEM", "POLL_REGMEM", None, "+header address_lo address_hi reference mask +poll"),
    (
        "ATOMIC",
        "ATOMIC",
        None,
        "+header address_lo address_hi src_lo src_hi cmp_lo cmp_hi loop_interval",
    ),
    (
        "TIMESTAMP_GET_GLOBAL",
        "TIMESTAMP",
        Some("TIMESTAMP_GET_GLOBAL"),
        "+header address_lo address_hi",
    ),
    ("GCR_REQ", "GCR_REQ", None, "header +payload1 +payload2 +payload3 +payload4"),
    ("INDIRECT", "INDIRECT", None, "+header address_lo address_hi +size csa_lo csa_hi"),
    ("COND_EXE", "COND_EXE", None, "+header address_lo address_hi reference +count"),
    ("SRBM_WRITE", "SRBM_WRITE", None, "+header address data"),
    (
        "WRITE_INCR",
        "PTEPDE",
        Some("PTEPDE_GEN"),
        "+header dst_lo dst_hi mask_lo mask_hi first_lo first_hi increment_lo increment_hi count",
    ),
    (
        "VM_INVALIDATION",
        "POLL_REGMEM",
        Some("VM_INVALIDATION"),
        "+header request range_lo +range_hi",
    ),
];

/// The fields of `packet`, each with the index of its dword. Empty if the header lacks the packet.
pub(super) fn packet_fields(header: &Header, packet: &str) -> Result<Vec<(u32, Field)>> {
    let title = format!("Definitions for SDMA_PKT_{packet} packet");
    let Some((_, rest)) = header.text.split_once(&title) else { return Ok(Vec::new()) };
    let text = rest.split("Definitions for").next().unwrap_or_default().to_owned();
    let section = Header { name: header.name.clone(), text };
    let mut fields = Vec::new();
    for (name, offset) in section.defines("") {
        let Some(stem) = name.strip_suffix("_offset") else { continue };
        let field = stem.trim_start_matches(|c: char| !c.is_ascii_lowercase());
        let mask =
            section.define(&format!("{stem}_mask"))? << section.define(&format!("{stem}_shift"))?;
        fields.push((number(offset)?, Field::from_mask(field, mask)?));
    }
    Ok(fields)
}

pub(super) fn headers(sources: &Sources) -> Result<Vec<Header>> {
    HEADERS.iter().map(|(path, _)| sources.header(path)).collect()
}

pub(super) fn generate(sources: &Sources) -> Result<String> {
    let headers = headers(sources)?;
    let newest = &headers[HEADERS.len() - 1];
    let ops = newest.defines("SDMA_OP_").filter(|(name, _)| !name.starts_with("AQL"));
    let ops =
        ops.map(|(name, op)| Ok((number(op)?, name.to_owned()))).collect::<Result<Vec<_>>>()?;
    let uncached = sources.header("include/navi10_enum.h")?.member("MTYPE", "MTYPE_UC")?;

    let mut code = "use kfd_abi::packet;\n".to_owned();
    code += &render::names("OPS", "AMD's names for ops.", &ops);
    code += &render::constant("MTYPE_UC", "The `mtype` of uncached memory.", uncached);
    let common = packet_fields(newest, "TRAP")?.into_iter().filter(|(dword, _)| *dword == 0);
    let common = common.map(|(_, field)| field).collect();
    let doc = "What the first dword of every packet has. Each packet's own type leaves these out.";
    code += &render::dword(&super::model::Dword::new("Opcode", doc, common)?);

    for &(name, op, sub_op, members) in PACKETS {
        let versions = headers.iter().map(|header| packet_fields(header, name));
        let versions = versions.collect::<Result<Vec<_>>>()?;
        let having = || headers.iter().zip(&versions).filter(|(_, fields)| !fields.is_empty());
        let define = |name: String| {
            agreed(&name, having().map(|(header, _)| header), |header| header.define(&name))
        };

        let mut packet = Packet { name: name.into(), ..Packet::default() };
        packet.constants.push(("OP", "The header's op.", define(format!("SDMA_OP_{op}"))?));
        let sub_op = sub_op.map_or(Ok(0), |sub_op| define(format!("SDMA_SUBOP_{sub_op}")))?;
        packet.constants.push(("SUB_OP", "The header's sub-op.", sub_op));
        let mut fields = merge(&versions).with_context(|| format!("in SDMA's {name}"))?;
        for (index, member) in (0..).zip(members.split_whitespace()) {
            let own = fields.extract_if(.., |(dword, _)| *dword == index).map(|(_, field)| field);
            match member.strip_prefix('+') {
                Some(member) => packet.push_fields(member, own.collect())?,
                None => packet.push_plain(member, own),
            }
        }
        ensure!(fields.iter().all(|(_, field)| field.name == "data0"), "SDMA's {name} has grown");
        code += &render::packet(&packet, &[]);
    }
    Ok(code)
}

/// The newest version's fields, and those that used to be narrower under a second name.
fn merge(versions: &[Vec<(u32, Field)>]) -> Result<Vec<(u32, Field)>> {
    let (newest, older) = versions.split_last().context("no header")?;
    let mut merged = Vec::new();
    for (dword, field) in older.iter().flatten() {
        let kept = newest
            .iter()
            .find(|(at, new)| (at, &new.name, new.shift) == (dword, &field.name, field.shift));
        if kept.with_context(|| format!("{} has moved", field.name))?.1.width != field.width {
            let name = format!("{}_before_v6", field.name);
            let narrow = (*dword, Field { name, note: "Before SDMA 6.", ..field.clone() });
            if !merged.contains(&narrow) {
                merged.push(narrow);
            }
        }
    }
    for (dword, field) in
        newest.iter().filter(|(_, field)| !["op", "sub_op", "reserved"].contains(&&*field.name))
    {
        let first =
            versions.iter().position(|fields| fields.iter().any(|(_, old)| old.name == field.name));
        let shared = match field.name.as_str() {
            "func" => Some("Compare"),
            "atomic_op" => Some("AtomicOp"),
            _ => None,
        };
        let values = shared.map(|name| Values { type_name: name.into(), names: Vec::new() });
        merged
            .push((*dword, Field { values, note: HEADERS[first.unwrap_or(0)].1, ..field.clone() }));
    }
    Ok(merged)
}
