//! Gathers all that `kfd info` shows.

use std::sync::Arc;

use kfd_hal::{
    Accelerator, Cache, DeviceInfo, Gpu, Kfd, Os, Products, RenderNode, Topology, TopologyError,
    Version, WaveSaveArea,
};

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
    /// The area that the driver accepts, as far as that is known.
    pub(super) wave_save: WaveSaveArea,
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

    pub(super) fn of_machine(system: &Arc<dyn Os>) -> Self {
        let (os, mut report) = (&**system, Self::default());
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
            entry.product = Products::from_firmware(os, &entry.gpu).or(entry.product.take());
        }
        report.try_save_areas(system);
        report
    }

    /// Only making a queue tells whether the driver insists on the smaller area.
    fn try_save_areas(&mut self, os: &Arc<dyn Os>) {
        for (index, entry) in self.gpus.iter_mut().enumerate() {
            let Some(fallback) = entry.gpu.fallback_wave_save_area() else { continue };
            let device = kfd::Context::with_os(os.clone()).and_then(|it| it.device(index));
            match device.and_then(|it| it.compute_queue().map(|_| it.uses_fallback_save_area())) {
                Ok(true) => entry.wave_save = fallback,
                Ok(false) => {}
                Err(error) => self.warnings.push(format!(
                    "cannot tell which wave-save area the driver takes for GPU {index}: {error}"
                )),
            }
        }
    }

    fn add_topology(
        &mut self,
        os: &dyn Os,
        root: &str,
        mut topology: Topology,
        device_info: &dyn Fn(&Gpu) -> Option<DeviceInfo>,
    ) {
        let products = Products::installed(&kfd_hal::Linux);
        for gpu in topology.gpus.drain(..) {
            let caches = Topology::read_caches(os, root, gpu.node()).unwrap_or_else(|error| {
                self.warnings.push(error.to_string());
                Vec::new()
            });
            let device = device_info(&gpu);
            let revision = device.map(|device| device.raw.pci_rev);
            let product = products.name(gpu.properties().device_id, revision).map(String::from);
            let (caches, wave_save) = (counted(caches), gpu.wave_save_area());
            self.gpus.push(GpuReport { gpu, product, caches, device, wave_save });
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

#[cfg(test)]
mod tests {
    use kfd_sim::{Driver, Sim};

    use super::{Arc, Os, Report};
    use crate::info::{json, text};

    #[test]
    fn the_fallback_save_area_is_shown_only_under_the_driver_that_insists_on_it() {
        // That driver counts 0x40000 bytes of VGPRs for each of 40 CUs, which have 0x60000.
        for (driver, missing) in
            [(Driver::Linux6_7, 0), (Driver::Linux6_12, 40 * 0x2_0000), (Driver::Latest, 0)]
        {
            let sim = Sim::builder().gpu(kfd::Target::GFX1151).driver(driver).build().unwrap();
            let report = Report::of_machine(&(sim as Arc<dyn Os>));
            assert_eq!(json::report(&report)["gpus"][0]["wave_save"]["overflow_bytes"], missing);
            assert_eq!(text::report(&report).contains("Wave-save fallback"), missing != 0);
        }
    }
}
