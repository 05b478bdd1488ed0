//! Prints packets, one field a line.

use std::io::{self, Write};

use kfd_abi::Target;
use kfd_abi::packet::{Decode, Decoder, Describe, Encode, Fields, Value};
use kfd_regs::RegisterMap;

const INDENT: &str = "        ";
const DATA_PER_LINE: usize = 8;

/// Lists all that can be decoded. Returns the first packet that the GPU would not accept, and the
/// one at which decoding had to stop, as messages.
pub(super) fn write<'a, P: Decode<'a> + Describe + Encode>(
    out: &mut dyn Write,
    target: Target,
    registers: &RegisterMap,
    stream: &'a [u32],
) -> io::Result<Vec<String>> {
    let mut faults = Vec::new();
    let mut packets = Decoder::<P>::new(target, stream).peekable();
    while let Some(decoded) = packets.next() {
        let decoded = match decoded {
            Ok(decoded) => decoded,
            Err(error) => {
                faults.push(error.to_string());
                break;
            }
        };
        let (name, offset) = (decoded.packet.name(), decoded.offset);
        write!(out, "{:#06x}  {name}", offset * 4)?;
        if let [filler] = decoded.dwords {
            let same = |next: &Result<_, _>| matches!(next, Ok(kfd_abi::packet::Decoded { dwords, .. }) if *dwords == [*filler]);
            match std::iter::from_fn(|| packets.next_if(same)).count() {
                0 => writeln!(out, " (1 dword)")?,
                more => writeln!(out, " (1 dword, {} times)", more + 1)?,
            }
            continue;
        }
        writeln!(out, " ({} dwords)", decoded.dwords.len())?;

        let mut written = Ok(());
        decoded.packet.describe(&mut Fields::new(target, &mut |name, value| {
            if written.is_ok() {
                written = write_field(out, registers, name, value);
            }
        }));
        written?;
        if let Err(error) = decoded.packet.check(target) {
            writeln!(out, "{INDENT}BAD: {error}")?;
            if faults.is_empty() {
                faults.push(format!(
                    "bad packet at dword {offset} (byte {:#x}): {error}",
                    offset * 4
                ));
            }
        }
    }
    Ok(faults)
}

fn write_field(
    out: &mut dyn Write,
    map: &RegisterMap,
    name: &str,
    value: Value<'_>,
) -> io::Result<()> {
    match value {
        Value::Register(address) => {
            writeln!(out, "{INDENT}{name} = {}", register_name(map, address))
        }
        Value::Registers(first, values) => {
            (first..).zip(values).try_for_each(|(address, &value)| {
                write!(out, "{INDENT}{} = {value:#010x}", register_name(map, address))?;
                let fields = map
                    .at(address.into())
                    .take(1)
                    .flat_map(|register| register.decode(value.into()));
                for (field, value) in
                    fields.filter(|(field, value)| *value != 0 && field.width() < 32)
                {
                    write!(out, " {}={value}", field.name())?;
                }
                writeln!(out)
            })
        }
        Value::Data(dwords) => {
            dwords.chunks(DATA_PER_LINE).enumerate().try_for_each(|(line, dwords)| {
                write!(out, "{INDENT}{name}[{}] =", line * DATA_PER_LINE)?;
                dwords.iter().try_for_each(|dword| write!(out, " {dword:#010x}"))?;
                writeln!(out)
            })
        }
        value => writeln!(out, "{INDENT}{name} = {value}"),
    }
}

/// Every name at a dword address, and the address.
fn register_name(map: &RegisterMap, address: u32) -> String {
    let names: Vec<_> = map.at(address.into()).map(|register| register.name()).collect();
    if names.is_empty() {
        format!("register {address:#x}")
    } else {
        format!("{} ({address:#x})", names.join(" / "))
    }
}
