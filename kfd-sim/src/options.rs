//! What a machine is made of: its driver, its GPUs and its checks.

use std::fmt;
use std::str::FromStr;

use kfd_abi::Target;

/// The Linux release whose driver is modelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Driver {
    /// Interface 1.14. It hardly checks a queue's buffers, so wrong ones are hazards.
    Linux6_7,
    /// Interface 1.17, as first released: save areas must be of the exact size, which sysfs omits.
    Linux6_12,
    /// The newest that is modelled: Linux 7.3, interface 1.23.
    #[default]
    Latest,
}

impl FromStr for Driver {
    type Err = String;

    /// Reads `6.7`, `6.12` or `latest`.
    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "6.7" => Ok(Self::Linux6_7),
            "6.12" => Ok(Self::Linux6_12),
            "latest" => Ok(Self::Latest),
            _ => Err(format!("no driver {text:?} is modelled; choose 6.7, 6.12 or latest")),
        }
    }
}

/// A kind of bug that the software GPU looks for in kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Check {
    /// Accesses outside a buffer, LDS or the stack, after a free, or writes through `&buffer`.
    Memory,
    /// Uses of bytes that were never written.
    Init,
    /// Conflicting accesses that nothing orders.
    Races,
    /// Uses of a register before the wait for its load.
    Waits,
    /// All of those.
    All,
}

impl Check {
    const NAMES: [(&str, Self); 5] = [
        ("memory", Self::Memory),
        ("init", Self::Init),
        ("races", Self::Races),
        ("waits", Self::Waits),
        ("all", Self::All),
    ];

    pub(crate) fn bits(self) -> u8 {
        if self == Self::All { (1 << Self::All as u8) - 1 } else { 1 << self as u8 }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].0)
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|&(_, check)| check).ok_or_else(|| {
            format!(
                "there is no check {text:?}; there are {}",
                Self::NAMES.map(|it| it.0).join(", ")
            )
        })
    }
}

/// One GPU of a machine. It starts as a typical product of its target.
#[derive(Clone, Debug)]
#[must_use]
pub struct GpuOptions {
    pub(crate) target: Target,
    pub(crate) vram: Option<u64>,
    pub(crate) small_bar: bool,
    pub(crate) apu: Option<bool>,
    pub(crate) svm: bool,
    pub(crate) pcie_atomics: bool,
    pub(crate) hidden: bool,
    pub(crate) hive: Option<u32>,
    pub(crate) xccs: Option<u32>,
}

impl GpuOptions {
    /// A GPU that runs code for `target`. A generic target stands for its first member.
    pub fn new(target: Target) -> Self {
        let member = target.members().first().filter(|_| target.is_generic());
        Self {
            target: member.copied().unwrap_or(target),
            vram: None,
            small_bar: false,
            apu: None,
            svm: true,
            pcie_atomics: true,
            hidden: false,
            hive: None,
            xccs: None,
        }
    }

    /// Sets the size of VRAM in bytes. Only touched pages cost host memory.
    pub fn vram_bytes(self, bytes: u64) -> Self {
        Self { vram: Some(bytes), ..self }
    }

    /// With a small BAR, neither the host nor a PCIe peer can reach VRAM. The default is a large one.
    pub fn small_bar(self, small_bar: bool) -> Self {
        Self { small_bar, ..self }
    }

    /// On an APU, "VRAM" is system memory. The default depends on the target.
    pub fn apu(self, apu: bool) -> Self {
        Self { apu: Some(apu), ..self }
    }

    /// Whether the GPU supports shared virtual memory, as it does by default.
    pub fn svm(self, svm: bool) -> Self {
        Self { svm, ..self }
    }

    /// Whether PCIe carries the GPU's atomics to host memory, as it does by default.
    pub fn pcie_atomics(self, pcie_atomics: bool) -> Self {
        Self { pcie_atomics, ..self }
    }

    /// Hides the GPU as a device cgroup does: it is listed, but reading or opening it gives `EPERM`.
    pub fn hidden(self, hidden: bool) -> Self {
        Self { hidden, ..self }
    }

    /// Links the GPU by XGMI to every other GPU that is given the same `hive`.
    pub fn xgmi_hive(self, hive: u32) -> Self {
        Self { hive: Some(hive), ..self }
    }

    /// Sets the number of chiplets of a gfx942 or gfx950. The default is 8.
    pub fn xccs(self, xccs: u32) -> Self {
        Self { xccs: Some(xccs), ..self }
    }
}

impl From<Target> for GpuOptions {
    fn from(target: Target) -> Self {
        Self::new(target)
    }
}

impl FromStr for GpuOptions {
    type Err = String;

    /// Reads a target and its options as `kfd sim --gpu` does: `gfx1100,small-bar,vram=0x10000000`.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(',');
        let target = parts.next().unwrap_or_default().parse::<Target>();
        let gpu = Self::new(target.map_err(|error| error.to_string())?);
        parts.try_fold(gpu, |gpu, option| {
        Ok(match option.split_once('=') {
            None if option == "small-bar" => gpu.small_bar(true),
            None if option == "apu" => gpu.apu(true),
            None if option == "no-svm" => gpu.svm(false),
            None if option == "no-atomics" => gpu.pcie_atomics(false),
            Some(("vram", bytes)) => gpu.vram_bytes(number(bytes)?),
            Some(("hive", hive)) => gpu.xgmi_hive(number(hive)?),
            Some(("xccs", count)) => gpu.xccs(number(count)?),
            _ => {
                return Err(format!(
                    "a GPU has no option {option:?}; there are small-bar, apu, no-svm, no-atomics, \
                     vram=BYTES, hive=N and xccs=N"
                ));
            }
        })
    })
    }
}

fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |hex| (hex, 16));
    let value = u64::from_str_radix(digits, radix).ok().and_then(|value| value.try_into().ok());
    value.ok_or_else(|| format!("{text:?} is not a number of at most {} bits", 8 * size_of::<T>()))
}
