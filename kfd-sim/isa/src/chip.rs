//! What differs between GPUs, as the shader core sees it.
//!
//! These facts are kept apart from `kfd-abi`'s, so that the model can judge code built on those.

/// A major version of the instruction encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Generation {
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// The shader-side facts of the GPUs that share one instruction set.
#[derive(Debug)]
pub struct Chip {
    /// LLVM's names. The first stands for them all in the opcode table.
    pub(crate) names: &'static [&'static str],
    pub(crate) generation: Generation,
    /// AGPRs share the VGPRs' allocation from RSRC3's ACCUM_OFFSET on, and memory instructions reach them.
    pub(crate) unified_agprs: bool,
    /// v0 holds all three thread ids.
    pub(crate) packed_thread_ids: bool,
    /// The dispatcher sets each wave's scratch base; the kernel does not.
    pub(crate) architected_scratch: bool,
    /// Cache policy is `sc0` and `sc1`, not `glc`.
    pub(crate) scope_bits: bool,
    /// Waves must run with PRIV to be saved, and `s_trap 2` then does nothing.
    pub(crate) needs_priv: bool,
    /// 8-bit floats have neither infinities nor -0, unlike those of the OCP standard.
    pub(crate) fnuz_floats: bool,
    pub(crate) lds_unit: u32,
    pub(crate) lds_bytes: u32,
    /// The bits of RSRC3 that mean something, if the register exists.
    pub(crate) rsrc3_bits: Option<u32>,
    /// The unit and width of TMPRING_SIZE's WAVESIZE.
    pub(crate) scratch_unit: u32,
    pub(crate) scratch_size_bits: u32,
}

const GFX9: Chip = Chip {
    names: &["gfx900", "gfx902", "gfx909", "gfx90c"],
    generation: Generation::Gfx9,
    unified_agprs: false,
    packed_thread_ids: false,
    architected_scratch: false,
    scope_bits: false,
    needs_priv: false,
    fnuz_floats: false,
    lds_unit: 512,
    lds_bytes: 64 << 10,
    rsrc3_bits: None,
    scratch_unit: 1024,
    scratch_size_bits: 13,
};
const GFX90A: Chip = Chip {
    names: &["gfx90a"],
    unified_agprs: true,
    packed_thread_ids: true,
    rsrc3_bits: Some(0x1_003f),
    ..GFX9
};
const GFX942: Chip =
    Chip { names: &["gfx942"], architected_scratch: true, scope_bits: true, ..GFX90A };
const GFX10: Chip =
    Chip { names: &["gfx1010"], generation: Generation::Gfx10, rsrc3_bits: Some(0xf), ..GFX9 };
const GFX11: Chip = Chip {
    names: &["gfx1150", "gfx1151", "gfx1152", "gfx1153"],
    generation: Generation::Gfx11,
    packed_thread_ids: true,
    architected_scratch: true,
    rsrc3_bits: Some(0x8000_0fff),
    scratch_unit: 256,
    scratch_size_bits: 15,
    ..GFX9
};

pub(crate) static CHIPS: [Chip; 14] = [
    GFX9,
    Chip { names: &["gfx904"], ..GFX9 },
    Chip { names: &["gfx906"], ..GFX9 },
    Chip { names: &["gfx908"], ..GFX9 },
    GFX90A,
    Chip { fnuz_floats: true, ..GFX942 },
    Chip { names: &["gfx950"], lds_unit: 1280, lds_bytes: 160 << 10, ..GFX942 },
    GFX10,
    Chip { names: &["gfx1011", "gfx1012"], ..GFX10 },
    Chip { names: &["gfx1013"], ..GFX10 },
    Chip {
        names: &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"],
        ..GFX10
    },
    Chip { names: &["gfx1100", "gfx1101", "gfx1102", "gfx1103"], needs_priv: true, ..GFX11 },
    GFX11,
    Chip {
        names: &["gfx1200", "gfx1201"],
        generation: Generation::Gfx12,
        rsrc3_bits: Some(0x8000_2ff0),
        scratch_size_bits: 18,
        ..GFX11
    },
];

impl Chip {
    /// The chip with this LLVM name, such as `gfx1100`.
    ///
    /// ```
    /// assert!(kfd_sim_isa::Chip::by_name("gfx1201").is_some());
    /// assert!(kfd_sim_isa::Chip::by_name("gfx803").is_none());
    /// ```
    pub fn by_name(name: &str) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.names.contains(&name))
    }
}
