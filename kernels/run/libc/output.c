// Only what gcn-run offers: arguments, output, the heap and a status.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int compare(const void *left, const void *right) { return *(int *)left - *(int *)right; }

int main(int argc, char **argv) {
    int *lengths = malloc(argc * sizeof *lengths);
    for (int index = 1; index < argc; index++)
        lengths[index - 1] = strlen(argv[index]);
    qsort(lengths, argc - 1, sizeof *lengths, compare);
    for (int index = 0; index < argc - 1; index++)
        printf("%d: %.3f\n", lengths[index], lengths[index] / 7.0);
    fflush(stdout);

    // More than a lap of the ring, and the length for which newlib reserves a slot too many.
    char text[255];
    memset(text, '-', sizeof text);
    for (int round = 0; round < 1100; round++)
        if (write(1, text, round % 500 ? 1 : sizeof text) < 0)
            return 1;
    exit(3);
}
