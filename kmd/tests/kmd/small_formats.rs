//! Doorbells, interrupt entries and PSP commands. Expected values were read from Linux's source.

use kfd_kmd::doorbell::{Doorbell, Doorbells};
use kfd_kmd::interrupt::{Entry, Event};
use kfd_kmd::psp::{self, Command, Response};
use kfd_kmd::{GpuAddr, Target};

use crate::{to_bytes, to_dwords};

#[test]
fn doorbells_are_where_linux_puts_them() {
    for (target, compute, second_engine, engines, interrupts) in [
        (Target::GFX900, 3, 0xF2, 2, 0xF4),
        (Target::GFX90C, 3, 0xF2, 2, 0xF4),
        (Target::GFX908, 3, 0x10A, 8, 0x178),
        (Target::GFX9_4_GENERIC, 8, 0x10A, 16, 0x1A0),
        (Target::GFX1013, 3, 0x10A, 4, 0x178),
        (Target::GFX1201, 3, 0x10A, 4, 0x178),
    ] {
        let bells = Doorbells::new(target).unwrap();
        let found = [bells.compute(0).unwrap(), bells.sdma(1).unwrap(), bells.interrupts()];
        assert_eq!(found.map(Doorbell::slot), [compute, second_engine, interrupts], "{target}");
        assert_eq!((0..).map_while(|engine| bells.sdma(engine)).count(), engines, "{target}");
    }
    assert_eq!((Doorbell::new(3).dword_index(), Doorbell::new(3).byte_offset()), (6, 24));
}

#[test]
fn no_two_rings_share_a_doorbell() {
    for &target in Target::SUPPORTED {
        let bells = Doorbells::new(target).unwrap();
        let mut all = vec![bells.kiq(), bells.interrupts()];
        for kind in [Doorbells::compute, Doorbells::user, Doorbells::sdma] {
            all.extend((0..).map_while(|at| kind(&bells, at)));
            assert_eq!(kind(&bells, u32::MAX), None);
        }
        all.sort();
        assert!(all.len() > 20 && all.windows(2).all(|pair| pair[0] != pair[1]), "{target}");
    }
}

pub(crate) fn entry(dwords: [u32; 8]) -> Entry {
    Entry(to_bytes(&dwords).try_into().unwrap())
}

#[test]
fn a_page_fault_gives_its_address_and_its_time() {
    let entry = entry([0x8800_001B, 0x1111_2222, 0x8000_3333, 0x8001, 0xABCD_EF12, 0x27, 0, 0]);
    assert_eq!((entry.vmid(), entry.pasid(), entry.timestamp()), (8, 0x8001, 0x3333_1111_2222));
    let Ok(Event::PageFault(fault)) = entry.event(Target::GFX1013) else { panic!("{entry:?}") };
    assert_eq!(fault.address, GpuAddr::new(0x7ABC_DEF1_2000));
    assert_eq!((fault.in_memory_hub, fault.is_write, fault.will_retry), (false, true, false));
}

#[test]
fn gfx11_numbers_its_clients_anew() {
    let meaning =
        |target, client: u32, source: u32| match entry([source << 8 | client, 0, 0, 0, 0, 0, 0, 0])
            .event(target)
            .unwrap()
        {
            Event::PageFault(fault) => format!("Fault {}", fault.in_memory_hub),
            event => format!("{event:?}"),
        };
    for (client, source, before, since) in [
        (0x14, 181, "EndOfPipe", "EndOfPipe"),
        (0x14, 183, "BadOpcode", "BadOpcode"),
        (0x14, 184, "PrivilegedRegister", "PrivilegedRegister"),
        (0x14, 185, "PrivilegedInstruction", "PrivilegedInstruction"),
        (0x0A, 239, "Shader", "Shader"),
        (0x0D, 239, "Shader", "Other"),
        (0x09, 224, "SdmaTrap", "Other"),
        (0x0A, 49, "Other", "SdmaTrap"),
        (0x12, 0, "Fault true", "Fault true"),
        (0x1B, 0, "Fault false", "Other"),
        (0x0A, 0, "Other", "Fault false"),
        (0x06, 0, "Other", "Other"),
    ] {
        assert_eq!(meaning(Target::GFX1013, client, source), before, "{client:#x} {source}");
        assert_eq!(meaning(Target::GFX1201, client, source), since, "{client:#x} {source}");
    }
    assert_eq!(meaning(Target::GFX908, 0x06, 0), "Fault true");
}

#[test]
fn a_command_and_its_response_lie_at_the_offsets_that_the_header_states() {
    let command = Command::load_firmware(4, GpuAddr::new(0x80_0000_1000), 77).unwrap();
    assert_eq!(to_dwords(command.as_bytes())[..12], [0, 0, 6, 0, 0, 0, 0, 0x1000, 0x80, 77, 4, 0]);

    let mut buffer = *command.as_bytes();
    buffer[864..884].copy_from_slice(&to_bytes(&[0xFFFF_000A, 1, 0x2000, 3, 0x40_0000]));
    let Response { status, firmware_address, tmr_bytes, .. } = Response::new(&buffer);
    assert_eq!(
        (status, firmware_address.get(), tmr_bytes),
        (0xFFFF_000A, 0x3_0000_2000, 0x40_0000)
    );
}

#[test]
fn a_misaligned_address_is_refused() {
    let (good, bad) = (GpuAddr::new(0x1000), GpuAddr::new(0x1002));
    assert!(Command::load_toc(bad, 1).is_err() && Command::load_firmware(1, bad, 1).is_err());
    assert!(Command::setup_tmr(bad, 0, 1).is_err() && Command::setup_tmr(good, 8, 1).is_err());
    assert!(psp::frame(bad, good, 1).is_err());
    let message = psp::frame(good, bad, 1).unwrap_err().to_string();
    assert_eq!(message, "the fence must lie at a multiple of 4 bytes, and not at 0x1002");
}
