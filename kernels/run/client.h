// A small client for LLVM libc's host calls, so that `kfd run` can be tested without that library.
// With DOORBELL it has the client layout of the versions after 22. Each wave owns one port.
#include <gpuintrin.h>
#include <stdint.h>

#ifdef DOORBELL
#define MAX_PORTS 16384
#else
#define MAX_PORTS 4096
#endif

enum call {
    EXIT = 1, WRITE_STDERR = 3, WRITE_STREAM, PUTS, READ, FOPEN = 8, FCLOSE, MALLOC, FREE,
    ABORT = 13, PRINTF = 24, SYSTEM = 29, INCREMENT = 0x8000,
};
enum { STDIN = 1 };

__attribute__((visibility("protected"))) struct {
    uint32_t ports;
#ifdef DOORBELL
    void *doorbell;
#endif
    uint32_t *server_flags, *client_flags;
    struct { uint64_t lanes; uint32_t opcode; } *headers;
    uint64_t (*packets)[8];
    uint32_t unused_locks[MAX_PORTS / 32];
} __llvm_rpc_client;

struct port {
    uint32_t *server_flag, *client_flag;
    uint64_t *packet;
};

// Waits until the packets are ours.
static uint64_t *take(struct port port) {
    uint32_t ours = __atomic_load_n(port.client_flag, __ATOMIC_RELAXED);
    while (__atomic_load_n(port.server_flag, __ATOMIC_ACQUIRE) != ours)
        __builtin_amdgcn_s_sleep(2);
    return port.packet;
}

static void give(struct port port) {
    uint32_t ours = __atomic_load_n(port.client_flag, __ATOMIC_RELAXED);
    __atomic_store_n(port.client_flag, !ours, __ATOMIC_RELEASE);
}

__attribute__((noinline)) static struct port begin(enum call call) {
    uint32_t lanes = __gpu_num_lanes(), waves = (__gpu_num_threads_x() + lanes - 1) / lanes;
    uint32_t index = __gpu_block_id_x() * waves + __gpu_thread_id_x() / lanes;
    if (index >= __llvm_rpc_client.ports)
        __builtin_trap();
    struct port port = {__llvm_rpc_client.server_flags + index, __llvm_rpc_client.client_flags + index,
                        __llvm_rpc_client.packets[index * lanes + __gpu_lane_id()]};
    take(port);
    __llvm_rpc_client.headers[index].lanes = __gpu_lane_mask();
    __llvm_rpc_client.headers[index].opcode = 'c' << 24 | call;
    return port;
}

static int in_any_lane(int condition) { return __gpu_ballot(__gpu_lane_mask(), condition) != 0; }

static void send(struct port port, uint64_t first, uint64_t second) {
    uint64_t *packet = take(port);
    packet[0] = first;
    packet[1] = second;
    give(port);
}

static void copy_part(char *to, const char *from, int64_t left, int64_t room) {
    if (left >= 64 && room == 64)
        __builtin_memcpy(to, from, 64);
    else
        for (int index = 0; index < left && index < room; index++)
            to[index] = from[index];
}

__attribute__((noinline)) static void send_bytes(struct port port, const void *bytes, int64_t length) {
    take(port)[0] = length;
    copy_part((char *)(port.packet + 1), bytes, length, 56);
    give(port);
    for (int64_t done = 56; in_any_lane(done < length); done += 64) {
        copy_part((char *)take(port), (const char *)bytes + done, length - done, 64);
        give(port);
    }
}

// Leaves the turn with the server.
static int64_t receive_bytes(struct port port, char *bytes) {
    int64_t length = take(port)[0];
    copy_part(bytes, (char *)(port.packet + 1), length, 56);
    give(port);
    for (int64_t done = 56; in_any_lane(done < length); done += 64) {
        copy_part(bytes + done, (char *)take(port), length - done, 64);
        give(port);
    }
    return length;
}

static int64_t length_of(const char *text) {
    const volatile char *end = text;
    while (*end)
        end++;
    return end - text;
}

__attribute__((noinline)) static uint64_t call_with_word(enum call call, uint64_t word) {
    struct port port = begin(call);
    send(port, word, 0);
    return take(port)[0];
}

__attribute__((noinline)) static uint64_t call_with_text(enum call call, const char *text) {
    struct port port = begin(call);
    send_bytes(port, text, length_of(text));
    return take(port)[0];
}

// For formats whose arguments all have 64 bits.
__attribute__((noinline)) static void print(const char *format, uint64_t first, uint64_t second) {
    struct port port = begin(PRINTF);
    send_bytes(port, format, length_of(format) + 1);
    send_bytes(port, (uint64_t[]){first, second}, take(port)[0]);
    for (const char *text; in_any_lane((text = (const char *)take(port)[1]) != 0);)
        send_bytes(port, text, text ? length_of(text) + 1 : 0);
}

__attribute__((noinline)) static uint64_t open_file(const char *path, char mode) {
    struct port port = begin(FOPEN);
    send_bytes(port, path, length_of(path) + 1);
    send(port, mode, 0);
    return take(port)[0];
}

__attribute__((noinline)) static int64_t read_file(uint64_t stream, char *bytes, int64_t size) {
    struct port port = begin(READ);
    send(port, size, stream);
    receive_bytes(port, bytes);
    return take(port)[0];
}

__attribute__((noinline)) static int64_t write_file(uint64_t file, const char *bytes, int64_t length) {
    struct port port = begin(WRITE_STREAM);
    send(port, file, 0);
    send_bytes(port, bytes, length);
    return take(port)[0];
}

static void end_program(enum call how, int status) {
    struct port port = begin(how);
    send(port, 0, 0);
    send(port, status, 0);
    __builtin_amdgcn_endpgm();
}
