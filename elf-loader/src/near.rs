//! Suggestions for a name that was not found.

use core::fmt;

use crate::Name;

const SUGGESTIONS: usize = 3;
/// Names that differ over a longer stretch than this are not near.
const LONGEST_DIFFERENCE: usize = 32;
const FAR: usize = usize::MAX;

/// The error for a failed lookup, with the nearest names that do exist.
///
/// ```
/// use kfd_elf_loader::{Name, NotFound};
/// let names = ["reduce", "_Z5saxpyPfPKffj"].map(|name| Name::new(name.as_bytes()));
/// assert_eq!(
///     NotFound::kernel("saxpy", names).to_string(),
///     "no kernel is named `saxpy`; did you mean `_Z5saxpyPfPKffj`?"
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotFound<'a> {
    what: &'static str,
    wanted: Name<'a>,
    /// With their distances, nearest first.
    nearest: [Option<(usize, Name<'a>)>; SUGGESTIONS],
    has_more: bool,
}

impl<'a> NotFound<'a> {
    /// `wanted` is not among the kernel `names`, which may come from several objects.
    pub fn kernel(wanted: &'a str, names: impl IntoIterator<Item = Name<'a>>) -> Self {
        Self::new("kernel", wanted.strip_suffix(".kd").unwrap_or(wanted), &mut names.into_iter())
    }

    /// `wanted` is not among the `names` of global variables.
    pub fn global(wanted: &'a str, names: impl IntoIterator<Item = Name<'a>>) -> Self {
        Self::new("global", wanted, &mut names.into_iter())
    }

    fn new(what: &'static str, wanted: &'a str, names: &mut dyn Iterator<Item = Name<'a>>) -> Self {
        let wanted = Name::new(wanted.as_bytes());
        let mut this = Self { what, wanted, nearest: [None; SUGGESTIONS], has_more: false };
        names.for_each(|name| this.consider(name));
        this
    }

    fn consider(&mut self, name: Name<'a>) {
        if self.nearest.iter().flatten().any(|&(_, kept)| kept == name) {
            return;
        }
        let mut homeless = Some((distance(self.wanted.as_bytes(), name.as_bytes()), name));
        for slot in &mut self.nearest {
            if slot.is_none_or(|kept| homeless.is_some_and(|new| new < kept)) {
                core::mem::swap(slot, &mut homeless);
            }
        }
        self.has_more |= homeless.is_some();
    }
}

impl fmt::Display for NotFound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no {} is named `{}`; ", self.what, self.wanted)?;
        let (opening, separator, ending, farthest) = match self.nearest[0] {
            None => return f.write_str("the file has none"),
            Some((FAR, _)) if self.has_more => ("the file has ", ", ", " and more", FAR),
            Some((FAR, _)) => ("the file has ", ", ", "", FAR),
            Some(_) => ("did you mean ", " or ", "?", FAR - 1),
        };
        let shown = self.nearest.iter().flatten().filter(|near| near.0 <= farthest);
        for (index, (_, name)) in shown.enumerate() {
            write!(f, "{}`{name}`", if index == 0 { opening } else { separator })?;
        }
        f.write_str(ending)
    }
}

impl core::error::Error for NotFound<'_> {}

/// Small for a slip of the keyboard, and for a mangled name that contains the plain one.
fn distance(wanted: &[u8], name: &[u8]) -> usize {
    const TOLERANCE: usize = 4;
    match edit_distance(wanted, name) {
        edits if edits <= (wanted.len() / 3).clamp(2, TOLERANCE) => edits,
        _ if contains(name, wanted) => TOLERANCE + name.len(),
        _ => FAR,
    }
}

fn contains(name: &[u8], wanted: &[u8]) -> bool {
    // A mangled name spells `space::kernel<int>` in pieces, so look for the last identifier.
    let is_identifier = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let path = wanted.split(|byte| b"<(".contains(byte)).next().unwrap_or(wanted);
    let word = path.rsplit(|byte| !is_identifier(byte)).next().unwrap_or(path);
    let word = &word[..word.len().min(2 * LONGEST_DIFFERENCE)];
    word.len() > 2 && name.windows(word.len()).any(|window| window.eq_ignore_ascii_case(word))
}

/// Levenshtein's distance, ignoring case.
fn edit_distance(left: &[u8], right: &[u8]) -> usize {
    let same = |(a, b): &(&u8, &u8)| a.eq_ignore_ascii_case(b);
    let prefix = left.iter().zip(right).take_while(same).count();
    let (left, right) = (&left[prefix..], &right[prefix..]);
    let suffix = left.iter().rev().zip(right.iter().rev()).take_while(same).count();
    let (left, right) = (&left[..left.len() - suffix], &right[..right.len() - suffix]);
    if left.len().max(right.len()) > LONGEST_DIFFERENCE {
        return FAR;
    }
    let mut row: [usize; LONGEST_DIFFERENCE + 1] = core::array::from_fn(|column| column);
    for a in left {
        let mut diagonal = row[0];
        row[0] += 1;
        for (column, b) in right.iter().enumerate() {
            let replaced = diagonal + usize::from(!a.eq_ignore_ascii_case(b));
            diagonal = row[column + 1];
            row[column + 1] = replaced.min(diagonal + 1).min(row[column] + 1);
        }
    }
    row[right.len()]
}
