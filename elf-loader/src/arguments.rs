//! Explicit arguments, checked against the metadata.

use crate::{ArgumentError, ArgumentValue, Kernel};

impl Kernel<'_> {
    /// Checks `values` against the explicit arguments and writes them into `kernarg`. Gives the
    /// bytes of LDS that [`ArgumentValue::Lds`] values add to the kernel's own.
    ///
    /// This reads the metadata; a launcher that must be fast keeps each argument's [`Slot`](crate::Slot).
    ///
    /// # Errors
    ///
    /// If the count, a kind or a size differs, the arguments are unknown, or `kernarg` is shorter
    /// than [`kernarg_bytes`](Self::kernarg_bytes). `kernarg` is then untouched.
    pub fn write_arguments(
        &self,
        kernarg: &mut [u8],
        values: &[ArgumentValue<'_>],
    ) -> Result<u32, ArgumentError> {
        let expected = self.arguments().ok_or(ArgumentError::Unknown)?.explicit().count();
        if values.len() != expected {
            return Err(ArgumentError::Count { expected, given: values.len() });
        }
        let (needed, available) = (self.kernarg_bytes() as usize, kernarg.len());
        if available < needed {
            return Err(ArgumentError::BufferTooSmall { needed, available });
        }
        self.for_each_argument(values, &mut |_, _| {})?;
        self.for_each_argument(values, &mut |offset, bytes| {
            kernarg[offset..][..bytes.len()].copy_from_slice(bytes);
        })
    }

    fn for_each_argument(
        &self,
        values: &[ArgumentValue<'_>],
        write: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<u32, ArgumentError> {
        let arguments = self.arguments().ok_or(ArgumentError::Unknown)?.explicit();
        let mut lds_end = self.lds_bytes();
        for (index, (argument, value)) in arguments.zip(values).enumerate() {
            let (slot, offset) = (argument.slot, argument.slot.offset as usize);
            slot.check(index, value)?;
            match *value {
                ArgumentValue::Bytes(bytes) => write(offset, bytes),
                ArgumentValue::Address(address) => write(offset, &address.get().to_le_bytes()),
                ArgumentValue::Lds(size) => {
                    let start = slot
                        .place_lds(size, &mut lds_end)
                        .ok_or(ArgumentError::LdsOverflow { index })?;
                    write(offset, &u64::from(start).to_le_bytes()[..slot.size as usize]);
                }
            }
        }
        Ok(lds_end - self.lds_bytes())
    }
}
