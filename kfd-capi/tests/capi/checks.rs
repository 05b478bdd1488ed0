use super::*;

const FLAWED: &[u8] = include_bytes!("../generated/flawed.hsaco");

/// Each check, with the kernel whose bug it finds, and the cause.
const BUGS: [(u32, &CStr, &str); 4] = [
    (KFD_CHECK_MEMORY, c"memory", "out-of-bounds"),
    (KFD_CHECK_INIT, c"init", "uninitialised"),
    (KFD_CHECK_RACES, c"races", "race"),
    (KFD_CHECK_WAITS, c"waits", "missing-wait"),
];

fn run(checks: u32, kernel: &CStr) -> (kfd_status, Bench, serde_json::Value) {
    let target = c"gfx1030".as_ptr();
    let bench = Bench::on(given(|out| unsafe { kfd_device_open_checked(target, checks, out) }));
    let [output, input] = [KFD_ARGUMENT_WRITE, KFD_ARGUMENT_READ]
        .map(|kind| argument(kind, bench.buffer(KFD_MEMORY_VRAM, 512).id));
    let status = bench.run(FLAWED, kernel, 128, &[output, input, value(&128u32)]);
    let json = serde_json::from_str(&bench.text(KFD_DEVICE_PROBLEMS_JSON)).unwrap();
    (status, bench, json)
}

#[test]
fn each_check_names_its_bug_in_the_error_the_text_and_the_json() {
    for (check, kernel, cause) in BUGS {
        let (status, bench, json) = run(check, kernel);
        fails(status, KFD_ERROR_FAULT, &format!("hazard ({cause})"));
        assert!(!last_error().contains("reset"), "{}", last_error());
        let text = bench.text(KFD_DEVICE_PROBLEMS);
        assert!(text.contains(cause) && text.contains("flawed.c:"), "{text}");
        assert_eq!([&json[0]["cause"], &json[0]["kernel"]], [cause, kernel.to_str().unwrap()]);
    }
}

#[test]
fn only_the_chosen_checks_run() {
    for (check, kernel, _) in BUGS {
        let (status, _bench, json) = run(KFD_CHECK_ALL & !check, kernel);
        ok(status);
        assert_eq!(json, serde_json::json!([]));
    }
    let status = unsafe { kfd_device_open_checked(c"gfx1030".as_ptr(), 16, unused!()) };
    fails(status, KFD_ERROR_INVALID, "KFD_CHECK_");
}
