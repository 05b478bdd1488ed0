//! What a trap handler finds on entry. The layouts are those of the driver's `cwsr_trap_handler_*.asm`.

use kfd_sim_isa::{Cause, Exception, Progress, TrapHandler};

use crate::assembled::{assemble, prepare};
use crate::gpu::DOORBELL;

const TARGETS: [&str; 5] = ["gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// Stores TTMP0, TTMP1 and the causes at its data, sends the doorbell id, and returns halted.
fn handler(target: &str) -> String {
    let (causes, status, halt) = match target {
        "gfx1201" => ("HW_REG_EXCP_FLAG_PRIV", "HW_REG_STATE_PRIV", 14),
        _ => ("HW_REG_TRAPSTS", "HW_REG_STATUS", 13),
    };
    let doorbell = match target {
        "gfx1100" | "gfx1201" => {
            "s_sendmsg_rtn_b32 ttmp3, sendmsg(MSG_RTN_GET_DOORBELL); s_mov_b32 m0, ttmp3"
        }
        _ => "s_sendmsg sendmsg(MSG_GET_DOORBELL); s_mov_b32 m0, exec_lo",
    };
    format!(
        "s_getreg_b32 ttmp2, hwreg({causes}); v_mov_b32 v0, ttmp0; v_mov_b32 v1, ttmp1; v_mov_b32 v2, ttmp2; v_mov_b32 v3, 0
         global_store_dwordx3 v3, v[0:2], ttmp[14:15]; {doorbell}; s_sendmsg sendmsg(MSG_INTERRUPT)
         s_bitset1_b32 ttmp12, {halt}; s_setreg_b32 hwreg({status}), ttmp12; s_rfe_b64 ttmp[0:1]"
    )
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn the_handler_is_told_the_place_and_the_cause() {
    for target in TARGETS {
        let gfx12 = target == "gfx1201";
        let enable = if gfx12 { "HW_REG_TRAP_CTRL, 2, 1" } else { "HW_REG_MODE, 14, 1" };
        let divide = format!("s_setreg_imm32_b32 hwreg({enable}), 1; v_rcp_f32 v1, 0");
        let wild = "v_mov_b32 v2, 0; v_mov_b32 v3, 0x50000; flat_load_dword v1, v[2:3]";
        for (lines, exception, offset, id, causes) in [
            ("s_nop 0; s_trap 3", Exception::Trap(3), 4, if gfx12 { 3 << 28 } else { 3 << 16 }, 0),
            (
                ".long 0xffffffff",
                Exception::IllegalInstruction,
                0,
                0,
                if gfx12 { 1 << 6 } else { 1 << 11 },
            ),
            (
                wild,
                Exception::MemoryViolation(5 << 48),
                if gfx12 { 24 } else { 20 },
                0,
                if gfx12 { 1 << 4 } else { 1 << 8 },
            ),
            (&divide, Exception::Arithmetic(4), 12, 0, if gfx12 { 0 } else { 4 }),
        ] {
            let (mut gpu, mut registers, data) = prepare(target, lines);
            registers.trap_handler =
                Some(TrapHandler { code: gpu.upload(&assemble(target, &handler(target))), data });
            let Progress::Halted(halt) = gpu.run(&registers, 1) else {
                panic!("{lines} does not halt on {target}")
            };
            let pc = registers.program + offset;
            assert_eq!(
                gpu.download::<u32>(data, 3),
                [pc as u32, (pc >> 32) as u32 | id, causes],
                "{lines} on {target}"
            );
            assert_eq!(
                (halt.exception, gpu.interrupts),
                (Some(exception), vec![(DOORBELL, true)]),
                "{lines} on {target}"
            );
        }
    }
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn without_a_handler_a_trap_is_skipped_and_the_unmodelled_is_named() {
    let (mut gpu, registers, _) = prepare("gfx900", "s_trap 2; s_setvskip s0, s1");
    let Progress::Stopped(stop) = gpu.run(&registers, 1) else { panic!("it went on") };
    assert!(
        matches!(&stop.cause, Cause::NotModelled(what) if what.contains("s_setvskip")),
        "{stop}"
    );
}
