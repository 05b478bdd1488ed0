//! Arbitrary values that a chosen GPU accepts.

use arbitrary::{Arbitrary, Error, Result, Unstructured};

use crate::descriptor::{CodeProperties, KernargPreload, Rsrc1, Rsrc2, Rsrc3};
use crate::properties::{self, ScratchBase};
use crate::{Generation, KernelDescriptor, Properties, Target};

/// `COMPUTE_USER_DATA_0` to `_15`.
const USER_SGPRS: u32 = 16;
/// What every supported GPU has.
const LDS_BYTES: u32 = 64 << 10;

/// Like [`Arbitrary`], for a value that `target` accepts: a packet always encodes, for instance.
///
/// The same bytes give the same value, wherever they lie in memory.
pub trait ArbitraryFor<'a>: Sized {
    /// Makes a value from `u`.
    ///
    /// # Errors
    ///
    /// Only if `target` is not supported, or lacks this kind of value altogether.
    fn arbitrary_for(target: Target, u: &mut Unstructured<'a>) -> Result<Self>;
}

/// Any supported target, and a value for it. A fuzz target can take this as its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OnTarget<T>(pub Target, pub T);

impl<'a, T: ArbitraryFor<'a>> Arbitrary<'a> for OnTarget<T> {
    fn arbitrary(u: &mut Unstructured<'a>) -> Result<Self> {
        let target = u.arbitrary()?;
        Ok(Self(target, T::arbitrary_for(target, u)?))
    }
}

/// The properties of a supported target.
pub fn properties(target: Target) -> Result<&'static Properties> {
    target.properties().map_err(|_| Error::IncorrectFormat)
}

/// Any 64 bytes.
impl Arbitrary<'_> for KernelDescriptor {
    fn arbitrary(u: &mut Unstructured<'_>) -> Result<Self> {
        u.arbitrary().map(Self::from_bytes)
    }
}

/// One that a compiler could have made. Its entry point is a multiple of 256 bytes further on.
impl ArbitraryFor<'_> for KernelDescriptor {
    fn arbitrary_for(target: Target, u: &mut Unstructured<'_>) -> Result<Self> {
        let gpu = properties(target)?;
        let (wanted, user_sgprs) = code_properties(gpu, u)?;
        let kernarg_dwords = u.int_in_range(0..=256_u32)?;
        let is_gfx90a = gpu.rsrc3 == properties::Rsrc3::Gfx90a;
        let room =
            if is_gfx90a && wanted.enable_sgpr_kernarg_segment_ptr() { USER_SGPRS } else { 0 };
        let preloaded = u.int_in_range(0..=room.saturating_sub(user_sgprs).min(kernarg_dwords))?;
        let private_bytes = if u.arbitrary()? { 4 * u.int_in_range(1..=1024)? } else { 0 };

        let rsrc1 = rsrc1(gpu, wanted, u)?;
        let last_accum_offset = (2 * rsrc1.granulated_workitem_vgpr_count() + 1).min(63);
        let accum_offset = if is_gfx90a { u.int_in_range(0..=last_accum_offset)? } else { 0 };
        let rsrc2 = Rsrc2::from_bits(0)
            .with_enable_private_segment(private_bytes != 0 || wanted.uses_dynamic_stack())
            .with_enable_sgpr_workgroup_id_x(true)
            .with_enable_sgpr_workgroup_id_y(u.arbitrary()?)
            .with_enable_sgpr_workgroup_id_z(u.arbitrary()?);
        let rsrc2 = fits(rsrc2.with_enable_vgpr_workitem_id(u.int_in_range(0..=2)?))?;
        let rsrc2 = fits(rsrc2.with_gfx6_gfx120_user_sgpr_count(user_sgprs + preloaded))?;
        let most_lds = LDS_BYTES - LDS_BYTES % gpu.lds_unit_bytes;
        Ok(Self {
            group_segment_fixed_size: u.int_in_range(0..=most_lds)? >> u.int_in_range(0..=17)?,
            private_segment_fixed_size: private_bytes,
            kernarg_size: 4 * kernarg_dwords,
            kernel_code_entry_byte_offset: 256 * u.int_in_range(1..=256)?,
            compute_pgm_rsrc3: fits(Rsrc3::from_bits(0).with_gfx90a_accum_offset(accum_offset))?
                .into_bits(),
            compute_pgm_rsrc1: rsrc1.into_bits(),
            compute_pgm_rsrc2: rsrc2.into_bits(),
            kernel_code_properties: wanted.into_bits(),
            kernarg_preload: fits(KernargPreload::from_bits(0).with_length(preloaded))?.into_bits(),
            ..Self::default()
        })
    }
}

fn fits<T>(word: Option<T>) -> Result<T> {
    word.ok_or(arbitrary::Error::IncorrectFormat)
}

/// With the number of user SGPRs that they take.
fn code_properties(gpu: &Properties, u: &mut Unstructured<'_>) -> Result<(CodeProperties, u32)> {
    let (mut choices, mut sgprs) = (u8::arbitrary(u)?, 0);
    let mut wants = |count: u32, is_possible: bool| {
        choices = choices.rotate_right(1);
        let is_wanted = is_possible && choices & 1 != 0;
        sgprs += count * u32::from(is_wanted);
        is_wanted
    };
    let scratch_in_sgprs = gpu.scratch.base == ScratchBase::UserSgprs;
    let wanted = CodeProperties::from_bits(0)
        .with_enable_sgpr_private_segment_buffer(wants(4, scratch_in_sgprs))
        .with_enable_sgpr_dispatch_ptr(wants(2, true))
        .with_enable_sgpr_queue_ptr(wants(2, true))
        .with_enable_sgpr_kernarg_segment_ptr(wants(2, true))
        .with_enable_sgpr_dispatch_id(wants(2, true))
        .with_enable_sgpr_flat_scratch_init(wants(2, scratch_in_sgprs))
        .with_enable_sgpr_private_segment_size(wants(1, true))
        .with_enable_wavefront_size32(wants(0, gpu.wave32))
        .with_uses_dynamic_stack(u.arbitrary()?);
    Ok((wanted, sgprs))
}

fn rsrc1(gpu: &Properties, wanted: CodeProperties, u: &mut Unstructured<'_>) -> Result<Rsrc1> {
    // A wave has at most 256 VGPRs, which come in eights if it has 32 lanes, and 102 SGPRs.
    let vgprs = u.int_in_range(0..=if wanted.enable_wavefront_size32() { 31 } else { 63 })?;
    let is_gfx9 = gpu.generation == Generation::Gfx9;
    let sgprs = if is_gfx9 { u.int_in_range(0..=11)? } else { 0 };
    let rsrc1 = Rsrc1::from_bits(0)
        .with_gfx10_plus_wgp_mode(!is_gfx9 && u.arbitrary()?)
        .with_gfx10_plus_mem_ordered(!is_gfx9);
    let rsrc1 = fits(rsrc1.with_granulated_workitem_vgpr_count(vgprs))?;
    let rsrc1 = fits(rsrc1.with_granulated_wavefront_sgpr_count(sgprs))?;
    let rsrc1 = fits(rsrc1.with_float_denorm_mode_32(u.int_in_range(0..=3)?))?;
    fits(rsrc1.with_float_denorm_mode_16_64(u.int_in_range(0..=3)?))
}
