/* Computes y = ax + y on a GPU, and waits for it in poll().
 *
 *     saxpy saxpy.hsaco            on the first GPU
 *     saxpy saxpy.hsaco gfx1100    on a software GPU
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include <kfd_capi.h>

enum { N = 1000 };

static void check(kfd_status status) {
    if (status != KFD_OK) {
        fprintf(stderr, "saxpy: %s\n", kfd_last_error());
        exit(1);
    }
}

static void die(const char *what) {
    perror(what);
    exit(1);
}

static kfd_kernel load_kernel(kfd_device gpu, const char *path) {
    FILE *file = fopen(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    char *bytes = size < 0 ? NULL : malloc((size_t)size + 1);
    if (!bytes || fseek(file, 0, SEEK_SET) != 0 || fread(bytes, 1, (size_t)size, file) != (size_t)size)
        die(path);
    fclose(file);

    kfd_executable code;
    kfd_kernel kernel;
    check(kfd_executable_load(gpu, bytes, (size_t)size, &code));
    free(bytes);
    check(kfd_executable_kernel(code, "saxpy", &kernel));
    check(kfd_release(code.id));
    return kernel;
}

static kfd_buffer upload(kfd_device gpu, const void *data, size_t size) {
    kfd_buffer buffer;
    check(kfd_buffer_create(gpu, KFD_MEMORY_VRAM, size, &buffer));
    check(kfd_buffer_write(buffer, 0, data, size));
    return buffer;
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) {
        fprintf(stderr, "usage: saxpy CODE_OBJECT [SOFTWARE_GPU_TARGET]\n");
        return 2;
    }
    kfd_device gpu;
    check(argc == 3 ? kfd_device_open_software(argv[2], &gpu) : kfd_device_open(0, &gpu));
    kfd_kernel saxpy = load_kernel(gpu, argv[1]);

    float a = 2, xs[N], ys[N], results[N];
    uint32_t n = N;
    for (int i = 0; i < N; i++) {
        xs[i] = (float)i;
        ys[i] = (float)(N - 3 * i);
    }
    kfd_buffer x = upload(gpu, xs, sizeof xs), y = upload(gpu, ys, sizeof ys);

    kfd_queue queue;
    kfd_fence done;
    kfd_grid grid = kfd_grid_covering(n, 256);
    kfd_argument arguments[] = {KFD_WRITE(y), KFD_READ(x), KFD_VALUE(a), KFD_VALUE(n)};
    check(kfd_queue_create(gpu, KFD_ENGINE_COMPUTE, &queue));
    check(kfd_queue_launch(queue, saxpy, &grid, arguments, 4, &done));

    struct pollfd ready = {.events = POLLIN};
    check(kfd_fence_fd(done, &ready.fd));
    while (poll(&ready, 1, -1) < 0)
        if (errno != EINTR)
            die("poll");
    check(kfd_fence_wait(done, 0));

    int wrong = 0;
    check(kfd_buffer_read(y, 0, results, sizeof results));
    for (int i = 0; i < N; i++)
        wrong += results[i] != a * xs[i] + ys[i];
    printf("%d of %d elements are right\n", N - wrong, N);

    uint64_t handles[] = {done.id, queue.id, x.id, y.id, saxpy.id, gpu.id};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++)
        check(kfd_release(handles[i]));
    return wrong != 0;
}
