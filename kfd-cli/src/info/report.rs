//! Gathers all that `kfd info` shows.

use kfd_hal::{
    Accelerator, Cache, DeviceInfo, Gpu, Kfd, Os, RenderNode, Topology, TopologyError, Version,
};

use super::products::{self, Products};

#[derive(Default)]
pub(super) struct Report {
    pub(super) driver: Option<Version>,
    /// Its GPUs have moved to `gpus`.
    pub(super) topology: Topology,
    pub(super) gpus: Vec<GpuReport>,
    /// `None` for a tree, which may come from another machine.
    pub(super) accelerators: Option<Vec<Accelerator>>,
    /// Why a program on this machine would find no GPU.
    pub(super) no_gpu: Option<String>,
    /// What had to be left out.
    pub(super) warnings: Vec<String>,
}

pub(super) struct GpuReport {
    pub(super) gpu: Gpu,
    pub(super) product: Option<String>,
    /// Each different cache, with how many there are of it.
    pub(super) caches: Vec<(Cache, usize)>,
    /// What the render node adds; `None` for a tree.
    pub(super) device: Option<DeviceInfo>,
}

impl GpuReport {
    pub(super) fn is_apu(&self) -> bool {
        self.device.map_or(self.gpu.is_apu(), |device| device.is_apu())
    }
}

impl Report {
    pub(super) fn of_tree(os: &dyn Os, root: &str) -> Result<Self, TopologyError> {
        let mut report = Self::default();
        report.add_topology(os, root, Topology::read_from(os, root)?, &|_| None);
        Ok(report)
    }

    pub(super) fn of_machine(os: &dyn Os) -> Self {
        let mut report = Self::default();
        match kfd_hal::accelerators(os) {
            Ok(accelerators) => report.accelerators = Some(accelerators),
            Err(error) => report.warnings.push(error.to_string()),
        }
        match driver_version(os) {
            Ok(version) => report.driver = Some(version),
            Err(error) => report.no_gpu = Some(error.to_string()),
        }
        let problem = match Topology::usable(os) {
            Ok(topology) => {
                report.add_topology(os, Topology::ROOT, topology, &|gpu| device_info(os, gpu));
                match report.topology.skipped.first() {
                    _ if !report.gpus.is_empty() => None,
                    Some(first) => Some(format!("node {}: {}", first.node, first.reason)),
                    None => Some("the driver is loaded but has no GPU; dmesg may say why".into()),
                }
            }
            Err(error) => Some(error.to_string()),
        };
        report.no_gpu = report.no_gpu.or(problem);
        for entry in &mut report.gpus {
            entry.product = products::from_firmware(os, &entry.gpu).or(entry.product.take());
        }
        report
    }

    fn add_topology(
        &mut self,
        os: &dyn Os,
        root: &str,
        mut topology: Topology,
        device_info: &dyn Fn(&Gpu) -> Option<DeviceInfo>,
    ) {
        let products = Products::installed();
        for gpu in topology.gpus.drain(..) {
            let caches = Topology::read_caches(os, root, gpu.node()).unwrap_or_else(|error| {
                self.warnings.push(error.to_string());
                Vec::new()
            });
            let device = device_info(&gpu);
            let revision = device.map(|device| device.raw.pci_rev);
            let product = products.name(gpu.properties().device_id, revision).map(String::from);
            self.gpus.push(GpuReport { gpu, product, caches: counted(caches), device });
        }
        self.topology = topology;
    }
}

fn driver_version(os: &dyn Os) -> anyhow::Result<Version> {
    let kfd = Kfd::open(os)?;
    let version = kfd.version();
    // SAFETY: it was opened just above, and is not used again.
    unsafe { kfd.close() };
    Ok(version?)
}

fn device_info(os: &dyn Os, gpu: &Gpu) -> Option<DeviceInfo> {
    let render = RenderNode::open(os, gpu.properties().drm_render_minor).ok()?;
    // SAFETY: the driver's own topology names this node as an AMD GPU's.
    let info = unsafe { render.device_info() };
    // SAFETY: it was opened just above, and is not used again.
    unsafe { render.close() };
    info.ok()
}

/// A GPU lists a cache for each compute unit, and they differ only in whom they serve.
fn counted(mut caches: Vec<Cache>) -> Vec<(Cache, usize)> {
    let shape = |cache: &Cache| {
        (cache.level, cache.kind, cache.size_in_kb, cache.cache_line_size, cache.association)
    };
    caches.sort_by_key(shape);
    caches.chunk_by(|a, b| shape(a) == shape(b)).map(|same| (same[0].clone(), same.len())).collect()
}
