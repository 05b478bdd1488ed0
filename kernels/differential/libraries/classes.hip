// What HIP adds to C: virtual calls, lambdas, references into LDS, and sizes from hidden arguments.
#ifdef __HIP__
#define ENTRY extern "C" __attribute__((global))
#define GLOBAL
#define restrict __restrict
#pragma clang force_cuda_host_device begin
#endif
#include "harness.h"

#ifdef __HIP__
extern "C" u64 __ockl_get_local_size(u32), __ockl_get_num_groups(u32);

struct Shape {
    u32 side;
    virtual u64 area() const { return 0; }
};
struct Square : Shape {
    u64 area() const override { return (u64)side * side; }
};
struct Triangle : Shape {
    u64 area() const override { return (u64)side * side / 2; }
};

template <typename T, typename Step> T repeated(T value, u32 times, Step step) {
    while (times--) value = step(value);
    return value;
}

__attribute__((shared)) u64 cells[BLOCK];
__attribute__((constant)) u32 offsets[4] = {3, 1, 4, 15};
#pragma clang force_cuda_host_device end
#define DEVICE __attribute__((device))
#else
static u64 cells[BLOCK];
static u32 offsets[4] = {3, 1, 4, 15};
#define DEVICE
#endif

DEVICE INLINE void objects_body(PARAMETERS) {
    u64 area = (u64)in->j * in->j / (in->i & 1 ? 1 : 2), power = 1;
#ifdef __HIP__
    Square square;
    Triangle triangle;
    square.side = triangle.side = in->j;
    Shape *volatile shape = in->i & 1 ? (Shape *)&square : &triangle;
    area = shape->area();
    power = repeated(power, in->k & 7, [&](u64 value) { return value * in->a; });
#else
    for (u32 left = in->k & 7; left; left--) power *= in->a;
#endif
    cells[thread] = area;
    group_barrier();
    PUT(cells[(thread + offsets[in->k & 3]) % BLOCK]), PUT(power);
    PUT(GPU_OR(__ockl_get_local_size(0), BLOCK));
    PUT(GPU_OR(__ockl_get_num_groups(0), THREADS / BLOCK));
}

KERNEL(objects, objects_body, BLOCK, __builtin_amdgcn_workitem_id_x())
