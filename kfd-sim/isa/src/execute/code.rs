//! Decoded code, kept as straight runs of instructions.

use std::cell::OnceCell;
use std::collections::HashMap;

use zerocopy::IntoBytes;

use crate::bus::Bus;
use crate::chip::Chip;
use crate::decode::decode;
use crate::dispatch::Dispatch;
use crate::execute::Programs;
use crate::execute::batches::plan::Plan;
use crate::instruction::{Footprint, Instruction, MAX_DWORDS, Op};
use crate::memory::BusError;

/// Code is fetched up to the end of an instruction cache line, and no further until needed.
const LINE_BYTES: u64 = 64;
const MAX_BLOCK_INSTRUCTIONS: u32 = 256;
/// Past this many dwords of code (some 200 bytes each, decoded), the cache starts afresh.
const MAX_CACHED_DWORDS: usize = 1 << 19;
const RECENT_BLOCKS: usize = 1024;

/// Instructions that run one after another. Only the last can branch or wait.
#[derive(Debug)]
pub(crate) struct Block {
    start: u64,
    pub(crate) end: u64,
    /// Those that do something.
    pub(crate) instructions: Vec<Instruction>,
    /// All of them.
    pub(crate) count: u32,
    pub(crate) footprint: Footprint,
    pub(crate) programs: Programs,
    words: Vec<u32>,
    /// When `words` were last known to be what memory holds.
    compared_at: u64,
    plan: OnceCell<Plan>,
}

impl Block {
    /// All its instructions as the checks want them. `decode` makes them from an address and words.
    pub(crate) fn plan(&self, decode: impl FnOnce(u64, &[u32]) -> Plan) -> &Plan {
        self.plan.get_or_init(|| decode(self.start & !1, &self.words))
    }
}

/// Why there is no block to run.
pub(crate) enum Missing {
    Fetch(BusError),
    /// Memory no longer holds the decoded code, from this address on. Asking again decodes it anew.
    Stale(u64),
}

/// Decoded code. Keep one for each thread and address space.
#[derive(Debug, Default)]
pub struct CodeCache {
    decoded_for: Option<&'static Chip>,
    #[allow(clippy::vec_box, reason = "programs point to them")]
    blocks: Vec<Box<Block>>,
    by_key: HashMap<u64, u32>,
    /// A direct-mapped shortcut past `by_key`.
    recent: Vec<u32>,
    dwords: usize,
    now: u64,
    invalidated_at: u64,
}

/// Masks differ between the wave sizes, so each has its own blocks. Addresses leave bit 0 free.
fn key(pc: u64, wave64: bool) -> u64 {
    pc | u64::from(wave64)
}

fn slot(pc: u64) -> usize {
    (pc >> 2) as usize % RECENT_BLOCKS
}

impl CodeCache {
    /// Models an instruction-cache invalidation, in constant time: code is compared with memory when next run.
    pub fn invalidate(&mut self) {
        self.now += 1;
        self.invalidated_at = self.now;
    }

    /// Like [`CodeCache::invalidate`], but a difference is [`Hazard::StaleInstructions`](crate::Hazard::StaleInstructions).
    /// Call it for each dispatch.
    pub fn audit(&mut self) {
        self.now += 1;
    }

    /// Forgets everything, if it was decoded for another chip or has grown too large.
    #[inline]
    pub(crate) fn prepare_for(&mut self, chip: &'static Chip) {
        if self.dwords > MAX_CACHED_DWORDS
            || !self.decoded_for.is_some_and(|known| std::ptr::eq(known, chip))
        {
            self.start_afresh(chip);
        }
    }

    #[cold]
    fn start_afresh(&mut self, chip: &'static Chip) {
        *self = Self { decoded_for: Some(chip), recent: vec![0; RECENT_BLOCKS], ..Self::default() };
    }

    /// While this stays the same, a block that was current and fitted `allocation` still may run.
    /// Registers are allocated in fours, up to 512.
    #[inline(always)]
    pub(crate) fn stamp(&self, allocation: Footprint) -> u64 {
        let Footprint { sgprs, vgprs, agprs } = allocation;
        [sgprs, vgprs, agprs]
            .into_iter()
            .fold(self.now, |stamp, count| stamp << 8 | u64::from(count / 4))
    }

    /// What [`CodeCache::block`] would give, if that takes no work.
    #[inline(always)]
    fn recent_block(&self, dispatch: &Dispatch, pc: u64) -> Option<&Block> {
        let block = self.blocks.get(*self.recent.get(slot(pc))? as usize)?;
        (block.start == key(pc, dispatch.wave64) && block.compared_at == self.now).then_some(block)
    }

    /// A recent block that keeps to the dispatch's registers.
    #[inline(always)]
    pub(crate) fn fitting_block(&self, dispatch: &Dispatch, pc: u64) -> Option<&Block> {
        self.recent_block(dispatch, pc).filter(|block| block.footprint.fits(dispatch.allocation))
    }

    #[inline(always)]
    pub(crate) fn block(
        &mut self,
        bus: &mut dyn Bus,
        dispatch: &Dispatch,
        pc: u64,
    ) -> Result<&Block, Missing> {
        let slot = slot(pc);
        if self.recent_block(dispatch, pc).is_none() {
            self.recent[slot] = self.find(bus, dispatch, pc)?;
        }
        Ok(&self.blocks[self.recent[slot] as usize])
    }

    #[inline(never)]
    fn find(&mut self, bus: &mut dyn Bus, dispatch: &Dispatch, pc: u64) -> Result<u32, Missing> {
        self.prepare_for(dispatch.chip);
        let key = key(pc, dispatch.wave64);
        if let Some(&index) = self.by_key.get(&key) {
            let block = &mut self.blocks[index as usize];
            let change = if block.compared_at == self.now {
                Ok(None)
            } else {
                first_change(bus, pc, &block.words)
            };
            if change == Ok(None) {
                block.compared_at = self.now;
                return Ok(index);
            }
            self.by_key.remove(&key);
            if let Ok(Some(address)) = change
                && block.compared_at >= self.invalidated_at
            {
                return Err(Missing::Stale(address));
            }
        }
        let block = decode_block(bus, dispatch, pc, self.now).map_err(Missing::Fetch)?;
        let index = self.blocks.len() as u32;
        self.dwords += block.words.len();
        self.blocks.push(Box::new(block));
        self.by_key.insert(key, index);
        Ok(index)
    }
}

/// Fetches from `address` to the end of its line.
fn fetch_line<'a>(
    bus: &mut dyn Bus,
    address: u64,
    line: &'a mut [u32; LINE_BYTES as usize / 4],
) -> Result<&'a [u32], BusError> {
    let words = &mut line[(address % LINE_BYTES / 4) as usize..];
    bus.fetch(address, words.as_mut_bytes())?;
    Ok(words)
}

fn first_change(
    bus: &mut dyn Bus,
    mut address: u64,
    mut known: &[u32],
) -> Result<Option<u64>, BusError> {
    let mut line = Default::default();
    while !known.is_empty() {
        let fetched = fetch_line(bus, address, &mut line)?;
        if let Some(index) = fetched.iter().zip(known).position(|(now, then)| now != then) {
            return Ok(Some(address + 4 * index as u64));
        }
        known = known.get(fetched.len()..).unwrap_or_default();
        address = address.wrapping_add(4 * fetched.len() as u64);
    }
    Ok(None)
}

fn decode_block(
    bus: &mut dyn Bus,
    dispatch: &Dispatch,
    pc: u64,
    now: u64,
) -> Result<Block, BusError> {
    let at = |dwords: usize| pc.wrapping_add(4 * dwords as u64);
    let (mut words, mut used, mut line) = (Vec::new(), 0, Default::default());
    let (mut instructions, mut count, mut footprint) = (Vec::new(), 0, Footprint::default());
    while count < MAX_BLOCK_INSTRUCTIONS {
        let next: [u32; MAX_DWORDS] =
            std::array::from_fn(|index| words.get(used + index).copied().unwrap_or(0));
        let instruction = decode(dispatch.chip, dispatch.wave64, at(used), next);
        if used + usize::from(instruction.dwords) > words.len() {
            match fetch_line(bus, at(words.len()), &mut line) {
                Ok(fetched) => words.extend_from_slice(fetched),
                Err(error) if count == 0 => return Err(error),
                // The fault belongs to the instruction that is cut off, once those before it have run.
                Err(_) => break,
            }
            continue;
        }
        (used, count, footprint) = (
            used + usize::from(instruction.dwords),
            count + 1,
            footprint.union(instruction.footprint),
        );
        let last = instruction.op.ends_block();
        if !matches!(instruction.op, Op::Nothing) {
            instructions.push(instruction);
        }
        if last {
            break;
        }
    }
    words.truncate(used);
    instructions.shrink_to_fit();
    Ok(Block {
        start: key(pc, dispatch.wave64),
        end: at(used),
        instructions,
        count,
        footprint,
        programs: Programs::default(),
        words,
        compared_at: now,
        plan: OnceCell::new(),
    })
}
