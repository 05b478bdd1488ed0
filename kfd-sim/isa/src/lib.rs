//! An interpreter for AMD GPU machine code, GFX9 to GFX12.

mod bus;
mod instruction;
mod report;

use std::sync::Arc;

pub use bus::{Access, Atomic, Bus, BusError, CacheControl, Path, Scope, WaveSync};
pub use report::{Cause, Exception, Halt, Hazard, Operation, Site, Stop};

/// The shader-side facts of one GPU model.
#[derive(Debug)]
pub struct Chip(());

impl Chip {
    /// The chip with this LLVM name, such as `gfx1100`.
    pub fn by_name(name: &str) -> Option<&'static Self> {
        name.starts_with("gfx").then_some(&Self(()))
    }
}

/// The second-level trap handler, from `SET_TRAP_HANDLER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrapHandler {
    /// The byte address of its code.
    pub code: u64,
    /// The byte address of its data.
    pub data: u64,
}

/// The raw state that a dispatch starts from. `None` is a register that was never written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// `COMPUTE_PGM_LO` and `_HI`, as a byte address.
    pub program: u64,
    /// `COMPUTE_PGM_RSRC1`.
    pub rsrc1: u32,
    /// `COMPUTE_PGM_RSRC2`.
    pub rsrc2: u32,
    /// `COMPUTE_PGM_RSRC3`, from the address that this chip has it at.
    pub rsrc3: Option<u32>,
    /// `COMPUTE_USER_DATA_0` to `_15`.
    pub user_data: [Option<u32>; 16],
    /// `COMPUTE_NUM_THREAD_X`, `_Y` and `_Z`: the size of a full workgroup.
    pub block: [u32; 3],
    /// The dispatch initiator's `CS_W32_EN`.
    pub wave32: bool,
    /// `COMPUTE_TMPRING_SIZE`.
    pub tmpring_size: Option<u32>,
    /// `COMPUTE_DISPATCH_SCRATCH_BASE_LO` and `_HI`, as a byte address.
    pub scratch_base: Option<u64>,
    /// Shader engines behind the queue, since GFX11 and later count scratch waves per engine.
    pub shader_engines: u32,
    /// The process's trap handler.
    pub trap_handler: Option<TrapHandler>,
}

/// A dispatch that hardware could not start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DispatchError {
    /// The workgroup is empty or too large.
    #[error("a workgroup of {0:?} threads is not 1 to 1024 in all")]
    BlockSize([u32; 3]),
}

/// A checked dispatch, shared by its workgroups.
#[derive(Debug)]
pub struct Dispatch(());

impl Dispatch {
    /// Checks `registers` as the dispatcher of `chip` would meet them.
    ///
    /// # Errors
    ///
    /// If no workgroup could ever start.
    pub fn new(_chip: &'static Chip, registers: &Registers) -> Result<Arc<Self>, DispatchError> {
        if registers.block.contains(&0) {
            return Err(DispatchError::BlockSize(registers.block));
        }
        Ok(Arc::new(Self(())))
    }

    /// What is doubtful about the registers themselves.
    pub fn hazards(&self) -> &[Hazard] {
        &[]
    }

    /// Waves in a full workgroup.
    pub fn waves_per_group(&self) -> u32 {
        1
    }

    /// How many workgroups the scratch ring holds at once, or `None` if the dispatch has no scratch.
    pub fn scratch_slots(&self) -> Option<u32> {
        None
    }
}

/// Decoded code. Keep one for each thread and address space.
#[derive(Debug, Default)]
pub struct CodeCache(());

impl CodeCache {
    /// Models an instruction-cache invalidation, in constant time: code is compared with memory when next run.
    pub fn invalidate(&mut self) {}

    /// Like [`CodeCache::invalidate`], but a difference is [`Hazard::StaleInstructions`]. Call it for each dispatch.
    pub fn audit(&mut self) {}
}

/// How far [`Workgroup::run`] got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every wave has ended.
    Finished,
    /// The budget is spent.
    Running,
    /// Every live wave sleeps or waits for something outside the workgroup: run others, then this again.
    Waiting,
    /// A wave has halted, and no other can go on.
    Halted(Box<Halt>),
    /// The workgroup cannot go on.
    Stopped(Box<Stop>),
}

/// The waves, LDS and barrier of one workgroup. Reuse it: `start` allocates only to grow.
#[derive(Debug, Default)]
pub struct Workgroup(());

impl Workgroup {
    /// Sets up the workgroup `id` of `dispatch`.
    ///
    /// `size` is the dispatch's block, or less for a partial group. `scratch_slot` is below
    /// [`Dispatch::scratch_slots`], and differs among the queue's live workgroups.
    pub fn start(
        &mut self,
        _dispatch: &Arc<Dispatch>,
        _id: [u32; 3],
        _size: [u32; 3],
        _scratch_slot: u32,
    ) {
    }

    /// Runs the waves in turn for about `budget` wave instructions in all.
    pub fn run(&mut self, _bus: &mut dyn Bus, _code: &mut CodeCache, _budget: u64) -> Progress {
        let origin = report::Origin {
            instruction: &instruction::Instruction { pc: 0 },
            group: [0; 3],
            wave: 0,
        };
        Progress::Stopped(Box::new(Stop {
            cause: Cause::NotModelled("any instruction".into()),
            site: origin.site(None),
        }))
    }

    /// Wave instructions executed since `start`.
    pub fn instructions(&self) -> u64 {
        0
    }
}
