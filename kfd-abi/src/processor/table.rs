//! Every processor known by name.
//!
//! Versions are those of `kgd2kfd_probe` in Linux's `amdkfd/kfd_device.c`. Features and the members
//! of generic targets are from LLVM's AMDGPU user guide; tests compare them with LLVM.

use super::Reason::{self, Gfx12_5, NoCompiler, Prototype, TooOld};
use super::Target;
use crate::elf::*;
use crate::properties::{Properties, rows};

pub(super) struct Row {
    pub(super) name: &'static str,
    /// As in sysfs; 0 for a generic target.
    pub(super) version: u32,
    pub(super) elf_machine: Option<u32>,
    pub(super) features: u8,
    pub(super) support: Result<&'static Properties, Reason>,
}

const PLAIN: u8 = 0;
pub(super) const XNACK: u8 = 1;
pub(super) const SRAMECC: u8 = 2;

macro_rules! targets {
    ($($id:ident $name:literal, $version:literal, $machine:expr, $features:expr, $support:expr;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(super) enum Id { $($id),* }

        impl Target {
            $(#[doc = concat!("`", $name, "`.")] pub const $id: Self = Self(Id::$id);)*

            /// Every target known by name, supported or not.
            pub const KNOWN: &[Self] = &[$(Self::$id),*];
        }

        pub(super) static ROWS: [Row; Target::KNOWN.len()] = [$(Row {
            name: $name,
            version: $version,
            elf_machine: $machine,
            features: $features,
            support: $support,
        }),*];
    };
}

// Supported processors come first, then generic targets: `Target::PROCESSORS` relies on it.
targets! {
    GFX900 "gfx900", 90000, Some(EF_AMDGPU_MACH_AMDGCN_GFX900), XNACK, Ok(&rows::GFX900);
    GFX902 "gfx902", 90002, Some(EF_AMDGPU_MACH_AMDGCN_GFX902), XNACK, Ok(&rows::GFX900);
    GFX904 "gfx904", 90004, Some(EF_AMDGPU_MACH_AMDGCN_GFX904), XNACK, Ok(&rows::GFX900);
    GFX906 "gfx906", 90006, Some(EF_AMDGPU_MACH_AMDGCN_GFX906), XNACK | SRAMECC, Ok(&rows::GFX906);
    GFX908 "gfx908", 90008, Some(EF_AMDGPU_MACH_AMDGCN_GFX908), XNACK | SRAMECC, Ok(&rows::GFX908);
    GFX909 "gfx909", 90009, Some(EF_AMDGPU_MACH_AMDGCN_GFX909), XNACK, Ok(&rows::GFX900);
    GFX90A "gfx90a", 90010, Some(EF_AMDGPU_MACH_AMDGCN_GFX90A), XNACK | SRAMECC, Ok(&rows::GFX90A);
    GFX90C "gfx90c", 90012, Some(EF_AMDGPU_MACH_AMDGCN_GFX90C), XNACK, Ok(&rows::GFX900);
    GFX942 "gfx942", 90402, Some(EF_AMDGPU_MACH_AMDGCN_GFX942), XNACK | SRAMECC, Ok(&rows::GFX942);
    GFX950 "gfx950", 90500, Some(EF_AMDGPU_MACH_AMDGCN_GFX950), XNACK | SRAMECC, Ok(&rows::GFX950);
    GFX1010 "gfx1010", 100100, Some(EF_AMDGPU_MACH_AMDGCN_GFX1010), XNACK, Ok(&rows::GFX1010);
    GFX1011 "gfx1011", 100101, Some(EF_AMDGPU_MACH_AMDGCN_GFX1011), XNACK, Ok(&rows::GFX1010);
    GFX1012 "gfx1012", 100102, Some(EF_AMDGPU_MACH_AMDGCN_GFX1012), XNACK, Ok(&rows::GFX1010);
    GFX1013 "gfx1013", 100103, Some(EF_AMDGPU_MACH_AMDGCN_GFX1013), XNACK, Ok(&rows::GFX1013);
    GFX1030 "gfx1030", 100300, Some(EF_AMDGPU_MACH_AMDGCN_GFX1030), PLAIN, Ok(&rows::GFX1030);
    GFX1031 "gfx1031", 100301, Some(EF_AMDGPU_MACH_AMDGCN_GFX1031), PLAIN, Ok(&rows::GFX1030);
    GFX1032 "gfx1032", 100302, Some(EF_AMDGPU_MACH_AMDGCN_GFX1032), PLAIN, Ok(&rows::GFX1030);
    GFX1033 "gfx1033", 100303, Some(EF_AMDGPU_MACH_AMDGCN_GFX1033), PLAIN, Ok(&rows::GFX1030);
    GFX1034 "gfx1034", 100304, Some(EF_AMDGPU_MACH_AMDGCN_GFX1034), PLAIN, Ok(&rows::GFX1030);
    GFX1035 "gfx1035", 100305, Some(EF_AMDGPU_MACH_AMDGCN_GFX1035), PLAIN, Ok(&rows::GFX1030);
    GFX1036 "gfx1036", 100306, Some(EF_AMDGPU_MACH_AMDGCN_GFX1036), PLAIN, Ok(&rows::GFX1030);
    GFX1100 "gfx1100", 110000, Some(EF_AMDGPU_MACH_AMDGCN_GFX1100), PLAIN, Ok(&rows::GFX1100);
    GFX1101 "gfx1101", 110001, Some(EF_AMDGPU_MACH_AMDGCN_GFX1101), PLAIN, Ok(&rows::GFX1100);
    GFX1102 "gfx1102", 110002, Some(EF_AMDGPU_MACH_AMDGCN_GFX1102), PLAIN, Ok(&rows::GFX1102);
    GFX1103 "gfx1103", 110003, Some(EF_AMDGPU_MACH_AMDGCN_GFX1103), PLAIN, Ok(&rows::GFX1102);
    GFX1150 "gfx1150", 110500, Some(EF_AMDGPU_MACH_AMDGCN_GFX1150), PLAIN, Ok(&rows::GFX1150);
    GFX1151 "gfx1151", 110501, Some(EF_AMDGPU_MACH_AMDGCN_GFX1151), PLAIN, Ok(&rows::GFX1151);
    GFX1152 "gfx1152", 110502, Some(EF_AMDGPU_MACH_AMDGCN_GFX1152), PLAIN, Ok(&rows::GFX1150);
    GFX1153 "gfx1153", 110503, Some(EF_AMDGPU_MACH_AMDGCN_GFX1153), PLAIN, Ok(&rows::GFX1150);
    GFX1200 "gfx1200", 120000, Some(EF_AMDGPU_MACH_AMDGCN_GFX1200), PLAIN, Ok(&rows::GFX1200);
    GFX1201 "gfx1201", 120001, Some(EF_AMDGPU_MACH_AMDGCN_GFX1201), PLAIN, Ok(&rows::GFX1200);
    GFX9_GENERIC "gfx9-generic", 0, Some(EF_AMDGPU_MACH_AMDGCN_GFX9_GENERIC), XNACK, Ok(&rows::GFX900);
    GFX9_4_GENERIC "gfx9-4-generic", 0, Some(EF_AMDGPU_MACH_AMDGCN_GFX9_4_GENERIC), XNACK | SRAMECC, Ok(&rows::GFX942);
    GFX10_1_GENERIC "gfx10-1-generic", 0, Some(EF_AMDGPU_MACH_AMDGCN_GFX10_1_GENERIC), XNACK, Ok(&rows::GFX1010);
    GFX10_3_GENERIC "gfx10-3-generic", 0, Some(EF_AMDGPU_MACH_AMDGCN_GFX10_3_GENERIC), PLAIN, Ok(&rows::GFX1030);
    GFX11_GENERIC "gfx11-generic", 0, Some(EF_AMDGPU_MACH_AMDGCN_GFX11_GENERIC), PLAIN, Ok(&rows::GFX1100);
    GFX12_GENERIC "gfx12-generic", 0, Some(EF_AMDGPU_MACH_AMDGCN_GFX12_GENERIC), PLAIN, Ok(&rows::GFX1200);
    GFX600 "gfx600", 60000, Some(EF_AMDGPU_MACH_AMDGCN_GFX600), PLAIN, Err(TooOld);
    GFX601 "gfx601", 60001, Some(EF_AMDGPU_MACH_AMDGCN_GFX601), PLAIN, Err(TooOld);
    GFX602 "gfx602", 60002, Some(EF_AMDGPU_MACH_AMDGCN_GFX602), PLAIN, Err(TooOld);
    GFX700 "gfx700", 70000, Some(EF_AMDGPU_MACH_AMDGCN_GFX700), PLAIN, Err(TooOld);
    GFX701 "gfx701", 70001, Some(EF_AMDGPU_MACH_AMDGCN_GFX701), PLAIN, Err(TooOld);
    GFX702 "gfx702", 70002, Some(EF_AMDGPU_MACH_AMDGCN_GFX702), PLAIN, Err(TooOld);
    GFX703 "gfx703", 70003, Some(EF_AMDGPU_MACH_AMDGCN_GFX703), PLAIN, Err(TooOld);
    GFX704 "gfx704", 70004, Some(EF_AMDGPU_MACH_AMDGCN_GFX704), PLAIN, Err(TooOld);
    GFX705 "gfx705", 70005, Some(EF_AMDGPU_MACH_AMDGCN_GFX705), PLAIN, Err(TooOld);
    GFX801 "gfx801", 80001, Some(EF_AMDGPU_MACH_AMDGCN_GFX801), XNACK, Err(TooOld);
    GFX802 "gfx802", 80002, Some(EF_AMDGPU_MACH_AMDGCN_GFX802), PLAIN, Err(TooOld);
    GFX803 "gfx803", 80003, Some(EF_AMDGPU_MACH_AMDGCN_GFX803), PLAIN, Err(TooOld);
    GFX805 "gfx805", 80005, Some(EF_AMDGPU_MACH_AMDGCN_GFX805), PLAIN, Err(TooOld);
    GFX810 "gfx810", 80100, Some(EF_AMDGPU_MACH_AMDGCN_GFX810), XNACK, Err(TooOld);
    GFX940 "gfx940", 90400, Some(EF_AMDGPU_MACH_AMDGCN_RESERVED_0X40), XNACK | SRAMECC, Err(Prototype);
    GFX941 "gfx941", 90401, Some(EF_AMDGPU_MACH_AMDGCN_RESERVED_0X4B), XNACK | SRAMECC, Err(Prototype);
    GFX1154 "gfx1154", 110504, None, PLAIN, Err(NoCompiler);
    GFX1170 "gfx1170", 110700, None, PLAIN, Err(NoCompiler);
    GFX1171 "gfx1171", 110701, None, PLAIN, Err(NoCompiler);
    GFX1250 "gfx1250", 120500, Some(EF_AMDGPU_MACH_AMDGCN_GFX1250), XNACK | SRAMECC, Err(Gfx12_5);
    GFX1251 "gfx1251", 120501, Some(EF_AMDGPU_MACH_AMDGCN_GFX1251), XNACK | SRAMECC, Err(Gfx12_5);
}

/// Each generic target, and the processors that run its code.
pub(super) const GENERICS: &[(Target, &[Target])] = {
    use Target as T;
    &[
        (T::GFX9_GENERIC, &[T::GFX900, T::GFX902, T::GFX904, T::GFX906, T::GFX909, T::GFX90C]),
        (T::GFX9_4_GENERIC, &[T::GFX942, T::GFX950]),
        (T::GFX10_1_GENERIC, &[T::GFX1010, T::GFX1011, T::GFX1012, T::GFX1013]),
        (T::GFX10_3_GENERIC, RDNA2),
        (
            T::GFX11_GENERIC,
            &[
                T::GFX1100,
                T::GFX1101,
                T::GFX1102,
                T::GFX1103,
                T::GFX1150,
                T::GFX1151,
                T::GFX1152,
                T::GFX1153,
            ],
        ),
        (T::GFX12_GENERIC, &[T::GFX1200, T::GFX1201]),
    ]
};

const RDNA2: &[Target] = {
    use Target as T;
    &[T::GFX1030, T::GFX1031, T::GFX1032, T::GFX1033, T::GFX1034, T::GFX1035, T::GFX1036]
};

/// The processors whose code `device` can run, closest first; it may be among them.
pub(super) const fn same_isa(device: Target) -> &'static [Target] {
    use Target as T;
    match device {
        T::GFX900 | T::GFX902 | T::GFX909 | T::GFX90C => {
            &[T::GFX900, T::GFX902, T::GFX909, T::GFX90C]
        }
        // The others only add instructions to gfx1010.
        T::GFX1011 | T::GFX1012 => &[T::GFX1011, T::GFX1012, T::GFX1010],
        T::GFX1013 => &[T::GFX1010],
        T::GFX1030
        | T::GFX1031
        | T::GFX1032
        | T::GFX1033
        | T::GFX1034
        | T::GFX1035
        | T::GFX1036 => RDNA2,
        // These two need their user SGPRs padded, which LLVM does only when compiling for them.
        T::GFX1100 | T::GFX1102 => &[T::GFX1100, T::GFX1102],
        T::GFX1101 => &[T::GFX1100, T::GFX1102, T::GFX1103],
        T::GFX1103 => &[T::GFX1102, T::GFX1101, T::GFX1100],
        // Code for gfx1153 lacks the waits that the others' `point-sample-accel` needs.
        T::GFX1150 | T::GFX1151 | T::GFX1152 | T::GFX1153 => &[T::GFX1150, T::GFX1152, T::GFX1151],
        T::GFX1200 | T::GFX1201 => &[T::GFX1200, T::GFX1201],
        _ => &[],
    }
}
