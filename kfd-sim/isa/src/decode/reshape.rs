//! Loads and stores whose registers are no image of memory: formatted, transposing and block transfers.

use super::memory::{DataFields, Shape};
use super::{Decoded, Decoder, Gfx12, UNKNOWN};
use crate::instruction::{Action, Formatted, Reshape, Slice};

/// The bytes that a lane moves at a time, what it does with them, and how they are rearranged.
pub(super) type Reshaped = (u8, Action, Reshape);

impl Decoder {
    /// `rest` follows `load_` or `store_` in the mnemonic. `None` for an ordinary access.
    pub(super) fn reshaped(
        &mut self,
        verb: &str,
        rest: &str,
        data: &DataFields,
    ) -> Decoded<Option<Reshaped>> {
        let to_lds = data.to_lds || rest.contains("lds");
        let (bytes, reshape) = match rest {
            "block" => (4, Reshape::Block),
            "tr_b64" => (8, Reshape::Transposed { bits: 8, columns: 8, halved: self.wave64 }),
            "tr_b128" => (16, Reshape::Transposed { bits: 16, columns: 8, halved: self.wave64 }),
            _ if rest.contains("format") => (0, Reshape::Formatted(self.formatted(rest)?)),
            _ => match Shape::parse(rest)? {
                shape if shape.signed && to_lds => (shape.bytes, Reshape::SignExtended),
                _ => return Ok(None),
            },
        };
        let dwords = reshape.dwords(bytes);
        let action = match (verb, to_lds) {
            ("load", true) if dwords == 1 => Action::LoadToLds,
            ("load", false) => {
                let to = self.vector(data.loaded, dwords, data.in_agprs);
                let half = (rest.contains("d16") && rest.ends_with("_x"))
                    .then(|| Slice::half(rest.contains("hi")));
                Action::Load { to, signed: false, half }
            }
            ("store", false) => Action::Store {
                from: self.vector(data.stored, dwords, data.in_agprs),
                shift: Slice::half(rest.contains("hi")).shift,
            },
            _ => return Err(UNKNOWN),
        };
        Ok(Some((bytes, action, reshape)))
    }

    fn formatted(&self, rest: &str) -> Decoded<Formatted> {
        let own = if self.generation == Gfx12 { self.field(61, 55) } else { self.field(25, 19) };
        Ok(Formatted {
            components: rest.rsplit_once('_').ok_or(UNKNOWN)?.1.len() as u8,
            d16: rest.contains("d16"),
            format: self.name.starts_with("tbuffer").then_some(own as u8),
        })
    }
}
