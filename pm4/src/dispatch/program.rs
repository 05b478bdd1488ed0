//! A kernel, checked and encoded for one GPU.

use core::mem::offset_of;
use core::ops::Range;

use kfd_abi::packet::Cursor;
use kfd_abi::properties::Rsrc3;
use kfd_abi::{GpuAddr, KernelDescriptor, Target};

use super::user_data::{MAX_USER_SGPRS, UserData};
use super::{Bindings, DispatchError, Geometry, LaunchShape, Limits};
use crate::address::shifted_address;
use crate::header::header;
use crate::layout::{Header, dispatch_direct, nop, set_sh_reg};
use crate::registers::*;
use crate::scratch::{DeviceShape, ScratchLayout, ScratchNeed};

/// A kernel that preloads arguments starts with code that loads them from memory instead, for
/// firmware that cannot. We can, and so enter after it (LLVM's AMDGPU user guide).
const PRELOAD_PROLOGUE_BYTES: u64 = 256;

/// The header of a packet of constant length. Call it only at compile time.
const fn fixed_header(opcode: u32, dwords: usize) -> u32 {
    match header(opcode, dwords) {
        Ok(header) => header.into_bits(),
        Err(_) => panic!("a dispatch's packets are short"),
    }
}

/// The two dwords before the values of the registers from `FIRST` to `LAST`.
const fn set<const FIRST: u32, const LAST: u32>() -> [u32; 2] {
    const {
        let values = (LAST - FIRST + 1) as usize;
        [fixed_header(set_sh_reg::OPCODE, SET_DWORDS + values), FIRST - set_sh_reg::START]
    }
}

const SET_DWORDS: usize = size_of::<set_sh_reg::Layout>() / 4;
const SET_ONE_DWORDS: usize = SET_DWORDS + 1;
const SET_PAIR_DWORDS: usize = SET_DWORDS + 2;
const DISPATCH_DWORDS: usize = size_of::<dispatch_direct::Layout>() / 4;
const DISPATCH_HEADER: u32 = fixed_header(dispatch_direct::OPCODE, DISPATCH_DWORDS);

/// The dwords of the setup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
struct Setup {
    set_start_to_rsrc1: [u32; 2],
    start_and_block: [[u32; 3]; 2],
    counter_enables: [u32; 2],
    entry: [u32; 2],
    aql_packet_address: [u32; 2],
    scratch_base: [u32; 2],
    rsrc1: u32,
    set_resource_limits: [u32; 2],
    resource_limits: u32,
    set_restart: [u32; 2],
    restart: [u32; 3],
    thread_trace_enable: u32,
    set_tmpring: [u32; 2],
    tmpring: u32,
    /// A NOP where there is no such register, so that writing takes no branch.
    set_rsrc3: [u32; 2],
    rsrc3: u32,
}

const SETUP_DWORDS: usize = size_of::<Setup>() / 4;

/// The start of a launch that is kept encoded. It holds every SGPR that is neither preloaded nor
/// behind a dispatch's or a queue's pointer.
const HEAD_DWORDS: usize = 16;
/// Where a launch has its first user SGPR.
const FIRST_SGPR: usize = SET_ONE_DWORDS + SET_DWORDS;

/// A kernel at its place in memory, ready to be dispatched. See the [module](super).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program {
    setup: Setup,
    head: [u32; HEAD_DWORDS],
    /// Where a launch has the arguments' address. Without one, where it has DISPATCH_DIRECT.
    kernarg_at: u8,
    dispatch_at: u8,
    flat_scratch_at: Option<u8>,
    /// What precedes the arguments' address in a repeat. A NOP if the kernel wants none.
    set_kernarg: [u32; 2],
    /// Without the LDS size.
    rsrc2: u32,
    initiator: u32,
    user_data: UserData,
    kernarg_only: bool,
    launch_dwords: usize,
    preload_offset: u32,
    /// The least scratch of a wave; 0 if the kernel uses none.
    wave_scratch_bytes: u32,
    /// The logarithm of a wave's lanes.
    wave_shift: u32,
    fixed_lds: u32,
    lds_unit_bytes: u32,
    limits: Limits,
    target: Target,
}

impl Program {
    /// The length of every setup.
    pub const MAX_SETUP_DWORDS: usize = SETUP_DWORDS;

    /// The longest launch.
    pub const MAX_LAUNCH_DWORDS: usize = launch_dwords(MAX_USER_SGPRS as usize);

    /// The longest setup and launch together.
    pub const MAX_DISPATCH_DWORDS: usize = SETUP_DWORDS + Self::MAX_LAUNCH_DWORDS;

    /// The length of every [repeat](Self::repeat).
    pub const REPEAT_DWORDS: usize = SET_PAIR_DWORDS + DISPATCH_DWORDS;

    /// Checks the `descriptor` that lies at `address` against `target`.
    pub fn new(
        target: Target,
        descriptor: &KernelDescriptor,
        address: GpuAddr,
        limits: Limits,
    ) -> Result<Self, DispatchError> {
        let (gpu, wave_lanes) = (target.properties()?, descriptor.wave_lanes());
        if wave_lanes == 32 && !gpu.wave32 {
            return Err(DispatchError::Unsupported { what: "waves of 32 lanes", target });
        }
        let user_data = UserData::new(target, descriptor)?;
        let skipped = if user_data.preload_dwords == 0 { 0 } else { PRELOAD_PROLOGUE_BYTES };
        let entry = address.wrapping_add(descriptor.kernel_code_entry_byte_offset as u64);
        let entry = shifted_address("the kernel's code", entry.wrapping_add(skipped))?;

        let mut rsrc1 = PgmRsrc1::from_bits(descriptor.compute_pgm_rsrc1);
        let mut rsrc2 =
            PgmRsrc2::from_bits(descriptor.compute_pgm_rsrc2 & !PgmRsrc2::LDS_SIZE.mask());
        rsrc1.set_privileged(gpu.set_priv);
        rsrc2.set_trap_present(rsrc2.trap_present() || gpu.set_trap_present);
        let set_rsrc3 = match gpu.rsrc3 {
            Rsrc3::Absent => [const { fixed_header(nop::OPCODE, SET_ONE_DWORDS) }, 0],
            Rsrc3::Gfx90a => set::<COMPUTE_PGM_RSRC3_GFX90A, COMPUTE_PGM_RSRC3_GFX90A>(),
            _ => set::<COMPUTE_PGM_RSRC3_GFX10, COMPUTE_PGM_RSRC3_GFX10>(),
        };
        let initiator = DispatchInitiator::new().with_compute_shader_en(true);
        // A dynamic stack needs some scratch, even where its fixed part is empty.
        let dynamic_stack = descriptor.properties().uses_dynamic_stack();
        let lane_bytes = descriptor.private_segment_fixed_size.max(dynamic_stack.into());

        let dispatch_at = launch_dwords(user_data.count) - DISPATCH_DWORDS;
        let kernarg_at = user_data.kernarg_sgpr().map_or(dispatch_at, |sgpr| FIRST_SGPR + sgpr);
        let [set_pair, first] = set::<COMPUTE_USER_DATA_0, { COMPUTE_USER_DATA_0 + 1 }>();
        let set_kernarg = match user_data.kernarg_sgpr() {
            Some(sgpr) => [set_pair, first + sgpr as u32],
            None => [const { fixed_header(nop::OPCODE, SET_PAIR_DWORDS) }, 0],
        };

        let mut program = Self {
            setup: Setup {
                set_start_to_rsrc1: set::<COMPUTE_START_X, COMPUTE_PGM_RSRC1>(),
                start_and_block: [[0; 3]; 2],
                counter_enables: [0; 2],
                entry,
                aql_packet_address: [0; 2],
                scratch_base: [0; 2],
                rsrc1: rsrc1.into(),
                set_resource_limits: set::<COMPUTE_RESOURCE_LIMITS, COMPUTE_RESOURCE_LIMITS>(),
                resource_limits: 0,
                set_restart: set::<COMPUTE_RESTART_X, COMPUTE_THREAD_TRACE_ENABLE>(),
                restart: [0; 3],
                thread_trace_enable: 0,
                set_tmpring: set::<COMPUTE_TMPRING_SIZE, COMPUTE_TMPRING_SIZE>(),
                tmpring: 0,
                set_rsrc3,
                rsrc3: descriptor.compute_pgm_rsrc3,
            },
            head: [0; HEAD_DWORDS],
            kernarg_at: kernarg_at as u8,
            dispatch_at: dispatch_at as u8,
            flat_scratch_at: user_data.flat_scratch_sgpr().map(|sgpr| (FIRST_SGPR + sgpr) as u8),
            set_kernarg,
            rsrc2: rsrc2.into(),
            initiator: initiator.with_cs_w32_en(wave_lanes == 32).into(),
            user_data,
            kernarg_only: user_data.is_kernarg_only(),
            launch_dwords: launch_dwords(user_data.count),
            preload_offset: descriptor.preload().offset(),
            wave_scratch_bytes: if rsrc2.scratch_en() {
                lane_bytes.saturating_mul(wave_lanes)
            } else {
                0
            },
            wave_shift: wave_lanes.ilog2(),
            fixed_lds: descriptor.group_segment_fixed_size,
            lds_unit_bytes: gpu.lds_unit_bytes,
            limits: limits.clamped(gpu, descriptor),
            target,
        };
        program.lds_bytes(0)?;
        let mut launch = [0; Self::MAX_LAUNCH_DWORDS];
        let bindings = Bindings::new(GpuAddr::NULL);
        program.fill_launch(&mut launch[..program.launch_dwords], &Geometry::NONE, &bindings);
        program.head.copy_from_slice(&launch[..HEAD_DWORDS]);
        Ok(program)
    }

    /// The same kernel for a cooperative queue: where the GPU can, it starts all workgroups
    /// together, or spreads their waves evenly over the SIMDs.
    #[must_use]
    pub fn cooperative(mut self) -> Self {
        let Ok(gpu) = self.target.properties() else { return self };
        if gpu.pm4.group_launch_guarantee {
            self.setup.rsrc3 = PgmRsrc3Gfx12::from_bits(self.setup.rsrc3).with_glg_en(true).into();
        }
        // The driver sets this bit for the queue, and the setup would clear it again.
        self.setup.resource_limits =
            ResourceLimits::new().with_force_simd_dist(gpu.pm4.cooperative_simd_dist).into();
        self
    }

    /// The most threads in a workgroup: the [`Limits`]' figure, or fewer if registers run out.
    pub const fn max_block_threads(&self) -> u32 {
        self.limits.block_threads
    }

    /// The dwords of the arguments that [`Bindings::preload`] must hold; mostly none.
    #[inline]
    pub const fn preload(&self) -> Range<usize> {
        let first = self.preload_offset as usize;
        first..first + self.user_data.preload_dwords
    }

    /// Whether a dispatch needs a [`ScratchLayout`] other than [`NONE`](ScratchLayout::NONE).
    #[inline]
    pub const fn uses_scratch(&self) -> bool {
        self.wave_scratch_bytes != 0
    }

    /// The scratch of a launch with `private_bytes` bytes for each thread, or with the descriptor's
    /// fixed size if that is more.
    pub fn scratch_need(
        &self,
        shape: DeviceShape,
        geometry: &Geometry,
        private_bytes: u32,
    ) -> Result<ScratchNeed, DispatchError> {
        let lane_bytes = private_bytes.max(self.user_data.fixed_private_bytes).max(1);
        let lane_bytes = if self.uses_scratch() { lane_bytes } else { 0 };
        ScratchNeed::new(self.target, shape, lane_bytes, 1 << self.wave_shift, geometry.group_waves)
    }

    #[inline]
    fn lds_bytes(&self, dynamic: u32) -> Result<u32, DispatchError> {
        let (fixed, max) = (self.fixed_lds, self.limits.lds_bytes);
        let bytes = fixed.checked_add(dynamic).filter(|&bytes| bytes <= max);
        bytes.ok_or(DispatchError::Lds { fixed, dynamic, max })
    }

    /// Checks `grid` against the kernel and the limits.
    #[inline(always)]
    pub fn geometry(&self, grid: &LaunchShape) -> Result<Geometry, DispatchError> {
        let threads = grid.block_threads(self.limits.block_threads)?;
        let lds_bytes = self.lds_bytes(grid.dynamic_lds_bytes)?;
        let lds_units = if lds_bytes == 0 { 0 } else { lds_bytes.div_ceil(self.lds_unit_bytes) };
        Ok(Geometry {
            start_and_block: [grid.start, grid.block],
            end: [grid.end(0)?, grid.end(1)?, grid.end(2)?],
            lds_field: lds_units << PgmRsrc2::LDS_SIZE.low_bit(),
            lds_bytes,
            group_waves: ((threads - 1) >> self.wave_shift) + 1,
        })
    }

    /// A launch that [`geometry`](Self::geometry) accepts, if it accepts any.
    #[cfg(feature = "arbitrary")]
    pub fn arbitrary_shape(
        &self,
        u: &mut arbitrary::Unstructured<'_>,
    ) -> arbitrary::Result<LaunchShape> {
        let lds_bytes = self.limits.lds_bytes - self.fixed_lds;
        super::fuzzing::shape_within(Limits { lds_bytes, ..self.limits }, u)
    }

    /// The length of the setup.
    #[inline]
    pub const fn setup_dwords(&self) -> usize {
        SETUP_DWORDS
    }

    /// Appends the setup: every register but `COMPUTE_PGM_RSRC2` and the user data.
    ///
    /// Leave it out if the queue's last setup had the same program and `scratch`, and a
    /// geometry with the [same setup](Geometry::same_setup).
    #[inline(always)]
    pub fn write_setup(
        &self,
        out: &mut Cursor<'_>,
        geometry: &Geometry,
        scratch: &ScratchLayout,
    ) -> Result<(), DispatchError> {
        let (waves, wave_bytes) = (geometry.group_waves, self.wave_scratch_bytes);
        let (slots, slot_bytes) = (scratch.slots, scratch.wave_bytes);
        if wave_bytes != 0 && (slot_bytes < wave_bytes || slots < waves) {
            return Err(DispatchError::ScratchLayout { waves, wave_bytes, slots, slot_bytes });
        }
        let setup = out.reserve_array::<SETUP_DWORDS>()?;
        // A whole copy and then patches take fewer instructions than field by field.
        *setup = zerocopy::transmute!(self.setup);
        let mut patch = |offset: usize, values: &[u32]| {
            setup[offset / 4..][..values.len()].copy_from_slice(values)
        };
        patch(offset_of!(Setup, start_and_block), geometry.start_and_block.as_flattened());
        patch(offset_of!(Setup, scratch_base), &scratch.base_registers);
        patch(offset_of!(Setup, tmpring), &[scratch.tmpring]);
        Ok(())
    }

    /// The length of every launch of this program.
    #[inline]
    pub const fn launch_dwords(&self) -> usize {
        self.launch_dwords
    }

    /// Appends the launch: `COMPUTE_PGM_RSRC2`, the user data and DISPATCH_DIRECT.
    #[inline(always)]
    pub fn write_launch(
        &self,
        out: &mut Cursor<'_>,
        geometry: &Geometry,
        bindings: &Bindings<'_>,
    ) -> Result<(), DispatchError> {
        const KERNARG_ONLY_DWORDS: usize = launch_dwords(2);
        if self.kernarg_only && bindings.preload.is_empty() {
            let launch = out.reserve_array::<KERNARG_ONLY_DWORDS>()?;
            let kernarg = [bindings.kernarg.lo(), bindings.kernarg.hi()];
            self.frame_launch(launch, geometry).copy_from_slice(&kernarg);
            return Ok(());
        }
        let (needed, given) = (self.user_data.preload_dwords, bindings.preload.len());
        if needed != given {
            return Err(DispatchError::Preload { needed, given });
        }
        // A copy, so that the caller's bindings need a place in memory only on this path.
        self.fill_launch(out.reserve(self.launch_dwords)?, geometry, &{ *bindings });
        Ok(())
    }

    /// Writes the setup and the launch for [`Bindings::new(kernarg)`](Bindings::new), in fewer
    /// instructions than [`write_setup`](Self::write_setup) and [`write_launch`](Self::write_launch)
    /// take. The dwords after them are unspecified. [`bind`](Self::bind) must follow if the kernel
    /// uses any other binding.
    #[inline(always)]
    pub fn write_dispatch(
        &self,
        out: &mut [u32; Self::MAX_DISPATCH_DWORDS],
        geometry: &Geometry,
        kernarg: GpuAddr,
    ) {
        let setup: &[u32; SETUP_DWORDS] = zerocopy::transmute_ref!(&self.setup);
        let mut put =
            |at: usize, values: &[u32]| out[at..at + values.len()].copy_from_slice(values);
        let shape = offset_of!(Setup, start_and_block) / 4;
        let rest = offset_of!(Setup, counter_enables) / 4;
        put(0, &setup[..shape]);
        put(shape, geometry.start_and_block.as_flattened());
        put(rest, &setup[rest..]);
        put(SETUP_DWORDS, &self.head);
        put(SETUP_DWORDS + SET_DWORDS, &[self.rsrc2 | geometry.lds_field]);
        put(SETUP_DWORDS + usize::from(self.kernarg_at), &[kernarg.lo(), kernarg.hi()]);
        let [x, y, z] = geometry.end;
        put(
            SETUP_DWORDS + usize::from(self.dispatch_at),
            &[DISPATCH_HEADER, x, y, z, self.initiator],
        );
    }

    /// Puts `bindings` in what [`write_dispatch`](Self::write_dispatch) wrote. It checks nothing:
    /// their scratch and preload must be such as [`write_setup`](Self::write_setup) and
    /// [`write_launch`](Self::write_launch) accept.
    #[inline]
    pub fn bind(&self, out: &mut [u32; Self::MAX_DISPATCH_DWORDS], bindings: &Bindings<'_>) {
        self.bind_scratch(out, bindings.scratch);
        let sgprs = &mut out[SETUP_DWORDS + FIRST_SGPR..][..self.user_data.count];
        self.user_data.fill(sgprs, bindings);
    }

    /// [`bind`](Self::bind) in fewer instructions, for a kernel that has a stack of a fixed size,
    /// and no other binding than that and its arguments.
    #[inline(always)]
    pub fn bind_scratch(
        &self,
        out: &mut [u32; Self::MAX_DISPATCH_DWORDS],
        scratch: &ScratchLayout,
    ) {
        let mut put =
            |at: usize, values: &[u32]| out[at..at + values.len()].copy_from_slice(values);
        put(offset_of!(Setup, scratch_base) / 4, &scratch.base_registers);
        put(offset_of!(Setup, tmpring) / 4, &[scratch.tmpring]);
        if self.user_data.wanted.enable_sgpr_private_segment_buffer() {
            put(SETUP_DWORDS + FIRST_SGPR, &self.user_data.scratch_buffer(scratch));
        }
        if let Some(at) = self.flat_scratch_at {
            put(SETUP_DWORDS + usize::from(at), &[scratch.base.lo(), scratch.base.hi()]);
        }
    }

    /// The packets that run the queue's last launch again, which was of this program, with other
    /// arguments and with the workgroups up to `end`. All other registers stay as they are. It
    /// checks nothing: [`geometry`](Self::geometry) must accept such a grid.
    #[inline(always)]
    pub const fn repeat(&self, end: [u32; 3], kernarg: GpuAddr) -> [u32; Self::REPEAT_DWORDS] {
        let ([header, offset], [x, y, z]) = (self.set_kernarg, end);
        [header, offset, kernarg.lo(), kernarg.hi(), DISPATCH_HEADER, x, y, z, self.initiator]
    }

    /// Out of line, to keep the commonest kernels' path short.
    #[inline(never)]
    fn fill_launch(&self, launch: &mut [u32], geometry: &Geometry, bindings: &Bindings<'_>) {
        self.user_data.fill(self.frame_launch(launch, geometry), bindings);
    }

    /// Writes all of a launch except the user SGPRs' values, and returns their place.
    #[inline(always)]
    fn frame_launch<'a>(&self, launch: &'a mut [u32], geometry: &Geometry) -> &'a mut [u32] {
        let Some((rsrc2, rest)) = launch.split_first_chunk_mut() else { return &mut [] };
        let Some((user_data, dispatch)) = rest.split_last_chunk_mut() else { return &mut [] };
        let ([header, offset], [x, y, z]) =
            (set::<COMPUTE_PGM_RSRC2, COMPUTE_PGM_RSRC2>(), geometry.end);
        *rsrc2 = [header, offset, self.rsrc2 | geometry.lds_field];
        *dispatch = [DISPATCH_HEADER, x, y, z, self.initiator];
        let Some((set_user_data, sgprs)) = user_data.split_first_chunk_mut() else {
            return &mut [];
        };
        let [header, offset] = set::<COMPUTE_USER_DATA_0, COMPUTE_USER_DATA_0>();
        *set_user_data = [header + ((sgprs.len() as u32 - 1) << Header::COUNT.low_bit()), offset];
        sgprs
    }
}

const fn launch_dwords(user_sgprs: usize) -> usize {
    let user_data = if user_sgprs == 0 { 0 } else { SET_DWORDS + user_sgprs };
    SET_ONE_DWORDS + user_data + DISPATCH_DWORDS
}
