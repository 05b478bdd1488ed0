//! What code was built for, what a device is, and how well the two fit.

use core::fmt;

use kfd_abi::Target;

/// How a code object was built with regard to XNACK or SRAM ECC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// The processor has no such mode.
    Unsupported,
    /// It runs in either mode.
    Any,
    /// It needs the mode off.
    Off,
    /// It needs the mode on.
    On,
}

impl Feature {
    pub(crate) fn required(self) -> Option<bool> {
        matches!(self, Self::Off | Self::On).then_some(self == Self::On)
    }
}

/// What a code object was built for. It prints as LLVM spells it: `gfx90a:sramecc+:xnack-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TargetId {
    /// The processor, or a generic target.
    pub target: Target,
    /// Whether page faults are retried.
    pub xnack: Feature,
    /// Whether registers are error-corrected.
    pub sramecc: Feature,
}

fn write_id(f: &mut fmt::Formatter<'_>, target: Target, modes: [Option<bool>; 2]) -> fmt::Result {
    f.write_str(target.name())?;
    for (name, mode) in [":sramecc", ":xnack"].into_iter().zip(modes) {
        if let Some(is_on) = mode {
            f.write_str(name)?;
            f.write_str(if is_on { "+" } else { "-" })?;
        }
    }
    Ok(())
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_id(f, self.target, [self.sramecc.required(), self.xnack.required()])
    }
}

/// The device that code is chosen for.
///
/// ```
/// # use {kfd_abi::Target, kfd_elf_loader::DeviceIsa};
/// let device = DeviceIsa::new(Target::GFX90A).with_sramecc(true);
/// assert_eq!(device.to_string(), "gfx90a:sramecc+:xnack-");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceIsa {
    pub(crate) target: Target,
    pub(crate) xnack: bool,
    pub(crate) sramecc: bool,
    pub(crate) accept_sibling: bool,
}

impl DeviceIsa {
    /// A device with XNACK and SRAM ECC off, which takes code for itself or its generic target.
    pub const fn new(target: Target) -> Self {
        Self { target, xnack: false, sramecc: false, accept_sibling: false }
    }

    /// Sets whether the process runs with XNACK on. Ignored if the processor has no such mode.
    #[must_use]
    pub const fn with_xnack(self, is_on: bool) -> Self {
        Self { xnack: is_on && self.target.has_xnack(), ..self }
    }

    /// Sets whether SRAM ECC is on. Ignored if the processor has no such mode.
    #[must_use]
    pub const fn with_sramecc(self, is_on: bool) -> Self {
        Self { sramecc: is_on && self.target.has_sramecc(), ..self }
    }

    /// Sets whether code for one of [`Target::siblings`] is taken when there is nothing better.
    #[must_use]
    pub const fn with_siblings(self, accept_sibling: bool) -> Self {
        Self { accept_sibling, ..self }
    }

    /// The processor.
    pub const fn target(&self) -> Target {
        self.target
    }
}

impl fmt::Display for DeviceIsa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sramecc = self.target.has_sramecc().then_some(self.sramecc);
        write_id(f, self.target, [sramecc, self.target.has_xnack().then_some(self.xnack)])
    }
}

/// The targets that a file holds code for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct TargetSet([u8; Target::KNOWN.len().div_ceil(8)]);

impl TargetSet {
    pub(crate) fn insert(&mut self, target: Target) {
        if let Some(index) = Target::KNOWN.iter().position(|&known| known == target) {
            self.0[index / 8] |= 1 << (index % 8);
        }
    }

    /// Whether `target` is one of them.
    pub fn contains(&self, target: Target) -> bool {
        self.iter().any(|held| held == target)
    }

    /// The targets, in the order of [`Target::KNOWN`].
    pub fn iter(&self) -> impl Iterator<Item = Target> {
        let is_held = |(index, _): &(usize, _)| self.0[index / 8] & 1 << (index % 8) != 0;
        Target::KNOWN.iter().enumerate().filter(is_held).map(|(_, &target)| target)
    }
}

impl fmt::Display for TargetSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, target) in self.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            f.write_str(target.name())?;
        }
        Ok(())
    }
}

impl fmt::Debug for TargetSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}
