//! What code was built for, what a device is, and how well the two fit.

use core::fmt;

use kfd_abi::{Target, elf};

use crate::Error;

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
    fn from_flags(flags: u32, [any, off, on]: [u32; 3]) -> Self {
        match flags {
            _ if flags == any => Self::Any,
            _ if flags == off => Self::Off,
            _ if flags == on => Self::On,
            _ => Self::Unsupported,
        }
    }

    fn required(self) -> Option<bool> {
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

impl TargetId {
    pub(crate) fn from_elf_flags(flags: u32) -> Result<Self, Error> {
        let target = match flags & elf::EF_AMDGPU_MACH {
            0 => return Err(Error::NoProcessor),
            machine => Target::from_elf_machine(machine).map_err(Error::UnknownProcessor)?,
        };
        if target.is_generic() && flags & elf::EF_AMDGPU_GENERIC_VERSION == 0 {
            return Err(Error::Malformed("code for a generic target has no generic version"));
        }
        let xnack = Feature::from_flags(
            flags & elf::EF_AMDGPU_FEATURE_XNACK_V4,
            [
                elf::EF_AMDGPU_FEATURE_XNACK_ANY_V4,
                elf::EF_AMDGPU_FEATURE_XNACK_OFF_V4,
                elf::EF_AMDGPU_FEATURE_XNACK_ON_V4,
            ],
        );
        let sramecc = Feature::from_flags(
            flags & elf::EF_AMDGPU_FEATURE_SRAMECC_V4,
            [
                elf::EF_AMDGPU_FEATURE_SRAMECC_ANY_V4,
                elf::EF_AMDGPU_FEATURE_SRAMECC_OFF_V4,
                elf::EF_AMDGPU_FEATURE_SRAMECC_ON_V4,
            ],
        );
        Ok(Self { target, xnack, sramecc })
    }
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
    target: Target,
    xnack: bool,
    sramecc: bool,
    accept_sibling: bool,
}

/// How far code is from being built for exactly this device. Less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Distance {
    processor: usize,
    open_modes: usize,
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

    /// Checks that code built for `object` runs on this device.
    ///
    /// # Errors
    ///
    /// [`Error::WrongGpu`] or [`Error::WrongMode`].
    pub fn check(&self, object: TargetId) -> Result<(), Error> {
        self.distance(object).map(drop)
    }

    pub(crate) fn distance(&self, object: TargetId) -> Result<Distance, Error> {
        let siblings = self.target.siblings().filter(|_| self.accept_sibling);
        let mut preferred =
            [Some(self.target), self.target.generic()].into_iter().flatten().chain(siblings);
        let Some(processor) = preferred.position(|target| target == object.target) else {
            let mut held = TargetSet::default();
            held.insert(object.target);
            return Err(Error::WrongGpu { held, device: *self });
        };
        let modes = [(object.xnack, self.xnack), (object.sramecc, self.sramecc)];
        if modes.iter().any(|&(feature, is_on)| feature.required() == Some(!is_on)) {
            return Err(Error::WrongMode { object, device: *self });
        }
        let open_modes = modes.iter().filter(|(feature, _)| feature.required().is_none()).count();
        Ok(Distance { processor, open_modes })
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
