//! Registers as text and as JSON.

use kfd_regs::{Block, Field, Register, RegisterMap};
use serde_json::{Value, json};

pub(super) fn one_line(register: Register) -> String {
    let offset = register.offset();
    let place = match (register.dword_address(), register.segment()) {
        (Some(dword), _) => format!("dword {dword:<#8X} byte {:<#9X}", dword * 4),
        (_, Some(segment)) => format!("offset {offset:<#7X} segment {segment:<6}"),
        _ => format!("index {offset:<#8X} indirect      "),
    };
    match register.block() {
        Block::Gc => format!("{place} {register}"),
        block => format!("{place} {register} ({block})"),
    }
}

pub(super) fn in_full(map: &RegisterMap, register: Register, value: Option<u64>) -> String {
    let (block, offset) = (register.block(), register.offset());
    let mut lines =
        vec![format!("{register} on {}", map.target()), format!("  block          {block}")];
    if let Some(dword) = register.dword_address() {
        lines.push(format!("  dword address  {dword:#X}"));
        lines.push(format!("  byte address   {:#X}", dword * 4));
    }
    if let Some(segment) = register.segment() {
        let source = map.block_bases_source(block).unwrap_or("--bases");
        let base = match map.block_bases(block).get(segment) {
            Some(base) => format!("{base:#X}, from {source}"),
            None => format!(
                "in the chip's discovery table; give --bases {}=BASE,…",
                block.name().to_lowercase()
            ),
        };
        lines.push(format!("  offset         {offset:#06X} in segment {segment}"));
        lines.push(format!("  segment base   {base}"));
    } else {
        lines
            .push(format!("  index          {offset:#X} (indirect: it has no address of its own)"));
    }
    lines.push(format!("  header         {}", register.header()));
    lines.extend(value.map(|value| format!("  value          {value:#010X}")));
    lines.push(
        if register.fields().len() == 0 { "  the headers give no fields" } else { "  fields" }
            .into(),
    );

    let width = register.fields().map(|field| field.name().len()).max().unwrap_or(0);
    for field in register.fields() {
        let part = match value.map(|value| field.get(value)) {
            Some(part @ 0..10) => format!("  = {part}"),
            Some(part) => format!("  = {part:#X} ({part})"),
            None => String::new(),
        };
        let inferred = if field.width_is_inferred() { "  (width inferred)" } else { "" };
        lines.push(format!("    {:width$}  {:>5}{part}{inferred}", field.name(), bits(field)));
    }
    let unnamed = value.map(|value| register.unnamed_bits(value)).filter(|&bits| bits != 0);
    lines.extend(unnamed.map(|bits| format!("  in no field    {bits:#010X}")));
    lines.join("\n") + "\n"
}

pub(super) fn gap(map: &RegisterMap, dword: u64, below: &[Register], above: &[Register]) -> String {
    let mut text = format!(
        "no known register of {} is at byte {:#X} (dword {dword:#X}); the nearest are\n",
        map.target(),
        dword * 4
    );
    for (side, registers) in [("below", below), ("above", above)] {
        text.extend(
            registers.iter().map(|&register| format!("  {side}  {}\n", one_line(register))),
        );
    }
    text
}

pub(super) fn json(register: Register, value: Option<u64>) -> Value {
    let fields = register.fields().map(|field| {
        json!({
            "name": field.name(),
            "high_bit": field.high_bit(),
            "low_bit": field.low_bit(),
            "width_is_inferred": field.width_is_inferred(),
            "value": value.map(|value| field.get(value)),
        })
    });
    json!({
        "name": register.name(),
        "prefix": register.prefix(),
        "block": register.block().name(),
        "header": register.header(),
        "segment": register.segment(),
        "offset": register.offset(),
        "dword_address": register.dword_address(),
        "byte_address": register.byte_address(),
        "value": value,
        "fields": fields.collect::<Vec<_>>(),
    })
}

fn bits(field: Field) -> String {
    match field.width() {
        1 => field.low_bit().to_string(),
        _ => format!("{}:{}", field.high_bit(), field.low_bit()),
    }
}
