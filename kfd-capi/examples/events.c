/* Lends a GPU an array, holds a kernel back until a signal, and is called with its text and its end.
 *
 *     events square.hsaco            on the first GPU
 *     events square.hsaco gfx1100    on a software GPU, with all its checks
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include <kfd_capi.h>

enum { N = 3 };

static void check(kfd_status status) {
    if (status != KFD_OK) {
        fprintf(stderr, "events: %s\n", kfd_last_error());
        exit(1);
    }
}

static void on_text(void *user, uint32_t stream, const char *text, size_t size) {
    (void)size;
    fprintf(stream == KFD_STREAM_STDERR ? stderr : stdout, "%s: %s", (const char *)user, text);
}

/* A callback runs exactly once, so it can own its data. */
static void on_done(void *user, kfd_status status) {
    kfd_signal *finished = user;
    check(status);
    check(kfd_signal_add(*finished, 1, NULL));
    free(finished);
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) {
        fprintf(stderr, "usage: events CODE_OBJECT [SOFTWARE_GPU_TARGET]\n");
        return 2;
    }
    kfd_device gpu;
    kfd_watch output;
    check(argc == 3 ? kfd_device_open_checked(argv[2], KFD_CHECK_ALL, &gpu) : kfd_device_open(0, &gpu));
    check(kfd_device_output(gpu, on_text, "gpu", &output));

    static char bytes[1 << 20];
    FILE *file = fopen(argv[1], "rb");
    if (!file)
        return perror(argv[1]), 1;
    kfd_executable code;
    kfd_kernel square;
    check(kfd_executable_load(gpu, bytes, fread(bytes, 1, sizeof bytes, file), &code));
    check(kfd_executable_kernel(code, "square", &square));
    fclose(file);

    uint32_t *values = calloc(N, sizeof *values);
    kfd_signal go, finished, *for_callback = malloc(sizeof finished);
    if (!values || !for_callback)
        return perror("malloc"), 1;
    for (uint32_t i = 0; i < N; i++)
        values[i] = 11 + i;
    kfd_buffer lent;
    check(kfd_buffer_register(gpu, values, N * sizeof *values, &lent));
    check(kfd_signal_create(gpu, 0, &go));
    check(kfd_signal_create(gpu, 0, &finished));
    *for_callback = finished;

    kfd_queue queue;
    kfd_fence done;
    kfd_watch callback;
    kfd_grid grid = kfd_grid_covering(N, 1);
    kfd_argument argument = KFD_WRITE(lent);
    check(kfd_queue_create(gpu, KFD_ENGINE_COMPUTE, &queue));
    check(kfd_queue_wait_signal(queue, go, KFD_CONDITION_EQUAL, 1, NULL));
    check(kfd_queue_launch(queue, square, &grid, &argument, 1, &done));
    check(kfd_fence_callback(done, on_done, for_callback, &callback));

    kfd_watch watch;
    struct pollfd ready = {.events = POLLIN};
    check(kfd_signal_fd(finished, KFD_CONDITION_AT_LEAST, 1, &ready.fd, &watch));
    check(kfd_signal_set(go, 1));
    if (poll(&ready, 1, -1) < 0)
        return perror("poll"), 1;
    check(kfd_watch_status(watch));

    /* Only now is the array ours to free. */
    check(kfd_release(lent.id));
    printf("squares: %u %u %u\n", (unsigned)values[0], (unsigned)values[1], (unsigned)values[2]);
    free(values);

    uint64_t handles[] = {watch.id, callback.id, done.id, queue.id, finished.id, go.id,
                          square.id, code.id, output.id, gpu.id};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++)
        check(kfd_release(handles[i]));
    return 0;
}
