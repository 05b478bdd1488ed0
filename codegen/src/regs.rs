//! The tables of `kfd-regs`.

mod chips;
mod header;
mod pack;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context as _, Result};

use crate::context::{Context, Input};
use crate::source::LINUX;
use chips::{Block, Chip};
use header::{PREFIXES, Register};
use pack::Pool;

const INCLUDE: &str = "drivers/gpu/drm/amd/include";

#[derive(Default)]
struct Tables {
    inputs: Vec<Input>,
    /// By block and header.
    headers: BTreeMap<(&'static str, String), Vec<Register>>,
    /// By name, each with its `cfg` attribute.
    pools: BTreeMap<String, (String, Pool)>,
    /// The code of each set, and how many segments it uses.
    sets: BTreeMap<String, (String, usize)>,
}

pub(crate) fn generate(cx: &mut Context) -> Result<()> {
    let mut tables = Tables::default();
    let (mut parts, mut constants, mut list) = (String::new(), String::new(), String::new());
    for chip in chips::all() {
        let first = &chip.targets[0];
        writeln!(parts, "static {first}: &[Part] = &[")?;
        for (block, headers) in &chip.blocks {
            parts += &tables.part(cx, &chip, block, headers)?;
        }
        parts += "];\n";
        for target in &chip.targets {
            let name = target.to_lowercase();
            writeln!(
                constants,
                "/// The registers of {name}.
                pub const {target}: Self = Self::of(Target::{target}, {first});"
            )?;
            write!(list, "RegisterMap::{target},")?;
        }
    }

    let segments = tables.sets.values().map(|set| set.1).max().unwrap_or(0);
    let first_words = tables.first_words_like_prefixes();
    let mut pools = String::new();
    for (name, (cfg, pool)) in tables.pools {
        let (file, (bytes, sizes)) = (name.to_lowercase() + ".bin", pool.into_file());
        cx.emit_bytes(&format!("regs/src/generated/{file}"), bytes)?;
        writeln!(
            pools,
            "{cfg} static {name}: Pool = Pool::new(include_bytes!({file:?}), {sizes:?});"
        )?;
    }
    let sets: String = tables.sets.into_values().map(|set| set.0).collect();
    let code = format!(
        "#![allow(clippy::single_range_in_vec_init)]

        use kfd_abi::Target;

        use crate::packed::{{Part, Pool, Set}};
        use crate::{{Block, RegisterMap}};

        pub(crate) const SEGMENTS: usize = {segments};

        /// Names start with these words, which only seem to start with a prefix.
        pub(crate) const FIRST_WORDS: &[&str] = &{first_words:?};

        impl RegisterMap {{ {constants} }}

        pub(crate) const MAPS: &[RegisterMap] = &[{list}];

        {pools}
        {sets}
        {parts}"
    );
    cx.emit_rust("regs/src/generated/tables.rs", &tables.inputs, &code)
}

impl Tables {
    /// Packs one block of a chip, unless another chip had the same, and gives its `Part`.
    fn part(
        &mut self,
        cx: &mut Context,
        chip: &Chip,
        block: &'static Block,
        headers: &[String],
    ) -> Result<String> {
        let cfg = block.feature.map_or(String::new(), |it| format!("#[cfg(feature = {it:?})]"));
        let (main, last) = (&headers[0], &headers[headers.len() - 1]);
        let version = last.split_once('_').context("a header has no version")?.1;
        let set = format!("{}_{version}_{}", block.name, chip.family).to_uppercase();
        if !self.sets.contains_key(&set) {
            for header in headers {
                self.read(cx, block, header)?;
            }
            let registers = |header: &String| &self.headers[&(block.name, header.clone())][..];
            let name = format!("{}_{}", block.feature.unwrap_or("gc"), chip.family).to_uppercase();
            let pool = self.pools.entry(name.clone()).or_insert((cfg.clone(), Pool::default()));
            let pack::Set { by_name, by_offset } =
                pool.1.add_set(registers(main), headers.get(1).map_or(&[], registers))?;
            let files = [main, last].map(|header| format!("{header}_offset.h"));
            let code = format!(
                "{cfg} static {set}: Set = Set {{ block: Block::{}, pool: &{name}, headers: {files:?},
                    by_name: {by_name:?}, by_offset: &{by_offset:?} }};\n",
                block.name
            );
            self.sets.insert(set.clone(), (code, by_offset.len()));
        }

        let Some(bases) = chip.bases(cx, block)? else {
            return Ok(format!("{cfg} Part::new(&{set}, &[], None),\n"));
        };
        let used = bases.values.iter().take(self.sets[&set].1);
        let used = used.map(|base| format!("{base:#x}")).collect::<Vec<_>>().join(", ");
        self.inputs.push(bases.input);
        Ok(format!("{cfg} Part::new(&{set}, &[{used}], Some({:?})),\n", bases.from))
    }

    fn read(&mut self, cx: &mut Context, block: &'static Block, name: &str) -> Result<()> {
        let key = (block.name, name.to_owned());
        if self.headers.contains_key(&key) {
            return Ok(());
        }
        let folder = name.split('_').next().unwrap_or(name).replace("osssys", "oss");
        let mut read =
            |part| cx.read(&LINUX, &format!("{INCLUDE}/asic_reg/{folder}/{name}_{part}.h"));
        let (offsets, masks) = (read("offset")?, read("sh_mask")?);
        let registers = header::parse(&offsets.text, &masks.text, |register| block.has(register));
        self.headers.insert(key, registers.with_context(|| format!("in {name}"))?);
        self.inputs.extend([offsets, masks]);
        Ok(())
    }

    fn first_words_like_prefixes(&self) -> Vec<String> {
        let names = self.headers.values().flatten().map(|register| &register.name);
        let words: BTreeSet<_> = names.filter_map(|name| name.split('_').next()).collect();
        let like_prefix =
            |word: &&str| PREFIXES.iter().any(|it| word.to_lowercase().starts_with(it));
        words.into_iter().filter(like_prefix).map(str::to_owned).collect()
    }
}
