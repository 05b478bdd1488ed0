//! The server against LLVM's own `rpc.h`, compiled for the host.

use std::ffi::{CStr, CString, c_void};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::{path::Path, process::Command, thread};

use kfd_hostcall::fs::MemFs;
use kfd_hostcall::rpc::{Layout, Protocol, Server};

use crate::device::{recorded_host, text_of};

/// Builds `llvm_client.cpp`, and returns a way to look up its functions.
fn load_client() -> impl Fn(&CStr) -> *mut c_void {
    let libc = std::env::var_os("KFD_LIBC").expect("KFD_LIBC is what `cargo xtask libc` prints");
    let directory = tempfile::tempdir().unwrap();
    let library = directory.path().join("client.so");
    let mut compiler = Command::new("clang++-22");
    compiler.args(["-shared", "-fPIC", "tests/hostcall/llvm_client.cpp", "-o"]).arg(&library);
    assert!(compiler.arg("-I").arg(Path::new(&libc).join("source")).status().unwrap().success());
    let path = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: the library has no constructors of its own.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
    assert!(!handle.is_null());
    // SAFETY: the handle is never closed, and the name ends in a zero byte.
    move |name| unsafe { libc::dlsym(handle, name.as_ptr()) }
}

#[test]
#[ignore = "needs clang++-22 and KFD_LIBC"]
fn llvms_own_client_agrees_on_the_layout_and_is_served_from_many_threads() {
    type Functions = (
        extern "C" fn() -> u64,
        extern "C" fn(u32, u32) -> u64,
        extern "C" fn(&[AtomicU64; 69], u32, u64),
        extern "C" fn(&[AtomicU64; 69], i32, i32) -> i32,
    );
    let names = [c"client_bytes", c"block_bytes", c"construct_client", c"run_client"];
    let [a, b, c, d] = names.map(load_client());
    #[allow(clippy::missing_transmute_annotations, reason = "`Functions` gives the types")]
    // SAFETY: these are the signatures in the C++ file, whose client has the size checked below.
    let (client_bytes, block_bytes, construct_client, run_client): Functions = unsafe {
        use std::mem::transmute;
        (transmute(a), transmute(b), transmute(c), transmute(d))
    };
    let protocol = Protocol::of_client("__llvm_rpc_client", client_bytes()).unwrap();
    let words_of =
        |image: Vec<u8>| std::array::from_fn(|at| u64::from_le_bytes(image.as_chunks().0[at]));
    for (ports, lanes) in [(1, 1), (3, 32), (7, 64), (4096, 64)] {
        let layout = Layout::new(protocol, ports, lanes).unwrap();
        assert_eq!(4 * layout.dwords() as u64, block_bytes(ports, lanes));
        let theirs = [const { AtomicU64::new(0) }; 69];
        construct_client(&theirs, ports, 0x7000_0000);
        assert_eq!(words_of(layout.client_image(0x7000_0000)), theirs.map(AtomicU64::into_inner));
    }

    let (layout, files) = (Layout::new(protocol, 2, 1).unwrap(), MemFs::new(1 << 20));
    let block: Vec<_> = (0..layout.dwords()).map(|_| AtomicU32::new(0)).collect();
    let mut server = Server::new(layout, &block, recorded_host(&files)).unwrap();
    let client = &words_of(layout.client_image(block.as_ptr() as u64)).map(AtomicU64::new);
    thread::scope(|scope| {
        let threads = [0, 1, 2].map(|id| scope.spawn(move || run_client(client, id, 20)));
        while !threads.iter().all(|thread| thread.is_finished()) {
            server.poll().unwrap();
        }
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [20; 3]);
    });
    let output = text_of(&files, "stdout");
    for id in 0..3 {
        let own = output.lines().filter(|line| line.starts_with(&format!("thread {id}")));
        assert!(own.eq((0..20).map(|round| format!("thread {id} round {round}"))), "{output}");
    }
}
