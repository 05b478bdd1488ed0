// A test card, whose pixels the tests compute for themselves. Its variants are wrong or different.
#include "toy.h"

#ifdef LOOSE
// The same uniforms as separate parameters, and the colours inverted.
__gpu_kernel void fragment(unsigned *framebuffer, unsigned width, unsigned height, unsigned pitch,
                           float time, unsigned frame) {
    struct Uniforms u = {framebuffer, width, height, pitch, time, frame};
    unsigned invert = ~0u;
#elif defined(MISFIT)
__gpu_kernel void fragment(unsigned *framebuffer) {
    struct Uniforms u = {framebuffer};
    unsigned invert = 0;
#else
__gpu_kernel void fragment(struct Uniforms u) {
    unsigned invert = 0;
#endif
#ifdef TRAP
    __builtin_trap();
#endif
    unsigned x = pixel_x(), y = pixel_y(), blue = u.frame * 16 + (unsigned)u.time;
    if (x < u.width && y < u.height)
        u.framebuffer[y * u.pitch + x] = (x % 256 << 16 | y % 256 << 8 | blue % 256) ^ invert;
}
