//! What must hold for every kernel that the loader accepts, up to the packets that launch it.

use kfd_abi::packet::{Cursor, Encode};
use kfd_abi::{GpuAddr, Target};
use kfd_elf_loader::{ArgumentKind, ArgumentValue, CodeObject, HiddenValues, Kernel, Slot};
use kfd_pm4::Decoder;
use kfd_pm4::dispatch::{Bindings, DispatchError, LaunchShape, Limits, Program};
use kfd_pm4::scratch::DeviceShape;

use crate::files::BASE;
use crate::text::{accepted, assert_printable};

/// Longer argument segments are checked, but not filled.
const LARGEST_KERNARG: usize = 16 << 10;
const UNWRITTEN: u8 = 0xaa;

pub fn check_all(object: &CodeObject<'_>) {
    for kernel in object.kernels().map_while(accepted) {
        let size = object.image_bytes() as u64;
        assert_printable(&kernel.name());
        assert!(kernel.descriptor_offset() + 64 <= size && kernel.entry_offset() < size);
        assert!(kernel.entry_offset().is_multiple_of(256));
        assert!(kernel.kernarg_alignment().is_power_of_two());
        assert!((1..=1024).contains(&kernel.max_block_threads()));
        check_arguments(&kernel);

        let (target, mut stream) = (object.target_id().target, [0; 128]);
        let mut out = Cursor::new(&mut stream);
        if accepted(write_dispatch(target, &kernel, BASE, Addresses::ANY, &mut out)).is_some() {
            for decoded in Decoder::new(target, out.written()) {
                decoded.unwrap().packet.check(target).unwrap();
            }
        }
    }
    if let Some(name) = object.kernel_names().last() {
        accepted(object.kernel(name));
    }
}

fn check_arguments(kernel: &Kernel<'_>) {
    let size = kernel.kernarg_bytes() as usize;
    let Some(arguments) = kernel.arguments() else { return };
    let slots: Vec<_> = arguments.clone().map(|argument| argument.slot).collect();
    assert_eq!(slots.len(), arguments.len());
    assert!(slots.iter().all(|slot| slot.offset as usize + slot.size as usize <= size));
    if size > LARGEST_KERNARG {
        return;
    }

    let zeros = vec![0; size];
    let value = |slot: &Slot| match slot.kind {
        ArgumentKind::DynamicSharedPointer => ArgumentValue::Lds(12),
        kind if kind.is_address() => ArgumentValue::Address(BASE),
        _ => ArgumentValue::Bytes(&zeros[..slot.size as usize]),
    };
    let explicit = slots.iter().filter(|slot| !slot.kind.is_hidden());
    let values: Vec<_> = explicit.clone().map(value).collect();
    let mut kernarg = vec![UNWRITTEN; size + 8];
    let mut expected = kernarg.clone();
    if accepted(kernel.write_arguments(&mut kernarg, &values)).is_some() {
        for slot in explicit {
            let place = slot.offset as usize..(slot.offset + slot.size) as usize;
            expected[place.clone()].copy_from_slice(&kernarg[place]);
        }
    }
    assert!(kernarg == expected, "bytes outside the explicit arguments were written");
    kernel.hidden_layout().fill(&mut kernarg, &HiddenValues::new([3; 3], [2; 3])).unwrap();
    assert_eq!(kernarg[size..], [UNWRITTEN; 8]);
}

/// Where a dispatch finds its arguments and its scratch.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub kernarg: GpuAddr,
    pub scratch: GpuAddr,
    pub scratch_bytes: u64,
}

impl Addresses {
    const ANY: Self = Self { kernarg: BASE, scratch: BASE, scratch_bytes: 1 << 30 };
}

/// Two small workgroups of a kernel whose image lies at `image`.
pub fn write_dispatch(
    target: Target,
    kernel: &Kernel<'_>,
    image: GpuAddr,
    addresses: Addresses,
    out: &mut Cursor<'_>,
) -> Result<(), DispatchError> {
    let descriptor = image.wrapping_add(kernel.descriptor_offset());
    let program = Program::new(target, kernel.descriptor(), descriptor, Limits::default())?;
    let geometry = program.geometry(&LaunchShape::new([2, 1, 1], [64, 1, 1]))?;
    let shape = DeviceShape::new(96, 6);
    let need = program.scratch_need(shape, &geometry, kernel.private_bytes())?;
    let scratch = need.layout(addresses.scratch, addresses.scratch_bytes)?;
    let preload = vec![0; program.preload().len()];
    let mut bindings = Bindings::new(addresses.kernarg);
    (bindings.scratch, bindings.preload) = (&scratch, &preload);
    program.write_setup(out, &geometry, &scratch)?;
    program.write_launch(out, &geometry, &bindings)
}
