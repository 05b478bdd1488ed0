// Runs every kernel that is linked in, each GPU thread as a coroutine that yields at barriers.
//
// Usage: PROGRAM WAVE_SIZE < inputs. For each kernel it writes a line "NAME FILE", the output
// words, and for each word the number of the source line that put it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "harness.h"

enum { WORDS = (SLOTS + 1) * THREADS, STACK_BYTES = 256 << 10 };

typedef struct Kernel {
    const char *name, *file;
    void (*body)(PARAMETERS);
    u32 block;
    struct Kernel *next;
} Kernel;

u32 host_wave;
static Kernel *kernels, *kernel;
static Input inputs[THREADS];
static u64 words[WORDS];
static u32 lines[WORDS];
static ucontext_t scheduler, threads[BLOCK];
static _Alignas(16) char stacks[BLOCK][STACK_BYTES];
static u32 first, current, finished;

static void fail(const char *why) {
    fprintf(stderr, "%s: %s\n", kernel ? kernel->name : "host", why);
    exit(1);
}

void host_register(const char *name, const char *file, void body(PARAMETERS), u32 block) {
    Kernel *added = malloc(sizeof *added);
    if (!added) fail("out of memory");
    *added = (Kernel){name, file, body, block, kernels};
    kernels = added;
}

void host_put(u64 *out, u64 value, u32 line) {
    if (out >= words + SLOTS * THREADS) fail("a thread puts more than SLOTS values");
    lines[out - words] = line;
    *out = value;
}

void group_barrier(void) { swapcontext(&threads[current], &scheduler); }

static void run_thread(void) {
    u32 id = first + current;
    kernel->body(inputs + id, inputs + first, words + id, words + SLOTS * THREADS, current);
    finished++;
}

static void run_group(void) {
    for (current = 0; current < kernel->block; current++) {
        ucontext_t *thread = &threads[current];
        getcontext(thread);
        thread->uc_stack = (stack_t){.ss_sp = stacks[current], .ss_size = STACK_BYTES};
        thread->uc_link = &scheduler;
        makecontext(thread, run_thread, 0);
    }
    for (finished = 0; finished == 0;)
        for (current = 0; current < kernel->block; current++)
            swapcontext(&scheduler, &threads[current]);
    if (finished != kernel->block) fail("not all threads reach a barrier");
}

int main(int argc, char **argv) {
    if (argc != 2 || fread(inputs, sizeof inputs, 1, stdin) != 1) fail("usage: WAVE_SIZE < inputs");
    host_wave = atoi(argv[1]);
    for (kernel = kernels; kernel; kernel = kernel->next) {
        memset(words, 0, sizeof words);
        memset(lines, 0, sizeof lines);
        u32 count = kernel->block == 1 ? UNIFORM_GROUPS : THREADS;
        for (first = 0; first < count; first += kernel->block) run_group();
        printf("%s %s\n", kernel->name, kernel->file);
        fwrite(words, sizeof words, 1, stdout);
        fwrite(lines, sizeof lines, 1, stdout);
    }
    return fflush(stdout) != 0;
}
