use std::ffi::CString;
use std::sync::atomic::{AtomicU32, Ordering};

use kfd_hal::{Errno, Gpu, GpuId, Topology};

use crate::fake::{Fake, node_path};

/// A CPU as node 0, and a gfx1100 as each of `nodes`.
fn machine(nodes: &[u32]) -> Fake {
    let os = Fake::new();
    os.write_node("0/properties", "cpu_cores_count 16\nsimd_count 0\n");
    os.write_node("0/gpu_id", "0\n");
    os.write_node("0/mem_banks/0/properties", "heap_type 0\nsize_in_bytes 68719476736\n");
    for node in nodes {
        let (minor, unique_id) = (127 + node, 0xab00_0000_0000_0000 | u64::from(*node) << 52);
        let properties = format!(
            "simd_count 192\nsimd_per_cu 2\ngfx_target_version 110000\n\
             drm_render_minor {minor}\nunique_id {unique_id}\n"
        );
        os.write_node(&format!("{node}/properties"), properties);
        os.write_node(&format!("{node}/gpu_id"), format!("{}\n", 1000 + node));
        os.write(&format!("/dev/dri/renderD{minor}"), "");
    }
    os
}

fn nodes(topology: &Topology) -> Vec<u32> {
    topology.gpus.iter().map(Gpu::node).collect()
}

#[test]
fn nodes_come_in_numeric_order_and_no_file_stays_open() {
    let os = machine(&[10, 2, 1]);
    os.write_node("02/properties", "simd_count 4");
    os.write_node("README", "");
    let topology = Topology::usable(&os).unwrap();
    assert_eq!((nodes(&topology), &*topology.skipped), (vec![1, 2, 10], &[][..]));
    assert_eq!(topology.gpus[2].id(), Some(GpuId(1010)));
    assert_eq!((topology.cpus[0].cores, topology.cpus[0].memory_bytes), (16, 64 << 30));
    assert_eq!(os.open_files.load(Ordering::Relaxed), 0);
}

#[test]
fn banks_and_links_decide_bar_atomics_and_peers() {
    let mut os = machine(&[1, 2]);
    os.write_node("1/name", "navi\x1b[31m\n");
    os.write_node("1/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 25753026560");
    os.write_node("1/io_links/0/properties", "type 2\nnode_to 0\nflags 1");
    os.write_node("1/io_links/1/properties", "type 11\nnode_to 2\nflags 1");
    os.write_node("1/io_links/2/properties", "type 11\nnode_to 3\nflags 1");
    os.refusals.insert(node_path("1/io_links/2/properties"), Errno::EPERM);
    os.write_node("2/mem_banks/0/properties", "heap_type 2\nsize_in_bytes 4096");
    os.write_node("2/io_links/0/properties", "type 2\nnode_to 0\nflags 13");
    os.write_node("2/p2p_links/0/properties", "type 2\nnode_to 1\nflags 13");

    let [able, modest] = &Topology::read(&os).unwrap().gpus[..] else { panic!("not two GPUs") };
    assert_eq!((able.vram_bytes(), able.name()), (25_753_026_560, "navi\\x1b[31m"));
    assert!(able.has_large_bar() && able.has_host_atomics());
    assert!(able.link_to(2).unwrap().is_xgmi() && able.link_to(3).is_none());
    assert!(!modest.has_large_bar() && !modest.has_host_atomics());
    assert!(!modest.link_to(1).unwrap().is_xgmi());
}

#[test]
fn a_bad_node_is_skipped_with_its_reason_and_spoils_no_other() {
    let mut os = machine(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
    os.refusals.insert(node_path("1/properties"), Errno::EPERM);
    os.write_node("2/properties", "simd_count 8\ngfx_target_version 80003");
    os.write_node("3/properties", "simd_count 8\ngfx_target_version 990000");
    os.write_node("4/properties", "simd_count many");
    os.write_node("5/properties", "simd_count 4000000000\ngfx_target_version 110000");
    os.write_node("6/gpu_id", "4294967296");
    os.write_node("7/properties", vec![b'\n'; 65537]);
    os.refusals.insert("/dev/dri/renderD135".into(), Errno::EPERM);
    os.write_node("9/properties", "simd_count 0\ngfx_target_version 110000");
    os.write_node("10/io_links/0/properties", "flags x");
    let fifo = os.real_path(&node_path("11/properties"));
    std::fs::remove_file(&fifo).unwrap();
    // SAFETY: the path is a C string that outlives the call.
    unsafe { libc::mkfifo(CString::new(fifo).unwrap().as_ptr(), 0o600) };

    let topology = Topology::usable(&os).unwrap();
    assert_eq!(nodes(&topology), [12]);
    let reasons = [
        "cgroup hides",
        "gfx803 is not supported",
        "990000",
        "4/properties: line 1: simd_count needs",
        "is 2000000000, not between 1 and 2048",
        "6/gpu_id",
        "over 65536 bytes",
        "cannot open /dev/dri/renderD135",
        "is 0, not between",
        "10/io_links/0/properties: line 1",
        "no known property",
    ];
    assert_eq!(topology.skipped.len(), reasons.len());
    for (skipped, reason) in topology.skipped.iter().zip(reasons) {
        assert!(skipped.reason.to_string().contains(reason), "{}", skipped.reason);
    }
}

#[test]
fn running_out_of_descriptors_fails_rather_than_renumbering_gpus() {
    for path in [node_path("1/properties"), "/dev/dri/renderD128".into()] {
        let mut os = machine(&[1, 2]);
        os.refusals.insert(path.clone(), Errno::EMFILE);
        let error = Topology::usable(&os).unwrap_err();
        assert_eq!((error.path(), error.errno()), (&*path, Some(Errno::EMFILE)));
    }
}

#[test]
fn too_many_nodes_are_refused() {
    let os = machine(&[]);
    for node in 1..=4096 {
        std::fs::write(os.real_path(&node_path(&node.to_string())), "").unwrap();
    }
    assert!(Topology::read(&os).unwrap_err().to_string().ends_with("over 4096 entries"));
}

#[test]
fn a_topology_that_changes_is_read_again_but_not_for_ever() {
    let read_with_changes = |changes: u32| {
        let (mut os, reads) = (machine(&[1]), AtomicU32::new(0));
        os.before_open = Some(Box::new(move |os, path| {
            if path.ends_with("generation_id") {
                os.write(path, reads.fetch_add(1, Ordering::Relaxed).min(changes).to_string());
            }
        }));
        Topology::read(&os)
    };
    assert_eq!(read_with_changes(2).unwrap().generation, Some(2));
    assert!(read_with_changes(u32::MAX).unwrap_err().to_string().contains("coming and going"));
}

#[test]
fn visible_devices_choose_and_order_gpus_as_in_rocm() {
    let mut os = machine(&[1, 2, 3, 4]);
    os.write_node("2/properties", "simd_count 8\ngfx_target_version 80003");
    for (list, expected) in [
        ("", &[][..]),
        ("0", &[1]),
        (" 3, 0 ,2", &[4, 1, 3]),
        ("1,2", &[3]),
        ("0,9,2", &[1]),
        ("2,2,0", &[3]),
        ("0,-1,2", &[1]),
        ("GPU-AB4,gpu-ab10000000000000", &[4, 1]),
        ("GPU-ab", &[]),
        ("GPU-", &[]),
    ] {
        os.visible_devices = Some(list);
        let topology = Topology::usable(&os).unwrap();
        assert_eq!(nodes(&topology), expected, "{list:?}");
        assert_eq!(topology.gpus.len() + topology.skipped.len(), 4);
    }
}
