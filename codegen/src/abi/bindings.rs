//! Reads bindgen's output into plain data: integers of fixed width, 64-bit numbers for pointers,
//! and lasting names for anonymous types.

use std::collections::HashMap;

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
    pub(super) is_union: bool,
    /// As libclang lays it out.
    pub(super) size: usize,
    pub(super) align: usize,
    pub(super) fields: Vec<Field>,
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) ty: String,
    /// `None` for padding, which C cannot name.
    pub(super) offset: Option<usize>,
}

/// What an anonymous union is called in the struct that holds it. Later ones have a number too.
const UNION_FIELD: &str = "payload";

impl Field {
    pub(super) fn is_anonymous_union(&self) -> bool {
        self.name.trim_end_matches(|c: char| c.is_ascii_digit()) == UNION_FIELD
    }
}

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
                    bindings.constants.push((constant.ident.to_string(), value_of(constant)?));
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
        bindings.place_unions()?;
        Ok(bindings)
    }

    /// bindgen gives no offset for an anonymous union: it starts where the field before it ends.
    fn place_unions(&mut self) -> Result<()> {
        for at in 0..self.records.len() {
            for union in 0..self.records[at].fields.len() {
                let fields = &self.records[at].fields;
                if !fields[union].is_anonymous_union() {
                    continue;
                }
                let before = fields[..union].iter().map(|field| self.size_of(&field.ty));
                self.records[at].fields[union].offset = Some(before.sum::<Result<_>>()?);
            }
        }
        Ok(())
    }

    pub(super) fn record(&self, name: &str) -> Result<&Record> {
        let found = self.records.iter().find(|record| record.name == name);
        found.with_context(|| format!("{name} is not declared"))
    }

    /// The bytes in a field's type.
    pub(super) fn size_of(&self, ty: &str) -> Result<usize> {
        if let Some((element, len)) = ty.strip_prefix('[').and_then(|rest| rest.rsplit_once("; ")) {
            return Ok(self.size_of(element)? * len.trim_end_matches(']').parse::<usize>()?);
        }
        match ty.strip_prefix(['u', 'i']).and_then(|bits| bits.parse::<usize>().ok()) {
            Some(bits) => Ok(bits / 8),
            None => Ok(self.record(ty)?.size),
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let constants = self.constants.iter().map(|(name, _)| name.as_str());
        constants.chain(self.records.iter().map(|record| record.name.as_str()))
    }

    /// Gives a record the name by which its users know it.
    pub(super) fn rename(&mut self, old: &str, new: &str) {
        for record in &mut self.records {
            let types = record.fields.iter_mut().map(|field| &mut field.ty);
            for name in types.chain([&mut record.name]) {
                // The record itself, an array of it, or one of its anonymous types.
                if name.trim_start_matches('[').starts_with(old) {
                    *name = name.replacen(old, new, 1);
                }
            }
        }
    }
}

/// A constant's bits. bindgen takes a flag in the top bit for a sign: of 32 bits in an enumerator,
/// and of 64 in a macro, whose type it spells as a plain integer.
fn value_of(constant: &syn::ItemConst) -> Result<u64> {
    let text = constant.expr.to_token_stream().to_string().replace(' ', "");
    let value = text.trim_end_matches("u8").parse::<i128>();
    let value = value.with_context(|| format!("{} is not an integer", constant.ident))?;
    let is_macro = ["i32", "i64"].contains(&constant.ty.to_token_stream().to_string().as_str());
    Ok(if value < 0 && !is_macro { u64::from(value as u32) } else { value as u64 })
}

/// The numbers in bindgen's layout assertions, by their messages.
fn layout_figures(bindgen_output: &str) -> Result<HashMap<String, usize>> {
    let assertion = Regex::new(r#"\[\s*"([^"]+)"\s*\][^;]*?-\s*(\d+)usize"#)?;
    let found = assertion.captures_iter(bindgen_output);
    found.map(|found| Ok((found[1].to_owned(), found[2].parse()?))).collect()
}

fn field_name(bindgen_name: &str) -> String {
    match bindgen_name.strip_prefix("__bindgen_anon_") {
        Some("1") => UNION_FIELD.to_owned(),
        Some(number) => format!("{UNION_FIELD}{number}"),
        None => bindgen_name.replace("__bindgen_padding_", "implicit_pad"),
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
