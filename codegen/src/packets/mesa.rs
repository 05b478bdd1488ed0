//! AMD's PM4 tables and the register descriptions in Mesa.

use anyhow::{Context, Result};
use serde_json::Value;

use super::headers::number;
use super::model::{Field, Values, camel_case};

/// One of Mesa's JSON files.
pub(super) struct Table(pub(super) Value);

/// The alternative layouts of one dword.
pub(super) type Forms = Vec<Vec<Field>>;

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn integer(value: &Value) -> Result<u32> {
    Ok(value.as_u64().with_context(|| format!("{value} is not a number"))?.try_into()?)
}

fn constant_name(name: &str) -> String {
    let name = name.to_ascii_uppercase();
    match name.split_once("_BITS") {
        Some((count, rest)) if number(count).is_ok() => format!("BITS_{count}{rest}"),
        _ => name,
    }
}

fn named_values(field: &str, enumeration: &Value) -> Result<Option<Values>> {
    let mut names = entries(enumeration)
        .filter(|(name, _)| !name.starts_with("reserved"))
        .map(|(name, entry)| Ok((integer(&entry["value"])?, constant_name(name))))
        .collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok((!names.is_empty()).then(|| Values { type_name: camel_case(field), names }))
}

fn fields(form: &Value, enums: &Value) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for (name, entry) in entries(form).filter(|(name, _)| !name.starts_with("reserved")) {
        let bits = entry["bits"].as_str().with_context(|| format!("{name} has no bits"))?;
        let (high, low) = bits.split_once(':').unwrap_or((bits, bits));
        let mut field = Field::new(name, number(low)?, number(high)? + 1 - number(low)?);
        field.values = named_values(name, &enums[name])?;
        fields.push(field);
    }
    // Where the same bits have two names, the longer one says more.
    fields.sort_by_key(|field| (field.shift, usize::MAX - field.name.len()));
    fields.dedup_by_key(|field| field.mask());
    Ok(fields)
}

impl Table {
    /// The fields of a type-3 header. The compute engine's own table leaves the low bits out.
    pub(super) fn header(&self) -> Result<Vec<Field>> {
        fields(&self.0["pm4_types"]["pfp"]["Type-3 Packets"]["word"]["1"]["a"], &Value::Null)
    }

    /// The fixed dwords of a compute packet, after its header.
    pub(super) fn body(&self, name: &str) -> Result<Vec<Forms>> {
        let packet =
            self.0["pm4_packets"]["mec"].get(name).with_context(|| format!("no {name}"))?;
        let mut body = Vec::new();
        for word in (2..).map_while(|ordinal| packet["word"].get(ordinal.to_string())) {
            let forms = entries(word).map(|(_, form)| fields(form, &packet["enum"]));
            let forms = forms.collect::<Result<Forms>>()?;
            if !forms.iter().flatten().any(|field| field.name.ends_with("[]")) {
                body.push(forms);
            }
        }
        Ok(body)
    }

    /// The named values of one field of a compute packet.
    pub(super) fn values(&self, packet: &str, field: &str) -> Result<Values> {
        named_values(field, &self.0["pm4_packets"]["mec"][packet]["enum"][field])?
            .with_context(|| format!("{packet} names no value of {field}"))
    }

    /// The fields of a register type.
    pub(super) fn register_fields(&self, name: &str) -> Result<Vec<Field>> {
        let fields = self.0["register_types"][name]["fields"].as_array();
        let field = |field: &Value| {
            let (low, high) = (integer(&field["bits"][0])?, integer(&field["bits"][1])?);
            Ok(Field::new(
                field["name"].as_str().context("a field has no name")?,
                low,
                high + 1 - low,
            ))
        };
        fields.with_context(|| format!("no register type {name}"))?.iter().map(field).collect()
    }

    /// One value of a register's enumeration.
    pub(super) fn member(&self, enumeration: &str, member: &str) -> Result<u32> {
        let mut members = self.0["enums"][enumeration]["entries"].as_array().into_iter().flatten();
        let found = members.find(|entry| entry["name"] == member);
        integer(&found.with_context(|| format!("{enumeration} has no {member}"))?["value"])
    }
}
