//! What the user may have meant.

use kfd_regs::{Register, RegisterMap, Target};

const MAX_SUGGESTIONS: usize = 5;

/// Above any real name. A longer one is cut in messages, and gets no suggestions.
const MAX_NAME_CHARS: usize = 128;

/// The registers whose name holds `text`, in any case.
pub(super) fn containing(map: &RegisterMap, text: &str) -> impl Iterator<Item = Register> + use<> {
    let text = bare(text);
    map.iter().filter(move |register| register.name().to_ascii_uppercase().contains(&text))
}

pub(super) fn unknown_name(map: &RegisterMap, name: &str) -> String {
    let shown: String = name.chars().take(MAX_NAME_CHARS).collect();
    let miss = format!("{} has no register {shown:?}", map.target());
    if shown != name || bare(name).is_empty() {
        return miss;
    }

    let has_it =
        |target: &&Target| RegisterMap::new(**target).is_ok_and(|map| map.find(name).is_some());
    let others: Vec<_> =
        Target::PROCESSORS.iter().filter(has_it).map(|target| target.name()).collect();
    if !others.is_empty() {
        return format!("{miss}; it exists on {}", others.join(", "));
    }

    let wanted = bare(name);
    let near = map.iter().map(Register::name).filter_map(|name| {
        let is_close = name.len().abs_diff(wanted.len()) <= 2;
        let edits =
            is_close.then(|| strsim::osa_distance(name, &wanted)).filter(|&edits| edits <= 2);
        let extra = || name.contains(&wanted).then(|| name.len() - wanted.len());
        Some((edits.or_else(extra)?, name))
    });
    let mut near: Vec<_> = near.collect();
    near.sort_unstable();
    let near: Vec<_> = near.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect();
    if near.is_empty() {
        format!("{miss}; `kfd reg list TEXT` searches the names")
    } else {
        format!("{miss}; did you mean {}?", near.join(", "))
    }
}

/// Two common slips in working out an address, where they would explain this one.
pub(super) fn miscalculated_address(map: &RegisterMap, byte_address: u64) -> Vec<String> {
    let as_dwords = map.at(byte_address).map(|register| {
        format!(
            "{byte_address:#X} is the dword address of {register}; --dword takes such addresses"
        )
    });
    let unscaled_base = map.iter().filter_map(|register| {
        let base = u64::from(map.segment_bases()[register.segment()?]);
        let right = register.byte_address()?;
        (base + 4 * u64::from(register.offset()) == byte_address).then(|| {
            format!(
                "{byte_address:#X} is what {register} gives if its offset is scaled to bytes and its \
                 base is not; it is at byte {right:#X}"
            )
        })
    });
    as_dwords.chain(unscaled_base).collect()
}

/// In upper case, and without a prefix that leaves something.
fn bare(name: &str) -> String {
    let upper = name.to_ascii_uppercase();
    let stripped = ["MM", "REG", "IX"].iter().find_map(|prefix| upper.strip_prefix(prefix));
    stripped.filter(|rest| !rest.is_empty()).unwrap_or(&upper).to_owned()
}
