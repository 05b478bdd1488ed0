//! The runtime without its feature `services`. Cargo unifies features, so `.ci/steps/25-test-apart`
//! builds this apart from the workspace, and runs it under `kfd sim`.

use kfd::{Context, ErrorKind, Grid};

const HOST_CALLS: &[u8] = include_bytes!("../../../kfd/tests/generated/services.hsaco");
const PRINTF_BUFFER: &[u8] = include_bytes!("../../../kfd/tests/generated/printf-n.hsaco");
const SAXPY: &[u8] = include_bytes!("../../../kfd/generated/saxpy.hsaco");

#[test]
fn a_kernel_that_prints_is_refused_and_others_run() -> kfd::Result<()> {
    let gpu = Context::open()?.device(0)?;
    for file in [HOST_CALLS, PRINTF_BUFFER] {
        let error = gpu.load(file)?.kernel("say").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().starts_with("say declares printf"), "{error}");
        assert!(error.to_string().ends_with("its feature `services`"), "{error}");
    }

    let (saxpy, mut queue) = (gpu.load(SAXPY)?.kernel("saxpy")?, gpu.compute_queue()?);
    let (x, mut y) = (gpu.upload(&[1.0f32])?, gpu.upload(&[10.0f32])?);
    // SAFETY: the kernel touches the first element of `x` and `y`, and nothing else.
    unsafe { queue.launch(&saxpy, Grid::new(1, 1), (&mut y, &x, 2.0f32, 1u32)) }?;
    assert_eq!(y.to_vec()?, [12.0]);
    Ok(())
}
