// Arguments, environment, stdin, both outputs, printf, malloc, constructors and the exit status.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int constructed;

__attribute__((constructor)) static void construct(void) { constructed += getenv("") ? 100 : 1; }

__attribute__((destructor)) static void destruct(void) { puts("destructor"); }

int main(int argc, char **argv) {
    printf("constructed %d time\n", constructed);
    for (int index = 1; argv[index]; index++)
        printf("argument %d of %d: '%s'\n", index, argc - 1, argv[index]);
    const char *greeting = getenv("GREETING");
    printf("GREETING is %s, ABSENT is %s\n", greeting ? greeting : "unset",
           getenv("ABSENT") ? "set" : "unset");
    printf("%5d|%-5x|%+.3f|%10.2e|%g|%c|%.2s|%ld|%%\n", -42, 255u, 3.14159, 6.02e23, 0.5, 'k', "text",
           -1234567890123L);

    // Small blocks and one too large for LLVM's slabs.
    unsigned long sizes[] = {1, 100, 5000, 3 << 20}, sum = 0;
    unsigned char *blocks[4];
    for (int index = 0; index < 4; index++) {
        blocks[index] = malloc(sizes[index]);
        blocks[index][0] = 10 * index;
        blocks[index][sizes[index] - 1] = index + 1;
    }
    for (int index = 0; index < 4; index++) {
        sum = sum * 100 + blocks[index][0] + blocks[index][sizes[index] - 1];
        free(blocks[index]);
    }
    printf("heap %lu\n", sum);

    char line[80];
    ungetc(getchar(), stdin);
    while (fgets(line, sizeof line, stdin))
        printf("read %d bytes: %s\n", (int)strlen(line), line);
    fprintf(stderr, "at the end: %d\n", feof(stdin) != 0);
    fflush(stdout);
    return 7;
}
