//! The report for scripts.

use kfd_hal::{Accelerator, Link, RenderNode};
use serde_json::{Map, Value, json};

use super::names;
use super::report::{GpuReport, Report};

fn list<T>(items: impl IntoIterator<Item = T>, each: impl FnMut(T) -> Value) -> Value {
    items.into_iter().map(each).collect()
}

/// Many JSON readers round a number of 64 bits.
fn hex(id: u64) -> Option<String> {
    (id != 0).then(|| format!("{id:016x}"))
}

pub(super) fn report(report: &Report) -> Value {
    let topology = &report.topology;
    json!({
        "driver_version": report.driver.map(|version| version.to_string()),
        "generation": topology.generation,
        "gpus": list(report.gpus.iter().enumerate(), |(index, entry)| gpu(index, entry)),
        "skipped": list(&topology.skipped, |skipped| {
            json!({ "node": skipped.node, "reason": skipped.reason.to_string() })
        }),
        "cpus": list(&topology.cpus, |cpu| {
            json!({ "node": cpu.node, "cores": cpu.cores, "memory_bytes": cpu.memory_bytes })
        }),
        "accelerators": list(report.accelerators.iter().flatten(), accelerator),
        "error": report.no_gpu,
    })
}

fn gpu(index: usize, entry: &GpuReport) -> Value {
    let (gpu, properties) = (&entry.gpu, entry.gpu.properties());
    let area = entry.wave_save;
    let raw: Map<_, _> = properties
        .entries()
        .filter(|(key, _)| !matches!(*key, "hive_id" | "unique_id"))
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect();
    json!({
        "index": index,
        "node": gpu.node(),
        "gpu_id": gpu.id().map(|id| id.0),
        "name": gpu.name(),
        "product": entry.product,
        "target": gpu.target().name(),
        "generic_target": gpu.target().generic().map(|target| target.name()),
        "family": entry.device.map(|device| device.raw.family),
        "pci_address": names::pci_address(properties),
        "render_node": RenderNode::path(properties.drm_render_minor),
        "unique_id": hex(properties.unique_id),
        "hive_id": hex(properties.hive_id),
        "compute_units": gpu.compute_units(),
        "xccs": gpu.xccs(),
        "shader_engines": gpu.engines_per_xcc() * gpu.xccs(),
        "vram_bytes": gpu.vram_bytes(),
        "large_bar": gpu.has_large_bar(),
        "apu": entry.is_apu(),
        "svm": gpu.has_svm(),
        "sramecc": gpu.has_sramecc(),
        "host_atomics": gpu.has_host_atomics(),
        "capabilities": names::capabilities(properties),
        "debug_features": names::debug_features(properties),
        "watchpoints": names::watchpoints(properties),
        "wave_save": {
            "control_stack_bytes": area.control_stack_bytes,
            "bytes_per_xcc": area.bytes_per_xcc,
            "total_bytes": area.total_bytes,
            "overflow_bytes": area.overflow_bytes,
        },
        "banks": list(gpu.banks(), |bank| json!({
            "kind": names::heap(bank),
            "bytes": bank.size_in_bytes,
            "bus_bits": bank.width,
            "clock_mhz": bank.mem_clk_max,
            "flags": names::bank_flags(bank),
        })),
        "caches": list(&entry.caches, |(cache, count)| json!({
            "level": cache.level,
            "kind": names::cache_kind(cache),
            "count": count,
            "bytes": u64::from(cache.size_in_kb) << 10,
            "line_bytes": cache.cache_line_size,
            "ways": cache.association,
        })),
        "links": list(gpu.links(), link),
        "indirect_links": list(gpu.indirect_links(), link),
        "properties": raw,
    })
}

fn link(link: &Link) -> Value {
    json!({
        "to": link.node_to,
        "kind": names::link_kind(link),
        "weight": link.weight,
        "bandwidth_mb_per_s": [link.min_bandwidth, link.max_bandwidth],
        "latency_ns": [link.min_latency, link.max_latency],
        "abilities": names::link_abilities(link),
    })
}

fn accelerator(accelerator: &Accelerator) -> Value {
    json!({
        "kind": accelerator.kind.to_string().to_lowercase(),
        "name": accelerator.name,
        "path": accelerator.path,
        "driver": accelerator.driver,
        "pci_address": accelerator.pci_address,
    })
}
