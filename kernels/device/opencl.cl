// Reverses 32 numbers through three kinds of LDS, which must not overlap.
__attribute__((reqd_work_group_size(32, 1, 1)))
kernel void stage(global uint *out, local uchar *bytes, local uint4 *vectors) {
    local uint fixed[33];
    uint lane = __builtin_amdgcn_workitem_id_x();
    fixed[lane] = lane << 16;
    bytes[lane] = lane;
    vectors[lane] = lane << 8;
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
    __builtin_amdgcn_s_barrier();
    out[lane] = fixed[31 - lane] + bytes[31 - lane] + vectors[31 - lane].w;
}
