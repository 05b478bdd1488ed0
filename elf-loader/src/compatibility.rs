//! What a code object was built for, and whether a device runs that.

use kfd_abi::{Target, elf};

use crate::{DeviceIsa, Error, Feature, TargetId, TargetSet};

impl Feature {
    fn from_flags(flags: u32, [any, off, on]: [u32; 3]) -> Self {
        match flags {
            _ if flags == any => Self::Any,
            _ if flags == off => Self::Off,
            _ if flags == on => Self::On,
            _ => Self::Unsupported,
        }
    }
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

/// How far code is from being built for exactly this device. Less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Distance {
    processor: usize,
    open_modes: usize,
}

impl DeviceIsa {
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
