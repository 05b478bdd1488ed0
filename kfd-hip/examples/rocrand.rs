//! Has rocRAND fill a `Buffer`, and compares that with what rocRAND computes on the host.
//!
//! A process can have one runtime, so this program stands in for `libamdhip64.so.6` itself. The three
//! options that build.rs gives the linker do that. With no GPU, run it under `kfd sim`.

use std::error::Error;
use std::ffi::{CStr, c_int, c_void};

/// `ROCRAND_RNG_PSEUDO_PHILOX4_32_10`.
const PHILOX: c_int = 404;
const COUNT: usize = 4096;

type Create = unsafe extern "C" fn(*mut *mut c_void, c_int) -> c_int;
type Generate = unsafe extern "C" fn(*mut c_void, *mut u32, usize) -> c_int;

fn find(name: &CStr) -> Result<*mut c_void, Box<dyn Error>> {
    // SAFETY: the names are C strings, and the library is never closed.
    unsafe {
        let library = libc::dlopen(c"librocrand.so.1".as_ptr(), libc::RTLD_NOW);
        match if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) } {
            address if address.is_null() => {
                Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into())
            }
            address => Ok(address),
        }
    }
}

/// # Safety
///
/// `create` makes a generator, which can write [`COUNT`] numbers to `numbers`.
unsafe fn generate(create: &CStr, numbers: *mut u32) -> Result<(), Box<dyn Error>> {
    let mut generator = std::ptr::null_mut();
    // SAFETY: the types are those of rocrand.h.
    let statuses = unsafe {
        let create = std::mem::transmute::<*mut c_void, Create>(find(create)?);
        let generate = std::mem::transmute::<*mut c_void, Generate>(find(c"rocrand_generate")?);
        [create(&mut generator, PHILOX), generate(generator, numbers, COUNT)]
    };
    if statuses == [0; 2] { Ok(()) } else { Err(format!("rocRAND returned {statuses:?}").into()) }
}

fn main() -> Result<(), Box<dyn Error>> {
    let buffer = kfd_hip::context()?.device(0)?.zeroed::<u32>(COUNT)?;
    let mut expected = vec![0; COUNT];
    // SAFETY: each generator gets memory of its own kind.
    unsafe {
        generate(c"rocrand_create_generator", buffer.address().get() as *mut u32)?;
        generate(c"rocrand_create_generator_host_blocking", expected.as_mut_ptr())?;
        // HIP's kernels declare no buffers, so the buffer does not know that it must wait.
        kfd_hip::hipDeviceSynchronize().result()?;
    }
    let same = buffer.to_vec()?.iter().zip(&expected).filter(|(a, b)| a == b).count();
    println!("{same} of {COUNT} numbers are the host's; the first is {}", expected[0]);
    if same == COUNT { Ok(()) } else { Err("the GPU's numbers differ".into()) }
}
