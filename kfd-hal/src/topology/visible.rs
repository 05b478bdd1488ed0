//! Narrowing a topology to the GPUs that this process may use.

use alloc::format;
use alloc::vec::Vec;
use core::mem;

use super::error::Problem;
use super::is_exhaustion;
use crate::{Gpu, Os, RenderNode, SkipReason, Topology, TopologyError, files};

impl Topology {
    /// The machine's topology as this process should use it: [`read`](Self::read), less the GPUs
    /// whose render nodes will not open, then [`keep_visible`](Self::keep_visible) if
    /// `ROCR_VISIBLE_DEVICES` is set.
    pub fn usable(os: &dyn Os) -> Result<Self, TopologyError> {
        let mut topology = Self::read(os)?;
        topology.skip_inaccessible(os)?;
        if let Some(list) = os.env_var("ROCR_VISIBLE_DEVICES") {
            topology.keep_visible(&list);
        }
        Ok(topology)
    }

    /// A container that was given only some GPUs may still see them all in sysfs.
    fn skip_inaccessible(&mut self, os: &dyn Os) -> Result<(), TopologyError> {
        for gpu in mem::take(&mut self.gpus) {
            match RenderNode::open(os, gpu.properties().drm_render_minor) {
                Ok(render) => {
                    // SAFETY: it was opened just above, and no copy was made.
                    unsafe { render.close() };
                    self.gpus.push(gpu);
                }
                Err(error) if is_exhaustion(error.errno()) => {
                    let problem = Problem::Os(error.errno());
                    return Err(TopologyError { path: error.path().into(), problem });
                }
                Err(error) => self.skip(gpu.node(), error.into()),
            }
        }
        Ok(())
    }

    /// Keeps the GPUs in a `ROCR_VISIBLE_DEVICES` list, in its order.
    ///
    /// Commas separate the entries. Each is an index, which counts unsupported GPUs too, or `GPU-`
    /// and the start of the 16 hex digits of a unique id. As in ROCm, the list ends at the first
    /// entry that names no GPU, several, or one already named; an empty list hides them all.
    pub fn keep_visible(&mut self, list: &str) {
        let mut nodes = Vec::new();
        for entry in list.as_bytes().split(|&byte| byte == b',') {
            match self.named_node(entry.trim_ascii()) {
                Some(node) if !nodes.contains(&node) => nodes.push(node),
                _ => break,
            }
        }
        let mut hidden = mem::take(&mut self.gpus);
        for node in nodes {
            if let Some(place) = hidden.iter().position(|gpu| gpu.node() == node) {
                self.gpus.push(hidden.remove(place));
            }
        }
        for gpu in hidden {
            self.skip(gpu.node(), SkipReason::NotVisible);
        }
    }

    fn named_node(&self, entry: &[u8]) -> Option<u32> {
        if let Some(index) = files::decimal(entry) {
            let unsupported = self.skipped.iter().filter_map(|skipped| match skipped.reason {
                SkipReason::UnknownTarget(_) | SkipReason::UnsupportedTarget(_) => {
                    Some(skipped.node)
                }
                _ => None,
            });
            let counted = self.gpus.iter().map(Gpu::node).chain(unsupported);
            let rank = |node| counted.clone().filter(|&other| other < node).count() as u64;
            return counted.clone().find(|&node| rank(node) == index);
        }
        let mut named = self.gpus.iter().filter(|gpu| {
            let id = gpu.properties().unique_id;
            let name = format!("GPU-{id:016x}");
            let start = name.as_bytes().get(..entry.len());
            id != 0
                && entry.len() > "GPU-".len()
                && start.is_some_and(|start| start.eq_ignore_ascii_case(entry))
        });
        named.next().filter(|_| named.next().is_none()).map(Gpu::node)
    }
}
