/* Files, stdin, a separate stderr and a clock for GCC's amdgcn programs under `kfd run`.
   Link it ahead of libc, whose stubs it replaces. It needs no header.
   SPDX-License-Identifier: MIT OR Apache-2.0 */

/* Debian's amdgcn compilers have no C front end, and take their input from OpenMP offloading. */
#ifdef _OPENMP
#pragma omp declare target
#endif

enum call {
    OPEN = 1, CLOSE, READ, WRITE, LSEEK, STAT, FSTAT, ISATTY, UNLINK, RENAME, MKDIR, RMDIR, REMOVE,
    TIME_OF_DAY, RUNNING_TIME,
};

enum { DATA_BYTES = 65536, PATH_BYTES = 4096 };

/* One call at a time: the program counts `requests` up, and waits for `replies` to equal it. */
struct mailbox {
    unsigned requests, replies, call;
    unsigned length; /* of the data that goes to the host */
    long arguments[3];
    long result; /* or an errno, negated */
    long data[DATA_BYTES / 8];
};

/* The launcher fills this in. Under any other, every call fails with ENOSYS. */
struct mailbox *__kfd_mailbox_v1;

/* newlib's numbers and layouts. */
enum { ENOSYS = 88, ENAMETOOLONG = 91 };

struct timespec { long seconds, nanoseconds; };
struct timeval { long seconds, microseconds; };
struct tms { unsigned long user, system, children_user, children_system; };
struct stat {
    unsigned short device, inode;
    unsigned mode;
    unsigned short links, user, group, special_device;
    long size;
    struct timespec accessed, modified, changed;
    long block_size, blocks, spare[2];
};

int *__errno(void);
int fflush(void *stream);

static long fail(int error) {
    *__errno() = error;
    return -1;
}

/* Sends `length` bytes of `data` after the first `kept`, which are in the mailbox already. */
static long ask(enum call call, const long *arguments, const void *data, unsigned kept,
                unsigned length) {
    struct mailbox *box = __kfd_mailbox_v1;
    if (!box)
        return fail(ENOSYS);
    if (length)
        __builtin_memcpy((char *)box->data + kept, data, length);
    box->call = call;
    box->length = kept + length;
    box->arguments[0] = arguments[0];
    box->arguments[1] = arguments[1];
    box->arguments[2] = arguments[2];
    unsigned request = box->requests + 1;
    __atomic_store_n(&box->requests, request, __ATOMIC_RELEASE);
    while (__atomic_load_n(&box->replies, __ATOMIC_ACQUIRE) != request)
        continue;
    return box->result < 0 ? fail(-box->result) : box->result;
}

static long ask_with_numbers(enum call call, long first, long second, long third) {
    return ask(call, (long[3]){first, second, third}, 0, 0, 0);
}

static long ask_with_path(enum call call, const char *path, long first, long second) {
    unsigned long length = __builtin_strlen(path);
    if (length >= PATH_BYTES)
        return fail(ENAMETOOLONG);
    return ask(call, (long[3]){first, second}, path, 0, length);
}

/* Callers pass `mode` as a variadic argument, and so on the stack. va_arg does not survive
   offloading, so unused parameters fill the six argument registers and push `mode` there too. */
__attribute__((noipa)) int open(const char *path, int flags, int unused3, int unused4, int unused5,
                                int mode) {
    (void)unused3, (void)unused4, (void)unused5;
    return ask_with_path(OPEN, path, flags, mode);
}

int close(int fd) { return ask_with_numbers(CLOSE, fd, 0, 0); }

long lseek(int fd, long offset, int whence) { return ask_with_numbers(LSEEK, fd, offset, whence); }

int isatty(int fd) { return ask_with_numbers(ISATTY, fd, 0, 0) == 1; }

/* newlib's read and write return an int. */
static unsigned next_piece(unsigned long count, int done) {
    unsigned long rest = (count < 0x7ffff000 ? count : 0x7ffff000) - done;
    return rest < DATA_BYTES ? rest : DATA_BYTES;
}

int read(int fd, void *buffer, unsigned long count) {
    for (int done = 0;;) {
        long got = ask_with_numbers(READ, fd, next_piece(count, done), 0);
        if (got < 0)
            return done ? done : -1;
        __builtin_memcpy((char *)buffer + done, __kfd_mailbox_v1->data, got);
        done += got;
        if (got < DATA_BYTES || !next_piece(count, done))
            return done;
    }
}

int write(int fd, const void *buffer, unsigned long count) {
    for (int done = 0;;) {
        long put = ask(WRITE, (long[3]){fd}, (const char *)buffer + done, 0, next_piece(count, done));
        if (put < 0)
            return done ? done : -1;
        done += put;
        if (put < DATA_BYTES || !next_piece(count, done))
            return done;
    }
}

static int take_stat(long result, struct stat *stat) {
    if (result < 0)
        return -1;
    const long *reply = __kfd_mailbox_v1->data;
    __builtin_memset(stat, 0, sizeof *stat);
    stat->mode = reply[0];
    stat->size = reply[1];
    stat->links = reply[2];
    stat->inode = reply[3];
    stat->modified = (struct timespec){reply[4], reply[5]};
    stat->accessed = stat->changed = stat->modified;
    stat->block_size = 4096;
    stat->blocks = (stat->size + 511) >> 9;
    return 0;
}

int stat(const char *path, struct stat *stat) {
    return take_stat(ask_with_path(STAT, path, 0, 0), stat);
}

int fstat(int fd, struct stat *stat) { return take_stat(ask_with_numbers(FSTAT, fd, 0, 0), stat); }

int unlink(const char *path) { return ask_with_path(UNLINK, path, 0, 0); }

int mkdir(const char *path, unsigned mode) { return ask_with_path(MKDIR, path, mode, 0); }

int rmdir(const char *path) { return ask_with_path(RMDIR, path, 0, 0); }

/* newlib's own remove refuses directories, and its rename cannot replace a file. */
int remove(const char *path) { return ask_with_path(REMOVE, path, 0, 0); }

int _remove_r(void *reent, const char *path) { return (void)reent, remove(path); }

int rename(const char *from, const char *to) {
    unsigned long from_length = __builtin_strlen(from), to_length = __builtin_strlen(to);
    if (from_length >= PATH_BYTES || to_length >= PATH_BYTES)
        return fail(ENAMETOOLONG);
    if (__kfd_mailbox_v1)
        __builtin_memcpy(__kfd_mailbox_v1->data, from, from_length);
    return ask(RENAME, (long[3]){from_length}, to, from_length, to_length);
}

int gettimeofday(struct timeval *time, void *zone) {
    (void)zone;
    if (ask_with_numbers(TIME_OF_DAY, 0, 0, 0) < 0)
        return -1;
    if (time)
        *time = (struct timeval){__kfd_mailbox_v1->data[0], __kfd_mailbox_v1->data[1]};
    return 0;
}

/* In newlib's ticks of a millisecond. The wave never sleeps, so all its time counts as used. */
unsigned long times(struct tms *used) {
    long ticks = ask_with_numbers(RUNNING_TIME, 0, 0, 0);
    if (ticks >= 0 && used)
        *used = (struct tms){ticks, 0, 0, 0};
    return ticks;
}

/* GCC's start code flushes nothing when main returns. */
__attribute__((destructor(101), used)) static void flush_streams(void) { fflush(0); }

#ifdef _OPENMP
#pragma omp end declare target
#endif
