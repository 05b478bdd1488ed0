//! The memory that a submission uses, and one queue's view of it.

use alloc::sync::Arc;
use alloc::vec::Vec;

use kfd_abi::GpuAddr;

use crate::code::arguments::{Arguments, each_region};
use crate::code::kernel::KernelState;
use crate::error::Result;
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::sync::timeline::Timeline;
use crate::sync::uses::{Access, Slot};
use crate::sync::waits::Waits;

/// A queue, as a user of memory.
pub(crate) struct User {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) gpu: GpuAllocator,
    pub(super) waits: Waits,
    pub(super) flushes: Flushes,
}

/// The flush registers of the peers whose VRAM has been written over PCIe.
#[derive(Default)]
pub(crate) struct Flushes(Vec<GpuAddr>);

impl Flushes {
    pub(super) fn add(&mut self, register: Option<GpuAddr>) {
        let new = register.filter(|register| !self.0.contains(register));
        self.0.extend(new);
    }

    pub(super) fn registers(&self) -> &[GpuAddr] {
        &self.0
    }
}

/// All that one submission uses.
pub(crate) trait Uses {
    /// Whether [`Self::check`] would find nothing.
    fn are_checked(&self, user: &User) -> bool;

    /// Maps the memory, and tells `user` what to wait for. It leaves no mark.
    fn check(&mut self, user: &mut User) -> Result<()>;

    /// Records that the submission `value`, which is certain, uses it. `were_checked` is what
    /// [`Self::are_checked`] said.
    fn mark(&self, user: &User, value: u64, were_checked: bool);

    /// Whether it is plain to see that [`Self::mark`] has been called with `value`, once
    /// [`Self::are_checked`] has said yes.
    #[inline]
    fn are_marked(&self, _value: u64) -> bool {
        false
    }
}

/// A list of uses, each checked and marked by itself.
pub(crate) trait Regions {
    fn each(&self, visit: impl FnMut(&Region, Access));
}

impl Regions for &[(&Region, Access)] {
    fn each(&self, mut visit: impl FnMut(&Region, Access)) {
        self.iter().for_each(|&(region, access)| visit(region, access));
    }
}

/// The memory among a launch's arguments.
pub(crate) struct ArgumentUses<'a, A>(pub(crate) &'a A);

impl<A: Arguments> Regions for ArgumentUses<'_, A> {
    #[inline(always)]
    fn each(&self, visit: impl FnMut(&Region, Access)) {
        each_region(self.0, visit);
    }
}

/// That, and the kernel's code.
pub(crate) struct LaunchUses<'a, A>(pub(crate) &'a KernelState, pub(crate) &'a A);

impl<A: Arguments> Regions for LaunchUses<'_, A> {
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(&Region, Access)) {
        visit(&self.0.image, Access::Read);
        each_region(self.1, visit);
    }
}

/// For paths that need not be compiled again for each type of arguments.
pub(crate) type AnyRegions<'a> = &'a dyn Fn(&mut dyn FnMut(&Region, Access));

impl Regions for AnyRegions<'_> {
    fn each(&self, mut visit: impl FnMut(&Region, Access)) {
        self(&mut visit);
    }
}

impl<R: Regions> Uses for R {
    #[inline(always)]
    fn are_checked(&self, user: &User) -> bool {
        let (key, mut all) = (user.timeline.key(), true);
        self.each(
            #[inline(always)]
            |region, access| {
                all = all
                    && region.counted(access) == access
                    && region.allocation.uses.is_owned(key, access);
            },
        );
        all
    }

    fn check(&mut self, user: &mut User) -> Result<()> {
        let mut outcome = Ok(());
        self.each(|region, access| {
            if outcome.is_ok() {
                outcome = user.check(region, access);
            }
        });
        outcome
    }

    #[inline(always)]
    fn mark(&self, user: &User, value: u64, were_checked: bool) {
        if were_checked {
            let key = user.timeline.key();
            self.each(
                #[inline(always)]
                |region, access| region.allocation.uses.mark_owned(key, value, access),
            );
        }
        if !were_checked || user.timeline.take_revocation() {
            self.each(|region, access| user.mark(region, access, value));
        }
    }
}

/// Regions that count as checked only if the queue has its home slot in each, as it nearly always
/// does. Then neither the check nor the mark searches.
pub(crate) struct AtHome<R> {
    regions: R,
    slot: Slot,
}

impl<R: Regions> AtHome<R> {
    #[inline(always)]
    pub(crate) fn new(regions: R, user: &User) -> Self {
        Self { regions, slot: Slot::new(user.timeline.home_slot.into()) }
    }
}

impl<R: Regions> Uses for AtHome<R> {
    #[inline(always)]
    fn are_checked(&self, user: &User) -> bool {
        let (key, mut all) = (user.timeline.key(), true);
        self.regions.each(
            #[inline(always)]
            |region, access| {
                all = all
                    && region.counted(access) == access
                    && region.allocation.uses.is_owned_in(self.slot, key, access);
            },
        );
        all
    }

    fn check(&mut self, user: &mut User) -> Result<()> {
        self.regions.check(user)
    }

    #[inline(always)]
    fn mark(&self, user: &User, value: u64, were_checked: bool) {
        let regions = &self.regions;
        if were_checked {
            regions.each(
                #[inline(always)]
                |region, access| region.allocation.uses.mark_owned_in(self.slot, value, access),
            );
        }
        if !were_checked || user.timeline.take_revocation() {
            regions.each(|region, access| user.mark(region, access, value));
        }
    }

    #[inline(always)]
    fn are_marked(&self, value: u64) -> bool {
        let mut all = true;
        self.regions.each(
            #[inline(always)]
            |region, access| all = all && region.allocation.uses.has_mark(self.slot, value, access),
        );
        all
    }
}

impl User {
    #[cold]
    fn mark(&self, region: &Region, access: Access, value: u64) {
        let uses = &region.allocation.uses;
        uses.mark(self.gpu.os(), &self.timeline, value, region.counted(access));
        if access == Access::Overwrite {
            uses.repair(self.gpu.os(), Some(&self.timeline), &region.addresses());
        }
    }

    #[inline(never)]
    fn check(&mut self, region: &Region, access: Access) -> Result<()> {
        let usage = region.usage(access);
        self.flushes.add(region.allocation.admit(&self.gpu, usage.access)?);
        region.allocation.uses.check(self.gpu.os(), &self.timeline, &usage, &mut self.waits)
    }
}
