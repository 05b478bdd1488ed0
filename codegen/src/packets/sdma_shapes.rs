//! The names and lengths of the SDMA packets that have no type, so that a decoder can pass them.

use anyhow::{Context, Result};

use super::headers::Header;
use super::sdma::packet_fields;

/// Each packet, its op and its sub-op. No header gives the sub-op of REGISTER_RMW.
const PACKETS: &[(&str, &str, Option<&str>)] = &[
    // These two share their numbers with later ones, but for the flag `broadcast`.
    ("COPY_BROADCAST_LINEAR", "COPY", Some("COPY_LINEAR")),
    ("COPY_L2T_BROADCAST", "COPY", Some("COPY_TILED")),
    ("COPY_TILED", "COPY", Some("COPY_TILED")),
    ("COPY_STRUCT", "COPY", Some("COPY_SOA")),
    ("COPY_LINEAR_SUBWIN", "COPY", Some("COPY_LINEAR_SUB_WIND")),
    ("COPY_LINEAR_SUBWIN_LARGE", "COPY", Some("COPY_LINEAR_SUB_WIND_LARGE")),
    ("COPY_TILED_SUBWIN", "COPY", Some("COPY_TILED_SUB_WIND")),
    ("COPY_T2T", "COPY", Some("COPY_T2T_SUB_WIND")),
    ("COPY_DIRTY_PAGE", "COPY", Some("COPY_DIRTY_PAGE")),
    ("COPY_PHYSICAL_LINEAR", "COPY", Some("COPY_LINEAR_PHY")),
    ("COPY_LINEAR_BC", "COPY", Some("COPY_LINEAR_BC")),
    ("COPY_TILED_BC", "COPY", Some("COPY_TILED_BC")),
    ("COPY_LINEAR_SUBWIN_BC", "COPY", Some("COPY_LINEAR_SUB_WIND_BC")),
    ("COPY_TILED_SUBWIN_BC", "COPY", Some("COPY_TILED_SUB_WIND_BC")),
    ("COPY_T2T_BC", "COPY", Some("COPY_T2T_SUB_WIND_BC")),
    ("WRITE_TILED", "WRITE", Some("WRITE_TILED")),
    ("WRITE_TILED_BC", "WRITE", Some("WRITE_TILED_BC")),
    ("SEMAPHORE", "SEM", None),
    ("MEM_INCR", "SEM", Some("MEM_INCR")),
    ("POLL_REG_WRITE_MEM", "POLL_REGMEM", Some("POLL_REG_WRITE_MEM")),
    ("POLL_DBIT_WRITE_MEM", "POLL_REGMEM", Some("POLL_DBIT_WRITE_MEM")),
    ("POLL_MEM_VERIFY", "POLL_REGMEM", Some("POLL_MEM_VERIFY")),
    ("DATA_FILL_MULTI", "CONST_FILL", Some("DATA_FILL_MULTI")),
    ("PTEPDE_COPY", "PTEPDE", Some("PTEPDE_COPY")),
    ("PTEPDE_RMW", "PTEPDE", Some("PTEPDE_RMW")),
    ("PTEPDE_COPY_BACKWARDS", "PTEPDE", Some("PTEPDE_COPY_BACKWARDS")),
    ("TIMESTAMP_SET", "TIMESTAMP", Some("TIMESTAMP_SET")),
    ("TIMESTAMP_GET", "TIMESTAMP", Some("TIMESTAMP_GET")),
    ("PRE_EXE", "PRE_EXE", None),
    ("GPUVM_INV", "GPUVM_INV", None),
    ("DUMMY_TRAP", "DUMMY_TRAP", None),
];

/// One table for each of `headers`, which are those of SDMA 4, 5 and 6.
pub(super) fn generate(headers: &[Header]) -> Result<String> {
    let mut code = "use crate::shape::{Extent, Shape};\n".to_owned();
    for (version, header) in (4..).zip(headers) {
        let rows = PACKETS.iter().map(|&(name, op, sub_op)| row(header, name, op, sub_op));
        let rows = rows.collect::<Result<String>>()?;
        code += &format!("pub(crate) const SDMA_{version}: &[Shape] = &[{rows}];\n");
    }
    Ok(code)
}

/// Empty if this version lacks the packet.
fn row(header: &Header, name: &str, op: &str, sub_op: Option<&str>) -> Result<String> {
    let fields = packet_fields(header, name)?;
    let Some(mut dwords) = fields.iter().map(|(dword, _)| dword + 1).max() else {
        return Ok(String::new());
    };
    let find = |name: &str| fields.iter().find(|(_, field)| field.name == name);
    let counted = |by: &str, each: u32| {
        let (dword, field) = find(by).with_context(|| format!("{name} has no {by}"))?;
        let mask = field.mask();
        anyhow::Ok(format!("Counted {{ dword: {dword}, mask: {mask:#x}, each: {each} }}"))
    };
    let extent = if let Some((_, dcc)) = find("dcc") {
        let (start, _) = find("meta_addr_31_0").with_context(|| format!("{name} has changed"))?;
        let extra = std::mem::replace(&mut dwords, *start) - start;
        format!("Metadata {{ flag: {:#x}, extra: {extra} }}", dcc.mask())
    } else if find("data0").is_some() {
        counted("count", 1)?
    } else if find("addr_pair_num").is_some() {
        // Two addresses of two dwords.
        counted("addr_pair_num", 4)?
    } else {
        "Fixed".into()
    };
    let op = header.define(&format!("SDMA_OP_{op}"))?;
    let sub_op = sub_op.map_or(Ok(0), |sub_op| header.define(&format!("SDMA_SUBOP_{sub_op}")))?;
    let flag = find("broadcast").map_or(0, |(_, field)| field.mask());
    Ok(format!("Shape::new({name:?}, [{op}, {sub_op}], {flag:#x}, {dwords}, Extent::{extent}),\n"))
}
