//! The least that can stand behind a compute unit: flat memory, and a log of everything else.

use std::collections::VecDeque;

use kfd_sim_isa::{
    Access, Atomic, Bus, BusError, CacheControl, Chip, CodeCache, Dispatch, Hazard, Progress,
    Registers, Scope, Site, WaveSync, Workgroup,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Memory starts just below a 4 GiB boundary, so that carries into an address's high dword matter.
pub(crate) const BASE: u64 = 0x7f00_ffff_0000;
pub(crate) const DOORBELL: u32 = 0x155;

pub(crate) struct Gpu {
    pub(crate) chip: &'static Chip,
    memory: Vec<u8>,
    pub(crate) hazards: Vec<(Hazard, Site)>,
    pub(crate) interrupts: Vec<(u32, bool)>,
    pub(crate) cache_controls: Vec<CacheControl>,
    /// How many loads and stores there were, and the last one's scope.
    pub(crate) accesses: (usize, Scope),
    pub(crate) code: CodeCache,
    /// The one global barrier: its counter, and the tickets that wait.
    barrier: (u32, Vec<u64>),
}

impl Gpu {
    pub(crate) fn new(target: &str) -> Self {
        Self {
            // Flags for the assembler may follow the name.
            chip: Chip::by_name(target.split(' ').next().unwrap()).expect("a modelled target"),
            memory: Vec::new(),
            hazards: Vec::new(),
            interrupts: Vec::new(),
            cache_controls: Vec::new(),
            accesses: (0, Scope::ComputeUnit),
            code: CodeCache::default(),
            barrier: (0, Vec::new()),
        }
    }

    pub(crate) fn upload<T: IntoBytes + Immutable>(&mut self, values: &[T]) -> u64 {
        let address = BASE + self.memory.len() as u64;
        self.memory.extend_from_slice(values.as_bytes());
        self.memory.resize((self.memory.len() + 1).next_multiple_of(256), 0);
        address
    }

    pub(crate) fn download<T: FromBytes>(&mut self, address: u64, count: usize) -> Vec<T> {
        let bytes = self.bytes(address, count * size_of::<T>()).expect("mapped memory");
        bytes
            .chunks(size_of::<T>())
            .map(|bytes| T::read_from_bytes(bytes).expect("a whole value"))
            .collect()
    }

    pub(crate) fn bytes(&mut self, address: u64, length: usize) -> Result<&mut [u8], BusError> {
        let end = BASE + self.memory.len() as u64;
        let fault =
            BusError::Fault { address: if address < BASE { address } else { address.max(end) } };
        let start = address.checked_sub(BASE).ok_or(fault)? as usize;
        self.memory.get_mut(start..).and_then(|rest| rest.get_mut(..length)).ok_or(fault)
    }

    /// Runs a row of workgroups, four at a time, until all finish or one ends otherwise.
    pub(crate) fn run(&mut self, registers: &Registers, groups: u32) -> Progress {
        let dispatch = Dispatch::new(self.chip, registers).expect("a dispatch that can start");
        let mut code = std::mem::take(&mut self.code);
        let slots = dispatch.scratch_slots().unwrap_or(4).min(4).min(groups);
        let mut live: VecDeque<_> = (0..slots).map(|slot| (slot, Workgroup::default())).collect();
        live.iter_mut().for_each(|(slot, group)| {
            group.start(&dispatch, [*slot, 0, 0], registers.block, *slot)
        });
        let mut waiting = slots..groups;
        let mut end = Progress::Finished;
        let mut turns = 0..100_000 + groups;
        while let Some((slot, mut group)) = live.pop_front() {
            assert!(turns.next().is_some(), "the kernel does not end");
            match group.run(self, &mut code, 20_000) {
                Progress::Running | Progress::Waiting => {}
                Progress::Finished => {
                    let Some(next) = waiting.next() else { continue };
                    group.start(&dispatch, [next, 0, 0], registers.block, slot);
                }
                other => {
                    end = other;
                    break;
                }
            }
            live.push_back((slot, group));
        }
        self.code = code;
        end
    }

    #[track_caller]
    pub(crate) fn run_cleanly(&mut self, registers: &Registers, groups: u32) {
        assert_eq!(
            (self.run(registers, groups), &self.hazards[..]),
            (Progress::Finished, &[][..]),
            "on {:?}",
            self.chip
        );
    }
}

impl Bus for Gpu {
    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.bytes(address, bytes.len()).map(|memory| bytes.copy_from_slice(memory))
    }

    fn load(
        &mut self,
        access: &Access<'_>,
        address: u64,
        bytes: &mut [u8],
    ) -> Result<(), BusError> {
        self.accesses = (self.accesses.0 + 1, access.scope);
        self.fetch(address, bytes)
    }

    fn store(&mut self, access: &Access<'_>, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.accesses = (self.accesses.0 + 1, access.scope);
        self.bytes(address, bytes.len()).map(|memory| memory.copy_from_slice(bytes))
    }

    fn atomic(
        &mut self,
        _: &Access<'_>,
        address: u64,
        atomic: &Atomic<'_>,
    ) -> Result<u64, BusError> {
        let (word, mut old) = (self.bytes(address, atomic.bytes.into())?, 0u64);
        old.as_mut_bytes()[..word.len()].copy_from_slice(word);
        word.copy_from_slice(&atomic.apply(old).as_bytes()[..atomic.bytes.into()]);
        Ok(old)
    }

    fn cache_control(&mut self, control: CacheControl) {
        self.cache_controls.push(control);
    }

    fn interrupt(&mut self, m0: u32, privileged: bool, _: &Site) {
        self.interrupts.push((m0, privileged));
    }

    fn doorbell_id(&mut self) -> u32 {
        DOORBELL
    }

    fn clock(&mut self) -> u64 {
        self.accesses.0 as u64
    }

    fn global_wave_sync(&mut self, _: u32, operation: WaveSync) -> Result<bool, BusError> {
        let (counter, waiting) = &mut self.barrier;
        match operation {
            WaveSync::Init(value) => *counter = value,
            WaveSync::Arrive { reload, .. } if *counter == 0 => self.barrier = (reload, Vec::new()),
            WaveSync::Arrive { ticket, .. } => {
                *counter -= 1;
                waiting.push(ticket);
                return Ok(false);
            }
            WaveSync::Released { ticket } => return Ok(!waiting.contains(&ticket)),
            WaveSync::Post(_) | WaveSync::ReleaseAll => waiting.clear(),
            // No test posts before it takes.
            WaveSync::Take { ticket } => {
                waiting.push(ticket);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn hazard(&mut self, hazard: &Hazard, site: &Site) -> Result<(), BusError> {
        self.hazards.push((hazard.clone(), site.clone()));
        Ok(())
    }
}
