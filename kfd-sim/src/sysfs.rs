//! The files that the driver shows: device nodes, the topology, and what libdrm and ROCr look for.

use std::collections::BTreeMap;
use std::fmt::Display;

use kfd_abi::sysfs::*;
use kfd_hal::Errno;

use crate::Driver;
use crate::config::Config;
use crate::node::{Node, SYSTEM_MEMORY};

pub(crate) const ROOTS: &[&str] = &[
    "/dev/accel",
    "/dev/dri",
    "/dev/kfd",
    "/proc/modules",
    "/sys/class/accel",
    "/sys/class/drm",
    "/sys/class/kfd",
    "/sys/devices/virtual/kfd",
    "/sys/module/amdgpu",
];

/// Followed by a minor number, the sysfs directory of a DRM device.
pub(crate) const DRM_BY_NUMBER: &str = "/sys/dev/char/226:";

const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology";

pub(crate) const AMD_VENDOR_ID: u32 = 0x1002;
pub(crate) const ENGINE_MHZ: u32 = 2400;
pub(crate) const MEMORY_MHZ: u32 = 1250;
pub(crate) const MEMORY_BUS_BITS: u32 = 256;
const CPU_CORES: u32 = 16;

/// The tree's own spelling of `path`, or `None` if the path is the host's.
pub(crate) fn claim(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.strip_prefix('/')?.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let path = format!("/{}", parts.join("/"));
    let below = |root: &str| {
        path.strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    if let Some(rest) = below("/sys/class/kfd") {
        Some(format!("/sys/devices/virtual/kfd{rest}"))
    } else if let Some(rest) = path.strip_prefix(DRM_BY_NUMBER) {
        Some(format!("/sys/class/drm/renderD{rest}"))
    } else {
        ROOTS.iter().any(|root| below(root).is_some()).then(|| path.clone())
    }
}

#[derive(Debug)]
pub(crate) enum Entry {
    Directory,
    Text(String),
    /// Opens, but reading gives `EPERM`.
    Hidden,
    Link(&'static str),
    Kfd,
    Render(usize),
}

#[derive(Debug, Default)]
pub(crate) struct Tree(BTreeMap<String, Entry>);

/// Lines of `key value`.
#[derive(Default)]
struct Properties(String);

impl Properties {
    fn with(mut self, key: &str, value: impl Display) -> Self {
        self.0 += &format!("{key} {value}\n");
        self
    }

    fn with_if(self, present: bool, key: &str, value: impl Display) -> Self {
        if present { self.with(key, value) } else { self }
    }

    fn zeroes(self, keys: &str) -> Self {
        keys.split(' ').fold(self, |properties, key| properties.with(key, 0))
    }
}

/// A node's directory in the making.
#[derive(Default)]
struct Parts {
    banks: Vec<Entry>,
    caches: Vec<Entry>,
    io_links: Vec<Entry>,
    p2p_links: Vec<Entry>,
}

impl Parts {
    fn counts(&self, cpu_cores: u32, simds: u32) -> Properties {
        Properties::default()
            .with("cpu_cores_count", cpu_cores)
            .with("simd_count", simds)
            .with("mem_banks_count", self.banks.len())
            .with("caches_count", self.caches.len())
            .with("io_links_count", self.io_links.len())
            .with("p2p_links_count", self.p2p_links.len())
            .with("cpu_core_id_base", 0)
    }
}

fn text(hidden: bool, text: String) -> Entry {
    if hidden { Entry::Hidden } else { Entry::Text(text) }
}

fn bank(hidden: bool, heap: u32, bytes: u64) -> Entry {
    let properties = Properties::default()
        .with("heap_type", heap)
        .with("size_in_bytes", bytes)
        .with("flags", 0)
        .with("width", MEMORY_BUS_BITS)
        .with("mem_clk_max", MEMORY_MHZ);
    text(hidden, properties.0)
}

fn first_processor_id(node: &Node) -> u32 {
    0x8000_1000 + 0x1000 * node.index as u32
}

fn cache(node: &Node, level: u32, kib: u32, kind: u32) -> Entry {
    let sharers = if level == 1 { 1 } else { node.chip.compute_units };
    let siblings: Vec<_> = (0..sharers.next_multiple_of(32))
        .map(|unit| if unit < sharers { "1" } else { "0" })
        .collect();
    let properties = Properties::default()
        .with("processor_id_low", first_processor_id(node))
        .with("level", level)
        .with("size", kib)
        .with("cache_line_size", if node.chip.is_gfx9() { 64 } else { 128 })
        .zeroes("cache_lines_per_tag association latency")
        .with("type", kind | HSA_CACHE_TYPE_HSACU)
        .with("sibling_map", siblings.join(","));
    text(node.hidden, properties.0)
}

/// A link between two GPUs, or between one and the CPU, which is `None`.
fn link(driver: Driver, from: Option<&Node>, to: Option<&Node>) -> Entry {
    let ends = || from.iter().chain(&to);
    let (kind, weight, bandwidth) = match from.zip(to) {
        Some((from, to)) if from.shares_hive(to) => (HSA_IOLINK_TYPE_XGMI, 15, 50_000),
        Some(_) => (HSA_IOLINK_TYPE_PCIEXPRESS, 40, 32_000),
        None => (HSA_IOLINK_TYPE_PCIEXPRESS, 20, 32_000),
    };
    let mut flags = HSA_IOLINK_FLAGS_ENABLED;
    if kind != HSA_IOLINK_TYPE_XGMI && to.is_some() {
        flags |= HSA_IOLINK_FLAGS_NON_COHERENT;
    }
    if kind != HSA_IOLINK_TYPE_XGMI && ends().any(|node| !node.pcie_atomics) {
        flags |= HSA_IOLINK_FLAGS_NO_ATOMICS_32_BIT | HSA_IOLINK_FLAGS_NO_ATOMICS_64_BIT;
    }
    let engines = ends().next().map_or(0, |node| match node.xgmi_sdma_engines() {
        count @ 1.. if kind == HSA_IOLINK_TYPE_XGMI => ((1 << count) - 1) << node.chip.sdma_engines,
        _ => (1 << node.chip.sdma_engines) - 1,
    });
    let properties = Properties::default()
        .with("type", kind)
        .zeroes("version_major version_minor")
        .with("node_from", from.map_or(0, Node::number))
        .with("node_to", to.map_or(0, Node::number))
        .with("weight", weight)
        .zeroes("min_latency max_latency min_bandwidth")
        .with("max_bandwidth", bandwidth)
        .with("recommended_transfer_size", 0)
        .with_if(driver >= Driver::Linux6_12, "recommended_sdma_engine_id_mask", engines)
        .with("flags", flags);
    // A link is hidden with the GPU that it starts from; the CPU's with the GPU that it leads to.
    text(ends().next().is_some_and(|node| node.hidden), properties.0)
}

fn capability(node: &Node) -> u32 {
    let when = |present: bool, bits: u32| if present { bits } else { 0 };
    // Without the first, libhsakmt skips RUNTIME_ENABLE, and ROCr never hears of a trap.
    HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED
        | HSA_CAP_WATCH_POINTS_SUPPORTED
        | 2 << HSA_CAP_WATCH_POINTS_TOTALBITS_SHIFT
        | HSA_CAP_DOORBELL_TYPE_2_0 << HSA_CAP_DOORBELL_TYPE_TOTALBITS_SHIFT
        | when(node.svm, HSA_CAP_SVMAPI_SUPPORTED)
        | when(node.chip.has_sram_ecc(), HSA_CAP_SRAM_EDCSUPPORTED)
}

fn gpu_properties(driver: Driver, node: &Node, parts: &Parts) -> Properties {
    let chip = node.chip;
    let arrays = chip.engines * chip.arrays_per_engine;
    let save_area = node.save_area(driver);
    let is_latest = driver == Driver::Latest;
    parts
        .counts(0, chip.compute_units * node.xccs * chip.simds_per_unit())
        .with("simd_id_base", first_processor_id(node))
        .with("max_waves_per_simd", chip.waves_per_simd())
        .with("lds_size_in_kb", chip.lds_kib())
        .with("gds_size_in_kb", 0)
        .with("num_gws", if chip.has_gws() { 64 } else { 0 })
        .with("wave_front_size", chip.wave_size())
        .with("array_count", arrays * node.xccs)
        .with("simd_arrays_per_engine", chip.arrays_per_engine)
        .with("cu_per_simd_array", chip.compute_units.div_ceil(arrays))
        .with("simd_per_cu", chip.simds_per_unit())
        .with("max_slots_scratch_cu", 32)
        .with("gfx_target_version", node.target.gfx_target_version().unwrap_or(0))
        .with("vendor_id", AMD_VENDOR_ID)
        .with("device_id", chip.device_id)
        .with("location_id", (3 + node.index) << 8)
        .with("domain", 0)
        .with("drm_render_minor", node.render_minor())
        .with("hive_id", node.hive.map_or(0, |hive| 0xd2c9_0000_0000_0000 | u64::from(hive)))
        .with("num_sdma_engines", chip.sdma_engines)
        .with("num_sdma_xgmi_engines", node.xgmi_sdma_engines())
        .with("num_sdma_queues_per_engine", chip.sdma_queues_per_engine())
        .with("num_cp_queues", if chip.is_gfx9() { 24 } else { 8 })
        .with_if(is_latest, "cwsr_size", save_area.context)
        .with_if(is_latest, "ctl_stack_size", save_area.control_stack)
        .with("max_engine_clk_fcompute", ENGINE_MHZ)
        .with("local_mem_size", 0)
        .with("fw_version", chip.firmware_version())
        .with("capability", capability(node))
        .with_if(is_latest, "capability2", 0)
        .with("debug_prop", 0)
        .with("sdma_fw_version", 9999)
        .with("unique_id", 0x51b0_0000_0000_0000 | u64::from(node.gpu_id))
        .with("num_xcc", node.xccs)
        .with("max_engine_clk_ccompute", ENGINE_MHZ)
}

impl Tree {
    pub(crate) fn new(config: &Config) -> Self {
        let mut tree = Self::default();
        tree.add("/dev/kfd".into(), Entry::Kfd);
        tree.add_line("/proc/modules".into(), "amdgpu 15523840 0 - Live 0x0000000000000000");
        tree.add_line("/sys/module/amdgpu/initstate".into(), "live");
        tree.add("/sys/module/amdgpu/holders".into(), Entry::Directory);
        tree.add_line(format!("{TOPOLOGY}/generation_id"), config.nodes.len() + 1);
        let system = Properties::default().zeroes("platform_oem platform_id platform_rev");
        tree.add(format!("{TOPOLOGY}/system_properties"), Entry::Text(system.0));
        tree.add_cpu(config);
        for node in &config.nodes {
            tree.add_gpu(config, node);
            tree.add_render_node(node);
        }
        tree
    }

    fn add(&mut self, path: String, entry: Entry) {
        for (end, _) in path.match_indices('/').skip(1) {
            if !self.0.contains_key(&path[..end]) {
                self.0.insert(path[..end].to_owned(), Entry::Directory);
            }
        }
        self.0.insert(path, entry);
    }

    fn add_line(&mut self, path: String, line: impl Display) {
        self.add(path, Entry::Text(format!("{line}\n")));
    }

    fn add_node(&mut self, node: Option<&Node>, properties: Properties, parts: Parts) {
        let root = format!("{TOPOLOGY}/nodes/{}", node.map_or(0, Node::number));
        let hidden = node.is_some_and(|node| node.hidden);
        let (gpu_id, name) = node.map_or((0, ""), |node| (node.gpu_id, "software gpu"));
        self.add(format!("{root}/gpu_id"), text(hidden, format!("{gpu_id}\n")));
        self.add(format!("{root}/name"), text(hidden, format!("{name}\n")));
        self.add(format!("{root}/properties"), text(hidden, properties.0));
        let Parts { banks, caches, io_links, p2p_links } = parts;
        let lists = [
            ("mem_banks", banks),
            ("caches", caches),
            ("io_links", io_links),
            ("p2p_links", p2p_links),
        ];
        for (list, entries) in lists {
            self.add(format!("{root}/{list}"), Entry::Directory);
            for (index, entry) in entries.into_iter().enumerate() {
                self.add(format!("{root}/{list}/{index}/properties"), entry);
            }
        }
    }

    fn add_cpu(&mut self, config: &Config) {
        let driver = config.options.driver;
        // The CPU has a link only to GPUs whose VRAM it can reach.
        let reachable = config.nodes.iter().filter(|node| !node.small_bar);
        let parts = Parts {
            banks: vec![bank(false, HSA_MEM_HEAP_TYPE_SYSTEM, SYSTEM_MEMORY)],
            io_links: reachable.map(|node| link(driver, None, Some(node))).collect(),
            ..Parts::default()
        };
        let properties = parts
            .counts(CPU_CORES, 0)
            .zeroes("simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws")
            .zeroes("wave_front_size array_count simd_arrays_per_engine cu_per_simd_array")
            .zeroes("simd_per_cu max_slots_scratch_cu gfx_target_version vendor_id device_id")
            .zeroes("location_id domain drm_render_minor hive_id num_sdma_engines")
            .zeroes("num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues")
            .with("max_engine_clk_ccompute", ENGINE_MHZ);
        self.add_node(None, properties, parts);
    }

    fn add_gpu(&mut self, config: &Config, node: &Node) {
        let driver = config.options.driver;
        let heap =
            if node.small_bar { HSA_MEM_HEAP_TYPE_FB_PRIVATE } else { HSA_MEM_HEAP_TYPE_FB_PUBLIC };
        let mut parts = Parts {
            banks: vec![bank(node.hidden, heap, node.vram)],
            caches: vec![
                cache(node, 1, 32, HSA_CACHE_TYPE_DATA),
                cache(node, 1, 32, HSA_CACHE_TYPE_INSTRUCTION),
                cache(node, 2, 4096, HSA_CACHE_TYPE_DATA),
            ],
            io_links: vec![link(driver, Some(node), None)],
            p2p_links: Vec::new(),
        };
        for peer in config.nodes.iter().filter(|peer| peer.index != node.index) {
            if node.shares_hive(peer) {
                parts.io_links.push(link(driver, Some(node), Some(peer)));
            } else if peer.is_reachable_from(node) {
                parts.p2p_links.push(link(driver, Some(node), Some(peer)));
            }
        }
        self.add_node(Some(node), gpu_properties(driver, node, &parts), parts);
    }

    fn add_render_node(&mut self, node: &Node) {
        let (minor, chip) = (node.render_minor(), node.chip);
        self.add(format!("/dev/dri/renderD{minor}"), Entry::Render(node.index));
        self.add_line(format!("/sys/class/drm/renderD{minor}/dev"), format_args!("226:{minor}"));
        let device = format!("/sys/class/drm/renderD{minor}/device");
        self.add(format!("{device}/driver"), Entry::Link("../../../../bus/pci/drivers/amdgpu"));
        self.add(format!("{device}/drm/renderD{minor}"), Entry::Directory);
        // libdrm tells GPUs apart by their primary nodes.
        self.add(format!("{device}/drm/card{}", node.index), Entry::Directory);
        self.add_line(format!("{device}/vendor"), format_args!("{AMD_VENDOR_ID:#06x}"));
        self.add_line(format!("{device}/device"), format_args!("{:#06x}", chip.device_id));
        let uevent = format!(
            "DRIVER=amdgpu\nPCI_ID={AMD_VENDOR_ID:04X}:{:04X}\nPCI_SLOT_NAME=0000:{:02x}:00.0",
            chip.device_id,
            3 + node.index
        );
        self.add_line(format!("{device}/uevent"), uevent);
        // The numbers are `GC_HWID`, `SDMA0_HWID` and `NBIF_HWID` of soc15_hw_ip.h.
        for (block, (major, minor, revision)) in [(11, chip.gc), (42, chip.sdma), (108, chip.nbio)]
        {
            for (name, value) in [("major", major), ("minor", minor), ("revision", revision)] {
                self.add_line(format!("{device}/ip_discovery/die/0/{block}/0/{name}"), value);
            }
        }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.0.iter()
    }

    pub(crate) fn get(&self, path: &str) -> Result<&Entry, Errno> {
        self.0.get(path).ok_or(Errno::ENOENT)
    }

    pub(crate) fn list(&self, path: &str, each: &mut dyn FnMut(&str)) -> Result<(), Errno> {
        let Entry::Directory = self.get(path)? else { return Err(Errno::ENOTDIR) };
        let prefix = format!("{path}/");
        let below =
            self.0.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        below.filter(|name| !name.contains('/')).for_each(each);
        Ok(())
    }
}
