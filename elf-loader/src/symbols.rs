//! Symbol tables, and lookup through either hash table.

use object::elf::{self, Sym64};
use object::{LittleEndian as Le, U32};

use crate::bytes::{Budget, at_most, string, whole_records};
use crate::{Error, Name, limits};

pub(crate) type RawSymbol = Sym64<Le>;
type Word = U32<Le>;

/// What turns a kernel's name into its descriptor's.
pub(crate) const DESCRIPTOR_SUFFIX: &[u8] = b".kd";

/// A function or variable in the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its name, mangled if the language mangles.
    pub name: Name<'a>,
    /// Its distance from the image's base, in bytes.
    pub offset: u64,
    /// Its size in bytes. `offset + size` lies within the image.
    pub size: u64,
}

/// A name in two parts, so that `.kd` can be appended without allocating.
#[derive(Clone, Copy)]
pub(crate) struct Key<'k>(pub(crate) &'k [u8], pub(crate) &'k [u8]);

impl Key<'_> {
    fn hash(self, initial: u32, step: fn(u32, u32) -> u32) -> u32 {
        self.0.iter().chain(self.1).fold(initial, |hash, &byte| step(hash, byte.into()))
    }
}

pub(crate) fn is_defined(symbol: &RawSymbol) -> bool {
    symbol.st_shndx.get(Le) != elf::SHN_UNDEF
}

pub(crate) fn is_absolute(symbol: &RawSymbol) -> bool {
    symbol.st_shndx.get(Le) == elf::SHN_ABS
}

/// Symbols whose names all lie in `strings`.
#[derive(Clone, Copy, Default)]
pub(crate) struct SymbolTable<'a> {
    pub(crate) symbols: &'a [RawSymbol],
    strings: &'a [u8],
}

impl<'a> SymbolTable<'a> {
    pub(crate) fn new(symbols: &'a [RawSymbol], strings: &'a [u8]) -> Result<Self, Error> {
        /// Linkers let names share bytes, but not without end.
        const SHARING: u64 = 32;
        at_most(symbols.len() as u64, limits::SYMBOLS, "symbols")?;
        let stored = (size_of_val(symbols) + strings.len()) as u64;
        let mut names = Budget::new(SHARING * stored, "bytes of symbol names");
        for symbol in symbols {
            names.spend(string(strings, symbol.st_name.get(Le).into())?.as_bytes().len() as u64)?;
        }
        Ok(Self { symbols, strings })
    }

    #[inline(never)]
    pub(crate) fn name(&self, symbol: &RawSymbol) -> Name<'a> {
        string(self.strings, symbol.st_name.get(Le).into()).unwrap_or_default()
    }

    #[inline(never)]
    pub(crate) fn defines(&self, symbol: &RawSymbol, Key(stem, suffix): Key<'_>) -> bool {
        let name = self.strings.get(symbol.st_name.get(Le) as usize..).unwrap_or_default();
        let ending = name.get(stem.len()..).and_then(|ending| ending.strip_prefix(suffix));
        matches!(ending, Some([0, ..])) && name.starts_with(stem) && is_defined(symbol)
    }

    /// The index of `key`'s definition, by a linear search that starts at `start` and wraps.
    #[inline(never)]
    pub(crate) fn search(&self, key: Key<'_>, start: usize) -> Option<usize> {
        (start..self.symbols.len())
            .chain(0..start)
            .find(|&index| self.symbols.get(index).is_some_and(|symbol| self.defines(symbol, key)))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum HashTable<'a> {
    SystemV { buckets: &'a [Word], chains: &'a [Word] },
    Gnu { buckets: &'a [Word], first_hashed: u32, hashes: &'a [Word] },
}

const BAD_TABLE: Error = Error::Malformed("the symbol hash table is inconsistent");

impl<'a> HashTable<'a> {
    /// The table, and how many symbols there are: ELF states that nowhere else.
    pub(crate) fn system_v(bytes: &'a [u8]) -> Result<(Self, u64), Error> {
        let [bucket_count, symbol_count, rest @ ..] = whole_records::<Word>(bytes) else {
            return Err(BAD_TABLE);
        };
        let (buckets, rest) =
            rest.split_at_checked(bucket_count.get(Le) as usize).ok_or(BAD_TABLE)?;
        let chains = rest.get(..symbol_count.get(Le) as usize).ok_or(BAD_TABLE)?;
        Ok((Self::SystemV { buckets, chains }, chains.len() as u64))
    }

    /// As [`Self::system_v`]. The last symbol ends the chain that starts last.
    pub(crate) fn gnu(bytes: &'a [u8]) -> Result<(Self, u64), Error> {
        let [bucket_count, first_hashed, bloom_count, _, rest @ ..] = whole_records::<Word>(bytes)
        else {
            return Err(BAD_TABLE);
        };
        let first_hashed = first_hashed.get(Le);
        let (buckets, hashes) = rest
            .get((bloom_count.get(Le) as usize).saturating_mul(2)..)
            .and_then(|rest| rest.split_at_checked(bucket_count.get(Le) as usize))
            .ok_or(BAD_TABLE)?;
        let hashed = match buckets.iter().map(|start| start.get(Le)).max() {
            None | Some(0) => 0,
            Some(last_start) => {
                let skipped = last_start.checked_sub(first_hashed).ok_or(BAD_TABLE)? as usize;
                let length = hashes.iter().skip(skipped).position(|hash| hash.get(Le) & 1 != 0);
                skipped + length.ok_or(BAD_TABLE)? + 1
            }
        };
        let table = Self::Gnu { buckets, first_hashed, hashes: &hashes[..hashed] };
        Ok((table, u64::from(first_hashed) + hashed as u64))
    }

    pub(crate) fn find(
        &self,
        table: &SymbolTable<'a>,
        key: Key<'_>,
    ) -> Result<Option<&'a RawSymbol>, Error> {
        let (buckets, hash) = match *self {
            Self::SystemV { buckets, .. } => (buckets, key.hash(0, system_v_step)),
            Self::Gnu { buckets, .. } => (buckets, key.hash(GNU_SEED, gnu_step)),
        };
        let bucket = (hash as usize).checked_rem(buckets.len());
        let mut index = bucket.map_or(0, |bucket| buckets[bucket].get(Le) as usize);
        let mut chain = Budget::new(limits::HASH_CHAIN, "symbols in one hash bucket");
        while index != 0 {
            chain.spend(1)?;
            let symbol = table.symbols.get(index).ok_or(BAD_TABLE)?;
            if table.defines(symbol, key) {
                return Ok(Some(symbol));
            }
            index = self.next(index).ok_or(BAD_TABLE)?;
        }
        Ok(None)
    }

    /// The symbol after this one in its bucket; 0 at the end.
    fn next(&self, index: usize) -> Option<usize> {
        match *self {
            Self::SystemV { chains, .. } => Some(chains.get(index)?.get(Le) as usize),
            Self::Gnu { first_hashed, hashes, .. } => {
                let hash = hashes.get(index.checked_sub(first_hashed as usize)?)?.get(Le);
                Some(if hash & 1 == 0 { index + 1 } else { 0 })
            }
        }
    }
}

const GNU_SEED: u32 = 5381;

fn gnu_step(hash: u32, byte: u32) -> u32 {
    hash.wrapping_mul(33).wrapping_add(byte)
}

fn system_v_step(hash: u32, byte: u32) -> u32 {
    let hash = (hash << 4).wrapping_add(byte);
    (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
}
