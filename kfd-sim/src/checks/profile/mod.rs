//! Counts of what each instruction of a kernel does.

mod table;

use std::cmp::Reverse;
use std::ops::AddAssign;
use std::sync::Arc;

use kfd_sim_isa::{Lanes, Segment};
use rustc_hash::FxHashMap;

use crate::chips::Chip;
use crate::reports::Code;

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Exact counts of what some code did. An instruction counts once for each wave.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl AddAssign for Counts {
            fn add_assign(&mut self, other: Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

counts! {
    /// All instructions. Those that no other count has are branches, waits and barriers.
    instructions,
    /// Scalar arithmetic and loads.
    scalar,
    /// Vector arithmetic.
    vector,
    /// Matrix instructions.
    matrix,
    /// Vector memory instructions, for global memory or scratch.
    memory,
    /// LDS instructions.
    lds,
    /// The lanes that were active in all but scalar instructions.
    active_lanes,
    /// The lanes that those have.
    lanes,
    /// Bytes that lanes loaded from global memory, and scalar loads.
    bytes_read,
    /// Bytes that they stored or updated there.
    bytes_written,
    /// Vector accesses to global memory.
    accesses,
    /// The cache lines that those touched, each counted once for each access.
    cache_lines,
    /// The lines that the same bytes would fill if they lay together.
    fewest_cache_lines,
    /// Bytes moved to and from LDS.
    lds_bytes,
    /// Passes that LDS accesses took beyond those of one with no bank conflict.
    bank_conflicts,
    /// Bytes moved to and from scratch.
    scratch_bytes,
}

/// What keeps more waves from being resident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// Nothing: every wave slot can be used.
    WaveSlots,
    /// The kernel's vector registers.
    Registers,
    /// Its workgroups' LDS.
    Lds,
}

/// How many waves of a kernel a SIMD can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// Waves of this kernel.
    pub waves: u32,
    /// Wave slots.
    pub slots: u32,
    /// Why there are no more.
    pub limit: Limit,
    /// The kernel's VGPRs, AGPRs included.
    pub vgprs: u32,
    /// A workgroup's LDS.
    pub lds_bytes: u32,
}

/// All launches of one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its name.
    pub name: String,
    /// How many there were.
    pub launches: u64,
    /// That of the launch with the lowest.
    pub occupancy: Occupancy,
    /// The sum of `lines`.
    pub total: Counts,
    /// Each source line, such as `k.c:12`, busiest first. Code with no line tables has an entry for
    /// each instruction, such as `+0x40`.
    pub lines: Vec<(String, Counts)>,
}

/// What [`Sim::profile`](crate::Sim::profile) gives. It prints as a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// Busiest first.
    pub kernels: Vec<KernelProfile>,
}

/// Counts by instruction address.
#[derive(Debug, Default)]
pub(crate) struct Tally(FxHashMap<u64, Counts>);

impl Tally {
    pub(crate) fn instruction(&mut self, pc: u64, mnemonic: &str, exec: u64, width: u32) {
        let counts = self.0.entry(pc).or_default();
        counts.instructions += 1;
        let is_control = |stem: &str| {
            [
                "wait", "branch", "cbranch", "barrier", "endpgm", "nop", "delay", "clause",
                "sleep", "sendmsg",
            ]
            .iter()
            .any(|start| stem.starts_with(start))
        };
        *match mnemonic.split_once('_') {
            Some(("s", stem)) => return counts.scalar += u64::from(!is_control(stem)),
            Some(("v", stem))
                if ["mfma", "smfma", "wmma", "swmma"].iter().any(|it| stem.starts_with(it)) =>
            {
                &mut counts.matrix
            }
            Some(("v", _)) => &mut counts.vector,
            Some(("ds", _)) => &mut counts.lds,
            Some((_, stem)) if stem.contains("inv") || stem.starts_with("wb") => return,
            _ => &mut counts.memory,
        } += 1;
        counts.active_lanes += u64::from(exec.count_ones());
        counts.lanes += u64::from(width);
    }

    pub(crate) fn access(&mut self, chip: &Chip, lanes: &Lanes<'_>) {
        let counts = self.0.entry(lanes.pc()).or_default();
        let bytes = u64::from(lanes.active.count_ones()) * lanes.bytes as u64;
        match lanes.segment {
            Segment::Scratch => counts.scratch_bytes += bytes,
            Segment::Lds => {
                counts.lds_bytes += bytes;
                counts.bank_conflicts += bank_conflicts(chip.lds_banks(), lanes);
            }
            Segment::Global => {
                *(if lanes.verb.writes() {
                    &mut counts.bytes_written
                } else {
                    &mut counts.bytes_read
                }) += bytes;
                if !lanes.is_scalar {
                    let mut lines: Vec<_> =
                        lanes.lines.iter().map(|it| (it.address, it.bytes)).collect();
                    lines.sort_unstable();
                    let distinct = lines
                        .chunk_by(|a, b| a.0 == b.0)
                        .map(|same| same.iter().fold(0, |all, it| all | it.1));
                    let distinct: u32 = distinct.map(u64::count_ones).sum();
                    let size = chip.cache_line_bytes();
                    counts.accesses += 1;
                    counts.cache_lines +=
                        lines.chunk_by(|a, b| a.0 / size == b.0 / size).count() as u64;
                    counts.fewest_cache_lines += u64::from(distinct).div_ceil(size);
                }
            }
        }
    }
}

/// LDS serves as many neighbouring lanes at once as its banks have bytes for. Such a group takes a
/// pass for each different dword that it wants of one bank.
fn bank_conflicts(banks: u64, lanes: &Lanes<'_>) -> u64 {
    let dwords = (lanes.bytes as u64).div_ceil(4);
    let together = (banks / dwords.next_power_of_two()) as usize;
    let mut wanted: Vec<_> = (lanes.each())
        .flat_map(|(lane, address)| (0..dwords).map(move |it| (lane / together, address / 4 + it)))
        .map(|(group, dword)| (group, dword % banks, dword))
        .collect();
    wanted.sort_unstable();
    wanted.dedup();
    let passes =
        |group: &[(usize, u64, u64)]| group.chunk_by(|a, b| a.1 == b.1).map(<[_]>::len).max();
    wanted.chunk_by(|a, b| a.0 == b.0).map(|group| passes(group).unwrap_or(1) as u64 - 1).sum()
}

#[derive(Debug)]
struct Kernel {
    launches: u64,
    occupancy: Occupancy,
    code: Option<Arc<Code>>,
    tally: Tally,
}

/// By name and entry address.
#[derive(Debug, Default)]
pub(crate) struct Profiler(FxHashMap<(Arc<str>, u64), Kernel>);

impl Profiler {
    pub(crate) fn launch(
        &mut self,
        key: (Arc<str>, u64),
        occupancy: Occupancy,
        code: impl FnOnce() -> Option<Arc<Code>>,
    ) {
        let new = || Kernel { launches: 0, occupancy, code: code(), tally: Tally::default() };
        let kernel = self.0.entry(key).or_insert_with(new);
        kernel.launches += 1;
        kernel.occupancy = std::cmp::min_by_key(kernel.occupancy, occupancy, |it| it.waves);
    }

    pub(crate) fn add(&mut self, key: &(Arc<str>, u64), tally: Tally) {
        let Some(kernel) = self.0.get_mut(key) else { return };
        tally
            .0
            .into_iter()
            .for_each(|(pc, counts)| *kernel.tally.0.entry(pc).or_default() += counts);
    }

    pub(crate) fn profile(&self) -> Profile {
        let each = self.0.iter().map(|((name, entry), kernel)| {
            let (mut lines, mut total) = (FxHashMap::<_, Counts>::default(), Counts::default());
            let table = kernel.code.as_ref().and_then(|code| code.lines());
            for (&pc, &counts) in &kernel.tally.0 {
                let place = match &table {
                    Some(table) => table.own_line(pc).unwrap_or_else(|| "(no line)".into()),
                    None => crate::reports::signed_offset(pc.wrapping_sub(*entry) as i64),
                };
                *lines.entry(place).or_default() += counts;
                total += counts;
            }
            let mut lines: Vec<_> = lines.into_iter().collect();
            let cost = |it: &Counts| Reverse(it.instructions + it.cache_lines + it.bank_conflicts);
            lines.sort_unstable_by(|(a, of_a), (b, of_b)| (cost(of_a), a).cmp(&(cost(of_b), b)));
            let profile = KernelProfile {
                name: name.to_string(),
                launches: kernel.launches,
                occupancy: kernel.occupancy,
                total,
                lines,
            };
            ((Reverse(total.instructions), name, entry), profile)
        });
        let mut kernels: Vec<_> = each.collect();
        kernels.sort_unstable_by_key(|&(rank, _)| rank);
        Profile { kernels: kernels.into_iter().map(|(_, kernel)| kernel).collect() }
    }
}
