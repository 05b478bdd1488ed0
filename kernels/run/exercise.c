// One program for the tests and the benchmark of `kfd run`. Its first argument picks what it does.
#include "client.h"

static int times_constructed;

__attribute__((constructor)) static void construct(void) { ((volatile int *)&times_constructed)[0]++; }

__attribute__((destructor)) static void destruct(void) { call_with_text(WRITE_STDERR, "the end\n"); }

__attribute__((noinline)) static int starts_with(const char *text, const char *start) {
    while (*start && *start == *text)
        start++, text++;
    return !*start;
}

__attribute__((noinline)) static uint64_t number(const char *digits) {
    uint64_t value = 0;
    while (*digits)
        value = value * 10 + *digits++ - '0';
    return value;
}

static char pieces[64][4096];

static int echo(char **argv, char **envp) {
    print("constructed %ld time\n", times_constructed, 0);
    for (argv += 2; *argv; argv++)
        print("argument '%s'\n", (uint64_t)*argv, 0);
    for (; *envp; envp++)
        if (starts_with(*envp, "GREETING="))
            call_with_text(PUTS, *envp);
    int64_t length = read_file(STDIN, pieces[0], sizeof *pieces - 1);
    print("%ld bytes: %s\n", length, (uint64_t)pieces[0]);
    return 7;
}

// The lanes of a wave are served in order, so they can share one copy.
static int copy(const char *from_path, const char *to_path) {
    uint32_t lane = __gpu_lane_id();
    uint64_t from = __gpu_read_first_lane_u64(__gpu_lane_mask(), lane ? 0 : open_file(from_path, 'r'));
    uint64_t to = __gpu_read_first_lane_u64(__gpu_lane_mask(), lane ? 0 : open_file(to_path, 'w'));
    if (!from || !to)
        return 1;
    for (int64_t length; in_any_lane((length = read_file(from, pieces[lane], sizeof *pieces)) != 0);)
        if (in_any_lane(write_file(to, pieces[lane], length) != length))
            return 2;
    return lane ? 0 : call_with_word(FCLOSE, to);
}

static int use_heap(uint64_t bytes) {
    volatile char *block = (char *)call_with_word(MALLOC, bytes);
    if (!block)
        return 1;
    block[0] = 20, block[bytes - 1] = 22;
    print("%ld past a 2 MiB boundary, %ld\n", (uint64_t)block % (2 << 20), block[0] + block[bytes - 1]);
    send(begin(FREE), (uint64_t)block, 0);
    return 0;
}

static int count_up(uint64_t calls) {
    uint64_t count = 0;
    for (uint64_t call = 0; call < calls; call++)
        count = call_with_word(INCREMENT, count);
    return count != calls;
}

__attribute__((noinline)) static void store_to(volatile int *address) { *address = 1; }

// Takes `levels` times 256 bytes of stack.
__attribute__((noinline)) static int descend(int levels) {
    volatile char frame[256];
    frame[levels % 256] = 1;
    return levels ? descend(levels - 1) + frame[levels % 256] : 0;
}

static int run(char **argv, char **envp) {
    const char *what = argv[1] ? argv[1] : "hello";
    if (starts_with(what, "echo"))
        return echo(argv, envp);
    if (starts_with(what, "copy"))
        return copy(argv[2], argv[3]);
    if (starts_with(what, "heap"))
        return use_heap(number(argv[2]));
    if (starts_with(what, "calls"))
        return count_up(number(argv[2]));
    if (starts_with(what, "recurse"))
        return descend(number(argv[2])) != number(argv[2]);
    if (starts_with(what, "system"))
        return call_with_text(SYSTEM, argv[2]) >> 8;
    if (starts_with(what, "threads")) {
        print("block %ld, thread %ld\n", __gpu_block_id_x(), __gpu_thread_id_x());
        return 1 << __gpu_block_id_x();
    }
    do
        call_with_text(PUTS, what);
    while (starts_with(what, "yes"));
    if (starts_with(what, "exit") || starts_with(what, "abort"))
        end_program(*what == 'e' ? EXIT : ABORT, 42);
    if (starts_with(what, "fault"))
        store_to((int *)number(argv[2]));
    if (starts_with(what, "trap"))
        __builtin_trap();
    while (starts_with(what, "spin"))
        __builtin_amdgcn_s_sleep(100);
    return 0;
}

// LLVM 22's start code runs the constructors itself. Later ones leave that to the loader.
#ifdef DOORBELL
__gpu_kernel void _begin(int argc, char **argv, char **envp) {}
__gpu_kernel void _end(void) {}
#else
__gpu_kernel void _begin(int argc, char **argv, char **envp) { construct(); }
__gpu_kernel void _end(void) { destruct(); }
#endif

__gpu_kernel void _start(int argc, char **argv, char **envp, int *status) {
    __scoped_atomic_fetch_or(status, run(argv, envp), __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}
