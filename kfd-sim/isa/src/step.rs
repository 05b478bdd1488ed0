//! Threaded code: steps that each end by calling the next.
//!
//! An optimised build makes those calls jumps. Others use stack for each, so chains are kept short.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::row::Row;

/// The most steps in a chain, its end included.
const CHAIN: usize = 32;

/// Does a step, and then the rest of its chain.
///
/// # Safety
///
/// [`Simd::detect`](crate::simd::Simd::detect) has said yes. The cursor is at a step that was made
/// with this function, and the registers and the context are what the chain's steps were made for.
pub(crate) type StepFn = unsafe fn(Cursor, Registers, Context, Passed) -> Passed;

/// What a step hands to the next, and a chain to its caller: the SGPR that it has just written, if
/// it is a comparison or a scalar operation. That saves the next a wait for the store.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Passed(u64);

impl Passed {
    /// From a step that did not complete, and so ends its chain.
    pub(crate) const FAILURE: Self = Self(u64::MAX);

    #[inline(always)]
    pub(crate) fn new(value: u32) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub(crate) fn value(self) -> u32 {
        self.0 as u32
    }
}

/// A wave's rows and SGPRs.
#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub(crate) rows: *mut Row,
    pub(crate) sgprs: *mut [u32; 256],
}

impl Registers {
    /// # Safety
    ///
    /// The wave is still there, and not otherwise borrowed.
    #[inline(always)]
    pub(crate) unsafe fn sgpr(self, register: u8) -> u32 {
        // SAFETY: the caller's promise.
        unsafe { (*self.sgprs)[register as usize] }
    }

    /// # Safety
    ///
    /// As for [`Self::sgpr`].
    #[inline(always)]
    pub(crate) unsafe fn set_sgpr(self, register: u8, value: u32) {
        // SAFETY: the caller's promise.
        unsafe { (*self.sgprs)[register as usize] = value }
    }
}

/// Whatever else the maker of the steps wants them to reach.
pub(crate) type Context = NonNull<()>;

type Operands = [u64; 5];

#[derive(Clone, Copy)]
pub(crate) struct Step {
    run: StepFn,
    operands: MaybeUninit<Operands>,
}

impl Step {
    pub(crate) fn new<T: Copy>(run: StepFn, operands: T) -> Self {
        const { assert!(size_of::<T>() <= size_of::<Operands>() && align_of::<T>() <= 8) };
        let mut step = Self { run, operands: MaybeUninit::uninit() };
        // SAFETY: a `T` fits.
        unsafe { step.operands.as_mut_ptr().cast::<T>().write(operands) };
        step
    }
}

/// A step of a chain that is running.
#[derive(Clone, Copy)]
pub(crate) struct Cursor(*const Step);

impl Cursor {
    /// # Safety
    ///
    /// The step was made with a `T`, and outlives the result.
    #[inline(always)]
    pub(crate) unsafe fn operands<'s, T>(self) -> &'s T {
        // SAFETY: the caller's promise.
        unsafe { &*(&raw const (*self.0).operands).cast() }
    }

    /// # Safety
    ///
    /// As for a [`StepFn`].
    #[inline(always)]
    pub(crate) unsafe fn go_on(
        self,
        registers: Registers,
        context: Context,
        passed: Passed,
    ) -> Passed {
        // SAFETY: only the end of a chain has no next step, and it does not go on.
        unsafe {
            let next = self.0.add(1);
            ((*next).run)(Self(next), registers, context, passed)
        }
    }
}

/// Steps, in chains.
pub(crate) struct Chains(Box<[Step]>);

impl Chains {
    pub(crate) fn new(steps: &[Step]) -> Self {
        let (end, mut all) = (Step::new(|_, _, _, passed| passed, ()), Vec::new());
        for chain in steps.chunks(CHAIN - 1) {
            all.extend_from_slice(chain);
            all.push(end);
        }
        Self(all.into())
    }

    /// # Safety
    ///
    /// The CPU, what `registers` gives and the context are as each [`StepFn`] wants them.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, registers: impl Fn() -> Registers, context: Context) -> Passed {
        let (mut rest, mut passed) = (&self.0[..], Passed::default());
        while let Some(first) = rest.first() {
            // SAFETY: the caller's promise, and a chain starts here.
            passed = unsafe { (first.run)(Cursor(rest.as_ptr()), registers(), context, passed) };
            match rest.get(CHAIN..) {
                Some(later) if passed != Passed::FAILURE => rest = later,
                _ => break,
            }
        }
        passed
    }
}
