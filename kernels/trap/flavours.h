// What differs between generations. Bit positions are those of the SQ_WAVE_* registers in
// Linux's gc_*_sh_mask.h; the use of ttmp registers is that of its cwsr_trap_handler_gfx*.asm.

#if defined(__gfx9_generic__)
#define GFX 90
#define SAVED_REPLAY ttmp11
#elif defined(__gfx9_4_generic__)
#define GFX 94
#define SAVED_REPLAY ttmp13
#define FLAG_HOST_TRAP 22
#define FLAG_PERF_SNAPSHOT 26
#elif defined(__gfx10_1_generic__)
#define GFX 101
#elif defined(__gfx10_3_generic__)
#define GFX 103
#elif defined(__gfx11_generic__)
#define GFX 110
#define FLAG_HOST_TRAP 16
#define FLAG_PERF_SNAPSHOT 19
#elif defined(__gfx12_generic__)
#define GFX 120
#define FLAG_HOST_TRAP 7
#define FLAG_PERF_SNAPSHOT 10
#else
#error "no trap handler for this target"
#endif

// The second operand of s_bfe_u32.
#define FIELD(low, width) ((low) | ((width) << 16))

#if GFX < 120
#define EXCEPTION_FLAGS HW_REG_TRAPSTS
#define FLAG_MEM_VIOL 8
#define FLAG_ILLEGAL_INST 11
#define FLAG_XNACK_ERROR 28
#define MATH_RAISED hwreg(HW_REG_TRAPSTS, 0, 7)
#define MATH_ENABLED hwreg(HW_REG_MODE, 12, 7)
#define PC_HI_TRAP_ID FIELD(16, 8)
#define PC_HI_HOST_TRAP 24
#define SAVED_HALT 13
#define WAIT_SCALAR s_waitcnt lgkmcnt(0)
#else
#define EXCEPTION_FLAGS HW_REG_EXCP_FLAG_PRIV
#define FLAG_MEM_VIOL 4
#define FLAG_ILLEGAL_INST 6
#define FLAG_XNACK_ERROR 12
#define MATH_RAISED hwreg(HW_REG_EXCP_FLAG_USER, 0, 7)
#define MATH_ENABLED hwreg(HW_REG_TRAP_CTRL, 0, 7)
#define PC_HI_TRAP_ID FIELD(28, 4)
#define PC_HI_SCHED_MODE FIELD(26, 2)
#define SAVED_SCC 9
#define SAVED_HALT 14
#define WAIT_SCALAR s_wait_kmcnt 0
#endif

#define STATUS_NO_VGPRS 24
