//! C++ names as the source spells them.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use cpp_demangle::{DemangleOptions, Symbol};
use kfd_elf_loader::Name;

/// Substitutions let a name grow exponentially; one that grows more than this stays mangled.
const LARGEST_GROWTH: usize = 128;
const CACHE_BYTES: usize = 32 << 20;

/// Remembers its results, since a library repeats each name for every GPU.
#[derive(Default)]
pub(super) struct Demangler {
    known: HashMap<Box<[u8]>, Option<Rc<str>>>,
    known_bytes: usize,
}

impl Demangler {
    pub(super) fn demangle(&mut self, name: Name<'_>) -> Option<Rc<str>> {
        let name = name.as_bytes();
        if !name.starts_with(b"_Z") {
            return None;
        }
        if let Some(known) = self.known.get(name) {
            return known.clone();
        }
        let demangled = demangle(name).map(Rc::<str>::from);
        if self.known_bytes < CACHE_BYTES {
            self.known_bytes += name.len() + demangled.as_deref().map_or(0, str::len);
            self.known.insert(name.into(), demangled.clone());
        }
        demangled
    }
}

fn demangle(name: &[u8]) -> Option<String> {
    let mut text = Bounded { text: String::new(), limit: LARGEST_GROWTH * name.len() };
    Symbol::new(name).ok()?.structured_demangle(&mut text, &DemangleOptions::new()).ok()?;
    Some(text.text)
}

struct Bounded {
    text: String,
    limit: usize,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.text.push_str(more);
        if self.text.len() > self.limit { Err(fmt::Error) } else { Ok(()) }
    }
}
