//! Suggestions for a name that was not found.

use core::fmt;

use kfd_elf_loader::Name;

const SUGGESTIONS: usize = 3;
const MOST_SLIPS: usize = 4;
const FAR: usize = usize::MAX;

/// Says that a name is missing, with the nearest that exist.
pub(crate) struct NotFound<'a> {
    what: &'static str,
    wanted: &'a str,
    /// With their distances, nearest first. One more than is shown tells that there are more.
    nearest: heapless::Vec<(usize, Name<'a>), { SUGGESTIONS + 1 }>,
}

impl<'a> NotFound<'a> {
    /// `names` may repeat, as they come from several objects.
    pub(crate) fn new(
        what: &'static str,
        wanted: &'a str,
        names: &mut dyn Iterator<Item = Name<'a>>,
    ) -> Self {
        let mut nearest = heapless::Vec::new();
        for name in names {
            let ranked = (name.to_str().map_or(FAR, |name| distance(wanted, name)), name);
            if let Err(at @ ..=SUGGESTIONS) = nearest.binary_search(&ranked) {
                nearest.truncate(SUGGESTIONS);
                let _ = nearest.insert(at, ranked);
            }
        }
        Self { what, wanted, nearest }
    }
}

impl fmt::Display for NotFound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no {} is named `{}`; ", self.what, Name::new(self.wanted.as_bytes()))?;
        let (opening, separator, ending, farthest) = match self.nearest.first() {
            None => return f.write_str("the file has none"),
            Some((FAR, _)) if self.nearest.is_full() => ("the file has ", ", ", " and more", FAR),
            Some((FAR, _)) => ("the file has ", ", ", "", FAR),
            Some(_) => ("did you mean ", " or ", "?", FAR - 1),
        };
        let shown = self.nearest.iter().take(SUGGESTIONS).filter(|near| near.0 <= farthest);
        for (index, (_, name)) in shown.enumerate() {
            write!(f, "{}`{name}`", if index == 0 { opening } else { separator })?;
        }
        f.write_str(ending)
    }
}

/// Small for a slip of the keyboard, and for a mangled name that contains the plain one.
fn distance(wanted: &str, name: &str) -> usize {
    #[cfg(feature = "std")]
    if let Some(slips) = slips(wanted, name) {
        return slips;
    }
    // A mangled name spells `space::kernel<int>` in pieces, so look for the last identifier.
    let is_identifier = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let path = wanted.as_bytes().split(|byte| b"<(".contains(byte)).next().unwrap_or_default();
    let word = path.rsplit(|byte| !is_identifier(byte)).next().unwrap_or(path);
    let word = &word[..word.len().min(64)];
    let is_word = |window: &[u8]| window.eq_ignore_ascii_case(word);
    let is_inside = word.len() > 2 && name.as_bytes().windows(word.len()).any(is_word);
    if is_inside { MOST_SLIPS + name.len() } else { FAR }
}

#[cfg(feature = "std")]
fn slips(wanted: &str, name: &str) -> Option<usize> {
    /// The time is quadratic, and nobody types a longer name.
    const LONGEST: usize = 128;
    let allowed = (wanted.len() / 3).clamp(2, MOST_SLIPS);
    let is_worth_it = wanted.len() <= LONGEST && wanted.len().abs_diff(name.len()) <= allowed;
    let count = || strsim::levenshtein(&wanted.to_ascii_lowercase(), &name.to_ascii_lowercase());
    is_worth_it.then(count).filter(|&slips| slips <= allowed)
}

#[cfg(all(test, feature = "std"))]
mod tests {
    use alloc::string::ToString;

    use super::*;

    #[test]
    fn a_miss_suggests_near_names_or_lists_what_there_is() {
        let mangled = ["_ZN4demo5scaleIlEEvPT_", "copy", "_ZN4demo5scaleIfEEvPT_"];
        for (wanted, names, ending) in [
            ("SAXYP", &["reduce", "saxpy", "saxpy"][..], "`SAXYP`; did you mean `saxpy`?"),
            (
                "demo::scale<float>",
                &mangled,
                "`_ZN4demo5scaleIfEEvPT_` or `_ZN4demo5scaleIlEEvPT_`?",
            ),
            ("gemm", &["c", "a", "b", "a"], "; the file has `a`, `b`, `c`"),
            ("gemm", &["f", "d", "c", "a", "b"], "; the file has `a`, `b`, `c` and more"),
            ("\x1b[2J", &[], r"no kernel is named `\u{1b}[2J`; the file has none"),
        ] {
            let mut names = names.iter().map(|name| Name::new(name.as_bytes()));
            let message = NotFound::new("kernel", wanted, &mut names).to_string();
            assert!(message.ends_with(ending), "{message}");
        }
    }
}
