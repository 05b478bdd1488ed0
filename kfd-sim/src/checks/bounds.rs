//! What one dispatch may touch, and how to name an address to its author.

use std::ops::Range;

use kfd_hal::ArgumentUse;

use super::allocations::{Allocations, Argument, State};
use crate::memory::{PAGE, PageTable};

/// How far from a buffer that is no argument an address is still said to be past it.
const NEAR: u64 = PAGE;

/// Bytes that may all be touched.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowed {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) is_writable: bool,
}

impl Allowed {
    fn new(range: &Range<u64>, is_writable: bool) -> Self {
        Self { start: range.start, end: range.end, is_writable }
    }

    #[inline(always)]
    pub(crate) fn covers(&self, start: u64, len: u64, writes: bool) -> bool {
        self.start <= start
            && start.saturating_add(len) <= self.end
            && (self.is_writable || !writes)
    }
}

/// Why a byte may not be touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trespass {
    Outside,
    Freed,
    ReadOnly,
}

/// Something that an address can be said to be in or near.
struct Landmark {
    range: Range<u64>,
    name: String,
    is_argument: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Bounds {
    /// `None` if the runtime has said nothing of this launch.
    buffers: Option<Vec<Argument>>,
    /// The other words among the arguments, any of which may be a pointer, with their names.
    words: Vec<(u64, Word)>,
    pub(crate) lds_bytes: Option<u32>,
    pub(crate) stack_bytes: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Word {
    Parameter(u32),
    AtOffset(u32),
}

impl Bounds {
    /// `arguments` are the bytes at `address`, which the kernel with that `descriptor` is given.
    pub(crate) fn new(
        allocations: &Allocations,
        descriptor: u64,
        address: u64,
        arguments: &[u8],
    ) -> Self {
        let word_at = |offset: u32| {
            Some(u64::from_le_bytes(*arguments.get(offset as usize..)?.first_chunk()?))
        };
        let declaration = allocations.launches.get(&address).filter(|it| it.kernel == descriptor);
        let declared = declaration.map_or(&[][..], |it| &it.arguments);
        let is_current = |it: &&Argument| {
            it.usage != ArgumentUse::Unknown
                && it.parameter.is_none_or(|(_, offset)| word_at(offset) == Some(it.range.start))
        };
        let buffers: Vec<_> = declared.iter().filter(is_current).cloned().collect();
        let index_at = |list: &[Argument], offset| {
            list.iter().filter_map(|it| it.parameter).find(|it| it.1 == offset).map(|it| it.0)
        };
        let words = (0..arguments.len() as u32).step_by(4).filter_map(|offset| {
            let value =
                word_at(offset).filter(|&it| it >= PAGE && index_at(&buffers, offset).is_none())?;
            Some((
                value,
                index_at(declared, offset).map_or(Word::AtOffset(offset), Word::Parameter),
            ))
        });
        Self {
            words: words.collect(),
            buffers: declaration.map(|_| buffers),
            lds_bytes: declaration.map(|it| it.lds_bytes),
            stack_bytes: declaration.map(|it| it.stack_bytes),
        }
    }

    fn buffers(&self) -> &[Argument] {
        self.buffers.as_deref().unwrap_or_default()
    }

    /// Whether the byte at `address`, in the driver allocation `mapped`, may be touched.
    pub(crate) fn judge(
        &self,
        allocations: &Allocations,
        mapped: &Range<u64>,
        address: u64,
        writes: bool,
    ) -> Result<Allowed, Trespass> {
        let holding = self.buffers().iter().filter(|it| it.range.contains(&address));
        let best = holding.max_by_key(|it| it.usage == ArgumentUse::Write);
        let given = best.map(|it| Allowed::new(&it.range, it.usage == ArgumentUse::Write));
        if let Some(given) = given.filter(|given| given.is_writable || !writes) {
            return Ok(given);
        }
        let (whole, state) = match allocations.around(address, mapped) {
            [None, None] => (mapped, State::Exposed),
            [Some(block), _] if block.range.contains(&address) => (&block.range, block.state),
            _ => return Err(Trespass::Outside),
        };
        // Nothing is known of what is done through a bare pointer.
        let is_narrowed =
            self.buffers().iter().any(|it| (whole.start..=whole.end).contains(&it.range.start))
                && !self.words.iter().any(|(word, _)| whole.contains(word));
        match state {
            State::Freed => Err(Trespass::Freed),
            State::Private | State::Exposed if is_narrowed => {
                Err(if given.is_some() { Trespass::ReadOnly } else { Trespass::Outside })
            }
            State::Private
                if self.buffers.is_some() && !self.words.iter().any(|it| whole.contains(&it.0)) =>
            {
                Err(Trespass::Outside)
            }
            _ => Ok(Allowed::new(whole, true)),
        }
    }

    fn landmarks(
        &self,
        allocations: &Allocations,
        table: &PageTable,
        address: u64,
    ) -> Vec<Landmark> {
        let size = |range: &Range<u64>| count(range.end - range.start, "byte");
        let near = |address: u64| -> Vec<(Range<u64>, &str, &str)> {
            let Some(mapping) = table.find(address) else {
                let former =
                    table.former_range(address).map(|it| (it, "an allocation", " that was freed"));
                return former.into_iter().collect();
            };
            let blocks = allocations.around(address, &(mapping.start..mapping.end));
            let blocks = blocks.into_iter().flatten().map(|block| match block.state {
                State::Freed => (block.range.clone(), "a buffer", " that was freed"),
                State::Private => (block.range.clone(), "a buffer", " that is no argument"),
                _ => (block.range.clone(), "a buffer", ""),
            });
            let blocks: Vec<_> = blocks.collect();
            if blocks.is_empty() {
                vec![(mapping.start..mapping.end, "an allocation", "")]
            } else {
                blocks
            }
        };
        let buffers = self.buffers().iter().map(|it| {
            let name = match it.parameter {
                Some((index, _)) => format!("argument {index}, a buffer of {}", size(&it.range)),
                None => format!("an indirect argument, a buffer of {}", size(&it.range)),
            };
            Landmark { range: it.range.clone(), name, is_argument: true }
        });
        let pointers = self.words.iter().filter_map(|&(value, word)| {
            let (range, kind, fate) = near(value).into_iter().find(|it| it.0.contains(&value))?;
            let name = match word {
                Word::Parameter(index) => format!("argument {index}"),
                Word::AtOffset(offset) => format!("the argument at offset {offset}"),
            };
            Some(Landmark {
                name: format!("{name}, {kind} of {}{fate}", size(&range)),
                range,
                is_argument: true,
            })
        });
        let is_given =
            |range: &Range<u64>| self.buffers().iter().any(|it| range.contains(&it.range.start));
        let others =
            near(address).into_iter().filter(|it| !is_given(&it.0)).map(|(range, kind, fate)| {
                Landmark {
                    name: format!("{kind} of {}{fate}", size(&range)),
                    range,
                    is_argument: false,
                }
            });
        buffers.chain(pointers).chain(others).collect()
    }

    /// Says where the bytes `touched` are, such as "4 bytes past argument 0, a buffer of 400 bytes".
    /// It measures to their far end.
    pub(crate) fn describe(
        &self,
        allocations: &Allocations,
        table: &PageTable,
        touched: Range<u64>,
    ) -> Option<String> {
        if touched.start < PAGE {
            return Some(format!("byte {} from a null pointer", touched.start));
        }
        let before = |it: &Landmark| it.range.start.saturating_sub(touched.start);
        let past = |it: &Landmark| touched.end.saturating_sub(it.range.end);
        let distance = |it: &Landmark| match before(it).max(past(it)) {
            far if far == 0 || it.is_argument => Some(far),
            far => (far <= NEAR).then_some(far + NEAR),
        };
        let all = self.landmarks(allocations, table, touched.start);
        let (_, best) =
            all.iter().filter_map(|it| Some((distance(it)?, it))).min_by_key(|it| it.0)?;
        Some(match (before(best), past(best)) {
            (0, 0) => format!("byte {} of {}", touched.start - best.range.start, best.name),
            (0, past) => format!("{} past {}", count(past, "byte"), best.name),
            (before, _) => format!("{} before {}", count(before, "byte"), best.name),
        })
    }
}

/// Such as "1 byte" or "2 bytes".
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
