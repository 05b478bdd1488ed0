//! Registers whose name differs between targets.

use kfd_regs::{Block, Register, RegisterMap, without_prefix};

use super::pasted::Pasted;

/// From GFX10, the names that both hubs have start with one of these.
const HUBS: [(&str, Block); 2] = [("GC", Block::Gc), ("MM", Block::Mmhub)];

pub(super) fn find(map: &RegisterMap, block: Option<Block>, name: &str) -> Option<Register> {
    block.map_or_else(|| map.find(name), |block| map.find_in(block, name))
}

/// The register that is meant, and what the user should know about the choice.
pub(super) fn resolve(map: &RegisterMap, pasted: &Pasted) -> Option<(Register, Vec<String>)> {
    let (block, name, target) = (pasted.block, bare(&pasted.name), map.target());
    let hub = HUBS.iter().find(|hub| Some(hub.1) == block).map_or("", |hub| hub.0);
    let spellings = [
        name.clone(),
        // GFX12 has split the hubs' fault registers in two.
        format!("{name}_LO32"),
        name.strip_suffix("_STATUS_LO32").map_or(String::new(), |start| format!("{start}_STATUS")),
        // gfx942 has one header for all its copy engines.
        name.replacen("SDMA0_", "SDMA_", 1),
        if split_hub(&format!("{hub}{name}")).0.is_some() {
            format!("{hub}{name}")
        } else {
            String::new()
        },
    ];
    // The prefix keeps a name that starts with MM whole.
    let register = spellings.iter().find_map(|name| find(map, block, &format!("reg{name}")))?;

    let mut notes = Vec::new();
    if !register.name().eq_ignore_ascii_case(&name) {
        notes.push(format!(
            "{name}: {target} calls it {}, in {}",
            register.name(),
            register.block()
        ));
    } else if let Some(twin) = map.find_in(Block::Mmhub, &pasted.name)
        && block.is_none()
        && twin != register
    {
        let ask = Some(distinct(map, twin)).filter(|other| *other != name);
        let ask = ask.unwrap_or("--block mmhub".into());
        notes.push(format!(
            "{name} is {}'s; MMHUB has this name too; ask for {ask}",
            register.block()
        ));
    }
    if let (Some(given), Some(real)) = (pasted.byte_address, register.byte_address())
        && given != real
    {
        notes.push(format!("the name says {given:#X}, but {target} has {name} at byte {real:#X}"));
    }
    Some((register, notes))
}

/// A name that finds this register and not the other hub's, if there is one.
pub(super) fn distinct(map: &RegisterMap, register: Register) -> String {
    let of_hub = format!("MM{}", register.name());
    let is_shared =
        register.block() == Block::Mmhub && map.find_in(Block::Mmhub, &of_hub) == Some(register);
    if is_shared && split_hub(&of_hub).0.is_some() { of_hub } else { register.name().to_owned() }
}

/// The hub that a bare name speaks of, and the rest of the name.
pub(super) fn split_hub(name: &str) -> (Option<Block>, &str) {
    let split = HUBS.iter().find_map(|&(start, hub)| Some((Some(hub), name.strip_prefix(start)?)));
    split
        .filter(|(_, rest)| rest.starts_with("VM_") || rest.starts_with("MC_VM_"))
        .unwrap_or((None, name))
}

/// In upper case, and without a prefix that leaves something.
pub(super) fn bare(name: &str) -> String {
    Some(without_prefix(name)).filter(|rest| !rest.is_empty()).unwrap_or(name).to_ascii_uppercase()
}
