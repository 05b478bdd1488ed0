// Preloaded, this appends the process's maps to the file KFD_MAPS when it starts and when it exits.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor, destructor)) static void append_maps(void) {
    int from = open("/proc/self/maps", O_RDONLY), to = open(getenv("KFD_MAPS"), O_WRONLY | O_APPEND);
    char bytes[4096];
    for (ssize_t count; (count = read(from, bytes, sizeof bytes)) > 0;)
        if (write(to, bytes, count) != count)
            abort();
    close(from);
    close(to);
}
