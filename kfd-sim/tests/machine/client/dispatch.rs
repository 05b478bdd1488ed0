//! Loading the test kernels, and setting up a dispatch one register at a time.

use std::collections::BTreeMap;

use kfd_abi::{GpuAddr, KernelDescriptor};
use kfd_elf_loader::{CodeObject, DeviceIsa, select_first};

use super::packets::{hi, lo, pm4};
use super::{Buffer, Client, UNCACHED, VRAM, peek, poke};

pub(crate) const PROBES: &[u8] = include_bytes!("../../../generated/probes.hsaco");

/// Enough for the one kernel that uses scratch, in bytes for each wave and in waves.
const SCRATCH_PER_WAVE: u32 = 16 << 10;
const SCRATCH_WAVES: u32 = 96;

pub(crate) struct Program {
    client: Client,
    image: Buffer,
    file: Vec<u8>,
}

impl Program {
    pub(crate) fn new(client: &Client) -> Self {
        let mut program = Self {
            client: client.clone(),
            image: client.buffer(0x10000, UNCACHED),
            file: Vec::new(),
        };
        program.load(PROBES);
        program
    }

    pub(crate) fn load(&mut self, file: &[u8]) {
        self.file = select_first(file, &DeviceIsa::new(self.client.target)).unwrap().to_vec();
        let object = CodeObject::parse(&self.file).unwrap();
        let mut image = vec![0; object.image_bytes()];
        object.load(&mut image, GpuAddr::new(self.image.address)).unwrap();
        (self.image.address..).zip(image).for_each(|(address, byte)| poke(address, byte));
    }

    /// A correct dispatch of one workgroup, with arguments of its own.
    pub(crate) fn launch(&self, name: &str, out: u64, input: u64, value: u32) -> Launch {
        let client = &self.client;
        let object = CodeObject::parse(&self.file).unwrap();
        let entry = self.image.address + object.kernel(name).unwrap().unwrap().entry_offset();
        // Descriptors precede the code, and each says how far off its entry is.
        let leads_there =
            |&address: &u64| address.wrapping_add_signed(peek::<i64>(address + 16)) == entry;
        let address = (self.image.address..entry).step_by(64).find(leads_there).unwrap();
        let descriptor: KernelDescriptor = peek(address);
        let arguments = client.buffer(4096, UNCACHED);
        arguments.write([lo(out), hi(out), lo(input), hi(input), value]);

        let version = client.target.gfx_target_version().unwrap();
        let has = |bit: u32| descriptor.kernel_code_properties >> bit & 1 != 0;
        let uses_scratch = descriptor.private_segment_fixed_size > 0;
        let scratch = if uses_scratch {
            client.buffer((SCRATCH_PER_WAVE * SCRATCH_WAVES).into(), VRAM).address
        } else {
            0
        };
        let word3 = if client.is_gfx9() { 0x00ea_4fac } else { 0x21c1_4fac };
        let user_data = [
            (0, vec![lo(scratch), hi(scratch) | 1 << 31, SCRATCH_PER_WAVE * SCRATCH_WAVES, word3]),
            (1, vec![0, 0]),
            (2, vec![0, 0]),
            (3, vec![lo(arguments.address), hi(arguments.address)]),
            (4, vec![0, 0]),
            (5, vec![lo(scratch), hi(scratch)]),
        ];
        let user_data =
            user_data.into_iter().filter(|(bit, _)| has(*bit)).flat_map(|(_, words)| words);
        let tmpring = match version {
            _ if !uses_scratch => 0,
            ..110_000 => (SCRATCH_PER_WAVE / 1024) << 12 | SCRATCH_WAVES,
            _ => (SCRATCH_PER_WAVE / 256) << 12 | (SCRATCH_WAVES / 6),
        };
        let lds =
            descriptor.group_segment_fixed_size.div_ceil(if version == 90500 { 1280 } else { 512 });
        let mut registers = BTreeMap::from([
            (Launch::START_X, 0),
            (Launch::START_X + 1, 0),
            (Launch::START_X + 2, 0),
            (Launch::NUM_THREAD_X, 64),
            (Launch::NUM_THREAD_X + 1, 1),
            (Launch::NUM_THREAD_X + 2, 1),
            (Launch::PGM_LO, lo(entry >> 8)),
            (Launch::PGM_LO + 1, hi(entry >> 8)),
            (Launch::SCRATCH_BASE, lo(scratch >> 8)),
            (Launch::SCRATCH_BASE + 1, hi(scratch >> 8)),
            (Launch::RSRC1, descriptor.compute_pgm_rsrc1 | u32::from(version / 100 == 1100) << 20),
            (
                Launch::RSRC2,
                descriptor.compute_pgm_rsrc2 | lds << 15 | u32::from(version < 120_000) << 6,
            ),
            (Launch::TMPRING_SIZE, tmpring),
        ]);
        registers.extend(match version {
            90010 | 90402 | 90500 => Some((Launch::RSRC3_GFX90A, descriptor.compute_pgm_rsrc3)),
            ..100_000 => None,
            _ => Some((Launch::RSRC3, descriptor.compute_pgm_rsrc3)),
        });
        registers.extend((Launch::USER_DATA..).zip(user_data));
        let initiator = 1 | u32::from(has(10)) << 15;
        Launch { registers, groups: 1, initiator, arguments, descriptor: address }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub(crate) registers: BTreeMap<u32, u32>,
    pub(crate) groups: u32,
    pub(crate) initiator: u32,
    pub(crate) arguments: Buffer,
    pub(crate) descriptor: u64,
}

impl Launch {
    pub(crate) const START_X: u32 = 0x2e04;
    pub(crate) const NUM_THREAD_X: u32 = 0x2e07;
    pub(crate) const PGM_LO: u32 = 0x2e0c;
    pub(crate) const SCRATCH_BASE: u32 = 0x2e10;
    pub(crate) const RSRC1: u32 = 0x2e12;
    pub(crate) const RSRC2: u32 = 0x2e13;
    pub(crate) const RESOURCE_LIMITS: u32 = 0x2e15;
    pub(crate) const TMPRING_SIZE: u32 = 0x2e18;
    pub(crate) const RSRC3: u32 = 0x2e28;
    pub(crate) const RSRC3_GFX90A: u32 = 0x2e2d;
    pub(crate) const USER_DATA: u32 = 0x2e40;

    pub(crate) fn groups(self, groups: u32) -> Self {
        Self { groups, ..self }
    }

    pub(crate) fn change(mut self, register: u32, change: impl FnOnce(u32) -> u32) -> Self {
        let old = self.registers.get(&register).copied().unwrap_or(0);
        self.registers.insert(register, change(old));
        self
    }

    pub(crate) fn without(mut self, register: u32) -> Self {
        self.registers.remove(&register).unwrap();
        self
    }

    pub(crate) fn packets(&self) -> Vec<u32> {
        let registers = self
            .registers
            .iter()
            .flat_map(|(register, value)| pm4(0x76, &[register - 0x2c00, *value]));
        registers.chain(pm4(0x15, &[self.groups, 1, 1, self.initiator])).collect()
    }
}
