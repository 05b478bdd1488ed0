//! Arbitrary launches that are valid.

use arbitrary::{Arbitrary, Result, Unstructured};
use kfd_abi::__private::fuzzing::number;

use super::{LaunchShape, Limits};

/// Within the limits of every GPU. [`Program::arbitrary_shape`](super::Program::arbitrary_shape)
/// also keeps to those of a kernel.
impl Arbitrary<'_> for LaunchShape {
    fn arbitrary(u: &mut Unstructured<'_>) -> Result<Self> {
        // LDS comes in units that need not divide 64 KiB.
        shape_within(Limits { lds_bytes: 60 << 10, ..Default::default() }, u)
    }
}

pub(super) fn shape_within(limits: Limits, u: &mut Unstructured<'_>) -> Result<LaunchShape> {
    let (mut shape, mut threads) = (LaunchShape::new([1; 3], [1; 3]), limits.block_threads.max(1));
    // The first dimension drawn gets most of the threads.
    let first = u.choose_index(3)?;
    for axis in (first..first + 3).map(|axis| axis % 3) {
        shape.block[axis] = u.int_in_range(1..=threads)?;
        threads /= shape.block[axis];
        let most = u32::MAX / shape.block[axis];
        shape.groups[axis] = number::<u32>(u)? % most + 1;
        shape.start[axis] = number::<u32>(u)? % (most - shape.groups[axis] + 1);
    }
    Ok(shape.with_dynamic_lds(number::<u32>(u)? % (limits.lds_bytes + 1)))
}
