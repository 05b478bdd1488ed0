//! Rust source for the model. No generated method panics or truncates.

use super::model::{Dword, Field, Packet, Values};

const ZEROCOPY: &str =
    "zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout";

/// Types that `kfd-abi` defines for both packet crates.
const SHARED_TYPES: &[&str] = &["AtomicOp", "Compare"];

pub(super) fn constant(name: &str, doc: &str, value: u32) -> String {
    format!("/// {doc}\npub const {name}: u32 = {value:#x};\n")
}

fn name_table<'a>(names: impl IntoIterator<Item = &'a (u32, String)>) -> String {
    let rows: Vec<_> =
        names.into_iter().map(|(value, name)| format!("({value}, {name:?})")).collect();
    format!("&[{}]", rows.join(", "))
}

/// A table from numbers to AMD's names.
pub(super) fn names(name: &str, doc: &str, names: &[(u32, String)]) -> String {
    format!("/// {doc}\npub const {name}: packet::Names = {};\n", name_table(names))
}

/// An open enumeration: a stream may hold values that have no name.
pub(super) fn values(Values { type_name, names }: &Values, doc: &str, width: u32) -> String {
    let constants: String = names
        .iter()
        .map(|(value, name)| {
            format!("/// Value {value}.\npub const {name}: Self = Self({value});\n")
        })
        .collect();
    let (table, max) = (name_table(names), u32::MAX >> (32 - width));
    format!(
        "/// {doc}
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct {type_name}(u32);
        impl {type_name} {{
            {constants}
            #[doc(hidden)] pub const NAMES: packet::Names = {table};
            /// The value with this number, named or not; `None` if it is too wide for the field.
            pub const fn new(value: u32) -> Option<Self> {{
                if value <= {max} {{ Some(Self(value)) }} else {{ None }}
            }}
            /// The number in the packet.
            pub const fn get(self) -> u32 {{ self.0 }}
            #[doc(hidden)] pub const fn from_bits(bits: u32) -> Self {{ Self(bits & {max}) }}
            #[doc(hidden)] pub const fn into_bits(self) -> u32 {{ self.0 }}
        }}
        impl core::fmt::Debug for {type_name} {{
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {{
                packet::Field::fmt_value(Self::NAMES, self.0, f)
            }}
        }}\n"
    )
}

fn type_path(values: &Values) -> String {
    let shared = SHARED_TYPES.contains(&values.type_name.as_str());
    format!("{}{}", if shared { "packet::" } else { "" }, values.type_name)
}

fn field_value(field: &Field, names: &str) -> String {
    let Field { name, shift, width, .. } = field;
    let value = format!("packet::Field::new({name:?}, {shift}, {width}, {names})");
    let Some(later) = &field.gfx12 else { return value };
    let names = name_table(later.values.iter().flat_map(|values| &values.names));
    format!("{value}.or_on_gfx12(&{})", field_value(later, &names))
}

fn field_doc(field: &Field) -> String {
    let bits = match field.width {
        1 => format!("bit {}", field.shift),
        width => format!("bits {}:{}", field.shift + width - 1, field.shift),
    };
    let renamed = field.gfx12.iter().map(|later| format!("GFX12 calls it `{}`.", later.name));
    let sentences =
        [format!("`{}`, {bits}.", field.name), field.note.to_owned(), renamed.collect()];
    sentences.into_iter().filter(|sentence| !sentence.is_empty()).collect::<Vec<_>>().join(" ")
}

/// A bitfield type. Numeric fields get a checked setter in place of the macro's, which panics.
pub(super) fn dword(Dword { type_name, doc, fields }: &Dword) -> String {
    let (mut members, mut items, mut table, mut next_bit) =
        (String::new(), String::new(), vec![], 0);
    let padding =
        |bits| if bits == 0 { String::new() } else { format!("#[bits({bits})] __: u32,\n") };
    for field in fields {
        let Field { name, width, .. } = field;
        let (doc, upper) = (field_doc(field), name.to_ascii_uppercase());
        let names = field.values.as_ref().map_or("&[]".into(), |v| type_path(v) + "::NAMES");
        let value = field_value(field, &names);
        members += &padding(field.shift - next_bit);
        next_bit = field.shift + width;
        members += &format!("/// {doc}\n");
        members += &match &field.values {
            Some(values) => format!("#[bits({width})] pub {name}: {},\n", type_path(values)),
            None if *width == 1 => format!("pub {name}: bool,\n"),
            None => format!("#[bits({width}, access = RO)] pub {name}: u32,\n"),
        };
        if field.values.is_some() || *width == 1 {
            table.push(value);
            continue;
        }
        table.push(format!("Self::{upper}"));
        items += &format!(
            "/// {doc}\npub const {upper}: packet::Field = {value};
            /// Sets `{name}`, if the value fits.
            #[inline]
            pub const fn with_{name}(self, value: u32) -> Result<Self, packet::EncodeError> {{
                match Self::{upper}.put(self.0, value as u64) {{
                    Ok(bits) => Ok(Self(bits)),
                    Err(error) => Err(error),
                }}
            }}\n"
        );
    }
    members += &padding(32 - next_bit);
    let setters = if items.is_empty() { items } else { format!("impl {type_name} {{ {items} }}") };
    format!(
        "/// {doc}
        #[bitfield_struct::bitfield(u32)]
        #[derive(PartialEq, Eq, Hash, {ZEROCOPY})]
        pub struct {type_name} {{\n{members} }}
        {setters}
        impl packet::Dword for {type_name} {{ const FIELDS: &[packet::Field] = &[{}]; }}
        #[cfg(feature = \"arbitrary\")]
        impl arbitrary::Arbitrary<'_> for {type_name} {{
            fn arbitrary(u: &mut arbitrary::Unstructured<'_>) -> arbitrary::Result<Self> {{
                kfd_abi::__private::fuzzing::dword(u)
            }}
        }}\n",
        table.join(", ")
    )
}

/// A packet's module. `outer_types` are defined beside the modules, and not again inside.
pub(super) fn packet(packet: &Packet, outer_types: &[&str]) -> String {
    let name = &packet.name;
    let mut items: String =
        packet.constants.iter().map(|(name, doc, value)| constant(name, doc, *value)).collect();
    for (member, field) in &packet.loose_fields {
        let (upper, value) = (field.name.to_ascii_uppercase(), field_value(field, "&[]"));
        let doc = field_doc(field);
        items +=
            &format!("/// In `{member}`: {doc}\npub const {upper}: packet::Field = {value};\n");
    }
    let mut defined = [SHARED_TYPES, outer_types].concat();
    for field in packet.dwords.iter().flat_map(|dword| &dword.fields) {
        if let Some(named) = &field.values
            && !defined.contains(&named.type_name.as_str())
        {
            defined.push(&named.type_name);
            items += &values(named, &format!("The values of `{}`.", field.name), field.width);
        }
    }
    items.extend(packet.dwords.iter().map(dword));
    let members = packet.members.iter().enumerate();
    let members: String = members
        .map(|(index, (name, kind))| format!("/// Dword {index}.\npub {name}: {kind},\n"))
        .collect();
    let body = format!(
        "{items}
        /// The fixed part of {name}.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, {ZEROCOPY})]
        #[repr(C)]
        pub struct Layout {{\n{members} }}"
    );
    let imports =
        if body.contains("packet::") || body.contains(": Header") { "use super::*;" } else { "" };
    format!("/// {name}.\npub mod {} {{ {imports}\n{body} }}\n", name.to_ascii_lowercase())
}
