//! Writes bindings as Rust with no `unsafe`: a union becomes an array with accessors.

use std::fmt::Write;

use anyhow::Result;

use super::bindings::{Bindings, Field, Record};

impl Bindings {
    /// A whole module. `type_of` gives each constant's type from its name.
    pub(super) fn to_module(&self, doc: &str, type_of: fn(&str) -> &'static str) -> Result<String> {
        let mut out = format!("//! {doc}\n\n#![allow(nonstandard_style)]\n\n");
        if !self.records.is_empty() {
            out += "use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};\n\n";
        }
        for (name, value) in &self.constants {
            let is_bits = *value > 0xff
                || (name.contains("FLAG") || name.contains("MASK")) && !name.ends_with("_SHIFT");
            let value = if is_bits { format!("{value:#x}") } else { value.to_string() };
            writeln!(out, "/// C's `{name}`.\npub const {name}: {} = {value};", type_of(name))?;
        }
        for record in &self.records {
            self.write_record(&mut out, record)?;
        }
        Ok(out)
    }

    fn write_record(&self, out: &mut String, record: &Record) -> Result<()> {
        let Record { name, size, align, .. } = record;
        let over_aligned = if *align > 8 { format!(", align({align})") } else { String::new() };
        let kind = if record.is_union { "union" } else { "struct" };
        writeln!(
            out,
            "\n/// A C {kind} of {size} bytes, aligned to {align}.
            #[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
            #[repr(C{over_aligned})]"
        )?;
        let fields =
            || record.fields.iter().filter(|field| !record.is_union || field.offset.is_some());
        if record.is_union {
            writeln!(out, "pub struct {name}([u{}; {}]);", align * 8, size / align)?;
            write_accessors(out, name, "self.0", fields())?;
        } else {
            writeln!(out, "pub struct {name} {{")?;
            for field @ Field { name, ty, offset } in fields() {
                match offset {
                    Some(at) if field.is_anonymous_union() => {
                        writeln!(out, "/// The anonymous union at byte {at}.")
                    }
                    Some(at) => writeln!(out, "/// C's `{name}`, at byte {at}."),
                    None => writeln!(out, "/// Padding, which C does not name."),
                }?;
                writeln!(out, "pub {name}: {ty},")?;
            }
            *out += "}\n";
        }
        for field in fields().filter(|field| field.is_anonymous_union()) {
            let members = &self.record(&field.ty)?.fields;
            let members = members.iter().filter(|member| member.offset.is_some());
            write_accessors(out, name, &format!("self.{}", field.name), members)?;
        }
        writeln!(
            out,
            "impl Default for {name} {{ #[inline] fn default() -> Self {{ Self::new_zeroed() }} }}
            layout!({name}, {size}, {{"
        )?;
        for field in fields().filter(|_| !record.is_union) {
            if let Some(offset) = field.offset {
                writeln!(out, "    {}: {offset},", field.name)?;
            }
        }
        *out += "});\n";
        Ok(())
    }
}

fn write_accessors<'a>(
    out: &mut String,
    owner: &str,
    place: &str,
    members: impl Iterator<Item = &'a Field>,
) -> Result<()> {
    writeln!(out, "impl {owner} {{")?;
    for Field { name, ty, .. } in members {
        writeln!(
            out,
            "/// Reads the union as its member `{name}`.
            #[inline] pub fn {name}(&self) -> {ty} {{ crate::layout::read_member(&{place}) }}
            /// Writes the union's member `{name}`.
            #[inline] pub fn set_{name}(&mut self, value: {ty}) {{ crate::layout::write_member(&mut {place}, &value); }}"
        )?;
    }
    *out += "}\n";
    Ok(())
}
