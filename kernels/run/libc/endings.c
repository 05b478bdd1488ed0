// Prints a line, then ends in the way that its argument names.
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static void store_to(volatile int *address) { *address = 1; }

int main(int argc, char **argv) {
    puts("so far");
    switch (argv[1][0]) {
    case 'a':
        abort();
    case 'e':
        exit(argc + 40);
    case 'f':
        store_to((int *)(0x1000L * argc));
    }
    return -1;
}
