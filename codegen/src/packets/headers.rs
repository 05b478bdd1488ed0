//! Numbers from the kernel's C headers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::model::Field;

/// A C header, searched as text: bindgen drops the function-like macros that describe packets.
pub(super) struct Header {
    pub(super) name: String,
    pub(super) text: String,
}

pub(super) fn number(text: &str) -> Result<u32> {
    let digits = text.trim_end_matches(['L', 'l', 'U', 'u']);
    match digits.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => digits.parse(),
    }
    .with_context(|| format!("{text:?} is not a 32-bit number"))
}

impl Header {
    /// Each `#define` whose name starts with `prefix`: the rest of the name, and the body.
    pub(super) fn defines<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.text.lines().filter_map(move |line| {
            let line = line.strip_prefix('#')?.trim_start().strip_prefix("define")?.trim_start();
            let line = line.strip_prefix(prefix)?;
            let (name, body) = line.split_at(line.find(char::is_whitespace)?);
            Some((name, body.split("/*").next()?.trim()))
        })
    }

    /// The number that `name` is defined as.
    pub(super) fn define(&self, name: &str) -> Result<u32> {
        let found = self.defines(name).find(|(rest, _)| rest.is_empty());
        number(found.with_context(|| format!("{} does not define {name}", self.name))?.1)
    }

    /// The members of `enum name`, by value.
    pub(super) fn enumeration(&self, name: &str) -> Result<Vec<(u32, String)>> {
        let (_, rest) = (self.text.split_once(&format!("enum {name} {{")))
            .with_context(|| format!("{} has no enum {name}", self.name))?;
        let body = rest.split('}').next().unwrap_or_default();
        let members = Regex::new(r"(\w+)\s*=\s*(\w+)")?;
        members.captures_iter(body).map(|m| Ok((number(&m[2])?, m[1].to_owned()))).collect()
    }

    /// The value of one member of an enum.
    pub(super) fn member(&self, enumeration: &str, member: &str) -> Result<u32> {
        let found = self.enumeration(enumeration)?.into_iter().find(|(_, name)| name == member);
        Ok(found.with_context(|| format!("{} has no {member}", self.name))?.0)
    }

    /// The fields of a register in a `gc_*_sh_mask.h`.
    pub(super) fn register_fields(&self, register: &str) -> Result<Vec<Field>> {
        let prefix = format!("{register}__");
        let masks = self
            .defines(&prefix)
            .filter_map(|(name, mask)| Some((name.strip_suffix("_MASK")?, mask)));
        let masks = masks.filter(|(name, _)| *name != "RESERVED");
        masks.map(|(name, mask)| Field::from_mask(name, number(mask)?)).collect()
    }

    /// The fields that macros of the forms `(1 << 12)` and `(((x) & 0x3) << 11)` describe. Those
    /// with a shift and no mask are left out.
    pub(super) fn macro_fields(&self, prefix: &str) -> Result<BTreeMap<String, Field>> {
        let form = Regex::new(r"^\(+(?:1|.*& (0x[0-9A-Fa-f]+)\)) << (\d+)\)$")?;
        let mut fields = BTreeMap::new();
        for (name, body) in self.defines(prefix) {
            if let Some(parts) = form.captures(body) {
                let mask = parts.get(1).map_or(Ok(1), |mask| number(mask.as_str()))?;
                let field =
                    Field::from_mask(name.trim_end_matches("(x)"), mask << number(&parts[2])?)?;
                fields.insert(field.name.clone(), field);
            }
        }
        Ok(fields)
    }
}

/// The value on which all `headers` agree.
pub(super) fn agreed<'a>(
    what: &str,
    headers: impl IntoIterator<Item = &'a Header>,
    value_in: impl Fn(&Header) -> Result<u32>,
) -> Result<u32> {
    let mut first = None;
    for header in headers {
        let value = value_in(header)?;
        let (expected, source) = *first.get_or_insert((value, &header.name));
        ensure!(
            value == expected,
            "{what} is {expected:#x} in {source}, but {value:#x} in {}",
            header.name
        );
    }
    Ok(first.with_context(|| format!("no header has {what}"))?.0)
}
