// Copies and fills for a compute queue. kfd/src/engine/blit.rs dispatches it.
//
// Its operands come in the user SGPRs that other kernels get three 64-bit values of the ABI in, so
// that a transfer is nothing but packets, and needs no argument memory.

typedef unsigned char u8;
typedef unsigned u32;
typedef unsigned long u64;
typedef u32 Line __attribute__((ext_vector_type(4)));
typedef Line UnalignedLine __attribute__((aligned(1)));

#define GLOBAL __attribute__((address_space(1)))
#define BLOCK_THREADS 256

// Clang has no builtin for it.
u64 dispatch_id(void) __asm__("llvm.amdgcn.dispatch.id");

// Hides what the compiler assumes of the register's usual contents, such as alignment.
static inline u64 operand(u64 value) {
    __asm__("" : "+s"(value));
    return value;
}

// Each thread does the part of one aligned line of the destination that lies in the range.
__attribute__((amdgpu_kernel, visibility("protected"))) void blit(void) {
    u64 to = operand((u64)__builtin_amdgcn_dispatch_ptr());
    // An address, or the pattern of a fill.
    u64 from = operand((u64)__builtin_amdgcn_queue_ptr());
    u64 job = operand(dispatch_id());
    u32 bytes = job, is_fill = job >> 32;

    u32 thread = __builtin_amdgcn_workgroup_id_x() * BLOCK_THREADS + __builtin_amdgcn_workitem_id_x();
    u64 line = to / sizeof(Line) * sizeof(Line) + thread * sizeof(Line);
    u64 start = line < to ? to : line;
    u64 end = line + sizeof(Line) < to + bytes ? line + sizeof(Line) : to + bytes;

    if (start + sizeof(Line) == end) {
        *(GLOBAL Line *)start = is_fill ? (Line)(u32)from : *(GLOBAL UnalignedLine *)(from + (start - to));
        return;
    }
#pragma nounroll
    for (u64 at = start; at < end; at++)
        *(GLOBAL u8 *)at = is_fill ? (u32)from >> at % 4 * 8 : *(GLOBAL u8 *)(from + (at - to));
}
