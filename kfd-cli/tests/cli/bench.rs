//! `kfd bench`. The figures themselves depend on the host.

use serde_json::Value;

use crate::command::{kfd, text};

#[test]
fn json_has_every_figure_and_says_that_it_is_not_of_hardware() {
    let output = kfd("--device sim bench --json --time 0 --bytes 0x10001").output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    assert!(text(&output.stderr).contains("No hardware ran"));
    let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(figures["hardware"], false);
    assert_eq!(figures["copy_bytes"], 65537);
    assert_eq!(figures["copy_engine"], "SDMA");
    for key in [
        "round_trip_microseconds",
        "round_trip_p99_microseconds",
        "launches_per_second",
        "overlapped_launches_per_second",
        "batched_launches_per_second",
        "batched_overlapped_launches_per_second",
        "host_to_device_bytes_per_second",
        "device_to_device_bytes_per_second",
        "device_to_host_bytes_per_second",
        "upload_bytes_per_second",
        "download_bytes_per_second",
    ] {
        assert!(figures[key].as_f64().is_some_and(|figure| figure > 0.0), "{key}: {figures:#}");
    }
}

#[test]
fn a_gpu_without_sdma_copies_on_a_compute_queue_and_says_so() {
    let output = kfd("--device sim:gfx1013 bench --time 0 --bytes 4096").output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    let table = text(&output.stdout);
    for part in
        ["gfx1013 (software GPU)", "4096 bytes, by a compute queue", "GB/s", "No hardware ran"]
    {
        assert!(table.contains(part), "{part}: {table}");
    }
}
