// Kernels for the software GPU's own tests. All take the same arguments and blocks of 64, and
// none needs hidden arguments.

#define KERNEL(name)                                                                               \
  __attribute__((amdgpu_kernel, visibility("protected"))) void name(                               \
      global_word *out, global_word *in, unsigned value)

#ifndef STEP
#define STEP 1
#endif

typedef __attribute__((address_space(1))) unsigned global_word;
typedef __attribute__((address_space(5))) unsigned private_word;

static unsigned lane(void) { return __builtin_amdgcn_workitem_id_x(); }
static unsigned group(void) { return __builtin_amdgcn_workgroup_id_x(); }
static unsigned item(void) { return group() * 64 + lane(); }

KERNEL(scale) { out[item()] = in[item()] * value + STEP; }

// Reverses each block through 4 KiB of LDS.
KERNEL(reverse) {
  static __attribute__((address_space(3), loader_uninitialized)) unsigned shared[1024];
  shared[lane() * 16] = in[item()];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  out[item()] = shared[(63 - lane()) * 16];
}

// Looks `value` up in a table of multiples that lives in scratch.
KERNEL(multiply) {
  unsigned storage[32];
  volatile private_word *table = (private_word *)storage;
  for (unsigned i = 0; i < 32; i++)
    table[i] = in[item()] * i;
  out[item()] = table[value % 32];
}

// Ends only if `value` workgroups are resident together.
KERNEL(meet) {
  if (lane() == 0) {
    out[group()] = __atomic_fetch_add(in, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(in, __ATOMIC_RELAXED) < value)
      __builtin_amdgcn_s_sleep(1);
  }
}

// Says that it runs, waits for the host's flag, and then writes.
KERNEL(linger) {
  __atomic_store_n(&in[1], 1, __ATOMIC_RELAXED);
  while (__atomic_load_n(in, __ATOMIC_ACQUIRE) == 0)
    __builtin_amdgcn_s_sleep(1);
  out[lane()] = value;
}

// Draws tickets between stretches of work that differ by workgroup.
KERNEL(draw) {
  unsigned state = item();
  for (unsigned i = 0; i < value * (1 + group() % 5); i++)
    state = state * state + i;
  out[item()] = __atomic_fetch_add(in, 1, __ATOMIC_RELAXED) + (state == 0x12345);
}

KERNEL(crash) { __builtin_trap(); }

#if defined(__gfx9_4_generic__) || defined(__gfx942__) || defined(__gfx950__)
// Bits 3:0 of HW_REG_XCC_ID.
KERNEL(locate) { out[group()] = __builtin_amdgcn_s_getreg(20 | 3 << 11); }
#endif

#ifndef __GFX12__
// Global wave sync, for `value` waves in all.
KERNEL(arm) { __builtin_amdgcn_ds_gws_init(value - 1, 0); }

KERNEL(gather) {
  if (lane() == 0)
    __atomic_fetch_add(in, 1, __ATOMIC_RELAXED);
  __builtin_amdgcn_ds_gws_barrier(value - 1, 0);
  out[group()] = __atomic_load_n(in, __ATOMIC_RELAXED);
}
#endif
