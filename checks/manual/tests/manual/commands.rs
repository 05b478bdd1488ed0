//! Follows a page in an empty folder, as a reader would.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{env, fs, thread};

use snapbox::filter::NormalizeToExpected;

use crate::page::Page;
use crate::steps::{Step, steps};
use crate::{assert_none, pages};

const SECONDS_FOR_A_BLOCK: &str = "300";

/// Runs the page's commands, and returns its text with the outputs that they give now.
fn follow(page: &Page) -> Result<String, String> {
    let (folder, mut text, mut copied) = (tempfile::tempdir().unwrap(), String::new(), 0);
    for step in steps(page)? {
        match step {
            Step::Save { name, source } => fs::write(folder.path().join(name), source).unwrap(),
            Step::Run { script, status, shown } => {
                let mut shell = Command::new("timeout");
                shell.args([SECONDS_FOR_A_BLOCK, "bash", "-euo", "pipefail", "-c"]);
                shell.arg(format!("exec 2>&1\n{}", &page.text[script.clone()]));
                shell.env("KFD_DEVICE", "sim").env("LC_ALL", "C").stdin(Stdio::null());
                // Triton would keep its kernels in the user's home.
                shell.env("TRITON_CACHE_DIR", folder.path().join(".triton"));
                let ended = shell.current_dir(&folder).output().unwrap();
                let printed = String::from_utf8_lossy(&ended.stdout);
                if ended.status.code() != Some(status) {
                    return Err(format!(
                        "{}: {}\n{printed}",
                        page.place(script.start),
                        ended.status
                    ));
                }
                if let Some(shown) = shown {
                    text += &page.text[copied..shown.start];
                    text += &elide(&printed, &page.text[shown.clone()]);
                    copied = shown.end;
                }
            }
        }
    }
    Ok(text + &page.text[copied..])
}

/// `printed`, with each `…` of `shown` wherever it still fits.
fn elide(printed: &str, shown: &str) -> String {
    let printed: String = printed.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    let pattern =
        |line: &str| if line == "…" { "...".into() } else { line.replace('…', "[..]") };
    let shown: String = shown.lines().map(|line| pattern(line) + "\n").collect();
    let elided = NormalizeToExpected::new().redact().normalize(printed.into(), &shown.into());
    let line = |line: &str| if line == "..." { "…".into() } else { line.replace("[..]", "…") };
    elided.to_string().lines().map(|it| line(it) + "\n").collect()
}

fn check(page: &Page, update: bool) -> Result<(), String> {
    let text = follow(page)?;
    if text == page.text {
        return Ok(());
    }
    if update {
        return fs::write(&page.path, text).map_err(|error| format!("{}: {error}", page.name()));
    }
    let new = tempfile::NamedTempFile::new().unwrap();
    fs::write(&new, text).unwrap();
    let diff = Command::new("diff").arg("-u").args([&page.path, new.path()]).output().unwrap();
    let diff = String::from_utf8_lossy(&diff.stdout);
    Err(format!("{} is out of date; `cargo xtask manual --update` does this:\n{diff}", page.name()))
}

/// `cargo xtask manual` puts the command on `PATH`, and sets the variables that the pages use.
#[test]
#[ignore = "needs clang 22, GCC for amdgcn, LLVM's libc, HIP's headers and Triton"]
fn every_command_does_what_its_page_says() {
    let wanted = env::var("KFD_MANUAL_PAGES").expect("run `cargo xtask manual`");
    let update = env::var_os("KFD_MANUAL_UPDATE").is_some();
    let mut pages = pages();
    pages.retain(|page| wanted.split(',').any(|part| page.name().contains(part)));
    assert!(!pages.is_empty(), "no page has {wanted:?} in its path");

    let (left, problems) = (Mutex::new(pages.iter()), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(page) = next() {
                    let problem = check(page, update).err();
                    problems.lock().unwrap().extend(problem);
                }
            });
        }
    });
    assert_none(problems.into_inner().unwrap());
}

fn example(path: PathBuf, script: &str, shown: &str) -> Page {
    let source = "```c\n// a.c\none 1\ntwo 2\nthree 3\n```";
    Page::parse(
        path,
        format!("{source}\n```sh\n{script}\n```\nThat gives:\n```text\n{shown}\n```\n"),
    )
}

#[test]
fn an_output_must_be_the_one_shown_but_for_what_is_elided() {
    let passes = |shown| check(&example("page.md".into(), "cat a.c >&2", shown), false).is_ok();
    assert!(
        ["// a.c\none 1\ntwo 2\nthree 3", "…\ntwo …\nt…e 3", "// a.c\n…"].into_iter().all(passes)
    );
    assert!(!["// a.c", "…\nthree 4", "…\ntwo 2", "…\nthree 3\nfour 4"].into_iter().any(passes));
}

#[test]
fn a_command_that_fails_anywhere_in_its_block_fails_the_page() {
    let page = example("page.md".into(), "(exit 3) | cat\necho done", "done");
    assert_eq!(check(&page, true).unwrap_err(), "page.md:8: exit status: 3\n");
    let expected = |status| format!("<!-- exit status {status} -->\n```sh\nexit 3\n```\n");
    assert!(follow(&Page::parse("page.md".into(), expected(3))).is_ok());
    assert!(follow(&Page::parse("page.md".into(), expected(1))).is_err());
}

#[test]
fn an_update_mends_the_output_and_keeps_what_is_elided() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let page = |shown| example(file.path().into(), "cat a.c", shown);
    check(&page("…\none 1\ntwo 5\nthree …"), true).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), page("…\none 1\ntwo 2\nthree …").text);
}
