//! C++ names as the source spells them.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use cpp_demangle::{DemangleOptions, Symbol};
use kfd_elf_loader::Name;

/// Substitutions let a name grow exponentially; one that grows more than this stays mangled.
const LARGEST_GROWTH: usize = 128;
const MOST_REPARSING: usize = 3;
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
    if template_parameters_with_arguments(name) > MOST_REPARSING {
        return None;
    }
    let mut text = Bounded { text: String::new(), limit: LARGEST_GROWTH * name.len() };
    Symbol::new(name).ok()?.structured_demangle(&mut text, &DemangleOptions::new()).ok()?;
    Some(text.text)
}

/// Counts `T_I` and `T1_I` after a conversion operator (`cv`). Each doubles the parser's time.
fn template_parameters_with_arguments(name: &[u8]) -> usize {
    let Some(conversion) = name.windows(2).position(|pair| pair == b"cv") else { return 0 };
    let has_arguments = |after_t: &&[u8]| {
        let digits = after_t.iter().take_while(|byte| byte.is_ascii_digit()).count();
        after_t[digits..].starts_with(b"_I")
    };
    name[conversion..].split(|&byte| byte == b'T').filter(has_arguments).count()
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

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn a_conversion_operator_is_demangled() {
        assert_eq!(demangle(b"_ZN1acviEv").as_deref(), Some("a::operator int()"));
    }

    #[test]
    fn names_that_cost_exponential_time_or_space_stay_mangled() {
        let backtracking = format!("_ZN1a{}i{}", "cvT_I".repeat(20), "E".repeat(10));
        let doubling: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
            .chars()
            .map(|n| format!("S_IS{n}_S{n}_E"))
            .collect();
        assert!(demangle(format!("_Z1f1aIiiE{}", &doubling[..20]).as_bytes()).is_some());
        assert_eq!(demangle(format!("_Z1f1aIiiE{doubling}").as_bytes()), None);
        assert_eq!(demangle(backtracking.as_bytes()), None);
    }
}
