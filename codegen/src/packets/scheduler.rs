//! The PM4 packets with which a driver runs the hardware scheduler. Mesa has no table of them, so
//! they come from KFD's bitfield structs, held against amdgpu's macros.

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::headers::{Header, number};
use super::mesa::Forms;
use super::model::{Field, Packet, Values, camel_case};
use super::render;

/// Each packet, its struct, and our names for its dwords. One that starts with `+` gets a bitfield
/// type, of its last form.
const PACKETS: &[(&str, &str, &str)] = &[
    (
        "SET_RESOURCES",
        "set_resources",
        "+control queue_mask_lo queue_mask_hi gws_mask_lo gws_mask_hi +oac +gds",
    ),
    ("MAP_QUEUES", "map_queues", "+control +doorbell mqd_lo mqd_hi wptr_lo wptr_hi"),
    ("UNMAP_QUEUES", "unmap_queues", "+control +queue second third fourth"),
    ("QUERY_STATUS", "query_status", "+control +queue address_lo address_hi data_lo data_hi"),
    ("RUN_LIST", "runlist", "address_lo address_hi +control"),
];

/// The fields of MAP_QUEUES that only amdgpu has. Its macros give no widths, so each is taken to
/// reach up to the next field.
const SLOT_FIELDS: [&str; 5] = ["vmid", "queue", "pipe", "me", "alloc_format"];

/// `structs` is `kfd_pm4_headers_ai.h`, and `macros` is `nvd.h`.
pub(super) fn generate(structs: &Header, macros: &Header) -> Result<String> {
    let mut code = String::new();
    for &(name, struct_name, members) in PACKETS {
        let mut packet = Packet { name: name.into(), ..Packet::default() };
        let opcode = macros.define(&format!("PACKET3_{name}"))?;
        packet.constants.push(("OPCODE", "The header's opcode.", opcode));
        packet.members.push(("header".into(), "Header".into()));

        let (shifts, members) = (shifts(macros, name)?, members.split_whitespace());
        let body = dwords(structs, &format!("pm4_mes_{struct_name}"))?.split_off(1);
        ensure!(members.clone().count() == body.len(), "{name} changed length");
        for field in body.iter().flatten().flatten() {
            let theirs = shifts.iter().find(|(name, _)| *name == field.name);
            ensure!(theirs.is_none_or(|it| it.1 == field.shift), "{name}: {} moved", field.name);
        }
        for (member, mut forms) in members.zip(body) {
            let Some(member) = member.strip_prefix('+') else {
                packet.push_plain(member, forms.into_iter().flatten());
                continue;
            };
            let mut fields = forms.pop().with_context(|| format!("{member} has no fields"))?;
            if (name, member) == ("MAP_QUEUES", "control") {
                add_slot_fields(&mut fields, &shifts)?;
            }
            packet.push_fields(member, fields)?;
            packet.loose_fields.extend(forms.into_iter().flatten().map(|it| (member.into(), it)));
        }
        code += &render::packet(&packet, &[]);
    }
    Ok(code)
}

/// The field and the shift of each macro such as `PACKET3_MAP_QUEUES_VMID(x) ((x) << 8)`.
fn shifts(macros: &Header, packet: &str) -> Result<Vec<(String, u32)>> {
    let prefix = format!("PACKET3_{packet}_");
    let shifts = macros.defines(&prefix).filter_map(|(name, body)| {
        let shift = body.strip_prefix("((x) << ")?.strip_suffix(')')?;
        Some((name.strip_suffix("(x)")?.to_ascii_lowercase(), shift))
    });
    shifts.map(|(name, shift)| Ok((name, number(shift)?))).collect()
}

fn add_slot_fields(fields: &mut Vec<Field>, shifts: &[(String, u32)]) -> Result<()> {
    for name in SLOT_FIELDS.into_iter().rev() {
        let (_, shift) = shifts.iter().find(|it| it.0 == name).context("MAP_QUEUES has changed")?;
        let end = fields.iter().map(|field| field.shift).filter(|next| next > shift).min();
        let field = Field::new(name, *shift, end.unwrap_or(32) - shift);
        fields.push(Field { note: "For a kernel interface queue.", ..field });
    }
    Ok(())
}

/// The forms of each dword of a struct whose members are `uint32_t`, or unions of bitfields.
fn dwords(header: &Header, name: &str) -> Result<Vec<Forms>> {
    let text = Regex::new(r"(?s)/\*.*?\*/")?.replace_all(&header.text, "");
    let (_, rest) = (text.split_once(&format!("struct {name} {{")))
        .with_context(|| format!("{} has no struct {name}", header.name))?;
    let (mut members, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, mark) in rest.match_indices(['{', '}', ';']) {
        match (mark, depth) {
            ("{", _) => depth += 1,
            ("}", 0) => break,
            ("}", _) => depth -= 1,
            (_, 0) => members.push(&rest[std::mem::replace(&mut start, at + 1)..at]),
            _ => {}
        }
    }
    let form = Regex::new(r"struct\s*\{([^}]*)\}")?;
    let forms = |member| form.captures_iter(member).map(|it| bitfields(header, &it[1])).collect();
    members.into_iter().map(forms).collect()
}

fn bitfields(header: &Header, text: &str) -> Result<Vec<Field>> {
    let (mut fields, mut shift) = (Vec::new(), 0);
    for parts in Regex::new(r"(?:enum\s+(\w+)|u?int32_t)\s+(\w+)\s*:\s*(\d+)")?.captures_iter(text)
    {
        let mut field = Field::new(&parts[2], shift, number(&parts[3])?);
        shift += field.width;
        if let Some(enumeration) = parts.get(1) {
            let mut names = header.enumeration(enumeration.as_str())?;
            for (_, name) in &mut names {
                let short = name.rsplit("__").next().unwrap_or(name).trim_end_matches("_vi");
                // The header has this slip in one of its lists.
                *name = short.replace("sdmal", "sdma1").to_ascii_uppercase();
            }
            names.retain(|(_, name)| name != "RESERVED");
            field.values = Some(Values { type_name: camel_case(&field.name), names });
        }
        if !field.name.starts_with("reserved") {
            fields.push(field);
        }
    }
    ensure!(shift == 32, "a dword in {} has {shift} bits: {text}", header.name);
    Ok(fields)
}
