//! Filling argument segments. Expected bytes are placed by the metadata's names, one at a time.

use kfd_abi::{GpuAddr, Target};
use kfd_elf_loader::ArgumentValue::{Address, Bytes, Lds};
use kfd_elf_loader::{
    ArgumentError, CodeObject, HiddenConstants, HiddenKind, HiddenValues, Kernel, ServiceBuffers,
    StandardLayout,
};

use crate::files::*;

const UNTOUCHED: u8 = 0xee;
const POINTER: GpuAddr = GpuAddr::new(0x1122_3344_5566_7788);

pub(crate) fn assert_hidden_arguments_are_filled(kernel: &Kernel<'_>) {
    let values = HiddenValues::new([0x1000_0001, 0x2000_0002, 0x3000_0003], [0x104, 0x205, 0x306])
        .with_remainder([0x107, 0x208, 0x309])
        .with_global_offset([10 << 56, 11 << 56, 12 << 56])
        .with_dynamic_lds(0x100_000d)
        .with_apertures(GpuAddr::new(14 << 56), GpuAddr::new(15 << 56))
        .with_queue(POINTER);
    let mut kernarg = vec![UNTOUCHED; kernel.kernarg_bytes() as usize];
    kernel.hidden_layout().fill(&mut kernarg, &values).unwrap();
    assert_holds(kernel, &kernarg, 0);

    let Some(layout) = kernel.hidden_layout().standard() else { return };
    let mut services = ServiceBuffers::default();
    [services.printf, services.hostcall, services.heap, services.grid_sync] =
        [1, 2, 3, 4].map(|number| GpuAddr::new(number * POINTER.get()));
    let constants =
        HiddenConstants::new(GpuAddr::new(14 << 56), GpuAddr::new(15 << 56), POINTER, &services);
    let mut kernarg = vec![UNTOUCHED; kernarg.len() + StandardLayout::BYTES];
    layout.fill(kernarg[layout.start()..].first_chunk_mut().unwrap(), &values, &constants);
    assert_holds(kernel, &kernarg, POINTER.get());
}

/// The services are at multiples of `service`.
fn assert_holds(kernel: &Kernel<'_>, kernarg: &[u8], service: u64) {
    for argument in kernel.arguments().into_iter().flatten() {
        let bytes = &kernarg[argument.slot.offset as usize..][..argument.slot.size as usize];
        let Some(kind) = argument.kind_name.to_str().unwrap().strip_prefix("hidden_") else {
            assert!(bytes.iter().all(|&byte| byte == UNTOUCHED), "{argument:?}");
            continue;
        };
        let expected: u64 = match kind {
            "block_count_x" => 0x1000_0001,
            "block_count_y" => 0x2000_0002,
            "block_count_z" => 0x3000_0003,
            "group_size_x" => 0x104,
            "group_size_y" => 0x205,
            "group_size_z" => 0x306,
            "remainder_x" => 0x107,
            "remainder_y" => 0x208,
            "remainder_z" => 0x309,
            "global_offset_x" => 10 << 56,
            "global_offset_y" => 11 << 56,
            "global_offset_z" => 12 << 56,
            "grid_dims" => 3,
            "dynamic_lds_size" => 0x100_000d,
            "private_base" => 14 << 24,
            "shared_base" => 15 << 24,
            "queue_ptr" => POINTER.get(),
            "printf_buffer" => service,
            "hostcall_buffer" => 2 * service,
            "heap_v1" => 3 * service,
            "multigrid_sync_arg" => 4 * service,
            _ => 0,
        };
        assert_eq!(read(bytes, 0, bytes.len()) as u64, expected, "{kind} of {}", kernel.name());
    }
}

#[test]
fn hidden_arguments_go_where_clang_put_them() {
    for file in ALL {
        for kernel in CodeObject::parse(file).unwrap().kernels() {
            assert_hidden_arguments_are_filled(&kernel.unwrap());
        }
    }
}

#[test]
fn hidden_arguments_follow_the_metadata_in_any_arrangement() {
    let saxpy = kernel(GFX1030, "saxpy");
    let usual =
        saxpy.arguments().unwrap().skip(4).map(|it| (it.kind_name.to_str().unwrap(), it.slot.size));
    let others = [
        ("hidden_dynamic_lds_size", 4),
        ("hidden_private_base", 4),
        ("hidden_shared_base", 4),
        ("hidden_queue_ptr", 8),
        ("hidden_printf_buffer", 8),
        ("hidden_none", 8),
        ("hidden_of_the_future", 4),
    ];
    let mut kinds: Vec<_> = usual.chain(others).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        random.shuffle(&mut kinds);
        let mut arguments = vec![("by_value", 0, 3)];
        for &(kind, size) in &kinds[..random.usize(..=kinds.len())] {
            let (_, offset, previous_size) = arguments[arguments.len() - 1];
            arguments.push((kind, offset + previous_size + random.u32(..9), size));
        }
        assert_hidden_arguments_are_filled(&kernel(&with_arguments(&arguments), "saxpy"));
    }
}

#[test]
fn clang_gives_version_5_the_standard_layout() {
    assert!(kernel(GFX1030, "saxpy").hidden_layout().standard().is_some());
}

#[test]
fn grid_dimensions_reach_the_last_axis_in_use() {
    let layout = kernel(GFX1030, "saxpy").hidden_layout();
    let offset = layout.offset_of(HiddenKind::GridDims).unwrap() as usize;
    assert_eq!(layout.offset_of(HiddenKind::QueuePtr), None);
    for (values, expected) in [
        (HiddenValues::new([9, 1, 1], [64, 1, 1]), 1),
        (HiddenValues::new([1, 2, 1], [1, 1, 1]), 2),
        (HiddenValues::new([1, 1, 1], [1, 1, 2]), 3),
        (HiddenValues::new([1, 1, 1], [1, 1, 1]).with_dimensions(2), 2),
    ] {
        let mut kernarg = [UNTOUCHED; 280];
        layout.fill(&mut kernarg, &values).unwrap();
        assert_eq!(read(&kernarg, offset, 2), expected);
        assert!(layout.fill(&mut kernarg[..offset], &values).is_err());
    }
}

#[test]
fn a_hidden_argument_that_would_clobber_another_is_refused() {
    for arguments in [
        &[("hidden_grid_dims", 0, 8)][..],
        &[("by_value", 0, 8), ("hidden_queue_ptr", 4, 8)],
        &[("hidden_queue_ptr", 0, 8), ("by_value", 8, 4), ("hidden_none", 16, 8)],
        &[("hidden_queue_ptr", 0, 8), ("hidden_heap_v1", 4, 8)],
        &[("hidden_queue_ptr", 0, 8), ("hidden_queue_ptr", 8, 8)],
        &[("hidden_queue_ptr", 0, 8), ("hidden_heap_v1", 70_000, 8)],
    ] {
        assert_mentions(
            &refusal(&with_arguments(arguments), Target::GFX1030),
            &["`saxpy`", "argument"],
        );
    }
}

#[test]
fn explicit_arguments_are_laid_out_as_a_c_struct() {
    let recurse = kernel(POINTERS_V5, "recurse");
    let mut kernarg = [UNTOUCHED; 24];
    let lds =
        recurse.write_arguments(&mut kernarg, &[Address(POINTER), Bytes(&[7]), Bytes(&[9; 8])]);
    assert_eq!(lds, Ok(0));
    assert_eq!(
        kernarg[..],
        [&POINTER.get().to_le_bytes()[..], &[7], &[UNTOUCHED; 7], &[9; 8]].concat()
    );
}

#[test]
fn local_pointers_get_aligned_lds_after_the_kernels_own() {
    let stage = kernel(OPENCL, "stage");
    let mut kernarg = [0; 32];
    let values = |bytes| [Address(POINTER), Lds(bytes), Lds(64), Bytes(&[0; 8]), Address(POINTER)];
    // 20 bytes are the kernel's; 13 chars end at 33; the int4s start at 48 and end at 112.
    assert_eq!(stage.write_arguments(&mut kernarg, &values(13)), Ok(112 - 20));
    assert_eq!((read(&kernarg, 8, 4), read(&kernarg, 12, 4)), (20, 48));
    let overflow = stage.write_arguments(&mut kernarg, &values(u32::MAX - 25));
    assert_eq!(overflow, Err(ArgumentError::LdsOverflow { index: 2 }));
}

#[test]
fn wrong_arguments_name_both_sides_and_write_nothing() {
    let saxpy = kernel(GFX1030, "saxpy");
    let (pointer, four, eight) = (Address(POINTER), Bytes(&[1; 4]), Bytes(&[1; 8]));
    for (values, size, parts) in [
        (&[pointer, pointer, four][..], 280, ["takes 4 arguments", "3 were"]),
        (&[pointer, pointer, four, eight], 280, ["argument 3 takes 4 bytes", "8 were"]),
        (&[pointer, eight, four, four], 280, ["argument 1 is a global_buffer", "plain value"]),
        (&[pointer, pointer, pointer, four], 280, ["argument 2 is a by_value", "an address"]),
        (&[pointer, pointer, Lds(4), four], 280, ["argument 2 is a by_value", "LDS"]),
        (&[pointer, pointer, four, four], 279, ["need 280", "has 279"]),
    ] {
        let mut kernarg = vec![UNTOUCHED; size];
        assert_mentions(
            &saxpy.write_arguments(&mut kernarg, values).unwrap_err().to_string(),
            &parts,
        );
        assert_eq!(kernarg, vec![UNTOUCHED; size]);
    }
    assert_eq!(
        kernel(BARE, "by_hand").write_arguments(&mut [0; 24], &[]),
        Err(ArgumentError::Unknown)
    );
}
