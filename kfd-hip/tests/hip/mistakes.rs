//! What would crash AMD's library is an error here.

use super::*;

#[test]
fn stale_and_made_up_handles_are_errors() {
    let (rig, event, queue) = (Rig::on(0), recorded(NULL), stream(0));
    let module = made!(|module| hipModuleLoadData(module, SAXPY.as_ptr().cast()));
    let function = made!(|kernel| hipModuleGetFunction(kernel, module, c"saxpy".as_ptr()));
    let missing = unsafe { hipModuleGetFunction(&mut null_mut(), module, c"other".as_ptr()) };
    assert_eq!(missing, hipErrorNotFound);
    ok!(hipEventDestroy(event));
    ok!(hipStreamDestroy(queue));
    ok!(hipModuleUnload(module));
    // These take the same places in the tables.
    let (_, live, value) = (recorded(NULL), stream(0), number(0.0));
    for event in [event, 0x1234 as _, usize::MAX as _] {
        assert_eq!(unsafe { hipEventSynchronize(event) }, hipErrorInvalidHandle);
    }
    assert_eq!(unsafe { hipStreamSynchronize(queue) }, hipErrorContextIsDestroyed);
    assert_eq!(unsafe { hipModuleUnload(module) }, hipErrorNotFound);
    assert_eq!(launch(function, live, (value, value, 1.0)), hipErrorInvalidHandle);
    ok!(hipSetDevice(1));
    assert_eq!(launch(rig.saxpy, NULL, (value, value, 1.0)), hipErrorInvalidDevice);
    ok!(hipSetDevice(0));
}

#[test]
fn wild_pointers_and_sizes_are_errors() {
    let (_rig, any) = (Rig::on(0), hipMemcpyDefault);
    let (good, freed, read_only) = (number(1.0), number(2.0), SAXPY.as_ptr().cast_mut().cast());
    ok!(hipFree(freed));
    for wild in [freed, 8 as _, usize::MAX as _, read_only] {
        assert_eq!(unsafe { hipMemcpy(wild, good, 4, any) }, hipErrorInvalidValue);
        assert_eq!(
            unsafe { [hipFree(wild), hipHostRegister(wild, 4, 0)] },
            [hipErrorInvalidValue; 2]
        );
    }
    let huge = usize::MAX;
    let statuses = unsafe {
        [
            hipMemcpy(good, freed, 4, any),
            hipMemcpy(good, read_only, huge, any),
            hipMemcpy2D(good, huge, read_only, huge, 1, huge, any),
            hipMemsetD32(good, 0, huge / 2 + 2),
            hipFree(good.add(1)),
        ]
    };
    assert_eq!((statuses, read(good, NULL)), ([hipErrorInvalidValue; 5], 1.0));

    let mut endless = SAXPY.to_vec();
    // The offset of the bundle's first entry.
    endless[32..40].copy_from_slice(&(1u64 << 60).to_le_bytes());
    for image in [freed, endless.as_mut_ptr().cast()] {
        assert_eq!(unsafe { hipModuleLoadData(&mut null_mut(), image) }, hipErrorInvalidImage);
    }
}

#[test]
fn a_fault_fails_all_later_work_of_its_device_and_of_no_other() {
    let rig = Rig::on(3);
    let (value, queue) = (number(1.0), stream(hipStreamNonBlocking));
    rig.add(NULL, 4096 as _, value, 1.0);
    assert_eq!(unsafe { hipDeviceSynchronize() }, hipErrorIllegalAddress);
    assert_eq!(launch(rig.saxpy, queue, (value, value, 1.0)), hipErrorIllegalAddress);
    let status = unsafe { hipMemcpy([0u8; 4].as_mut_ptr().cast(), value, 4, hipMemcpyDefault) };
    assert_eq!(status, hipErrorIllegalAddress);
    ok!(hipSetDevice(0));
    let value = number(4.0);
    assert_eq!(read(value, NULL), 4.0);
    ok!(hipFree(value));
    let pinned = made!(|pointer| hipHostMalloc(pointer, 4, 0));
    ok!(hipFree(pinned));
}
