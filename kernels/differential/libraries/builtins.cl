// OpenCL's built-in functions, as AMD's library implements them, against models in C.
#ifdef __OPENCL_C_VERSION__
#define ENTRY __kernel
#define GLOBAL __global
#endif
#include "harness.h"

#define PUT_BOTH(builtin, model) PUT((u32)GPU_OR(builtin, model))

GROUP_CASE(work_items) {
    PUT_BOTH(get_local_id(0), thread), PUT_BOTH(get_global_id(0) % BLOCK, thread);
    PUT_BOTH(get_local_size(0), BLOCK), PUT_BOTH(get_global_size(0), THREADS);
    PUT_BOTH(get_num_groups(0), THREADS / BLOCK), PUT_BOTH(get_global_size(1), 1);
    PUT_BOTH(get_work_dim(), 1), PUT_BOTH(get_global_offset(0), 0);
    PUT_BOTH(get_sub_group_id(), thread / WAVE), PUT_BOTH(get_sub_group_local_id(), thread % WAVE);
}

GROUP_CASE(integer_functions) {
    u32 i = in->i, j = in->j, k = in->k;
    i32 s = i, t = j;
    PUT_BOTH(abs_diff(s, t), MAX((i64)s - t, (i64)t - s));
    PUT_BOTH(hadd(s, t), ((i64)s + t) >> 1), PUT_BOTH(rhadd(i, j), ((u64)i + j + 1) / 2);
    PUT_BOTH(mad_hi(i, j, k), ((u64)i * j >> 32) + k);
    PUT_BOTH(mad_sat(i, j, k), MIN((u64)i * j + k, ~0u));
    PUT_BOTH(mul24(s >> 16, t >> 18), (s >> 16) * (t >> 18));
    PUT_BOTH(add_sat((char)s, (char)t), CLAMP((i8)s + (i8)t, -128, 127));
    PUT_BOTH(convert_short_sat(s), CLAMP(s, -32768, 32767));
    PUT(GPU_OR(mul_hi(in->a, in->b), (u128)in->a * in->b >> 64));
}

// The host's stand-in for a conversion that rounds down.
#define ROUNDED_DOWN(exact)                                                                        \
    ((f32)(exact) > (exact) ? __builtin_nextafterf(exact, -__builtin_inff()) : (f32)(exact))

GROUP_CASE(directed_conversions) {
    f32 x = in->x == in->x ? in->x : 0;
    PUT_BOTH(convert_uchar_sat_rte(x), CLAMP(__builtin_rintf(x), 0, 255));
    PUT_BOTH(convert_int_sat_rtp(x), (i32)CLAMP(__builtin_ceil(x), -0x1p31, 0x1p31 - 1));
    PUT32(GPU_OR(convert_float_rtn(in->i), ROUNDED_DOWN((f64)in->i)));
    PUT32(GPU_OR(convert_float_rtn((i64)in->a), ROUNDED_DOWN((long double)(i64)in->a)));
    PUT32(GPU_OR(convert_float_rtn(in->p), ROUNDED_DOWN(in->p)));
}

#ifndef __OPENCL_C_VERSION__
// Folds the values of the threads from `first` up to but not including `end`.
static u32 folded(u32 thread, u32 value, u32 first, u32 end, _Bool by_maximum) {
    static u32 values[BLOCK];
    group_barrier();
    values[thread] = value;
    group_barrier();
    u32 result = 0;
    for (u32 at = first; at < end; at++)
        result = by_maximum ? MAX(result, values[at]) : result + values[at];
    return result;
}
#endif

GROUP_CASE(collectives) {
    u32 i = in->i, j = in->j >> 1 & in->k, wave = thread - thread % WAVE;
    PUT_BOTH(sub_group_reduce_add(i), folded(thread, i, wave, wave + WAVE, 0));
    PUT_BOTH(sub_group_scan_inclusive_max(j), folded(thread, j, wave, thread + 1, 1));
    PUT_BOTH(sub_group_scan_exclusive_add(i), folded(thread, i, wave, thread, 0));
    PUT_BOTH(sub_group_broadcast(i, 5), folded(thread, i, wave + 5, wave + 6, 0));
    PUT_BOTH(work_group_reduce_max(j), folded(thread, j, 0, BLOCK, 1));
    PUT_BOTH(work_group_scan_inclusive_add(i), folded(thread, i, 0, thread + 1, 0));
}
