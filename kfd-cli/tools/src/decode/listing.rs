//! Prints packets, one field a line.

use std::io::{self, Write};
use std::ops::Range;

use kfd_abi::Target;
use kfd_abi::packet::{Decode, DecodeError, Decoded, Describe, Encode, Value};
use kfd_regs::RegisterMap;

use super::dump::Dump;
use super::walk::{self, Piece};

const INDENT: &str = "        ";
const DATA_PER_LINE: usize = 8;

/// What the GPU would not accept.
#[derive(Default)]
pub(super) struct Faults {
    pub(super) first: Option<String>,
    pub(super) count: usize,
}

pub(super) struct Listing<'o> {
    pub(super) out: &'o mut dyn Write,
    pub(super) target: Target,
    pub(super) registers: &'o RegisterMap,
    pub(super) faults: Faults,
}

impl Listing<'_> {
    /// Lists every dword of `dump`.
    pub(super) fn dump<'a, P: Decode<'a> + Describe + Encode>(
        &mut self,
        dump: &'a Dump,
        overwritten: Range<usize>,
    ) -> io::Result<()> {
        let mut pieces = walk::pieces::<P>(self.target, dump, overwritten).peekable();
        while let Some((index, piece)) = pieces.next() {
            let (offset, dwords) = (dump.offset(index), piece.dwords());
            let is_repeat = |(_, next): &(_, Piece<'a, P>)| {
                dwords.len() == 1 && matches!(next, Piece::Packet(next) if next.dwords == dwords)
            };
            let length =
                match (dwords.len(), std::iter::from_fn(|| pieces.next_if(is_repeat)).count()) {
                    (1, 0) => "1 dword".into(),
                    (1, more) => format!("1 dword, {} times", more + 1),
                    (dwords, _) => format!("{dwords} dwords"),
                };
            let name = match &piece {
                Piece::Packet(decoded) => decoded.packet.name(),
                Piece::Bad(_, DecodeError::Length { packet, .. }) => packet,
                Piece::Bad(..) => "not decoded",
                Piece::Overwritten(_) => "the end of an overwritten packet",
            };
            writeln!(self.out, "{offset:#06x}  {name} ({length})")?;
            let fault = match &piece {
                Piece::Packet(decoded) => {
                    self.fields(decoded)?;
                    decoded.packet.check(self.target).err().map(|error| error.to_string())
                }
                Piece::Bad(_, cause) => {
                    self.data("dwords", dwords).map(|()| Some(cause.to_string()))?
                }
                Piece::Overwritten(_) => self.data("dwords", dwords).map(|()| None)?,
            };
            if let Some(fault) = fault {
                writeln!(self.out, "{INDENT}BAD: {fault}")?;
                self.fault(|| {
                    format!("bad packet at dword {} (byte {offset:#x}): {fault}", offset / 4)
                });
            }
        }
        if let bytes @ 1.. = dump.spare_bytes {
            let end = dump.offset(dump.dwords.len());
            self.fault(|| {
                format!("the stream ends inside a dword, {bytes} bytes after byte {end:#x}")
            });
        }
        Ok(())
    }

    fn fault(&mut self, message: impl FnOnce() -> String) {
        self.faults.first.get_or_insert_with(message);
        self.faults.count += 1;
    }

    fn fields<'a, P: Decode<'a> + Describe>(&mut self, decoded: &Decoded<'a, P>) -> io::Result<()> {
        let (mut written, body) = (Ok(()), &decoded.dwords[1..]);
        decoded.describe(&mut |name, value| {
            if written.is_ok() && !(body.is_empty() && value == Value::Count(0)) {
                written = self.field(name, value);
            }
        });
        written?;
        // Drivers keep markers and data there.
        match body {
            _ if decoded.packet.name() != "NOP" => Ok(()),
            [first, rest @ ..] if rest.iter().all(|dword| dword == first) => {
                writeln!(self.out, "{INDENT}each = {first:#010x}")
            }
            _ => self.data("body", body),
        }
    }

    fn field(&mut self, name: &str, value: Value<'_>) -> io::Result<()> {
        let (out, map) = (&mut self.out, self.registers);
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
            Value::Data(dwords) => self.data(name, dwords),
            value => writeln!(out, "{INDENT}{name} = {value}"),
        }
    }

    fn data(&mut self, name: &str, dwords: &[u32]) -> io::Result<()> {
        dwords.chunks(DATA_PER_LINE).enumerate().try_for_each(|(line, dwords)| {
            write!(self.out, "{INDENT}{name}[{}] =", line * DATA_PER_LINE)?;
            dwords.iter().try_for_each(|dword| write!(self.out, " {dword:#010x}"))?;
            writeln!(self.out)
        })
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
