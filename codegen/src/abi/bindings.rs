//! Turns bindgen's output into plain data, and that into Rust with no `unsafe`: integers of fixed
//! width, 64-bit numbers for pointers, and accessors for unions.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::{Context, Result, bail};
use quote::ToTokens;
use regex::Regex;
use syn::{Item, Type};

/// What a header declares, in its order.
#[derive(Default)]
pub(super) struct Bindings {
    pub(super) constants: Vec<(String, u64)>,
    pub(super) records: Vec<Record>,
}

pub(super) struct Record {
    pub(super) name: String,
    is_union: bool,
    /// As libclang lays it out.
    size: usize,
    align: usize,
    pub(super) fields: Vec<Field>,
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) ty: String,
    /// `None` for padding and anonymous unions, which C cannot name.
    offset: Option<usize>,
}

/// What an anonymous union is called in the struct that holds it.
const UNION_FIELD: &str = "payload";

impl Bindings {
    pub(super) fn read(bindgen_output: &str) -> Result<Self> {
        let items = syn::parse_file(bindgen_output)?.items;
        let layout = layout_figures(bindgen_output)?;
        let mut types = Types::default();
        for item in &items {
            match item {
                Item::Type(alias) => types.add_alias(&alias.ident, (*alias.ty).clone()),
                Item::Struct(item) => types.name_anonymous(&item.ident, item.fields.iter()),
                Item::Union(item) => types.name_anonymous(&item.ident, item.fields.named.iter()),
                _ => {}
            }
        }

        let mut bindings = Self::default();
        for item in &items {
            let (ident, fields, is_union): (_, Vec<_>, _) = match item {
                Item::Const(constant) if constant.ident != "_" => {
                    let value = constant
                        .expr
                        .to_token_stream()
                        .to_string()
                        .replace(' ', "")
                        .replace("u8", "");
                    // bindgen takes a flag in the top bit, of 32 or of 64, for a sign.
                    let value = value
                        .parse()
                        .or_else(|_| value.parse().map(|v: i32| u64::from(v as u32)))
                        .or_else(|_| value.parse().map(|v: i64| v as u64));
                    let name = constant.ident.to_string();
                    let value = value.with_context(|| format!("{name} is not an integer"))?;
                    bindings.constants.push((name, value));
                    continue;
                }
                Item::Struct(item) if item.generics.params.is_empty() => {
                    (&item.ident, item.fields.iter().collect(), false)
                }
                Item::Union(item) => (&item.ident, item.fields.named.iter().collect(), true),
                _ => continue,
            };
            let figure = |what: &str| {
                let key = format!("{what} of {ident}");
                layout.get(&key).copied().with_context(|| format!("bindgen gave no {key}"))
            };
            let fields = fields.into_iter().map(|field| {
                let name = field.ident.to_token_stream().to_string();
                let offset = layout.get(&format!("Offset of field: {ident}::{name}")).copied();
                Ok(Field { name: field_name(&name), ty: types.spell(&field.ty)?, offset })
            });
            bindings.records.push(Record {
                name: types.record_name(&ident.to_string()),
                is_union,
                size: figure("Size")?,
                align: figure("Alignment")?,
                fields: fields.collect::<Result<_>>()?,
            });
        }
        Ok(bindings)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let constants = self.constants.iter().map(|(name, _)| name.as_str());
        constants.chain(self.records.iter().map(|record| record.name.as_str()))
    }

    /// Gives a record the name by which its users know it.
    pub(super) fn rename(&mut self, old: &str, new: &str) {
        for record in &mut self.records {
            let types = record.fields.iter_mut().map(|field| &mut field.ty);
            for name in types.chain([&mut record.name]).filter(|name| *name == old) {
                new.clone_into(name);
            }
        }
    }

    /// A whole module. `type_of` gives each constant's type from its name.
    pub(super) fn to_module(&self, doc: &str, type_of: fn(&str) -> &'static str) -> Result<String> {
        let mut out = format!("//! {doc}\n\n#![allow(missing_docs, nonstandard_style)]\n\n");
        if !self.records.is_empty() {
            out += "use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};\n\n";
        }
        for (name, value) in &self.constants {
            let is_bits = *value > 0xff || name.contains("FLAG") || name.contains("MASK");
            let value = if is_bits { format!("{value:#x}") } else { value.to_string() };
            writeln!(out, "pub const {name}: {} = {value};", type_of(name))?;
        }
        for record in &self.records {
            self.write_record(&mut out, record)?;
        }
        Ok(out)
    }

    fn write_record(&self, out: &mut String, record: &Record) -> Result<()> {
        let Record { name, size, align, .. } = record;
        let over_aligned = if *align > 8 { format!(", align({align})") } else { String::new() };
        writeln!(
            out,
            "\n#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
            #[repr(C{over_aligned})]"
        )?;
        let fields =
            || record.fields.iter().filter(|field| !record.is_union || field.offset.is_some());
        if record.is_union {
            writeln!(out, "pub struct {name}([u{}; {}]);", align * 8, size / align)?;
            write_accessors(out, name, "self.0", fields())?;
        } else {
            writeln!(out, "pub struct {name} {{")?;
            for Field { name, ty, .. } in fields() {
                writeln!(out, "pub {name}: {ty},")?;
            }
            *out += "}\n";
        }
        if let Some(field) = fields().find(|field| field.name == UNION_FIELD) {
            let union = self.records.iter().find(|record| record.name == field.ty);
            let members = &union.with_context(|| format!("{} is not declared", field.ty))?.fields;
            let members = members.iter().filter(|member| member.offset.is_some());
            write_accessors(out, name, &format!("self.{UNION_FIELD}"), members)?;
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
            "#[inline] pub fn {name}(&self) -> {ty} {{ crate::layout::read_member(&{place}) }}
            #[inline] pub fn set_{name}(&mut self, value: {ty}) {{ crate::layout::write_member(&mut {place}, &value); }}"
        )?;
    }
    *out += "}\n";
    Ok(())
}

/// The numbers in bindgen's layout assertions, by their messages.
fn layout_figures(bindgen_output: &str) -> Result<HashMap<String, usize>> {
    let assertion = Regex::new(r#"\[\s*"([^"]+)"\s*\][^;]*?-\s*(\d+)usize"#)?;
    let found = assertion.captures_iter(bindgen_output);
    found.map(|found| Ok((found[1].to_owned(), found[2].parse()?))).collect()
}

fn field_name(bindgen_name: &str) -> String {
    if bindgen_name.starts_with("__bindgen_anon_") {
        UNION_FIELD.to_owned()
    } else {
        bindgen_name.replace("__bindgen_padding_", "implicit_pad")
    }
}

#[derive(Default)]
struct Types {
    aliases: HashMap<String, Type>,
    /// The record and field that hold each anonymous type. bindgen numbers these, so its names
    /// would change whenever a header gains one.
    holders: HashMap<String, (String, String)>,
}

impl Types {
    fn add_alias(&mut self, name: &syn::Ident, ty: Type) {
        self.aliases.insert(name.to_string(), ty);
    }

    fn name_anonymous<'a>(
        &mut self,
        holder: &syn::Ident,
        fields: impl Iterator<Item = &'a syn::Field>,
    ) {
        for field in fields {
            let ty = field.ty.to_token_stream().to_string();
            if ty.contains("__bindgen_ty_") {
                let name = field_name(&field.ident.to_token_stream().to_string());
                self.holders.insert(ty, (holder.to_string(), name));
            }
        }
    }

    fn record_name(&self, name: &str) -> String {
        match self.holders.get(name) {
            Some((holder, field)) => format!("{}_{field}", self.record_name(holder)),
            None => name.to_owned(),
        }
    }

    fn spell(&self, ty: &Type) -> Result<String> {
        let last = match ty {
            Type::Ptr(_) => return Ok("u64".to_owned()),
            Type::Array(array) => {
                let len = array.len.to_token_stream().to_string().replace("usize", "");
                return Ok(format!("[{}; {len}]", self.spell(&array.elem)?));
            }
            Type::Path(path) => path.path.segments.last().context("a type has no name")?,
            _ => bail!("cannot translate the type {}", ty.to_token_stream()),
        };
        // The only generic types are flexible arrays and padding.
        if let syn::PathArguments::AngleBracketed(generic) = &last.arguments {
            let element = self.spell(&syn::parse2(generic.args[0].to_token_stream())?)?;
            let len =
                generic.args.get(1).map_or("0".to_owned(), |len| len.to_token_stream().to_string());
            return Ok(format!("[{element}; {}]", len.replace("usize", "")));
        }
        let name = last.ident.to_string();
        Ok(match name.as_str() {
            "c_uchar" | "c_char" => "u8",
            "c_ushort" => "u16",
            "c_uint" => "u32",
            "c_ulong" | "c_ulonglong" | "usize" => "u64",
            "c_schar" => "i8",
            "c_short" => "i16",
            "c_int" => "i32",
            "c_long" | "c_longlong" => "i64",
            _ => match self.aliases.get(&name) {
                Some(aliased) => return self.spell(aliased),
                None => return Ok(self.record_name(&name)),
            },
        }
        .to_owned())
    }
}
