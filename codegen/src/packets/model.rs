//! Packets, dwords and fields as the parsers find them, whatever the source.

use anyhow::{Context, Result, ensure};

/// The named values of a field, which become a type.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Values {
    pub(super) type_name: String,
    /// Upper-case names, by value.
    pub(super) names: Vec<(u32, String)>,
}

/// A run of bits in a dword.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) shift: u32,
    pub(super) width: u32,
    pub(super) values: Option<Values>,
    /// What the same bits are on GFX12, where they have another name.
    pub(super) gfx12: Option<Box<Field>>,
    /// A sentence on which GPUs have the field.
    pub(super) note: &'static str,
}

impl Field {
    pub(super) fn new(name: &str, shift: u32, width: u32) -> Self {
        let name = match name.to_ascii_lowercase().as_str() {
            "type" => "kind".to_owned(),
            "priv" => "privileged".to_owned(),
            "loop" => "looped".to_owned(),
            other => other.to_owned(),
        };
        Self { name, shift, width, values: None, gfx12: None, note: "" }
    }

    pub(super) fn from_mask(name: &str, mask: u32) -> Result<Self> {
        ensure!(mask != 0, "{name} has an empty mask");
        let field = Self::new(name, mask.trailing_zeros(), mask.count_ones());
        ensure!(field.mask() == mask, "the mask {mask:#x} of {name} has a gap");
        Ok(field)
    }

    pub(super) fn mask(&self) -> u32 {
        u32::MAX >> (32 - self.width) << self.shift
    }
}

/// A dword that becomes a bitfield type.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Dword {
    pub(super) type_name: String,
    pub(super) doc: String,
    pub(super) fields: Vec<Field>,
}

impl Dword {
    pub(super) fn new(type_name: &str, doc: &str, mut fields: Vec<Field>) -> Result<Self> {
        ensure!(!fields.is_empty(), "no field was found for {type_name}");
        fields.sort_by_key(|field| field.shift);
        for pair in fields.windows(2) {
            let (low, high) = (&pair[0].name, &pair[1].name);
            ensure!(pair[0].mask() & pair[1].mask() == 0, "{type_name}: {low} overlaps {high}");
        }
        Ok(Self { type_name: type_name.to_owned(), doc: doc.to_owned(), fields })
    }

    pub(super) fn field(&self, name: &str) -> Result<&Field> {
        let found = self.fields.iter().find(|field| field.name == name);
        found.with_context(|| format!("{} has no field {name}", self.type_name))
    }
}

/// The fixed part of a packet, which becomes a module.
#[derive(Debug, Default)]
pub(super) struct Packet {
    /// AMD's name.
    pub(super) name: String,
    /// Opcodes and the like: name, meaning, value.
    pub(super) constants: Vec<(&'static str, &'static str, u32)>,
    /// Each dword's name and Rust type.
    pub(super) members: Vec<(String, String)>,
    pub(super) dwords: Vec<Dword>,
    /// Fields of dwords that stay plain numbers, with the name of the dword.
    pub(super) loose_fields: Vec<(String, Field)>,
}

impl Packet {
    /// Adds a dword that stays a `u32`: it holds one number, or has several forms.
    pub(super) fn push_plain(&mut self, member: &str, fields: impl IntoIterator<Item = Field>) {
        self.members.push((member.to_owned(), "u32".to_owned()));
        let narrow = fields.into_iter().filter(|field| field.width < 32);
        self.loose_fields.extend(narrow.map(|field| (member.to_owned(), field)));
    }

    /// Adds a dword with a type of its own.
    pub(super) fn push_fields(&mut self, member: &str, fields: Vec<Field>) -> Result<()> {
        let doc = format!("The `{member}` dword of {}.", self.name);
        let dword = Dword::new(&camel_case(member), &doc, fields)?;
        self.members.push((member.to_owned(), dword.type_name.clone()));
        self.dwords.push(dword);
        Ok(())
    }
}

pub(super) fn camel_case(name: &str) -> String {
    let words = name.split('_').filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_ascii_uppercase() + &word[1..].to_ascii_lowercase()).collect()
}
