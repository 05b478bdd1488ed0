// Prints a line, then ends in the way that its argument names.
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static void store_to(volatile int *address) { *address = 1; }

// Takes `levels` times 256 bytes of stack.
__attribute__((noinline)) static int descend(int levels) {
    volatile char frame[256];
    frame[levels % 256] = 1;
    return levels ? descend(levels - 1) + frame[levels % 256] : 0;
}

int main(int argc, char **argv) {
    puts("so far");
    switch (argv[1][0]) {
    case 'a':
        abort();
    case 'e':
        exit(argc + 40);
    case 'd':
        return descend(100 * argc) != 100 * argc;
    case 'f':
        store_to((int *)(0x1000L * argc));
    }
    return -1;
}
