//! The generator has GCC confirm every size, offset and constant. These cover what is built on them.

use kfd_abi::descriptor::{KernargPreload, Rsrc2};
use kfd_abi::{Ioctl, Request, drm, hsa, ioctl, sync_file, sysfs};
use zerocopy::IntoBytes;

fn request_of<T: Ioctl>() -> u32 {
    assert_eq!(Request::new(T::REQUEST).size(), size_of::<T>(), "{}", T::NAME);
    T::REQUEST
}

#[test]
fn arguments_are_bound_to_the_requests_that_c_programs_send() {
    assert_eq!(request_of::<ioctl::kfd_ioctl_get_version_args>(), 0x8008_4B01);
    assert_eq!(request_of::<ioctl::kfd_ioctl_create_queue_args>(), 0xC060_4B02);
    assert_eq!(request_of::<ioctl::kfd_ioctl_acquire_vm_args>(), 0x4008_4B15);
    assert_eq!(request_of::<ioctl::kfd_ioctl_get_process_apertures_new_args>(), 0xC010_4B14);
    assert_eq!(request_of::<drm::drm_version>(), 0xC040_6400);
    assert_eq!(request_of::<drm::drm_amdgpu_info>(), 0x4020_6445);
    assert_eq!(request_of::<sync_file::sync_file_info>(), 0xC038_3E04);
}

#[test]
fn every_command_of_the_driver_has_a_request() {
    let numbers = ioctl::REQUESTS.iter().map(|known| u32::from(Request::new(known.0).number()));
    assert!(numbers.eq(ioctl::AMDKFD_COMMAND_START..ioctl::AMDKFD_COMMAND_END));
}

#[test]
fn a_request_is_known_by_its_number_whatever_its_size() {
    // As Linux 6.1's header defines it.
    let old = Request::new(ioctl::AMDKFD_IOC_CREATE_QUEUE).with_size(88).unwrap();
    assert_eq!(old.get(), 0xC058_4B02);
    assert_eq!(ioctl::name(old.get()), Some("AMDKFD_IOC_CREATE_QUEUE"));
    assert_eq!(drm::name(old.get()), None);
    assert_eq!(old.with_size(1 << 14), None);
    let acquire = Request::new(ioctl::AMDKFD_IOC_ACQUIRE_VM);
    assert_eq!((acquire.has_input(), acquire.has_output()), (true, false));
}

#[test]
fn constants_with_the_top_bit_set_keep_their_width() {
    assert_eq!(ioctl::KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE, 0x8000_0000);
    assert_eq!(ioctl::KFD_DBG_TRAP_MASK_TRAP_ON_WAVE_END, 0x8000_0000);
    assert_eq!(sysfs::HSA_DBG_RESERVED, 0xFFFF_FFFF_FFFF_F000);
}

#[test]
fn members_of_a_union_overlap_and_spare_their_neighbours() {
    let mut event = ioctl::kfd_event_data { event_id: 7, ..Default::default() };
    let fault = ioctl::kfd_hsa_memory_exception_data { va: 0x1000, ..Default::default() };
    event.set_memory_exception_data(fault);
    event.set_signal_event_data(ioctl::kfd_hsa_signal_event_data { last_event_age: 1 });
    let fault = event.memory_exception_data();
    assert_eq!((fault.failure.NotPresent, fault.va), (1, 0x1000));
    assert_eq!(event.as_bytes()[40], 7);
}

#[test]
fn the_apertures_are_where_compiled_code_reads_them() {
    // LLVM's `SITargetLowering::getSegmentAperture`.
    assert_eq!(core::mem::offset_of!(hsa::amd_queue_t, group_segment_aperture_base_hi), 0x40);
    assert_eq!(core::mem::offset_of!(hsa::amd_queue_t, private_segment_aperture_base_hi), 0x44);
}

#[test]
fn a_value_too_wide_for_its_field_is_refused_not_truncated() {
    let full = Rsrc2::from_bits(u32::MAX);
    assert_eq!(full.with_granulated_lds_size(0).map(Rsrc2::into_bits), Some(0xFF00_7FFF));
    assert_eq!(full.with_granulated_lds_size(511), Some(full));
    assert_eq!(full.with_granulated_lds_size(512), None);
    assert_eq!(full.with_enable_private_segment(false).into_bits(), 0xFFFF_FFFE);
    assert_eq!(KernargPreload::default().with_offset(512), None);
}
