// Every thread prints a line from memory of its own. On the host, one loop stands for them all.
#include <stdio.h>
#include <stdlib.h>

static void print(unsigned thread) {
    char *letters = malloc(thread + 1);
    for (unsigned index = 0; index < thread % 70; index++)
        letters[index] = 'a' + (thread + index) % 26;
    letters[thread % 70] = 0;
    if (thread % 3)
        printf("%u has '%s' and %.2f\n", thread, letters, thread / 8.0);
    else
        puts(letters);
    free(letters);
}

#ifdef __AMDGPU__
#include <gpuintrin.h>

int main(void) { print(__gpu_block_id_x() * __gpu_num_threads_x() + __gpu_thread_id_x()); }
#else
int main(void) {
    for (unsigned thread = 0; thread < 256; thread++)
        print(thread);
}
#endif
