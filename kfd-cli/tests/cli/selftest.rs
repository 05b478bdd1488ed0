//! `kfd selftest` on sound, lacking and broken software GPUs.

use std::path::Path;

use serde_json::Value;

use crate::command::{kfd, text};

/// The exit status and the report.
fn selftest(target: &str, flags: &str) -> (Option<i32>, Value) {
    let output = kfd(&format!("--device sim:{target} selftest --json {flags}")).output().unwrap();
    let report = serde_json::from_slice(&output.stdout);
    (output.status.code(), report.unwrap_or_else(|_| panic!("{}", text(&output.stderr))))
}

fn with_status<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks.filter(|it| it["status"] == status).map(|it| it["name"].as_str().unwrap()).collect()
}

fn reason<'a>(report: &'a Value, name: &str) -> &'a str {
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|it| it["name"] == name).unwrap()["reason"].as_str().unwrap()
}

/// A busy host must not fail a sound GPU.
const PATIENT: &str = "--timeout 60";

/// Runs every check, and returns those that were skipped.
fn skipped_by_sound_gpu(target: &str, flags: &str) -> String {
    let (status, report) = selftest(target, &format!("{PATIENT} {flags}"));
    assert_eq!((status, with_status(&report, "failed")), (Some(0), vec![]), "{target}: {report:#}");
    assert_eq!((&report["hardware"], &report["target"]), (&false.into(), &target.into()));
    assert_eq!(report["passed"], with_status(&report, "passed").len());
    // The model need not say where a wave runs.
    with_status(&report, "skipped")
        .into_iter()
        .filter(|&it| it != "cu-mask")
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_generation_passes_all_that_it_has() {
    assert_eq!(skipped_by_sound_gpu("gfx942", ""), "wave64 peer-write");
    assert_eq!(skipped_by_sound_gpu("gfx1030", "--profile two-gpus"), "preload xcc all-xccs");
    assert_eq!(skipped_by_sound_gpu("gfx1201", ""), "preload peer-write xcc all-xccs");
    assert_eq!(
        skipped_by_sound_gpu("gfx1100", "--aql"),
        "preload peer-write xcc all-xccs trap-handler"
    );
}

#[test]
#[ignore = "needs several seconds; CI runs it"]
fn its_kernels_have_no_bug_that_the_software_gpu_can_find() {
    for target in ["gfx900", "gfx942", "gfx1201"] {
        assert_eq!(skipped_by_sound_gpu(target, "--check all"), skipped_by_sound_gpu(target, ""));
    }
}

#[test]
#[ignore = "needs several seconds; CI runs it"]
fn every_modelled_target_passes() {
    let modelled = kfd::Target::PROCESSORS.iter();
    let names: Vec<_> = modelled.map(|target| target.name()).collect();
    assert!(names.len() >= 13);
    for target in ["gfx900", "gfx90a", "gfx1030", "gfx1201"] {
        skipped_by_sound_gpu(target, "--aql");
    }
    std::thread::scope(|scope| {
        for some in names.chunks(names.len().div_ceil(4)) {
            scope.spawn(|| some.iter().for_each(|target| drop(skipped_by_sound_gpu(target, ""))));
        }
    });
}

#[test]
fn what_a_machine_lacks_is_skipped_and_not_passed() {
    let skipped =
        skipped_by_sound_gpu("gfx1100", "--profile no-svm,small-bar,no-atomics,linux-6.7,two-gpus");
    assert_eq!(
        skipped,
        "preload host-vram host-atomics svm svm-migration peer-write xcc all-xccs trap-handler"
    );
}

#[test]
fn the_text_names_the_machine_and_says_that_no_hardware_ran() {
    let output = kfd("--device sim:gfx90a selftest --only open,wave64").output().unwrap();
    let report = text(&output.stdout);
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    for part in [
        "gfx90a (software GPU)",
        "mec=",
        release.trim(),
        "1 passed, 0 failed, 1 skipped",
        "No hardware ran",
    ] {
        assert!(report.contains(part), "{part}: {report}");
    }
}

#[test]
fn each_injected_fault_fails_its_own_check() {
    for (fault, broken, why) in [
        ("lost-interrupts", "interrupt", "no interrupt came"),
        ("no-sdma", "sdma-queue", "creating an SDMA queue"),
        ("no-vram@vram", "vram", "out of memory"),
        ("ioctl:set_cu_mask", "cu-mask", "SET_CU_MASK"),
        ("ioctl:EXPORT_DMABUF", "dma-buf", "exporting a buffer"),
        ("reset@lds", "lds", "reset"),
        ("crash@lds", "lds", "the process died"),
        ("stale-scalar-cache@scalar-cache", "scalar-cache", "stale-scalar-cache"),
        ("stale-vector-cache@vector-cache", "vector-cache", "stale-vector-cache"),
        ("stale-l2@l2-host", "l2-host", "stale-l2"),
        ("stale-l2@l2-sdma", "l2-sdma", "stale-l2"),
        ("missing-release@l2-write-back", "l2-write-back", "missing-release"),
        (
            "stale-instruction-cache@instruction-cache",
            "instruction-cache",
            "stale-instruction-cache",
        ),
    ] {
        let (status, report) =
            selftest("gfx1100", &format!("{PATIENT} --inject {fault} --only fence,{broken},trap"));
        assert_eq!((status, with_status(&report, "failed")), (Some(1), vec![broken]), "{report:#}");
        assert!(reason(&report, broken).contains(why), "{report:#}");
        assert!(with_status(&report, "passed").contains(&"trap"), "{report:#}");
    }
}

#[test]
fn a_dead_gpu_passes_no_check_that_gives_it_work() {
    let names = text(&kfd("selftest --list").output().unwrap().stdout);
    let names = names.lines().map(|line| line.split(' ').next().unwrap());
    let idle = ["open", "clock", "gtt", "vram", "queue", "sdma-queue"];
    for name in names.filter(|name| !idle.contains(name)) {
        let (_, report) = selftest("gfx1100", &format!("--inject reset@{name} --only {name}"));
        assert_eq!(report["passed"], 0, "{report:#}");
    }
}

#[test]
fn kernels_are_still_checked_when_sdma_is_broken() {
    let flags =
        format!("{PATIENT} --inject no-sdma --only sdma-queue,sdma-fence,sdma-copy,dispatch");
    let (_, report) = selftest("gfx1100", &flags);
    assert_eq!(reason(&report, "sdma-copy"), "needs sdma-queue, which failed");
    assert_eq!(with_status(&report, "passed"), ["dispatch"]);
}

#[test]
fn kernels_are_still_checked_when_a_compute_queue_cannot_copy() {
    let checks = "fence,fill,copy,transfer,sdma-transfer,dispatch,kernel-atomics";
    let (_, report) = selftest("gfx1100", &format!("{PATIENT} --inject no-cp-dma --only {checks}"));
    assert_eq!(with_status(&report, "failed"), ["fill", "copy"]);
    let passed = ["fence", "sdma-transfer", "dispatch", "kernel-atomics"];
    assert_eq!(with_status(&report, "passed"), passed, "{report:#}");
    assert!(report["notes"][0].as_str().unwrap().contains("by SDMA"), "{report:#}");
}

#[test]
fn the_fallback_save_area_is_noted_once_and_only_where_it_is_used() {
    for (profile, count) in [("linux-6.7", 0), ("linux-6.12", 1)] {
        let flags = format!("{PATIENT} --profile {profile} --only queue,fence");
        let (status, report) = selftest("gfx1151", &flags);
        let notes = report["notes"].as_array().unwrap().iter();
        let notes = notes.filter(|note| note.as_str().unwrap().contains("wave-save"));
        assert_eq!((status, notes.count()), (Some(0), count), "{report:#}");
    }
}

#[test]
fn a_stalled_ring_is_told_from_a_lost_fence() {
    let (_, report) = selftest("gfx1100", "--timeout 1 --inject stall@fence --only fence,fill");
    assert!(reason(&report, "fence").contains("has yet to read"), "{report:#}");
    assert_eq!(reason(&report, "fill"), "needs fence, which failed");
}

#[test]
fn a_hung_process_costs_only_its_check() {
    let (_, report) = selftest("gfx1100", "--timeout 1 --inject hang@gtt --only gtt,vram");
    assert!(reason(&report, "gtt").contains("hung"), "{report:#}");
    assert_eq!(with_status(&report, "passed"), ["vram"]);
}

#[test]
fn a_gpu_that_stays_dead_skips_the_rest_with_the_reason() {
    let flags = format!("{PATIENT} --inject reset@fill.. --only fence,fill,copy,lds");
    let (_, report) = selftest("gfx1100", &flags);
    assert_eq!(with_status(&report, "failed"), ["fill"]);
    assert_eq!(reason(&report, "lds"), "the GPU has not responded since fill failed");
}

#[test]
fn wrong_usage_is_refused_by_name() {
    for (line, why) in [
        ("selftest --inject stall", "add --device sim"),
        ("--device sim selftest --inject gremlins", "no such fault"),
        ("--device sim selftest --inject ioctl:open", "no such ioctl"),
        ("--device sim selftest --only fences", "no such check"),
        ("--device sim selftest --timeout 0", "from 0.1"),
    ] {
        let output = kfd(line).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{line}");
        assert!(text(&output.stderr).contains(why), "{line}: {}", text(&output.stderr));
    }
}

#[test]
fn selftest_and_bench_never_fall_back_to_the_software_gpu() {
    for command in ["selftest", "bench"] {
        // On a machine with a GPU, hide it.
        let output = kfd(command).env("ROCR_VISIBLE_DEVICES", "63").output().unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b""[..]));
        assert!(text(&output.stderr).contains("--device sim"));
    }
}

#[test]
fn the_manual_lists_every_check() {
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference/selftest.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    for line in text(&kfd("selftest --list").output().unwrap().stdout).lines() {
        assert!(manual.contains(&format!("`{}`", line.split(' ').next().unwrap())), "{line}");
    }
}
