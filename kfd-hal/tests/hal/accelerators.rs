use std::os::unix::fs::symlink;

use kfd_hal::{AcceleratorKind, accelerators};

use crate::fake::Fake;

#[test]
fn a_machine_with_none_is_no_error() {
    assert_eq!(accelerators(&Fake::new()), Ok(vec![]));
}

#[test]
fn gpus_and_npus_are_listed_without_opening_them() {
    let mut os = Fake::new();
    os.before_open = Some(Box::new(|_, path| assert!(path.starts_with("/sys/"), "opened {path}")));
    os.write("/sys/class/drm/card0/device/uevent", "");
    os.write("/sys/class/drm/renderD1000/device/uevent", "OF_COMPATIBLE_0=arm,mali-valhall\n");
    os.write("/sys/class/drm/renderD129/dev", "226:129\n");
    os.write("/sys/class/drm/renderD128/device/uevent", "DRIVER=amdgpu\nPCI_ID=1002:74A1\n");
    os.write("/sys/class/drm/renderD128/device/product_name", "Big\x07 Card\n");
    let npu = "/sys/class/accel/accel0/device";
    os.write(&format!("{npu}/uevent"), "PCI_ID=8086:7D1D\nPCI_SLOT_NAME=0000:00:0b.0\n");
    symlink("../../bus/pci/drivers/intel_vpu", os.real_path(&format!("{npu}/driver"))).unwrap();

    let found = accelerators(&os).unwrap();
    let summary: Vec<_> =
        found.iter().map(|one| (one.kind, &*one.path, &*one.name, one.driver.as_deref())).collect();
    let (gpu, npu) = (AcceleratorKind::Gpu, AcceleratorKind::Npu);
    let expected = [
        (gpu, "/dev/dri/renderD128", "Big\\x07 Card", Some("amdgpu")),
        (gpu, "/dev/dri/renderD129", "unnamed GPU", None),
        (gpu, "/dev/dri/renderD1000", "arm,mali-valhall", None),
        (npu, "/dev/accel/accel0", "Intel NPU 8086:7d1d", Some("intel_vpu")),
    ];
    assert_eq!(summary, expected);
    assert_eq!(found[3].pci_address.as_deref(), Some("0000:00:0b.0"));
}
