// Copies, fills and sets up a grid barrier for a compute queue. kfd/src/engine/blit.rs dispatches it.

typedef unsigned char u8;
typedef unsigned u32;
typedef unsigned long u64;
typedef u32 Line __attribute__((ext_vector_type(4)));
typedef Line UnalignedLine __attribute__((aligned(1)));

#define GLOBAL __attribute__((address_space(1)))
#define BLOCK_THREADS 256
#define BLOCK_BYTES (BLOCK_THREADS * (u32)sizeof(Line))

enum { COPY, FILL, INIT_BARRIER };

static inline void move_line(GLOBAL u8 *line, u64 from, u32 offset, u32 job) {
    *(GLOBAL Line *)line = job == FILL ? (Line)(u32)from : *(GLOBAL UnalignedLine *)((GLOBAL u8 *)from + offset);
}

// Each thread does the part of one aligned line of the destination that lies in its row.
// For a fill, `from` is the pattern. For a barrier, it is the number of workgroups less one.
__attribute__((amdgpu_kernel, visibility("protected")))
void blit(u64 to, u64 from, u32 bytes, u32 job, u64 to_pitch, u64 from_pitch, u32 rows, u32 row_shift) {
    u32 thread = __builtin_amdgcn_workgroup_id_x() * BLOCK_THREADS + __builtin_amdgcn_workitem_id_x();
#if (defined(__GFX9__) && !defined(__gfx9_4_generic__)) || defined(__GFX10__)
    if (job == INIT_BARRIER) {
        if (thread == 0) __builtin_amdgcn_ds_gws_init(from, 0);
        return;
    }
#endif
    // Most workgroups lie wholly within one long row, and need no arithmetic for each thread.
    u32 offset = __builtin_amdgcn_workgroup_id_x() * BLOCK_BYTES - to % sizeof(Line);
    if (rows == 1 && offset < bytes && bytes - offset >= BLOCK_BYTES) {
        offset += __builtin_amdgcn_workitem_id_x() * sizeof(Line);
        move_line((GLOBAL u8 *)to + offset, from, offset, job);
        return;
    }

    u32 row = thread >> row_shift;
    if (row >= rows)
        return;
    thread -= row << row_shift;
    to += row * to_pitch;
    from += row * from_pitch;

    u64 line = to / sizeof(Line) * sizeof(Line) + thread * sizeof(Line);
    u64 start = line < to ? to : line;
    u64 end = line + sizeof(Line) < to + bytes ? line + sizeof(Line) : to + bytes;

    if (start + sizeof(Line) == end) {
        move_line((GLOBAL u8 *)start, from, start - to, job);
        return;
    }
#pragma nounroll
    for (u64 at = start; at < end; at++)
        *(GLOBAL u8 *)at = job == FILL ? (u32)from >> at % 4 * 8 : *(GLOBAL u8 *)(from + (at - to));
}
