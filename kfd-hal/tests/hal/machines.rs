//! Topologies recorded on real machines.

use kfd_hal::{Gpu, Linux, Topology};

fn read(machine: &str) -> Topology {
    let folder = std::env::var("KFD_TOPOLOGIES").expect("KFD_TOPOLOGIES names their folder");
    Topology::read_from(&Linux, &format!("{folder}/{machine}")).unwrap()
}

#[test]
#[ignore = "needs recorded topologies in KFD_TOPOLOGIES"]
fn each_machine_has_the_gpus_it_was_built_with() {
    for (machine, gpus) in [
        ("apu-gfx1152", vec![("gfx1152", 8)]),
        ("bc250-gfx1013-fragment", vec![("gfx1013", 24)]),
        ("gfx1201-node", vec![("gfx1201", 64)]),
        ("mi210-x8", vec![("gfx90a", 104); 8]),
        ("mi300x-cpx", vec![("gfx942", 38); 63]),
        ("mi300x-spx-node", vec![("gfx942", 304)]),
        ("mi308-partitioned", vec![("gfx942", 20); 32]),
        ("mixed-gfx906-gfx1102-gfx1032", vec![("gfx906", 60), ("gfx1102", 28), ("gfx1032", 32)]),
        ("w6600m-gfx1032", vec![("gfx1032", 28)]),
    ] {
        let topology = read(machine);
        let got = topology.gpus.iter().map(|gpu| (gpu.target().name(), gpu.compute_units()));
        assert_eq!((got.collect::<Vec<_>>(), topology.skipped), (gpus, vec![]), "{machine}");
    }
}

#[test]
#[ignore = "needs recorded topologies in KFD_TOPOLOGIES"]
fn drivers_too_old_to_name_the_processor_say_so() {
    for machine in ["carrizo-apu-2017", "vega10-2018"] {
        let topology = read(machine);
        assert_eq!((topology.gpus.len(), topology.cpus.len()), (0, 1));
        assert!(topology.skipped[0].reason.to_string().contains("no gfx_target_version"));
    }
}

#[test]
#[ignore = "needs recorded topologies in KFD_TOPOLOGIES"]
fn xgmi_joins_exactly_the_gpus_of_one_hive() {
    let gpus = read("mi210-x8").gpus;
    let hive = |gpu: &Gpu| gpu.properties().hive_id;
    for gpu in &gpus {
        for peer in gpus.iter().filter(|peer| peer.node() != gpu.node()) {
            let xgmi = gpu.link_to(peer.node()).is_some_and(|link| link.is_xgmi());
            assert_eq!(xgmi, hive(gpu) == hive(peer), "{} to {}", gpu.node(), peer.node());
        }
    }
}
