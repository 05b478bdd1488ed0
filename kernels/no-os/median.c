// Each work-item sorts its own run of 15 numbers and keeps the middle one.
#define RUN 15

__attribute__((amdgpu_kernel, visibility("protected")))
void median(unsigned *medians, const unsigned *numbers, unsigned runs) {
    unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
                 __builtin_amdgcn_workitem_id_x();
    if (i >= runs)
        return;
    // Volatile, so that it stays in scratch and never moves to registers.
    volatile unsigned sorted[RUN];
    for (unsigned filled = 0; filled < RUN; filled++) {
        unsigned number = numbers[i * RUN + filled], at = filled;
        for (; at > 0 && sorted[at - 1] > number; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = number;
    }
    medians[i] = sorted[RUN / 2];
}
