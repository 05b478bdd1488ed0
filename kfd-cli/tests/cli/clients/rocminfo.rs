//! AMD's own runtime must describe each GPU as AMD describes the product that it is modelled on.

use std::env;

use super::named_by;
use crate::sim::{Ended, sim};

struct Product {
    target: &'static str,
    chip_id: u32,
    compute_units: u32,
    engines: u32,
    wave_size: u32,
    vram_gib: u32,
}

/// Radeon RX 6900 XT, RX 7900 XTX, RX 9070 XT and Instinct MI300X.
#[rustfmt::skip]
const PRODUCTS: [Product; 4] = [
    Product { target: "gfx1030", chip_id: 0x73bf, compute_units: 80, engines: 4, wave_size: 32, vram_gib: 16 },
    Product { target: "gfx1100", chip_id: 0x744c, compute_units: 96, engines: 6, wave_size: 32, vram_gib: 24 },
    Product { target: "gfx1201", chip_id: 0x7550, compute_units: 64, engines: 4, wave_size: 32, vram_gib: 16 },
    Product { target: "gfx942", chip_id: 0x74a1, compute_units: 304, engines: 32, wave_size: 64, vram_gib: 192 },
];

/// The first value of `key` in `text`, without its repetition in hex and its unit.
fn value<'a>(text: &'a str, key: &str) -> &'a str {
    let line = text.lines().find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(':'));
    line.unwrap_or_else(|| panic!("no {key} in {text}")).split('(').next().unwrap().trim()
}

#[test]
#[ignore = "needs rocminfo and ROCr"]
fn lists_each_gpu_with_its_products_figures() {
    let gpus: String =
        PRODUCTS.iter().map(|product| format!(" --gpu {}", product.target)).collect();
    let mut command = sim(&format!("--strict --timeout 120 {gpus}"));
    let lsmod = named_by("KFD_LSMOD");
    let path = format!("{}:{}", lsmod.parent().unwrap().display(), env::var("PATH").unwrap());
    command
        .arg(named_by("KFD_ROCMINFO"))
        .env("PATH", path)
        .env("LD_LIBRARY_PATH", named_by("KFD_ROCM").join("lib"));
    let ended = Ended::of(command.env_remove("ROCR_VISIBLE_DEVICES")).expect(0, &[]);
    assert!(!ended.stderr.contains("kfd sim:"), "{}", ended.stderr);

    // It leaves out a GPU that it does not understand, and still succeeds.
    let agents: Vec<_> = ended.stdout.split("\nAgent ").skip(1).collect();
    let kinds: Vec<_> = agents.iter().map(|agent| value(agent, "Device Type")).collect();
    assert_eq!(kinds, ["CPU", "GPU", "GPU", "GPU", "GPU"]);
    for (agent, product) in agents[1..].iter().zip(PRODUCTS) {
        assert_eq!(value(agent, "Name"), product.target);
        for (key, expected) in [
            ("Chip ID", product.chip_id),
            ("Compute Unit", product.compute_units),
            ("Shader Engines", product.engines),
            ("Wavefront Size", product.wave_size),
            ("Max Waves Per CU", 32),
            ("Size", product.vram_gib << 20),
        ] {
            assert_eq!(value(agent, key), expected.to_string(), "{key} of {}", product.target);
        }
        assert_eq!(value(agent.split_once("GROUP").unwrap().1, "Size"), "64", "KiB of LDS");
        let isa = value(agent.split_once("ISA Info").unwrap().1, "Name");
        assert_eq!(
            isa.split(':').next().unwrap(),
            format!("amdgcn-amd-amdhsa--{}", product.target)
        );
    }
}
