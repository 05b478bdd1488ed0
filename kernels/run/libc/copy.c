// Copies one file to another. The lanes of a wave are served in order, so several may share the work.
#include <stdio.h>

#ifdef __clang__
#include <gpuintrin.h>
#define LANE __gpu_thread_id_x()
#define ANY_LANE(condition) __gpu_ballot(__gpu_lane_mask(), condition)
#define SHARE(file) (FILE *)__gpu_read_first_lane_u64(__gpu_lane_mask(), (unsigned long)(file))
#else
#define LANE 0
#define ANY_LANE(condition) (condition)
#define SHARE(file) (file)
#endif

static _Alignas(8) char pieces[64][16384];

int main(int argc, char **argv) {
    FILE *from = SHARE(LANE ? NULL : fopen(argv[1], "rb"));
    FILE *to = SHARE(LANE ? NULL : fopen(argv[2], "wb"));
    if (argc != 3 || !from || !to)
        return 1;
    for (size_t count; ANY_LANE((count = fread(pieces[LANE], 1, sizeof *pieces, from)) != 0);)
        fwrite(pieces[LANE], 1, count, to);
    return LANE ? 0 : fclose(to);
}
