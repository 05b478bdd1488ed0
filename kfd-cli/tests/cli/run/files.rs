//! The three kinds of file system, with our own small client.

use std::fs;

use super::{EXERCISE, assert_copies, exercise, kfd_run, names_in};

#[test]
fn a_binary_file_is_copied_through_the_gpu_under_each_file_system() {
    for options in ["", "--dir .", "--memfs --copy-in from --copy-out to"] {
        assert_copies(150_001, |directory| {
            let mut command =
                kfd_run("gfx1100", directory, &format!("--threads 32 {options}"), EXERCISE);
            command.arg("copy");
            command
        });
    }
}

#[test]
fn dir_is_the_working_directory_and_cannot_be_left() {
    let top = tempfile::tempdir().unwrap();
    let (top, inside) = (top.path(), top.path().join("inside"));
    fs::create_dir(&inside).unwrap();
    fs::write(inside.join("file"), "text").unwrap();
    std::os::unix::fs::symlink("..", inside.join("up")).unwrap();
    exercise(top, "--dir inside", &["copy", "file", "copy"]).expect(0, "", &[]);
    for way_out in ["../copy", "up/copy", top.join("copy").to_str().unwrap()] {
        exercise(top, "--dir inside", &["copy", "file", way_out]).expect(1, "", &[]);
    }
    assert_eq!(names_in(top), ["inside"]);
    assert_eq!(names_in(&inside), ["copy", "file", "up"]);
    exercise(top, "--dir absent", &[]).expect(125, "", &["absent"]);
}

#[test]
fn memfs_touches_the_disk_only_for_the_copies_asked_for() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    fs::write(directory.join("file"), [7; 3000]).unwrap();
    exercise(directory, "--memfs", &["copy", "file", "/tmp/copy"]).expect(1, "", &[]);
    exercise(directory, "--memfs --copy-in file:a/b", &["copy", "a/b", "/tmp/copy"]).expect(
        0,
        "",
        &[],
    );
    assert_eq!(names_in(directory), ["file"]);

    let limited = |size| format!("--memfs --memfs-size {size} --copy-in file");
    exercise(directory, &limited(6000), &["copy", "file", "copy"]).expect(2, "", &[]);
    exercise(directory, &limited(2000), &[]).expect(125, "", &["file", "--memfs-size"]);
}

#[test]
fn a_missing_result_spoils_neither_the_old_file_nor_the_other_results() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    fs::write(directory.join("old"), "old").unwrap();
    let options = "--memfs --copy-in old:made --copy-out absent:old --copy-out made";
    exercise(directory, options, &[]).expect(125, "hello\n", &["absent"]);
    assert_eq!(names_in(directory), ["made", "old"]);
    assert_eq!(fs::read(directory.join("old")).unwrap(), b"old");
}
