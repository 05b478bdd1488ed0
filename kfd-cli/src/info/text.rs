//! The report for people. A figure that the topology lacks is left out.

use std::fmt::Display;

use kfd_hal::{Gpu, Link, RenderNode};

use super::names;
use super::report::{GpuReport, Report};
use crate::output::escaped;

#[derive(Default)]
struct Page {
    text: String,
    /// A heading that is printed only if a row follows.
    heading: Option<&'static str>,
}

impl Page {
    fn title(&mut self, title: impl Display) {
        let gap = if self.text.is_empty() { "" } else { "\n" };
        self.text += &format!("{gap}{}\n", escaped(&title.to_string()));
        self.heading = None;
    }

    fn section(&mut self, heading: &'static str) {
        self.heading = Some(heading);
    }

    fn row(&mut self, label: &str, value: impl Display) {
        self.add_row(label, &value);
    }

    fn add_row(&mut self, label: &str, value: &dyn Display) {
        let value = escaped(&value.to_string());
        if value.is_empty() {
            return;
        }
        if let Some(heading) = self.heading.take() {
            self.text += &format!("  {heading}\n");
        }
        self.text += &format!("    {label:<25} {value}\n");
    }

    fn optional(&mut self, label: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.row(label, value);
        }
    }

    fn figure(&mut self, label: &str, value: u32, unit: &str) {
        self.optional(label, known(value, unit));
    }
}

fn known(value: u32, unit: &str) -> Option<String> {
    (value != 0).then(|| format!("{value}{unit}"))
}

fn range(min: u32, max: u32, unit: &str) -> Option<String> {
    if min == 0 || min == max { known(max, unit) } else { Some(format!("{min} to {max}{unit}")) }
}

fn joined(parts: impl IntoIterator<Item = Option<String>>, words: Vec<&str>) -> String {
    let parts = parts.into_iter().flatten().chain(words.into_iter().map(String::from));
    parts.collect::<Vec<_>>().join(", ")
}

fn size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift != 0) {
        Some((shift, unit)) if bytes.trailing_zeros() >= shift => {
            format!("{} {unit}", bytes >> shift)
        }
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / f64::from(1 << shift)),
        None => format!("{bytes} B"),
    }
}

fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}

pub(super) fn report(report: &Report) -> String {
    let mut page = Page::default();
    page.title("Machine");
    page.optional("KFD interface", report.driver);
    page.optional("Topology generation", report.topology.generation);
    page.row("Supported AMD GPUs", report.gpus.len());
    for cpu in &report.topology.cpus {
        let memory = (cpu.memory_bytes != 0).then(|| size(cpu.memory_bytes));
        let cores = Some(format!("{} threads", cpu.cores));
        page.row(&format!("CPU node {}", cpu.node), joined([cores, memory], vec![]));
    }
    for (index, entry) in report.gpus.iter().enumerate() {
        let gpu = &entry.gpu;
        page.title(format!("GPU {index}: {}, {} compute units", gpu.target(), gpu.compute_units()));
        identity(&mut page, entry);
        compute(&mut page, gpu);
        memory(&mut page, entry);
        queues(&mut page, entry);
        links(&mut page, "Links", gpu.links());
        links(&mut page, "Indirect links", gpu.indirect_links());
        firmware_and_features(&mut page, gpu);
    }
    if !report.topology.skipped.is_empty() {
        page.title("Skipped");
        for skipped in &report.topology.skipped {
            page.row(&format!("Node {}", skipped.node), &skipped.reason);
        }
    }
    if let Some(accelerators) = &report.accelerators {
        page.title(if accelerators.is_empty() { "Accelerators: none" } else { "Accelerators" });
        for found in accelerators {
            let parts = [
                Some(found.kind.to_string()),
                Some(found.name.clone()),
                found.driver.as_ref().map(|driver| format!("driver {driver}")),
                found.pci_address.clone(),
            ];
            page.row(&found.path, joined(parts, vec![]));
        }
    }
    page.text
}

fn identity(page: &mut Page, entry: &GpuReport) {
    let (gpu, given) = (&entry.gpu, entry.gpu.properties());
    let hex = |id: u64| (id != 0).then(|| format!("{id:016x}"));
    page.section("Identity");
    page.optional("Product", entry.product.as_ref());
    page.row("Driver's name", gpu.name());
    page.row("Generation", gpu.target_properties().generation);
    page.optional("Generic target", gpu.target().generic());
    page.optional("Family", entry.device.map(|device| device.raw.family));
    page.row("Kind", if entry.is_apu() { "integrated (APU)" } else { "discrete" });
    page.row("PCI id", format!("{:04x}:{:04x}", given.vendor_id, given.device_id));
    // An absent key reads as 0, but so does 00:00.0, which hypervisors use in other domains.
    let is_placed = (given.domain, given.location_id) != (0, 0);
    page.optional("PCI address", is_placed.then(|| names::pci_address(given)));
    page.row("Node", gpu.node());
    page.optional("GPU id", gpu.id());
    let minor = given.drm_render_minor;
    page.optional("Render node", (minor != 0).then(|| RenderNode::path(minor)));
    page.optional("Unique id", hex(given.unique_id));
    page.optional("XGMI hive", hex(given.hive_id));
}

fn compute(page: &mut Page, gpu: &Gpu) {
    let given = gpu.properties();
    page.section("Compute");
    page.row("Chiplets (XCCs)", gpu.xccs());
    if given.array_count != 0 {
        page.row("Shader engines", gpu.engines_per_xcc() * gpu.xccs());
    }
    page.figure("Arrays per engine", given.simd_arrays_per_engine, "");
    page.figure("CUs per array, at most", given.cu_per_simd_array, "");
    page.figure("SIMDs per CU", given.simd_per_cu, "");
    page.figure("Wave size", given.wave_front_size, "");
    page.figure("Waves per SIMD", given.max_waves_per_simd, "");
    page.figure("Waves at once", given.max_waves_per_simd.saturating_mul(given.simd_count), "");
    page.figure("Scratch slots per CU", given.max_slots_scratch_cu, "");
    page.figure("Top clock", given.max_engine_clk_fcompute, " MHz");
}

fn memory(page: &mut Page, entry: &GpuReport) {
    let (gpu, given) = (&entry.gpu, entry.gpu.properties());
    page.section("Memory");
    if gpu.vram_bytes() != 0 {
        let bar = if gpu.has_large_bar() { "all visible to the host" } else { "small BAR" };
        page.row("VRAM", format!("{}, {bar}", size(gpu.vram_bytes())));
    }
    for (index, bank) in gpu.banks().iter().enumerate() {
        let parts = [
            Some(format!("{} {}", size(bank.size_in_bytes), names::heap(bank))),
            known(bank.width, "-bit"),
            known(bank.mem_clk_max, " MHz"),
        ];
        page.row(&format!("Bank {index}"), joined(parts, names::bank_flags(bank)));
    }
    page.figure("LDS per workgroup", given.lds_size_in_kb, " KiB");
    page.figure("GDS", given.gds_size_in_kb, " KiB");
    page.section("Caches");
    for (cache, count) in &entry.caches {
        let parts = [
            Some(format!("{count} x {}", size(u64::from(cache.size_in_kb) << 10))),
            known(cache.cache_line_size, " B lines"),
            known(cache.association, "-way"),
        ];
        page.row(&format!("L{} {}", cache.level, names::cache_kind(cache)), joined(parts, vec![]));
    }
}

fn queues(page: &mut Page, entry: &GpuReport) {
    let (given, area) = (entry.gpu.properties(), entry.wave_save);
    page.section("Queues");
    page.figure("Hardware compute queues", given.num_cp_queues, "");
    page.figure("SDMA engines", given.num_sdma_engines, "");
    page.figure("SDMA engines for XGMI", given.num_sdma_xgmi_engines, "");
    page.figure("Queues per SDMA engine", given.num_sdma_queues_per_engine, "");
    page.figure("GWS barriers", given.num_gws, "");
    page.row("Wave-save area per queue", size(area.total_bytes));
    if area.overflow_bytes != 0 {
        let more = size(area.overflow_bytes);
        page.row(
            "Wave-save fallback",
            format!("the driver's size is too small; {more} more follow it"),
        );
    }
    page.row("Wave-save size per XCC", format!("{} B", area.bytes_per_xcc));
    page.row("Control stack per XCC", size(area.control_stack_bytes.into()));
}

fn links(page: &mut Page, heading: &'static str, links: &[Link]) {
    page.section(heading);
    for link in links {
        let parts = [
            Some(format!("{}, weight {}", names::link_kind(link), link.weight)),
            range(link.min_bandwidth, link.max_bandwidth, " MB/s"),
            range(link.min_latency, link.max_latency, " ns"),
        ];
        page.row(&format!("To node {}", link.node_to), joined(parts, names::link_abilities(link)));
    }
}

fn firmware_and_features(page: &mut Page, gpu: &Gpu) {
    let given = gpu.properties();
    page.section("Firmware");
    page.figure("Command processor", given.fw_version, "");
    page.figure("SDMA", given.sdma_fw_version, "");
    page.section("Features");
    if !gpu.links().is_empty() {
        page.row("Atomics on host memory", yes_or_no(gpu.has_host_atomics()));
    }
    page.row("Capabilities", names::capabilities(given).join(", "));
    page.row("Debugging", names::debug_features(given).join(", "));
    page.figure("Watchpoints", names::watchpoints(given), "");
}
