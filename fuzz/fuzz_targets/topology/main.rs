//! The driver's topology as text.
//!
//! The input is a list of files, each ended by a form feed. All that is known of a machine is read from
//! them, as the tree of `PATHS`. The last is the value of `ROCR_VISIBLE_DEVICES`.

#![no_main]

mod tree;

use kfd_abi::GpuAddr;
use kfd_hal::{Cache, EventId, Gpu, Link, MemoryBank, NodeProperties, Topology};

use kfd_fuzz::text::{accepted, assert_clear, assert_printable};
use tree::Tree;

const END_OF_FILE: u8 = 0x0c;
const PATHS: [&str; 11] = [
    "nodes/1/properties",
    "nodes/1/gpu_id",
    "nodes/1/name",
    "nodes/1/mem_banks/0/properties",
    "nodes/1/io_links/0/properties",
    "nodes/1/p2p_links/0/properties",
    "nodes/1/caches/0/properties",
    "nodes/2/properties",
    "nodes/2/gpu_id",
    "nodes/0/properties",
    "generation_id",
];

kfd_fuzz::target!(run, seeds);

/// Machines with two GPUs, in which every key has a value.
fn seeds() -> Vec<Vec<u8>> {
    fn text(entries: impl Iterator<Item = (&'static str, u64)>, last_lines: &str) -> String {
        entries.map(|(key, _)| format!("{key} 1\n")).collect::<String>() + last_lines
    }
    let gpu = |version| {
        let sizes = format!("cpu_cores_count 0\nsimd_count 64\ngfx_target_version {version}\n");
        text(NodeProperties::default().entries(), &sizes)
    };
    let link = text(Link::default().entries(), "");
    let seed = |version: u32| {
        let files = [
            &gpu(version),
            "7\n",
            "name\n",
            &text(MemoryBank::default().entries(), ""),
            &link,
            &link,
            &text(Cache::default().entries(), ""),
            &gpu(100300),
            "8\n",
            "cpu_cores_count 8\n",
            "1\n",
            "1, GPU-1,0",
        ];
        files.map(str::as_bytes).join(&END_OF_FILE)
    };
    [90000, 90500, 110501, 120001].map(seed).to_vec()
}

/// Writing a record out and reading it again gives the same; and what was read was in the text.
macro_rules! check_record {
    ($record:ident, $text:expr) => {
        if let Some(record) = accepted($record::parse($text)) {
            let lines = record.entries().map(|(key, value)| format!("{key} {value}\n"));
            assert_eq!($record::parse(lines.collect::<String>().as_bytes()).unwrap(), record);
            let text = String::from_utf8_lossy($text);
            for (key, value) in record.entries().filter(|&(_, value)| value != 0) {
                let line = text.lines().rfind(|line| first_word(line) == Some(key)).unwrap();
                assert_eq!(line.split_ascii_whitespace().last().unwrap().parse(), Ok(value));
            }
        }
    };
}

fn first_word(line: &str) -> Option<&str> {
    line.strip_prefix('\u{feff}').unwrap_or(line).split_ascii_whitespace().next()
}

fn run(input: &[u8]) {
    let mut texts = input.split(|&byte| byte == END_OF_FILE);
    let files: Vec<_> = PATHS.into_iter().zip(&mut texts).collect();
    let text = |index: usize| files.get(index).map_or(&[][..], |(_, text)| text);
    check_record!(NodeProperties, text(0));
    check_record!(MemoryBank, text(3));
    check_record!(Link, text(4));
    check_record!(Cache, text(6));

    let tree = Tree::new(files.iter().copied().filter(|(_, text)| !text.is_empty()));
    accepted(Topology::read_caches(&tree, Tree::ROOT, 1));
    let topology = accepted(Topology::read_from(&tree, Tree::ROOT));
    assert_eq!(tree.open_files(), 0);
    let Some(mut topology) = topology else { return };
    topology.gpus.iter().for_each(check_gpu);

    // Hiding moves GPUs among the skipped nodes, and neither loses nor repeats one.
    let before = nodes(&topology);
    topology.keep_visible(&String::from_utf8_lossy(texts.next().unwrap_or_default()));
    assert_eq!(nodes(&topology), before);
    topology.skipped.iter().for_each(|skipped| assert_clear(&skipped.reason));
}

fn nodes(topology: &Topology) -> Vec<u32> {
    let skipped = topology.skipped.iter().map(|skipped| skipped.node);
    let mut nodes: Vec<_> = topology.gpus.iter().map(Gpu::node).chain(skipped).collect();
    nodes.sort_unstable();
    nodes
}

fn check_gpu(gpu: &Gpu) {
    assert_printable(&gpu.name());
    assert!(gpu.compute_units_per_xcc() > 0 && gpu.engines_per_xcc() > 0);
    for area in [gpu.wave_save_area()].into_iter().chain(gpu.fallback_wave_save_area()) {
        // The runtime writes these headers into an allocation of `total_bytes`.
        for (offset, header) in area.headers(GpuAddr::NULL, EventId(0)) {
            assert!(offset + size_of_val(&header) as u64 <= area.total_bytes, "{area:?}");
        }
        assert!(area.total_bytes > u64::from(area.bytes_per_xcc) * u64::from(gpu.xccs()));
    }
}
