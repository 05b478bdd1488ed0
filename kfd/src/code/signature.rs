//! The usual sort of parameter list as one number, so that one comparison checks all arguments.

/// What a [`Signature`] knows of a parameter or an argument.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Pointer,
    /// A value of so many bytes.
    Value(usize),
    Other,
}

/// Pointers and values of four or eight bytes, each at the next multiple of its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature(u64);

impl Signature {
    /// `None` if there are too many, or one is of another kind.
    pub(crate) const fn of(mut kinds: &[Kind]) -> Option<Self> {
        if kinds.len() >= u64::BITS as usize / 2 {
            return None;
        }
        let mut digits = 0;
        while let [kind, rest @ ..] = kinds {
            let digit = match kind {
                Kind::Pointer => 1,
                Kind::Value(4) => 2,
                Kind::Value(8) => 3,
                _ => return None,
            };
            (digits, kinds) = (digits << 2 | digit, rest);
        }
        Some(Self(digits))
    }

    /// Stands for that of a kernel that has none. No arguments have it.
    pub(crate) const NEVER: Self = Self(u64::MAX);
}

/// Lays arguments out as a signature has them.
#[derive(Default)]
pub(super) struct Offsets {
    end: usize,
}

impl Offsets {
    /// That of the next argument, which has `bytes`: not 0.
    #[inline(always)]
    pub(super) fn next(&mut self, bytes: usize) -> usize {
        self.end = self.end.next_multiple_of(bytes) + bytes;
        self.end - bytes
    }
}
