//! From a packet to its dwords.

use zerocopy::{Immutable, IntoBytes};

use super::{Cursor, EncodeError};
use crate::Target;

/// A packet that can be written to a [`Cursor`].
pub trait Encode {
    /// The packet's length.
    fn dwords(&self) -> usize;

    /// Whether `target` has this packet, every value fits its field and every address is aligned.
    fn check(&self, target: Target) -> Result<(), EncodeError>;

    /// Appends the packet, if it passes [`check`](Self::check) and fits.
    fn encode(&self, target: Target, out: &mut Cursor<'_>) -> Result<(), EncodeError>;
}

/// A packet that is a generated layout, perhaps cut short or followed by a payload. Implementing
/// this implements [`Encode`].
pub trait ToLayout {
    /// The fixed dwords.
    type Layout: IntoBytes + Immutable;

    /// Checks the packet, and puts its values in their places.
    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError>;

    /// Dwords at the end of the layout that this packet does without.
    fn omitted_dwords(&self) -> usize {
        0
    }

    /// The dwords after the layout.
    fn payload(&self) -> &[u32] {
        &[]
    }
}

impl<P: ToLayout> Encode for P {
    #[inline]
    fn dwords(&self) -> usize {
        size_of::<P::Layout>() / 4 - self.omitted_dwords() + self.payload().len()
    }

    fn check(&self, target: Target) -> Result<(), EncodeError> {
        target.properties()?;
        self.layout(target).map(drop)
    }

    #[inline]
    fn encode(&self, target: Target, out: &mut Cursor<'_>) -> Result<(), EncodeError> {
        target.properties()?;
        let (layout, payload) = (self.layout(target)?, self.payload());
        append(out, &layout.as_bytes()[..4 * (self.dwords() - payload.len())], payload)
    }
}

/// Apart, so that a program built for size has it once.
#[inline]
fn append(out: &mut Cursor<'_>, head: &[u8], payload: &[u32]) -> Result<(), EncodeError> {
    let (first, rest) = out.reserve(head.len() / 4 + payload.len())?.split_at_mut(head.len() / 4);
    first.as_mut_bytes().copy_from_slice(head);
    rest.copy_from_slice(payload);
    Ok(())
}
