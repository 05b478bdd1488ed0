// The second-level trap handler. The driver's own handler saves waves for preemption, and jumps
// here for everything else, with:
//
//   ttmp[0:1]    the wave's pc in 48 bits, and above it the trap id
//   ttmp12       the wave's STATUS (STATE_PRIV on GFX12), since SCC is already lost
//   ttmp[14:15]  our data address: 1024 records of 16 bytes, one for each doorbell id
//
// A wave that resumes loses ttmp2 to ttmp5 and nothing else. A wave that faults never runs
// again, so all its registers are ours. It fills its queue's record (pc, trap id, zero), tells
// the driver, and halts. kfd/src/trap_code.rs reads the record.

#include "flavours.h"

#define TRAP_ID_ABORT 2
#define TRAP_ID_DEBUG 3

// The interrupt's payload: the doorbell id, and above it KFD_EC_MASK(EC_QUEUE_WAVE_*).
#define DOORBELL_ID_MASK 0x3ff
#define CAUSE_ABORT (1 << 10)
#define CAUSE_TRAP (1 << 11)
#define CAUSE_MATH (1 << 12)
#define CAUSE_ILLEGAL_INSTRUCTION (1 << 13)
#define CAUSE_MEMORY (1 << 14)
#define CAUSE_APERTURE (1 << 15)

#define RECORD_SIZE_LOG2 4

#define trap_id ttmp2
#define causes ttmp3
#define flags ttmp4
#define temp ttmp5

.macro add_cause_if_scc cause
    s_cselect_b32 temp, \cause, 0
    s_or_b32 causes, causes, temp
.endm

// These flags stay set, and can make the driver's handler come here again instead of saving.
.macro acknowledge flag
    s_bitcmp1_b32 flags, \flag
    s_cbranch_scc0 .Lclear\@
    s_setreg_imm32_b32 hwreg(EXCEPTION_FLAGS, \flag, 1), 0
    s_nop 2
.Lclear\@:
.endm

.macro return_with_saved_status
#if GFX < 120
    s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
#else
    // From SCC to POISON_ERR only: the barrier bits below may have changed since they were saved.
    s_lshr_b32 ttmp12, ttmp12, SAVED_SCC
    s_setreg_b32 hwreg(HW_REG_STATE_PRIV, SAVED_SCC, 7), ttmp12
#endif
    s_rfe_b64 ttmp[0:1]
.endm

    .text
    s_getreg_b32 flags, hwreg(EXCEPTION_FLAGS)
#ifdef FLAG_HOST_TRAP
    acknowledge FLAG_HOST_TRAP
    acknowledge FLAG_PERF_SNAPSHOT
#endif

    // Only a host trap brings a halted wave here, and its fault is already on record.
    s_bitcmp1_b32 ttmp12, SAVED_HALT
    s_cbranch_scc1 .Lresume

    s_bfe_u32 trap_id, ttmp1, PC_HI_TRAP_ID
#ifdef PC_HI_HOST_TRAP
    // A host trap has an id too, but no s_trap to report or step over.
    s_bitcmp1_b32 ttmp1, PC_HI_HOST_TRAP
    s_cselect_b32 trap_id, 0, trap_id
#endif

    // The cause that the trap id stands for: none for 0 and for a debug trap.
    s_cmp_eq_u32 trap_id, 0
    s_cselect_b32 causes, 0, CAUSE_TRAP
    s_cmp_eq_u32 trap_id, TRAP_ID_DEBUG
    s_cselect_b32 causes, 0, causes
    s_cmp_eq_u32 trap_id, TRAP_ID_ABORT
    s_cselect_b32 causes, CAUSE_ABORT, causes

    // A failed translation raises MEM_VIOL as well; alone, that means an address out of bounds.
    s_bitcmp1_b32 flags, FLAG_MEM_VIOL
    s_cselect_b32 temp, CAUSE_APERTURE, 0
    s_bitcmp1_b32 flags, FLAG_XNACK_ERROR
    s_cselect_b32 temp, CAUSE_MEMORY, temp
    s_or_b32 causes, causes, temp

    s_bitcmp1_b32 flags, FLAG_ILLEGAL_INST
    add_cause_if_scc CAUSE_ILLEGAL_INSTRUCTION

    // Ordinary arithmetic raises these all the time; they count only where the wave asked.
    s_getreg_b32 flags, MATH_RAISED
    s_getreg_b32 temp, MATH_ENABLED
    s_and_b32 temp, temp, flags
    add_cause_if_scc CAUSE_MATH

    s_cmp_lg_u32 causes, 0
    s_cbranch_scc1 .Lfault

    // The pc of a debug trap is that of its s_trap. Bit 47 is clear in user addresses, so no
    // carry reaches the bits above the pc.
    s_cmp_eq_u32 trap_id, TRAP_ID_DEBUG
    s_cselect_b32 temp, 4, 0
    s_add_u32 ttmp0, ttmp0, temp
    s_addc_u32 ttmp1, ttmp1, 0

.Lresume:
    // Give back what the driver's handler put aside.
#if GFX < 100
    // IB_STS bits 20:15, the state of a replayed scalar load.
    s_lshr_b32 temp, SAVED_REPLAY, 26
    s_lshl_b32 temp, temp, 15
    s_setreg_b32 hwreg(HW_REG_IB_STS), temp
#elif GFX == 101
    // IB_STS bits 21:15 and 25, likewise.
    s_bfe_u32 temp, ttmp11, FIELD(24, 7)
    s_lshl_b32 temp, temp, 15
    s_bitcmp1_b32 ttmp11, 31
    s_cselect_b32 flags, 1 << 25, 0
    s_or_b32 temp, temp, flags
    s_setreg_b32 hwreg(HW_REG_IB_STS), temp
#elif GFX == 120
    s_bfe_u32 temp, ttmp1, PC_HI_SCHED_MODE
#endif
    s_and_b32 ttmp1, ttmp1, 0xffff

    // EXECZ and VCCZ follow only from a write to their register.
    s_and_b64 exec, exec, exec
    s_and_b64 vcc, vcc, vcc
#if GFX == 120
    // Zero needs no write: either it is set already, or an older driver left the mode alone.
    s_cmp_eq_u32 temp, 0
    s_cbranch_scc1 .Lmode_restored
    s_setreg_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), temp
.Lmode_restored:
#endif
    return_with_saved_status

.Lfault:
    // The record, in ttmp[4:7]. One store writes it, so waves that fault together do not mix.
    s_mov_b32 ttmp4, ttmp0
    s_and_b32 ttmp5, ttmp1, 0xffff
    s_mov_b32 ttmp6, trap_id
    s_mov_b32 ttmp7, 0

#if GFX < 110
    // The answer overwrites EXEC, and has bit 31 clear.
    s_mov_b32 exec_lo, 0x80000000
    s_sendmsg sendmsg(MSG_GET_DOORBELL)
.Lawait_doorbell:
    s_nop 7
    s_bitcmp1_b32 exec_lo, 31
    s_cbranch_scc1 .Lawait_doorbell
    s_and_b32 ttmp2, exec_lo, DOORBELL_ID_MASK
#else
    s_sendmsg_rtn_b32 ttmp2, sendmsg(MSG_RTN_GET_DOORBELL)
    WAIT_SCALAR
    s_and_b32 ttmp2, ttmp2, DOORBELL_ID_MASK
#endif
    s_or_b32 m0, causes, ttmp2
    s_lshl_b32 ttmp2, ttmp2, RECORD_SIZE_LOG2
    s_add_u32 ttmp14, ttmp14, ttmp2
    s_addc_u32 ttmp15, ttmp15, 0

#if GFX < 103
    // Vector stores fail here after a failed translation; scalar ones do not.
    s_store_dwordx4 ttmp[4:7], ttmp[14:15], 0 glc
    WAIT_SCALAR
    s_dcache_wb
    WAIT_SCALAR
#else
#if GFX == 103
    // No VALU instruction runs while an arithmetic exception is pending.
    v_clrexcp
#else
    // A store can fault after its wave gave up its VGPRs. That wave leaves no record.
    s_getreg_b32 ttmp2, hwreg(HW_REG_STATUS)
    s_bitcmp1_b32 ttmp2, STATUS_NO_VGPRS
    s_cbranch_scc1 .Lrecorded
#endif
    // Every wave has v0 to v3, and the driver's handler has waited for loads into them.
    s_mov_b64 exec, 1
#if GFX == 120
    // Hardware does not track a scalar write to a register that the VALU has read (ttmp7).
    s_wait_alu 0
#endif
    v_mov_b32 v0, ttmp4
    v_mov_b32 v1, ttmp5
    v_mov_b32 v2, ttmp6
    v_mov_b32 v3, 0
#if GFX < 120
    global_store_dwordx4 v3, v[0:3], ttmp[14:15] glc slc
    s_waitcnt_vscnt null, 0
#else
    // An older driver leaves the wave's own scheduling mode on, which may track nothing.
    s_wait_alu 0
    global_store_b128 v3, v[0:3], ttmp[14:15] scope:SCOPE_SYS
    s_wait_storecnt 0
#endif
.Lrecorded:
#endif

    s_sendmsg sendmsg(MSG_INTERRUPT)
    WAIT_SCALAR

    // Some GPUs cannot save a wave that is halted on s_endpgm, so it halts on .Lpark instead.
    // Only its status needs restoring, since it never runs again.
    s_getpc_b64 ttmp[0:1]
.Lhere:
    s_add_u32 ttmp0, ttmp0, .Lpark - .Lhere
    s_addc_u32 ttmp1, ttmp1, 0
    s_bitset1_b32 ttmp12, SAVED_HALT
    return_with_saved_status

.Lpark:
    s_sleep 127
    s_branch .Lpark
