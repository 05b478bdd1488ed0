// The POSIX calls of the newlib shim, with their errnos. Leaves the file `unclosed` behind.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static void show(const char *call, long result, int expected_errno) {
    if (result < 0)
        printf("%s: %s errno\n", call, errno == expected_errno ? "the expected" : "another");
    else
        printf("%s: %ld\n", call, result);
    errno = 0;
}

#define SHOW(call, expected_errno) show(#call, call, expected_errno)

static char large[150000], back[sizeof large];

int main(void) {
    struct stat status;
    SHOW(open("file", O_RDONLY), ENOENT);
    int fd = open("file", O_RDWR | O_CREAT | O_EXCL, 0640);
    SHOW(open("file", O_RDWR | O_CREAT | O_EXCL, 0640), EEXIST);
    SHOW(open("file/below", O_RDONLY), ENOTDIR);
    SHOW(lseek(fd, 10, SEEK_END), 0);
    SHOW(lseek(fd, -11, SEEK_CUR), EINVAL);
    large[0] = 1, large[65536] = 2, large[sizeof large - 1] = 3;
    SHOW(write(fd, large, sizeof large), 0);
    SHOW(stat("file", &status), 0);
    printf("regular %d, owner's and others' bits %o, %ld bytes\n", S_ISREG(status.st_mode),
           (unsigned)status.st_mode & 0707, (long)status.st_size);
    SHOW(unlink("file"), 0);
    SHOW(fstat(fd, &status) + status.st_nlink, 0);
    SHOW(lseek(fd, 10, SEEK_SET), 0);
    SHOW(read(fd, back, sizeof back), 0);
    printf("%d %d %d\n", back[0], back[65536], back[sizeof back - 1]);
    SHOW(read(fd, back, 1), 0);
    SHOW(isatty(fd) - 1, ENOTTY);
    SHOW(close(fd), 0);
    SHOW(close(fd), EBADF);

    SHOW(mkdir("folder", 0777), 0);
    fd = open("folder/log", O_WRONLY | O_CREAT | O_APPEND, 0666);
    SHOW(write(fd, "ab", 2) + lseek(fd, 0, SEEK_SET), 0);
    SHOW(write(fd, "c", 1), 0);
    SHOW(lseek(fd, 0, SEEK_CUR), 0);
    SHOW(read(fd, back, 1), EBADF);
    SHOW(lseek(open("folder/log", O_WRONLY | O_TRUNC), 0, SEEK_END), 0);
    SHOW(rmdir("folder"), ENOTEMPTY);
    SHOW(rename("folder/log", "folder"), ENOTEMPTY);
    SHOW(unlink("folder/log"), 0);
    SHOW(remove("folder"), 0);

    struct timeval now;
    SHOW(gettimeofday(&now, 0), 0);
    SHOW(now.tv_sec > 1700000000 && now.tv_usec < 1000000 && time(0) >= now.tv_sec - 1, 0);
    SHOW(clock() != (clock_t)-1, 0);
    fputs("flushed at the end", fopen("unclosed", "w"));
    return 0;
}
