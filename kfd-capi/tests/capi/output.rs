use std::ffi::c_char;
use std::process::Command;

use super::*;

const SERVICES: &[u8] = include_bytes!("../generated/services.hsaco");
const SQUARE: &[u8] = include_bytes!("../../generated/square.hsaco");

type Texts = Vec<(u32, String)>;

unsafe extern "C" fn keep(user: *mut c_void, stream: u32, text: *const c_char, size: usize) {
    let text = unsafe { CStr::from_ptr(text) }.to_str().unwrap();
    assert_eq!(text.len(), size);
    unsafe { &mut *user.cast::<Texts>() }.push((stream, text.into()));
}

fn listen(bench: &Bench, texts: *mut Texts) -> kfd_watch {
    given(|out| unsafe { kfd_device_output(bench.gpu, Some(keep), texts.cast(), out) })
}

fn say(bench: &Bench, number: u32) {
    ok(bench.run(SERVICES, c"say", 1, &[value(&number)]));
}

#[test]
fn printf_of_both_kinds_and_a_failed_assert_reach_the_output_function() {
    let (bench, mut texts) = (Bench::new(), Texts::new());
    let watch = listen(&bench, &raw mut texts);
    say(&bench, 5);
    ok(kfd_queue_fill(bench.queue, bench.y, 9, None));
    ok(bench.run(SQUARE, c"square", 1, &[argument(KFD_ARGUMENT_WRITE, bench.y.id)]));
    let status = bench.run(SERVICES, c"complain", 1, &[value(&6u32), value(&1u32)]);
    fails(status, KFD_ERROR_FAULT, "n=6");
    ok(kfd_release(watch.id));
    assert_eq!(texts, [(1, "n=5\n".into()), (1, "squaring 9\n".into()), (2, "n=6\n".into())]);
}

#[test]
fn a_kernel_that_prints_may_write_host_memory() {
    for target in [c"gfx900", c"gfx90a", c"gfx942", c"gfx1030", c"gfx1100", c"gfx1201"] {
        let bench =
            Bench::on(given(|out| unsafe { kfd_device_open_software(target.as_ptr(), out) }));
        let (mut texts, square) = (Texts::new(), bench.kernel(SQUARE, c"square"));
        let watch = listen(&bench, &raw mut texts);
        let (grid, list) = (Some(&threads(1)), &argument(KFD_ARGUMENT_WRITE, bench.x.id));
        let batch = given(|out| kfd_batch_create(bench.queue, out));
        ok(kfd_queue_fill(bench.queue, bench.x, 2, None));
        ok(unsafe { kfd_queue_launch(bench.queue, square, grid, list, 1, None) });
        for _ in 0..2 {
            ok(unsafe { kfd_batch_launch(batch, square, grid, list, 1, None) });
        }
        ok(kfd_queue_submit(bench.queue, batch, None));
        assert_eq!(download(bench.x)[0].to_bits(), 256);
        ok(kfd_release(watch.id));
        assert_eq!(texts, [2, 4, 16].map(|value| (1, format!("squaring {value}\n"))));
    }
}

#[test]
fn text_goes_to_the_latest_function_and_after_its_release_to_the_process() {
    if std::env::var_os("KFD_TEST_CHILD").is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(std::env::current_exe().unwrap());
        let child = child.args(["--exact", &name]).env("KFD_TEST_CHILD", "1").output().unwrap();
        let [out, err] = [&child.stdout, &child.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(child.status.success() && out.contains("n=3\n"), "{out}{err}");
        return assert_eq!((out.matches("n=").count(), &*err), (1, "n=4\n"));
    }
    let (bench, mut first, mut second) = (Bench::new(), Texts::new(), Texts::new());
    let replaced = listen(&bench, &raw mut first);
    say(&bench, 1);
    let latest = listen(&bench, &raw mut second);
    ok(kfd_release(replaced.id));
    say(&bench, 2);
    ok(kfd_release(latest.id));
    say(&bench, 3);
    ok(bench.run(SERVICES, c"complain", 1, &[value(&4u32), value(&0u32)]));
    assert_eq!([first, second], [[(1, "n=1\n".into())], [(1, "n=2\n".into())]]);
}

#[test]
fn an_output_function_that_calls_the_library_is_refused_and_does_not_hang() {
    unsafe extern "C" fn release(user: *mut c_void, _: u32, _: *const c_char, _: usize) {
        let (watch, outcome) = unsafe { &mut *user.cast::<(kfd_watch, (kfd_status, String))>() };
        *outcome = (kfd_release(watch.id), last_error());
    }

    let (bench, mut state) = (Bench::new(), (kfd_watch::default(), (KFD_OK, String::new())));
    let user = (&raw mut state).cast();
    state.0 = given(|out| unsafe { kfd_device_output(bench.gpu, Some(release), user, out) });
    say(&bench, 1);
    ok(kfd_release(state.0.id));
    let (status, cause) = state.1;
    assert!(status == KFD_ERROR_INVALID && cause.contains("kfd_output"), "{status}: {cause}");
}
