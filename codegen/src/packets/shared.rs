//! The types that PM4 and SDMA packets have in common.

use anyhow::{Context, Result, ensure};

use super::model::{Dword, Values};
use super::{Sources, render};

/// Our names for Mesa's comparisons.
const COMPARISONS: &[(&str, &str)] = &[
    ("ALWAYS_PASS", "ALWAYS"),
    ("LESS_THAN_REF_VALUE", "LESS"),
    ("LESS_THAN_EQUAL_TO_THE_REF_VALUE", "LESS_OR_EQUAL"),
    ("EQUAL_TO_THE_REFERENCE_VALUE", "EQUAL"),
    ("NOT_EQUAL_REFERENCE_VALUE", "NOT_EQUAL"),
    ("GREATER_THAN_OR_EQUAL_REFERENCE_VALUE", "GREATER_OR_EQUAL"),
    ("GREATER_THAN_REFERENCE_VALUE", "GREATER"),
];

pub(super) fn generate(sources: &Sources) -> Result<String> {
    let gfx12 = sources.pm4_table(12)?;
    let control =
        |packet| Dword::new(packet, "", gfx12.body(packet)?.swap_remove(0).swap_remove(0));

    let mut compare = gfx12.values("WAIT_REG_MEM", "function")?;
    compare.type_name = "Compare".into();
    for (_, name) in &mut compare.names {
        let ours = COMPARISONS.iter().find(|(theirs, _)| theirs == name);
        *name = ours.with_context(|| format!("the comparison {name} is new"))?.1.into();
    }

    // Only the operations that GFX9 has too, under the same number.
    let gfx9 = sources.header("include/vega10_enum.h")?.enumeration("TC_OP")?;
    let names =
        gfx12.values("ATOMIC_MEM", "atomic")?.names.into_iter().filter_map(|(value, name)| {
            let name = name.strip_prefix("GL2_OP_ATOMIC_")?;
            gfx9.contains(&(value, format!("TC_OP_ATOMIC_{name}")))
                .then(|| (value, name.to_owned()))
        });
    let atomic = Values { type_name: "AtomicOp".into(), names: names.collect() };

    let doc = "What the caches of GFX10 and later write back and invalidate (`GCR_CNTL`).";
    let gcr = sources.mesa("registers/pkt3.json")?.register_fields("GCR_CNTL")?;
    let gcr = Dword::new("GcrControl", doc, gcr)?;
    let sdma = sources.header("amdgpu/navi10_sdma_pkt_open.h")?.macro_fields("SDMA_GCR_")?;
    for field in &gcr.fields {
        ensure!(sdma.get(&field.name) == Some(field), "SDMA's GCR differs in {}", field.name);
    }

    let compare_doc = "How a polled value must relate to a reference, both unsigned.";
    let atomic_doc = "An atomic operation. The `RTN` forms hand the old value to the engine.";
    Ok([
        "use crate::packet;\n".to_owned(),
        render::values(&compare, compare_doc, control("WAIT_REG_MEM")?.field("function")?.width),
        render::values(&atomic, atomic_doc, control("ATOMIC_MEM")?.field("atomic")?.width),
        render::dword(&gcr),
    ]
    .concat())
}
