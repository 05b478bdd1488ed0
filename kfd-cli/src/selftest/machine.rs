//! What a bug report must say about the machine. It is read before any GPU work.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use kfd_hal::{Kfd, Linux, Os, Topology};
use serde::Serialize;

use super::{Args, simulated};
use crate::device::{Choice, is_under_kfd_sim};
use crate::output::escaped;

/// The longest file of sysfs.
const PAGE: usize = 4096;
/// Files in the render node's `fw_version` folder, each with `_fw_version` after it.
const FIRMWARE: [&str; 5] = ["mes", "mes_kiq", "rlc", "smc", "sos"];
/// Parameters of amdgpu that change how compute queues behave.
const PARAMETERS: [&str; 6] =
    ["cwsr_enable", "gpu_recovery", "mes", "noretry", "sched_policy", "vm_update_mode"];

#[derive(Serialize)]
pub(super) struct Machine {
    version: &'static str,
    /// False for the software GPU.
    pub(super) hardware: bool,
    target: &'static str,
    pci_id: String,
    compute_units: u32,
    vram_bytes: u64,
    features: BTreeMap<&'static str, bool>,
    firmware: BTreeMap<&'static str, String>,
    kernel: String,
    kfd_interface: String,
    driver_parameters: BTreeMap<&'static str, String>,
    /// The `--profile` and `--inject` values.
    simulated: Vec<String>,
}

pub(super) fn describe(args: &Args, choice: Choice) -> Result<Machine> {
    let (os, index): (Arc<dyn Os>, _) = match choice {
        Choice::Sim(target) => (simulated::build(target, args)?, 0),
        Choice::Real(index) => (Arc::new(Linux), index),
        Choice::Any => (Arc::new(Linux), 0),
    };
    let hardware = !matches!(choice, Choice::Sim(_)) && !is_under_kfd_sim();
    let mut machine = read(&*os, index, hardware)
        .map_err(|error| anyhow!("{error:#}\nTo use the software GPU instead, add --device sim"))?;
    machine.simulated.extend(args.profile.iter().map(ToString::to_string));
    machine.simulated.extend(args.inject.iter().map(|fault| format!("injected {fault}")));
    Ok(machine)
}

fn read(os: &dyn Os, index: usize, hardware: bool) -> Result<Machine> {
    let kfd = Kfd::open(os)?;
    let interface = kfd.version();
    // SAFETY: it was opened just above, and is not used again.
    unsafe { kfd.close() };
    let topology = Topology::usable(os)?;
    let gpu = topology.gpus.get(index).with_context(|| {
        let skipped =
            topology.skipped.iter().map(|it| format!("; node {}: {}", it.node, it.reason));
        let usable = topology.gpus.len();
        format!("there is no GPU {index}: {usable} can be used{}", skipped.collect::<String>())
    })?;

    let line = |path: &str| {
        let bytes = kfd_hal::__private::read_file(os, path, PAGE).ok()?;
        Some(escaped(String::from_utf8_lossy(&bytes).trim()))
    };
    // What the software GPU does not model would be read from the host.
    let of_hardware = |name, path: String| Some((name, hardware.then(|| line(&path))??));
    let properties = gpu.properties();
    let device = format!("/sys/class/drm/renderD{}/device", properties.drm_render_minor);
    let mut firmware = BTreeMap::from([
        ("mec", properties.fw_version.to_string()),
        ("sdma", properties.sdma_fw_version.to_string()),
    ]);
    let version_file = |name| of_hardware(name, format!("{device}/fw_version/{name}_fw_version"));
    firmware.extend(FIRMWARE.into_iter().filter_map(version_file));
    firmware.extend(of_hardware("vbios", format!("{device}/vbios_version")));
    let parameter = |name| of_hardware(name, format!("/sys/module/amdgpu/parameters/{name}"));
    let mut driver_parameters: BTreeMap<_, _> =
        PARAMETERS.into_iter().filter_map(parameter).collect();
    // Only AMD's out-of-tree driver has one.
    driver_parameters.extend(of_hardware("version", "/sys/module/amdgpu/version".into()));
    let release = line("/proc/sys/kernel/osrelease").unwrap_or_else(|| "unknown".into());

    Ok(Machine {
        version: env!("CARGO_PKG_VERSION"),
        hardware,
        target: gpu.target().name(),
        pci_id: format!("{:04x}:{:04x}", properties.vendor_id, properties.device_id),
        compute_units: gpu.compute_units(),
        vram_bytes: gpu.vram_bytes(),
        features: BTreeMap::from([
            ("apu", gpu.is_apu()),
            ("host_atomics", gpu.has_host_atomics()),
            ("large_bar", gpu.has_large_bar()),
            ("svm", gpu.has_svm()),
        ]),
        firmware,
        kernel: format!("Linux {release} {}", std::env::consts::ARCH),
        kfd_interface: interface?.to_string(),
        driver_parameters,
        simulated: Vec::new(),
    })
}

fn pairs<T: std::fmt::Display>(map: &BTreeMap<&str, T>) -> String {
    map.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

impl Machine {
    pub(super) fn text(&self) -> String {
        let Self { target, pci_id, compute_units, kernel, kfd_interface, .. } = self;
        let (vram, kind) =
            (self.vram_bytes >> 20, if self.hardware { "" } else { " (software GPU)" });
        let rows = [
            (
                "target",
                format!("{target}{kind}, {pci_id}, {compute_units} CUs, {vram} MiB of VRAM"),
            ),
            ("features", pairs(&self.features)),
            ("firmware", pairs(&self.firmware)),
            ("kernel", format!("{kernel}, KFD interface {kfd_interface}")),
            ("amdgpu", pairs(&self.driver_parameters)),
            ("simulated", self.simulated.join(", ")),
        ];
        let mut text = format!("kfd {} selftest\n", self.version);
        for (label, value) in rows.iter().filter(|(_, value)| !value.is_empty()) {
            let _ = writeln!(text, "{label:10} {value}");
        }
        text + "\n"
    }
}
