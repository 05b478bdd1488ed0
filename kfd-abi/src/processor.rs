//! Processors by name and by number.

use core::fmt;
use core::str::FromStr;

use crate::properties::{Generation, Properties};

mod table;

/// One processor as LLVM names it: a real one such as `gfx90a`, or a generic one such as
/// `gfx11-generic`. It may be supported, or merely known by name.
///
/// Targets sort in the order of [`KNOWN`](Self::KNOWN), which says nothing about features.
///
/// ```
/// # use kfd_abi::Target;
/// assert_eq!(Target::GFX1013.generic(), Some(Target::GFX10_1_GENERIC));
/// assert!(Target::GFX1013.runs(Target::GFX10_1_GENERIC));
/// assert!(Target::GFX803.properties().is_err());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target(table::Id);

impl Target {
    /// Every supported target: [`PROCESSORS`](Self::PROCESSORS), then the generic ones.
    pub const SUPPORTED: &[Self] = Self::KNOWN.split_at(Self::GFX12_GENERIC.0 as usize + 1).0;

    /// Every supported real processor.
    pub const PROCESSORS: &[Self] = Self::KNOWN.split_at(Self::GFX9_GENERIC.0 as usize).0;

    #[inline]
    const fn row(self) -> &'static table::Row {
        &table::ROWS[self.0 as usize]
    }

    fn find(matches: impl Fn(Self) -> bool) -> Option<Self> {
        Self::KNOWN.iter().copied().find(|&target| matches(target))
    }

    /// The processor with this `gfx_target_version` in KFD's topology: 90010 is gfx90a.
    ///
    /// # Errors
    ///
    /// If no known processor has that version.
    pub fn from_gfx_target_version(version: u32) -> Result<Self, UnknownTarget> {
        Self::find(|target| target.gfx_target_version() == Some(version))
            .ok_or(UnknownTarget(Unknown::Version(version)))
    }

    /// The target with this number in the `EF_AMDGPU_MACH` bits of a code object's `e_flags`.
    ///
    /// # Errors
    ///
    /// If no known target has that number.
    pub fn from_elf_machine(machine: u32) -> Result<Self, UnknownTarget> {
        Self::find(|target| target.elf_machine() == Some(machine))
            .ok_or(UnknownTarget(Unknown::ElfMachine(machine)))
    }

    /// The name that `-mcpu` takes.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// The version in KFD's topology; `None` for a generic target.
    pub const fn gfx_target_version(self) -> Option<u32> {
        if self.is_generic() { None } else { Some(self.row().version) }
    }

    /// The `EF_AMDGPU_MACH` number; `None` if LLVM 22 has none for it.
    pub const fn elf_machine(self) -> Option<u32> {
        self.row().elf_machine
    }

    /// This processor's row in the table of differences. A generic target is no device: it gives
    /// the row of its first member.
    ///
    /// # Errors
    ///
    /// The reason why the target is not supported.
    #[inline]
    pub const fn properties(self) -> Result<&'static Properties, UnsupportedTarget> {
        match self.row().support {
            Ok(properties) => Ok(properties),
            Err(reason) => Err(UnsupportedTarget { target: self, reason }),
        }
    }

    /// Whether this is one of [`SUPPORTED`](Self::SUPPORTED).
    pub const fn is_supported(self) -> bool {
        self.properties().is_ok()
    }

    /// The family; `None` if the target is not supported.
    #[inline]
    pub const fn generation(self) -> Option<Generation> {
        match self.properties() {
            Ok(properties) => Some(properties.generation),
            Err(_) => None,
        }
    }

    /// Whether code is built for, or against, retrying page faults (`:xnack+`, `:xnack-`).
    pub const fn has_xnack(self) -> bool {
        self.row().features & table::XNACK != 0
    }

    /// Whether code is built for, or against, error-corrected registers (`:sramecc+`).
    pub const fn has_sramecc(self) -> bool {
        self.row().features & table::SRAMECC != 0
    }

    /// Whether this stands for a family of processors.
    pub const fn is_generic(self) -> bool {
        self.row().version == 0
    }

    /// The processors that a generic target covers; none for a real processor.
    pub fn members(self) -> &'static [Self] {
        table::GENERICS.iter().find(|(generic, _)| *generic == self).map_or(&[], |row| row.1)
    }

    /// The generic target that covers this processor. gfx908 and gfx90a have none.
    pub fn generic(self) -> Option<Self> {
        table::GENERICS.iter().find(|(_, members)| members.contains(&self)).map(|row| row.0)
    }

    /// Whether LLVM promises that code built for `code` runs here: it is this target, or a generic
    /// one that covers it. XNACK and SRAM ECC modes must match as well.
    pub fn runs(self, code: Self) -> bool {
        code == self || self.generic() == Some(code)
    }

    /// Other processors whose code uses only instructions that this one has, with every
    /// workaround that this one needs; closest first. Nobody promises that such code runs, and it
    /// may ask for more registers than there are. The relation is not symmetric.
    pub fn siblings(self) -> impl Iterator<Item = Self> + Clone {
        table::same_isa(self).iter().copied().filter(move |&sibling| sibling != self)
    }
}

impl FromStr for Target {
    type Err = UnknownTarget;

    /// Takes a name in any case, without features.
    fn from_str(name: &str) -> Result<Self, UnknownTarget> {
        Self::find(|target| target.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| UnknownTarget::named(name))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A target that is known by name, but that nothing here can drive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{target} is not supported: {}", self.reason())]
pub struct UnsupportedTarget {
    target: Target,
    reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reason {
    TooOld,
    Prototype,
    NoCompiler,
    Gfx12_5,
}

impl UnsupportedTarget {
    /// The target in question.
    pub const fn target(&self) -> Target {
        self.target
    }

    /// Why, as a clause.
    pub const fn reason(&self) -> &'static str {
        match self.reason {
            Reason::TooOld => "it is older than GFX9, and has other packets and doorbells",
            Reason::Prototype => "it is a prototype of gfx942, which LLVM has dropped",
            Reason::NoCompiler => "it is newer than LLVM 22, from which the tables come",
            Reason::Gfx12_5 => "GFX12.5 has other packets and registers than GFX12.0",
        }
    }
}

/// A name or number that belongs to no known target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownTarget(Unknown);

/// How much of an unknown name its error keeps. The longest real one has 15 bytes.
const KEPT_NAME_BYTES: usize = 26;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unknown {
    Name { bytes: [u8; KEPT_NAME_BYTES], len: u8, cut: bool },
    Version(u32),
    ElfMachine(u32),
}

impl UnknownTarget {
    fn named(name: &str) -> Self {
        let len = name.len().min(KEPT_NAME_BYTES);
        let mut bytes = [0; KEPT_NAME_BYTES];
        bytes[..len].copy_from_slice(&name.as_bytes()[..len]);
        Self(Unknown::Name { bytes, len: len as u8, cut: len < name.len() })
    }
}

impl fmt::Display for UnknownTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Unknown::Name { bytes, len, cut } => {
                let name = bytes[..len.into()].escape_ascii();
                let rest = if cut { "..." } else { "" };
                write!(f, "unknown GPU target \"{name}{rest}\"; the supported ones are")?;
                Target::SUPPORTED.iter().try_for_each(|target| write!(f, " {target}"))
            }
            Unknown::Version(0) => f.write_str("the driver gives no gfx_target_version"),
            Unknown::Version(version) => {
                let (major, minor, step) = (version / 10000, version / 100 % 100, version % 100);
                write!(
                    f,
                    "gfx{major}{minor:x}{step:x} (gfx_target_version {version}) is unknown; GFX9 to GFX12.0 are supported"
                )
            }
            Unknown::ElfMachine(machine) => {
                write!(f, "ELF processor number {machine:#x} names no GPU that LLVM 22 knows")
            }
        }
    }
}

impl core::error::Error for UnknownTarget {}
