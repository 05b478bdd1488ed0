//! Reading the driver's description of the machine from sysfs.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::{Errno, GpuId, Os, files};

pub(crate) mod error;
pub(crate) mod gpu;
pub(crate) mod records;
mod visible;
pub(crate) mod wave_save;

use error::{Problem, SkipReason, TopologyError};
use gpu::Gpu;
use records::{Cache, Link, MemoryBank, NodeProperties, ParseError};

/// A file in sysfs has at most one page.
const MAX_FILE_BYTES: usize = 64 << 10;
/// The fullest real directory is that of an MI300X's caches, with some 630 entries.
const MAX_ENTRIES: usize = 4096;
/// How often a topology that changes while it is read is read again.
const MAX_ATTEMPTS: u32 = 8;

/// The machine's CPUs and AMD GPUs.
///
/// Files of over 64 KiB and directories of over 4096 entries are refused.
///
/// ```no_run
/// for gpu in kfd_hal::Topology::read(&kfd_hal::Linux)?.gpus {
///     println!("{} with {} compute units", gpu.target(), gpu.compute_units());
/// }
/// # Ok::<(), kfd_hal::TopologyError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// A count that changes when a GPU comes or goes. A copy of a topology may lack it.
    pub generation: Option<u32>,
    /// The NUMA nodes, in the order of their numbers.
    pub cpus: Vec<Cpu>,
    /// The supported GPUs, in the order of their nodes unless the user chose another.
    pub gpus: Vec<Gpu>,
    /// The other nodes, in the order of their numbers.
    pub skipped: Vec<SkippedNode>,
}

/// A NUMA node of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cpu {
    /// The number of its node, by which links name it.
    pub node: u32,
    /// Its hardware threads.
    pub cores: u32,
    /// Bytes of its memory.
    pub memory_bytes: u64,
}

/// A node that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkippedNode {
    /// Its number.
    pub node: u32,
    /// Why not.
    pub reason: SkipReason,
}

impl Topology {
    /// Where the driver publishes it.
    pub const ROOT: &str = crate::open::TOPOLOGY_ROOT;

    /// Reads the machine's topology. It opens no device.
    pub fn read(os: &dyn Os) -> Result<Self, TopologyError> {
        Self::read_from(os, Self::ROOT)
    }

    /// Reads the topology in the directory `root`, which may be an incomplete copy.
    ///
    /// # Errors
    ///
    /// If its nodes cannot be listed, or the process is out of memory or descriptors. A fault in
    /// one node only puts that node among the [`skipped`](Self::skipped).
    pub fn read_from(os: &dyn Os, root: &str) -> Result<Self, TopologyError> {
        let root = Directory { os, path: root.into() };
        let mut generation = root.number("generation_id")?;
        for _ in 0..MAX_ATTEMPTS {
            let mut topology = Self { generation, ..Self::default() };
            let nodes = root.child("nodes");
            for node in nodes.entries()? {
                match topology.add_node(&nodes.entry(node), node) {
                    Ok(()) => {}
                    Err(SkipReason::Unreadable(error))
                        if error.errno().is_some_and(is_exhaustion) =>
                    {
                        return Err(error);
                    }
                    Err(reason) => topology.skip(node, reason),
                }
            }
            generation = root.number("generation_id")?;
            if generation == topology.generation {
                return Ok(topology);
            }
        }
        Err(root.error(Problem::KeepsChanging))
    }

    /// Reads the caches of a node under `root`. They are many files, which a runtime never needs.
    pub fn read_caches(os: &dyn Os, root: &str, node: u32) -> Result<Vec<Cache>, TopologyError> {
        let root = Directory { os, path: root.into() };
        root.child("nodes").entry(node).records("caches", Cache::parse)
    }

    fn add_node(&mut self, directory: &Directory<'_>, node: u32) -> Result<(), SkipReason> {
        let properties = directory.record(NodeProperties::parse)?;
        let id = directory.number("gpu_id")?.filter(|&id| id != 0).map(GpuId);
        let banks = directory.records("mem_banks", MemoryBank::parse)?;
        let is_gpu = id.is_some() || properties.simd_count > 0;
        // Old drivers give an APU one node for both of its halves.
        if !is_gpu || properties.cpu_cores_count > 0 {
            let memory_bytes =
                banks.iter().fold(0_u64, |sum, bank| sum.saturating_add(bank.size_in_bytes));
            self.cpus.push(Cpu { node, cores: properties.cpu_cores_count, memory_bytes });
        }
        if is_gpu {
            let mut gpu = Gpu::from_properties(node, properties)?;
            gpu.id = id;
            gpu.name = files::printable(&directory.optional_file("name")?.unwrap_or_default());
            gpu.banks = banks;
            gpu.links = directory.records("io_links", Link::parse)?;
            gpu.indirect_links = directory.records("p2p_links", Link::parse)?;
            self.gpus.push(gpu);
        }
        Ok(())
    }

    fn skip(&mut self, node: u32, reason: SkipReason) {
        let place = self.skipped.partition_point(|skipped| skipped.node < node);
        self.skipped.insert(place, SkippedNode { node, reason });
    }
}

/// Such a failure is no GPU's fault, and skipping a sound one would quietly renumber the others.
fn is_exhaustion(errno: Errno) -> bool {
    matches!(errno, Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE)
}

/// A path in the topology, whose errors name it.
struct Directory<'os> {
    os: &'os dyn Os,
    path: String,
}

impl Directory<'_> {
    fn child(&self, name: &str) -> Self {
        Self { os: self.os, path: format!("{}/{name}", self.path) }
    }

    fn entry(&self, number: u32) -> Self {
        Self { os: self.os, path: format!("{}/{number}", self.path) }
    }

    fn error(&self, problem: Problem) -> TopologyError {
        TopologyError { path: self.path.clone(), problem }
    }

    fn entries(&self) -> Result<Vec<u32>, TopologyError> {
        files::numbered_entries(self.os, &self.path, "", MAX_ENTRIES)
            .map_err(|errno| self.error(Problem::Os(errno)))
    }

    fn file(&self, name: &str) -> Result<Vec<u8>, TopologyError> {
        let file = self.child(name);
        let mut bytes = files::read_file(self.os, &file.path, MAX_FILE_BYTES)
            .map_err(|errno| file.error(Problem::Os(errno)))?;
        // Sysfs states every file's size as a page, and tar fills what is missing with zeros.
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        Ok(bytes)
    }

    fn optional_file(&self, name: &str) -> Result<Option<Vec<u8>>, TopologyError> {
        match self.file(name) {
            Err(error) if error.errno() == Some(Errno::ENOENT) => Ok(None),
            read => read.map(Some),
        }
    }

    fn number(&self, name: &str) -> Result<Option<u32>, TopologyError> {
        let Some(text) = self.optional_file(name)? else { return Ok(None) };
        match files::decimal(files::trimmed(&text)).map(u32::try_from) {
            Some(Ok(number)) => Ok(Some(number)),
            _ => Err(self.child(name).error(Problem::NotANumber)),
        }
    }

    fn record<T>(&self, parse: fn(&[u8]) -> Result<T, ParseError>) -> Result<T, TopologyError> {
        let text = self.file("properties")?;
        let problem = |error| if text.is_empty() { Problem::Blank } else { Problem::Parse(error) };
        parse(&text).map_err(|error| self.child("properties").error(problem(error)))
    }

    /// The records in a subdirectory, less those that are absent or tied to a hidden GPU.
    fn records<T>(
        &self,
        name: &str,
        parse: fn(&[u8]) -> Result<T, ParseError>,
    ) -> Result<Vec<T>, TopologyError> {
        let list = self.child(name);
        let mut records = Vec::new();
        let numbers = match list.entries() {
            Err(error) if error.errno() == Some(Errno::ENOENT) => return Ok(records),
            listed => listed?,
        };
        for number in numbers {
            match list.entry(number).record(parse) {
                Err(error) if matches!(error.errno(), Some(Errno::ENOENT | Errno::EPERM)) => {}
                Err(error) if error.problem == Problem::Blank => {}
                record => records.push(record?),
            }
        }
        Ok(records)
    }
}
