use kfd_hal::{Errno, Kfd, Ownership};

use crate::fake::Fake;

fn refusal(errno: Errno, prepare: impl FnOnce(&mut Fake)) -> String {
    let mut os = Fake::new();
    os.refusals.insert(Kfd::PATH.into(), errno);
    prepare(&mut os);
    let error = Kfd::open(&os).unwrap_err();
    assert_eq!((error.errno(), error.path()), (errno, "/dev/kfd"));
    error.to_string()
}

fn owned_by(gid: u32, permissions: u32) -> String {
    refusal(Errno::EACCES, |os| {
        os.write("/etc/group", "root:x:0:\nbroken\nrender:x:993:ann\nevil\x1b[2J:x:7:\n");
        os.owner = Some(Ownership::new(0, gid, permissions));
    })
}

#[test]
fn each_cause_has_its_own_remedy() {
    let with_driver = |os: &mut Fake| os.write_node("0/gpu_id", "0");
    for (message, remedy) in [
        (refusal(Errno::ENOENT, |_| {}), "modprobe amdgpu"),
        (refusal(Errno::ENOENT, with_driver), "--device /dev/kfd"),
        (refusal(Errno::EPERM, |_| {}), "device cgroup"),
        (refusal(Errno::ENXIO, |_| {}), "no driver is behind"),
        (refusal(Errno::EINVAL, |_| {}), "resetting or suspended"),
        (refusal(Errno::EMFILE, |_| {}), "ulimit -n"),
        (refusal(Errno::EACCES, |_| {}), "usually render or video"),
        (owned_by(993, 0o660), "usermod -aG render $USER"),
        (owned_by(44, 0o660), "--group-add 44"),
        (owned_by(7, 0o660), "group evil\\x1b[2J;"),
        (owned_by(993, 0o600), "udev rule"),
        (owned_by(0, 0o660), "udev rule"),
        (owned_by(65534, 0o660), "keep-groups"),
    ] {
        assert!(message.contains(remedy), "no `{remedy}` in: {message}");
    }
}
