//! A profile as text.

use std::fmt;

use super::{Counts, KernelProfile, Limit, Profile};
use crate::checks::count;

/// How many lines of each kernel are shown.
const BUSIEST: usize = 10;

const HEADINGS: [&str; 9] = [
    "line",
    "instructions",
    "lanes",
    "read",
    "written",
    "lines/access",
    "LDS",
    "conflicts",
    "scratch",
];

fn row(place: &str, counts: &Counts) -> [String; 9] {
    let number = |value: u64| if value == 0 { "-".into() } else { value.to_string() };
    let each = |lines: u64| lines as f64 / counts.accesses as f64;
    [
        place.escape_debug().to_string(),
        number(counts.instructions),
        (100 * counts.active_lanes)
            .checked_div(counts.lanes)
            .map_or("-".into(), |share| format!("{share}%")),
        number(counts.bytes_read),
        number(counts.bytes_written),
        match counts.accesses {
            0 => "-".into(),
            _ => {
                format!("{:.1} ({:.1})", each(counts.cache_lines), each(counts.fewest_cache_lines))
            }
        },
        number(counts.lds_bytes),
        number(counts.bank_conflicts),
        number(counts.scratch_bytes),
    ]
}

impl fmt::Display for KernelProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, launches, occupancy, total, lines } = self;
        let Counts { scalar, vector, matrix, memory, lds, .. } = *total;
        let control = total.instructions - (scalar + vector + matrix + memory + lds);
        let plural = if *launches == 1 { "" } else { "es" };
        writeln!(f, "kernel {}: {launches} launch{plural}", name.escape_debug())?;
        writeln!(
            f,
            "  instructions: {vector} vector, {matrix} matrix, {scalar} scalar, {memory} memory, {lds} LDS, {control} control"
        )?;
        let limit = match occupancy.limit {
            Limit::WaveSlots => String::new(),
            Limit::Registers => format!(", limited by {} VGPRs", occupancy.vgprs),
            Limit::Lds => {
                format!(", limited by {} of LDS", count(occupancy.lds_bytes.into(), "byte"))
            }
        };
        writeln!(
            f,
            "  occupancy: {} of {} waves for each SIMD{limit}",
            occupancy.waves, occupancy.slots
        )?;

        let shown = lines.iter().take(BUSIEST).map(|(place, counts)| row(place, counts));
        let rows: Vec<_> = [HEADINGS.map(String::from)]
            .into_iter()
            .chain(shown)
            .chain([row("all", total)])
            .collect();
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &rows {
            write!(f, "  {:<1$}", row[0], width(0))?;
            (1..row.len())
                .try_for_each(|column| write!(f, "  {:>1$}", row[column], width(column)))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernels.iter().try_for_each(|kernel| writeln!(f, "{kernel}"))?;
        f.write_str(match self.kernels.is_empty() {
            true => "No kernel ran.",
            false => "These are counts, not GPU time. Sizes are in bytes; in brackets, the fewest cache lines possible.",
        })
    }
}
