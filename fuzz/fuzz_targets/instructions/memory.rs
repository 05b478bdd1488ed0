//! A bus with one page of data, which holds the interpreter to the promises of [`Bus`].

use std::hash::{DefaultHasher, Hasher};

use kfd_sim_isa::{Access, Atomic, Bus, BusError, CacheControl, Hazard, Site, WaveSync};

use kfd_fuzz::text::assert_clear;

const PAGE: u64 = 4096;
pub(super) const CODE: u64 = 0x7f00_0000_0000;
/// The data lies across a 4 GiB boundary, so that carries into an address's high dword matter.
pub(super) const DATA: u64 = 0x7f01_0000_0000 - PAGE / 2;

pub(super) struct Memory<'a> {
    code: &'a [u8],
    data: Vec<u8>,
    has_page_faults: bool,
    refused: Vec<u64>,
    effects: DefaultHasher,
}

impl<'a> Memory<'a> {
    /// The data starts as copies of the code, so that the fuzzer chooses what lanes load.
    pub(super) fn new(code: &'a [u8], has_page_faults: bool) -> Self {
        let mut data = code.repeat(PAGE as usize / code.len().max(1));
        data.resize(PAGE as usize, 0);
        Self { code, data, has_page_faults, refused: Vec::new(), effects: DefaultHasher::new() }
    }

    pub(super) fn digest(&self) -> u64 {
        self.effects.finish()
    }

    pub(super) fn has_refused(&self, address: u64) -> bool {
        self.refused.contains(&address)
    }

    fn refuse(&mut self, address: u64) -> BusError {
        self.refused.push(address);
        BusError::Fault { address }
    }

    fn data(&mut self, address: u64, length: usize) -> Result<&mut [u8], BusError> {
        self.effects.write_u64(address);
        let mut start = address.wrapping_sub(DATA);
        if !self.has_page_faults {
            start %= PAGE / 2;
        }
        if start.saturating_add(length as u64) > PAGE {
            return Err(self.refuse(address));
        }
        Ok(&mut self.data[start as usize..][..length])
    }
}

impl Bus for Memory<'_> {
    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        assert!(address % PAGE + bytes.len() as u64 <= PAGE, "a fetch crosses a page");
        let start = usize::try_from(address.wrapping_sub(CODE)).unwrap_or(usize::MAX);
        let Some(rest) = self.code.get(start..).filter(|rest| !rest.is_empty()) else {
            return Err(self.refuse(address));
        };
        let (filled, padding) = bytes.split_at_mut(rest.len().min(bytes.len()));
        filled.copy_from_slice(&rest[..filled.len()]);
        padding.fill(0xff);
        Ok(())
    }

    fn load(&mut self, _: &Access<'_>, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.data(address, bytes.len()).map(|data| bytes.copy_from_slice(data))
    }

    fn store(&mut self, _: &Access<'_>, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.effects.write(bytes);
        self.data(address, bytes.len()).map(|data| data.copy_from_slice(bytes))
    }

    fn atomic(&mut self, _: &Access<'_>, address: u64, op: &Atomic<'_>) -> Result<u64, BusError> {
        assert!(matches!(op.bytes, 4 | 8) && address.is_multiple_of(op.bytes.into()));
        let (word, mut old) = (self.data(address, op.bytes.into())?, [0; 8]);
        old[..word.len()].copy_from_slice(word);
        let old = u64::from_le_bytes(old);
        let new = op.apply(old);
        assert_eq!(op.apply(old), new, "an atomic's update is not pure");
        word.copy_from_slice(&new.to_le_bytes()[..op.bytes.into()]);
        self.effects.write_u64(new);
        Ok(old)
    }

    fn cache_control(&mut self, control: CacheControl) {
        self.effects.write_u8(control as u8);
    }

    fn interrupt(&mut self, m0: u32, _: bool, _: &Site) {
        self.effects.write_u32(m0);
    }

    fn doorbell_id(&mut self) -> u32 {
        0x155
    }

    fn clock(&mut self) -> u64 {
        self.digest()
    }

    fn global_wave_sync(&mut self, resource: u32, _: WaveSync) -> Result<bool, BusError> {
        Ok(resource.is_multiple_of(2))
    }

    fn hazard(&mut self, hazard: &Hazard, _: &Site) -> Result<(), BusError> {
        assert_clear(hazard);
        assert!(!matches!(hazard, Hazard::StaleInstructions { .. }), "the code never changes");
        Ok(())
    }
}
