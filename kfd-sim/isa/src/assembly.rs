//! Instructions as text, in LLVM's syntax.
//!
//! Accesses and plain arithmetic get their operands, but no cache policy, selector or output
//! modifier. Any other instruction shows its words instead.

use std::fmt;

use crate::instruction::{
    Action, Instruction, LanePart, Memory, Op, Place, Scalar, ScalarMemory, Space, VectorOp,
};
use crate::registers::{FIRST_AGPR, FIRST_SGPR, Span, sgpr};
use crate::semantics::kernel::{Form, Kind};

/// Such as `v3`, `s[4:5]` or `vcc_lo`.
pub(crate) struct Registers(pub(crate) Span);

impl fmt::Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Span { first, count } = self.0;
        let (file, number) = match first.checked_sub(FIRST_SGPR).map(|it| it as u8) {
            None if first < FIRST_AGPR => ("v", first),
            None => ("a", first - FIRST_AGPR),
            Some(number @ ..sgpr::VCC) => ("s", number.into()),
            Some(number @ sgpr::TTMP..sgpr::M0) => ("ttmp", (number - sgpr::TTMP).into()),
            Some(sgpr::M0) => return f.write_str("m0"),
            Some(sgpr::SCC) => return f.write_str("src_scc"),
            Some(128..) => return f.write_str("null"),
            Some(number) => {
                let half = if count > 1 { "" } else { ["_lo", "_hi"][usize::from(number % 2)] };
                return write!(f, "{}{half}", if number < sgpr::TTMP { "vcc" } else { "exec" });
            }
        };
        match count {
            1 => write!(f, "{file}{number}"),
            _ => write!(f, "{file}[{number}:{}]", number + count - 1),
        }
    }
}

fn vector(first: u16, count: u16) -> String {
    Registers(Span::vector(first, count)).to_string()
}

fn scalars(first: u8, count: u16) -> String {
    Registers(Span::scalar(first, count)).to_string()
}

fn scalar(scalar: Scalar) -> String {
    let signed = if scalar.wide { scalar.constant as i64 } else { (scalar.constant as i32).into() };
    match signed {
        _ if scalar.register != sgpr::ZERO => scalars(scalar.register, 1 + u16::from(scalar.wide)),
        -16..=64 => signed.to_string(),
        _ => format!("{:#x}", scalar.constant),
    }
}

fn memory(name: &str, memory: &Memory) -> String {
    let dwords = memory.data_dwords();
    let is_lds = memory.space == Space::Lds;
    let (mut results, mut data) = (Vec::new(), Vec::new());
    for action in [Some(memory.action), memory.second.map(|it| it.1)].into_iter().flatten() {
        match action {
            Action::Load { to, .. } => results.push(to),
            Action::Store { from, .. } => data.push(vector(from, dwords)),
            Action::Atomic { update, data: first, second, to } => {
                results.extend(to);
                let pair = u8::from(update.takes_second && !is_lds);
                data.push(vector(first, dwords << pair));
                data.extend((update.takes_second && is_lds).then(|| vector(second, dwords)));
            }
            _ => {}
        }
    }
    if name.contains("cmpst_") {
        data.reverse();
    }
    let result = results.first().map(|&first| vector(first, dwords * results.len() as u16));
    let address = match memory.lanes {
        LanePart::Offset(register) => Some(vector(register, 1)),
        LanePart::Pointer(register) => Some(vector(register, 2)),
        LanePart::None | LanePart::Consecutive => None,
    };
    let or_off = |operand: Option<String>| operand.unwrap_or_else(|| "off".into());
    let base = (memory.base.register != sgpr::ZERO).then(|| scalar(memory.base));
    let mut suffix = String::new();
    let operands: Vec<_> = match memory.space {
        Space::Lds | Space::Flat => result.into_iter().chain(address).chain(data).collect(),
        Space::Global | Space::Scratch => {
            result.into_iter().chain([or_off(address)]).chain(data).chain([or_off(base)]).collect()
        }
        Space::Buffer { descriptor, index } => {
            suffix += if index.is_some() { " idxen" } else { "" };
            suffix += if address.is_some() { " offen" } else { "" };
            let indexed = index.map(|index| vector(index, 1 + u16::from(address.is_some())));
            let rest = [or_off(indexed.or(address)), scalars(descriptor, 4), scalar(memory.base)];
            data.pop().or(result).into_iter().chain(rest).collect()
        }
    };
    let unit = i32::from(memory.bytes)
        * if name.contains("st64") || name.contains("stride64") { 64 } else { 1 };
    let offsets = match memory.second {
        Some((second, _)) => [("offset0", memory.offset / unit), ("offset1", second / unit)],
        None => [("offset", memory.offset), ("", 0)],
    };
    for (name, offset) in offsets.into_iter().filter(|(_, offset)| *offset != 0) {
        suffix += &format!(" {name}:{offset}");
    }
    operands.join(", ") + &suffix
}

fn scalar_memory(memory: &ScalarMemory) -> String {
    let data = scalars(memory.data, memory.bytes.div_ceil(4).into());
    let base = scalars(memory.base, 2 << u8::from(memory.buffer));
    let immediate =
        format!("{}{:#x}", if memory.offset < 0 { "-" } else { "" }, memory.offset.unsigned_abs());
    match (memory.register_offset, memory.offset) {
        (Scalar { register: sgpr::ZERO, .. }, _) => format!("{data}, {base}, {immediate}"),
        (register, 0) => format!("{data}, {base}, {}", scalar(register)),
        (register, _) => format!("{data}, {base}, {} offset:{immediate}", scalar(register)),
    }
}

fn lane_operation(op: &VectorOp, wave64: bool) -> Option<String> {
    let result = (op.kernel.result != Kind::Absent)
        .then(|| vector(op.destination, op.kernel.result.dwords()));
    let shows_flags = op.kernel.flag && op.flags_to != sgpr::EXEC;
    let flags = shows_flags.then(|| scalars(op.flags_to, 1 + u16::from(wave64)));
    let mut operands: Vec<_> = result.into_iter().chain(flags).collect();
    let written =
        if matches!(op.kernel.form, Form::Accumulate | Form::LanesBelow(_)) { 2 } else { 3 };
    for (source, kind) in op.operands().take(written) {
        let text = match source.place {
            Place::Vector(register) => vector(register, kind.dwords()),
            Place::Scalar(value) => scalar(value),
            _ => return None,
        };
        let (clear, flip) = source.modifiers.map_or((0, 0), |it| (it.clear, it.flip));
        let (sign, bar) = (if flip == 0 { "" } else { "-" }, if clear == 0 { "" } else { "|" });
        operands.push(format!("{sign}{bar}{text}{bar}"));
    }
    Some(operands.join(", "))
}

fn operands(at: &Instruction) -> Option<String> {
    match &at.op {
        Op::Memory(access) => Some(memory(at.name, access)),
        Op::ScalarMemory(access) => Some(scalar_memory(access)),
        Op::Vector(ops) if ops.len() == 1 => lane_operation(&ops[0], at.wave64),
        Op::Scalar(op) | Op::ScalarExec { op, .. } if !at.name.contains("k_") => {
            let result = (op.destination != sgpr::SINK)
                .then(|| scalars(op.destination, 1 + u16::from(op.wide)));
            // SOP1 has one source.
            let sources = if at.words[0] >> 23 == 0x17d { 1 } else { 2 };
            let sources = op.sources.into_iter().take(sources).map(scalar);
            Some(result.into_iter().chain(sources).collect::<Vec<_>>().join(", "))
        }
        _ => None,
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        let words: Vec<_> =
            self.words.iter().take(self.dwords.into()).map(|word| format!("{word:08x}")).collect();
        match operands(self) {
            Some(operands) => write!(f, " {operands}"),
            None if words.is_empty() => Ok(()),
            None => write!(f, " [{}]", words.join(" ")),
        }
    }
}
