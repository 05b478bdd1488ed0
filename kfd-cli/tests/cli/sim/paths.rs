//! The machine's files, as ordinary tools see them.

use super::shell;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

#[track_caller]
fn output(options: &str, script: &str) -> String {
    let ended = shell(options, script).expect(0, &[]);
    assert_eq!(ended.stderr, "");
    ended.stdout
}

#[test]
fn gpus_are_listed_in_the_order_given() {
    let script =
        format!("grep -h gfx_target_version {NODES}/*/properties | cut -d' ' -f2; ls /dev/dri");
    let listed = output("--gpu gfx1201 --gpu gfx90a", &script);
    assert_eq!(listed, "0\n120001\n90010\nrenderD128\nrenderD129\n");
}

#[test]
fn options_reach_the_topology() {
    let script = format!(
        "head -2 {NODES}/1/mem_banks/0/properties; grep -c cwsr_size {NODES}/1/properties; :"
    );
    let changed = output("--gpu gfx1100,small-bar,vram=0x40000000 --driver 6.12", &script);
    assert_eq!(changed, "heap_type 2\nsize_in_bytes 1073741824\n0\n");
    assert_eq!(output("", &script), "heap_type 1\nsize_in_bytes 25769803776\n1\n");
}

#[test]
fn nodes_are_character_devices_by_path_and_by_descriptor() {
    let script = "stat -c '%F %t:%T' /dev/dri/renderD128; stat -c '%F %t:%T' - </dev/dri/renderD128; \
        test -c /dev/kfd -a -w /dev/kfd && ls -l /dev/kfd | cut -c1-10";
    let node = "character special file e2:80\n";
    assert_eq!(output("", script), format!("{node}{node}crw-rw-rw-\n"));
}

#[test]
fn every_spelling_of_a_path_leads_to_the_same_file() {
    let script = "cat /sys/class/drm/renderD128/dev //sys/./class//drm/renderD128/../renderD128/dev \
        /sys/dev/char/226:128/dev; cd /sys/class/drm; cat renderD128/dev";
    assert_eq!(output("", script), "226:128\n".repeat(4));
    assert_eq!(output("", "ls /sys/class/kfd/kfd/topology/nodes"), "0\n1\n");
}

#[test]
fn the_hosts_other_files_are_untouched() {
    let script = "stat -c %t:%T /dev/null /dev/dri/../zero; test ! -e /dev/kfd2 && head -c5 /proc/self/status";
    assert_eq!(output("", script), "1:3\n1:5\nName:");
}

#[test]
fn not_even_root_can_change_the_machines_files() {
    shell("", &format!("echo 1 >{NODES}/1/gpu_id")).expect(2, &["Permission denied"]);
    shell("", ": >/dev/kfd; test -c /dev/kfd && : >/dev/dri/renderD129").expect(2, &["renderD129"]);
}
