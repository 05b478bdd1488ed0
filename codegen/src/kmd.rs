//! The layouts and constants of `kfd-kmd`.

mod probe;

use anyhow::Result;

use crate::context::Context;
use crate::source::LINUX;
use probe::Wanted;

const DRIVER: &str = "drivers/gpu/drm/amd";

struct Module {
    name: &'static str,
    doc: &'static str,
    headers: &'static [&'static str],
    wanted: Wanted,
}

const MODULES: &[Module] = &[
    Module {
        name: "discovery",
        doc: "The IP discovery table.",
        headers: &["include/discovery.h", "include/soc15_hw_ip.h", "amdgpu/amdgpu_discovery.h"],
        wanted: Wanted {
            constants: &[
                r"\w+_SIGNATURE|GC_TABLE_ID",
                "IP_DISCOVERY|GC|HARVEST_INFO",
                r"\w+_HWID",
                "DISCOVERY_TMR_(SIZE|OFFSET)",
            ],
            structs: &[
                "table_info|binary_header(_v2)?",
                "die_(info|header)|ip_discovery_header|ip_v4",
                r"gpu_info_header|gc_info_v[12]_0",
                "harvest_(info|info_header|table)",
            ],
            ..Wanted::NOTHING
        },
    },
    Module {
        name: "doorbell",
        doc: "Linux's assignments of doorbells, which count 64-bit slots.",
        headers: &["amdgpu/amdgpu_doorbell.h"],
        wanted: Wanted {
            constants: &[concat!(
                "AMDGPU_(DOORBELL64|VEGA20_DOORBELL|NAVI10_DOORBELL|DOORBELL_LAYOUT1)_",
                "(KIQ(_START)?|MEC_RING(0|7|_START|_END)|USERQUEUE_(START|END)|IH",
                "|sDMA_ENGINE([0-7]|_START|_END))"
            )],
            ..Wanted::NOTHING
        },
    },
    Module {
        name: "firmware",
        doc: "The headers of firmware files.",
        headers: &["amdgpu/amdgpu_ucode.h"],
        wanted: Wanted {
            constants: &[r"PSP_FW_TYPE_PSP_\w+", r"TA_FW_TYPE_PSP_\w+"],
            structs: &[
                "common_firmware_header",
                r"(smc|psp|ta|gfx|mes|rlc|sdma|imu|gpu_info)_firmware_header_v\w+",
                "smc_soft_pptable_entry|psp_fw_(legacy_)?bin_desc|gpu_info_firmware_v1_0",
            ],
            ..Wanted::NOTHING
        },
    },
    Module {
        name: "interrupt",
        doc: "Entries of the interrupt ring.",
        headers: &[
            "include/soc15_ih_clientid.h",
            "amdkfd/soc15_int.h",
            "include/ivsrcid/gfx/irqsrcs_gfx_9_0.h",
            "amdgpu/amdgpu_gmc.h",
        ],
        wanted: Wanted {
            constants: &[
                r"SOC(15|21)_IH_CLIENTID_\w+",
                r"SOC(15|21)_INTSRC_\w+",
                "GFX_9_0__SRCID__CP_PRIV_(REG|INSTR)_FAULT",
                r"AMDGPU_GMC9_FAULT_SOURCE_DATA_\w+",
            ],
            getters: &[r"SOC15_\w+_FROM_IH_ENTRY"],
            ..Wanted::NOTHING
        },
    },
    Module {
        name: "mqd",
        doc: "Queue descriptors.",
        headers: &[
            "include/v9_structs.h",
            "include/v10_structs.h",
            "include/v11_structs.h",
            "include/v12_structs.h",
            "amdkfd/kfd_priv.h",
        ],
        wanted: Wanted {
            constants: &[r"KFD_PIPE_PRIORITY_CS_\w+"],
            structs: &[r"v9_mqd|v1\d_compute_mqd", r"v\d+_sdma_mqd"],
            ..Wanted::NOTHING
        },
    },
    Module {
        name: "psp",
        doc: "Commands for the security processor.",
        headers: &["amdgpu/psp_gfx_if.h", "amdgpu/amdgpu_psp.h"],
        wanted: Wanted {
            constants: &[
                r"GFX_CMD_ID_\w+",
                r"GFX_FW_TYPE_\w+",
                r"PSP_BL__LOAD_\w+",
                "PSP_RING_TYPE__KM|PSP_TMR_ALIGNMENT|PSP_(CMD|FENCE)_BUFFER_SIZE",
            ],
            structs: &["psp_gfx_(cmd_(resp|setup_tmr|load_ip_fw|load_toc)|resp|rb_frame)"],
            helpers: &[r"psp_gfx_\w+"],
            ..Wanted::NOTHING
        },
    },
    Module {
        name: "vm",
        doc: "Page-table entries.",
        headers: &["amdgpu/amdgpu_vm.h", "amdgpu/amdgpu_gart.h", "include/vega10_enum.h"],
        wanted: Wanted {
            constants: &[
                "AMDGPU_PTE_(VALID|SYSTEM|SNOOPED|EXECUTABLE|READABLE|WRITEABLE|TF|IS_PTE)",
                "AMDGPU_PTE_MTYPE_(VG10|NV10|GFX12)_MASK",
                "AMDGPU_PDE_PTE(_GFX12)?",
                "AMDGPU_GPU_PAGE_SIZE",
                "MTYPE_(NC|RW|CC|UC)",
            ],
            expressions: &[
                ("AMDGPU_PTE_FRAG_MASK", "AMDGPU_PTE_FRAG(~0ULL)"),
                ("AMDGPU_PDE_BFS_MASK", "AMDGPU_PDE_BFS(~0ULL)"),
            ],
            is_wide: true,
            ..Wanted::NOTHING
        },
    },
];

pub(crate) fn generate(cx: &mut Context) -> Result<()> {
    for Module { name, doc, headers, wanted } in MODULES {
        let inputs = headers.iter().map(|header| cx.read(&LINUX, &format!("{DRIVER}/{header}")));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let text: String = inputs.iter().map(|input| input.text.as_str()).collect();
        let code = probe::run(&text, wanted).map_err(|error| error.context(*name))?;
        cx.emit_rust(
            &format!("kmd/src/generated/{name}.rs"),
            &inputs,
            &format!("//! {doc}\n\n{code}"),
        )?;
    }
    Ok(())
}
