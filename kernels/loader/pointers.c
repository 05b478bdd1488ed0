// Data that needs relocating, bss, a constructor, recursion, and kernels with and without arguments.
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define EXPORTED __attribute__((visibility("default")))

EXPORTED int exported[4] = {11, 22, 33, 44};
EXPORTED int *to_exported = &exported[2];
int hidden[3] = {55, 66, 77};
EXPORTED int *to_hidden = &hidden[1];
EXPORTED int zeroed[3000];
extern EXPORTED int absent __attribute__((weak));
EXPORTED int *to_absent = &absent;

__attribute__((constructor)) static void set_up(void) { zeroed[0] = __builtin_amdgcn_s_getpc(); }
__attribute__((destructor)) static void tear_down(void) { zeroed[0] = 0; }

__attribute__((noinline)) int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL void recurse(int *out, char n, double scale) { *out = fibonacci(n) * scale + *to_hidden; }

KERNEL void no_arguments(void) { zeroed[1] = 1; }
