//! Which headers describe each chip, and where its segment bases are written down.

use anyhow::{Context as _, Result};
use regex::Regex;

use super::INCLUDE;
use super::header::{self, Register};
use crate::context::{Context, Input};
use crate::source::{LINUX, MESA};

const MESA_BASES: &str = "src/amd/registers/parse_kernel_headers.py";

/// A row for each group of targets: the chip whose `*_offset.h` has its bases; Mesa's level, where
/// the GC bases are Mesa's; then the header of each of [`BLOCKS`]. `a+b` overlays `a` with `b`.
///
/// The GC version of a target is in `kgd2kfd_probe` (`amdkfd/kfd_device.c`). For other blocks, it
/// is the header named after the block's version, or else the one that amdgpu's code for that
/// version includes. `amdgpu_discovery_set_ip_blocks` lists the versions of GFX9 and gfx1013,
/// and `Documentation/gpu/amdgpu/*-asic-info-table.csv` those of MP. See docs/reference/registers.md.
const CHIPS: &str = "
    900            vega10           -       9_0       1_0   4_0   4_0   9_0    9_0    6_1    4_0   4_0
    902,909        vega10           -       9_1       1_0   4_0   4_0   10_0   10_0   7_0    4_1   -
    904            vega10           -       9_2_1     1_0   4_0   4_0   9_0    9_0    6_1    4_0   4_0
    906            vega20           -       9_0       1_0   4_2_0 4_0   11_0   11_0   7_4    4_2   4_2
    908            arct             -       9_0+9_4_1 9_4_1 4_2_0 4_0   11_0   11_0   7_4    4_2_2 4_2_2
    90A            aldebaran        -       9_4_2     1_7   4_2_0 4_0   13_0_2 13_0_2 7_4    sdma_4_4_0 -
    90C            renoir           -       9_0       1_0   4_0   4_0   12_0_0 12_0_0 7_0    4_1   -
    942,950        -                gfx940  9_4_3     1_8_0 4_4_2 4_4_2 13_0_6 13_0_6 7_9_0  sdma_4_4_2 -
    1010           navi10           -       10_1_0    2_0_0 5_0_0 5_0_0 11_0   11_0   2_3    - -
    1011           navi12           -       10_1_0    2_0_0 5_0_0 5_0_0 11_0   11_0   2_3    - -
    1012           navi14           -       10_1_0    2_0_0 5_0_0 5_0_0 11_0   11_0   2_3    - -
    1013           cyan_skillfish   -       10_1_0    2_0_0 5_0_0 5_0_0 11_0_8 11_0_8 2_3    - -
    1030,1031      sienna_cichlid   -       10_3_0    2_0_0 5_0_0 5_0_0 11_0   11_0   2_3    - -
    1032           dimgrey_cavefish -       10_3_0    2_0_0 5_0_0 5_0_0 11_0   11_0   2_3    - -
    1033           vangogh          -       10_3_0    2_3_0 5_0_0 5_0_0 11_5_0 11_5_0 7_2_0  - -
    1034           beige_goby       -       10_3_0    2_0_0 5_0_0 5_0_0 11_0   11_0   2_3    - -
    1035           yellow_carp      gfx103  10_3_0    2_3_0 5_0_0 5_0_0 13_0_2 13_0_2 7_2_0  - -
    1036           -                gfx103  10_3_0    2_3_0 5_0_0 5_0_0 13_0_5 13_0_5 7_2_0  - -
    1100           -                gfx11   11_0_0    3_0_0 6_0_0 6_0_0 13_0_0 13_0_0 4_3_0  - -
    1101           -                gfx11   11_0_3    3_0_0 6_0_0 6_0_0 13_0_0 13_0_0 4_3_0  - -
    1102           -                gfx11   11_0_0    3_0_2 6_0_0 6_0_0 13_0_0 13_0_0 4_3_0  - -
    1103           -                gfx11   11_0_0    3_0_1 6_0_0 5_2_1 13_0_4 13_0_4 7_7_0  - -
    1150,1151,1152 -                gfx115  11_5_0    3_3_0 6_1_0 6_0_0 13_0_2 14_0_0 7_11_0 - -
    1153           -                gfx115  11_5_0    3_3_0 6_1_0 6_0_0 14_0_2 14_0_0 7_11_0 - -
    1200,1201      -                gfx12   12_0_0    4_1_0 7_0_0 7_0_0 14_0_2 14_0_2 nbif_6_3_1 - -";

pub(super) struct Block {
    /// Its variant of `kfd_regs::Block`.
    pub(super) name: &'static str,
    /// The crate's feature, which also names the pool; GC has none.
    pub(super) feature: Option<&'static str>,
    /// How its headers' names start.
    stem: &'static str,
    /// What `*_ip_offset.h` calls it.
    base: &'static str,
}

const BLOCKS: [Block; 9] = [
    Block { name: "Gc", feature: None, stem: "gc", base: "GC" },
    Block { name: "Mmhub", feature: Some("mmhub"), stem: "mmhub", base: "MMHUB" },
    Block { name: "Osssys", feature: Some("osssys"), stem: "osssys", base: "OSSSYS" },
    Block { name: "Hdp", feature: Some("hdp"), stem: "hdp", base: "HDP" },
    Block { name: "Mp0", feature: Some("mp"), stem: "mp", base: "MP0" },
    Block { name: "Mp1", feature: Some("mp"), stem: "mp", base: "MP1" },
    Block { name: "Nbio", feature: Some("nbio"), stem: "nbio", base: "(?:NBIO|NBIF0)" },
    Block { name: "Sdma0", feature: Some("sdma"), stem: "sdma0", base: "SDMA0" },
    Block { name: "Sdma1", feature: Some("sdma"), stem: "sdma1", base: "SDMA1" },
];

/// The part of NBIO that a compute driver needs. Most of the rest is PCI Express.
const NBIO_WANTED: &[&str] = &[
    "DOORBELL",
    "HDP_FLUSH",
    "HDP_MEM_",
    "HDP_REG_",
    "MM_INDEX",
    "MM_DATA",
    "PCIE_INDEX",
    "PCIE_DATA",
    "RSMU_INDEX",
    "RSMU_DATA",
    "CONFIG_MEMSIZE",
    "FB_EN",
    "INTERRUPT_CNTL",
    "GFX_INT_MONITOR",
    "EPF0_STRAP0",
    "EPF2_STRAP2",
];

impl Block {
    /// Whether a register of its header is kept.
    pub(super) fn has(&self, register: &Register) -> bool {
        let name = &register.name;
        match self.name {
            "Mp0" => !name.starts_with("MP1_"),
            "Mp1" => name.starts_with("MP1_"),
            "Nbio" => {
                // Many stand again for each virtual function, and once more far up the bus.
                let is_copy = name.contains("_VF") || register.offset >= 1 << 24;
                NBIO_WANTED.iter().any(|part| name.contains(part)) && !is_copy
            }
            _ => true,
        }
    }
}

pub(super) struct Chip {
    /// Such as `GFX90A`.
    pub(super) targets: Vec<String>,
    /// Such as `gfx9`. Chips of one family share their pools.
    pub(super) family: String,
    /// Each block with its header and, if there is one, the fragment that overlays it.
    pub(super) blocks: Vec<(&'static Block, Vec<String>)>,
    linux: Option<&'static str>,
    mesa: Option<&'static str>,
}

/// Segment bases, and where they were found.
pub(super) struct Bases {
    pub(super) values: Vec<u32>,
    /// For a user to read.
    pub(super) from: String,
    pub(super) input: Input,
}

pub(super) fn all() -> impl Iterator<Item = Chip> {
    CHIPS.trim().lines().map(|row| {
        let cells: Vec<_> = row.split_whitespace().map(|it| (it != "-").then_some(it)).collect();
        let targets = cells[0].unwrap_or_default();
        let first = targets.split(',').next().unwrap_or_default();
        let blocks = BLOCKS.iter().zip(&cells[3..]).filter_map(|(block, &headers)| {
            let name = |header: &str| match header.starts_with(char::is_alphabetic) {
                true => header.to_owned(),
                false => format!("{}_{header}", block.stem),
            };
            Some((block, headers?.split('+').map(name).collect()))
        });
        Chip {
            targets: targets.split(',').map(|number| format!("GFX{number}")).collect(),
            family: format!("gfx{}", &first[..first.len() - 2]),
            blocks: blocks.collect(),
            linux: cells[1],
            mesa: cells[2],
        }
    })
}

impl Chip {
    /// `None` where only the chip's own discovery table has them.
    pub(super) fn bases(&self, cx: &mut Context, block: &Block) -> Result<Option<Bases>> {
        let (input, from, pattern) = match (self.mesa.filter(|_| block.name == "Gc"), self.linux) {
            (Some(level), _) => (
                cx.read(&MESA, MESA_BASES)?,
                format!("Mesa's table for {level}"),
                format!(r"'{level}': \[\s*\[([^\]]+)"),
            ),
            // Its header gives 0x16200, where every discovery table at hand has 0x16000.
            (_, Some("dimgrey_cavefish")) if block.name == "Mp1" => return Ok(None),
            (_, Some(chip)) => {
                let ending = if chip == "yellow_carp" { "offset" } else { "ip_offset" };
                let file = format!("{chip}_{ending}.h");
                // The driver uses these arrays. Some of the macros beside them disagree.
                let pattern = format!(r"\s{}_BASE[\s\w]*=[\s{{]+([^}}]+)", block.base);
                (cx.read(&LINUX, &format!("{INCLUDE}/{file}"))?, file, pattern)
            }
            (_, None) => return Ok(None),
        };
        let found = Regex::new(&pattern)?.captures(&input.text);
        let found = found.with_context(|| format!("{} has no {} bases", input.name, block.name))?;
        let values = found[1].split(',').map(|it| Ok(header::number(it.trim())?.try_into()?));
        let mut values = values.collect::<Result<Vec<u32>>>()?;
        values.truncate(values.iter().rposition(|&base| base != 0).map_or(0, |last| last + 1));
        Ok(Some(Bases { values, from, input }))
    }
}
