//! What the user may have meant.

use kfd_regs::{Block, Register, RegisterMap, Target};

use super::names::{self, bare};
use super::pasted::Pasted;

const MAX_SUGGESTIONS: usize = 5;

/// Above any real name. A longer one is cut in messages, and gets no suggestions.
const MAX_NAME_CHARS: usize = 128;

/// The registers whose name holds `text`, in any case.
pub(super) fn containing(
    map: &RegisterMap,
    block: Option<Block>,
    text: &str,
) -> impl Iterator<Item = Register> + use<> {
    let (text, map) = (bare(text), *map);
    in_block(&map, block).filter(move |&register| {
        let spellings = [register.name().to_ascii_uppercase(), names::distinct(&map, register)];
        spellings.iter().any(|name| name.contains(&text))
    })
}

fn in_block(map: &RegisterMap, block: Option<Block>) -> impl Iterator<Item = Register> + use<> {
    map.iter().filter(move |register| block.is_none_or(|block| block == register.block()))
}

pub(super) fn unknown_name(map: &RegisterMap, pasted: &Pasted) -> String {
    let name = &pasted.name;
    let shown: String = name.chars().take(MAX_NAME_CHARS).collect();
    let within = pasted.block.map_or(String::new(), |block| format!(" in {block}"));
    let mut message = format!("{} has no register {shown:?}{within}", map.target());
    if shown != *name {
        return message;
    }

    let has_it = |target: &&Target| {
        RegisterMap::new(**target).is_ok_and(|map| names::find(&map, pasted.block, name).is_some())
    };
    let others: Vec<_> =
        Target::PROCESSORS.iter().filter(has_it).map(|target| target.name()).collect();
    if !others.is_empty() {
        message += &format!("; it exists on {}", others.join(", "));
    }
    // Where the name is real, one that differs by a letter or two is another register.
    let near = near_names(map, pasted, if others.is_empty() { 2 } else { 0 });
    if !near.is_empty() {
        message += &format!("; did you mean {}?", near.join(", "));
    } else if others.is_empty() {
        message += "; `kfd reg list TEXT` searches the names";
    }
    message
}

/// What is at Mesa's address, then names that hold the wanted one or are few edits from it.
fn near_names(map: &RegisterMap, pasted: &Pasted, max_edits: usize) -> Vec<String> {
    let wanted = bare(&pasted.name);
    let (hub, core) = names::split_hub(&wanted);
    let near = in_block(map, pasted.block.or(hub)).filter_map(|register| {
        let name = register.name();
        let is_there =
            pasted.byte_address.is_some() && pasted.byte_address == register.byte_address();
        let edits = [&wanted, core]
            .into_iter()
            .filter(|it| name.len().abs_diff(it.len()) <= max_edits)
            .map(|it| strsim::osa_distance(name, it))
            .find(|&edits| edits <= max_edits);
        let extra = || name.contains(core).then(|| name.len() - core.len());
        Some((is_there.then_some(0).or(edits).or_else(extra)?, names::distinct(map, register)))
    });
    let mut near: Vec<_> = near.collect();
    near.sort_unstable();
    near.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect()
}

/// The blocks that a search by address could not look in.
pub(super) fn unplaced(map: &RegisterMap, only: Option<Block>) -> Option<String> {
    let wanted = map.blocks().filter(|&block| only.is_none_or(|only| only == block));
    let blocks: Vec<_> =
        wanted.filter(|&it| map.block_bases(it).is_empty()).map(Block::name).collect();
    (!blocks.is_empty()).then(|| {
        format!(
            "only the chip's discovery table has the bases of {}; --bases BLOCK=BASE,… adds a block",
            blocks.join(", ")
        )
    })
}

/// Two common slips in working out an address, where they would explain this one.
pub(super) fn miscalculated_address(map: &RegisterMap, byte_address: u64) -> Vec<String> {
    let as_dwords = map.at(byte_address).map(|register| {
        format!(
            "{byte_address:#X} is the dword address of {register}; --dword takes such addresses"
        )
    });
    let unscaled_base = map.iter().filter_map(|register| {
        let base = u64::from(*map.block_bases(register.block()).get(register.segment()?)?);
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
