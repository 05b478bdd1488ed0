// OpenCL's own kinds of argument, and a fixed workgroup size.
__attribute__((reqd_work_group_size(8, 4, 2)))
kernel void stage(global const int *restrict in, local char *bytes, local int4 *vectors,
                  int2 pair, global int *restrict out) {
    local int fixed[5];
    uint lane = __builtin_amdgcn_workitem_id_x();
    fixed[lane % 5] = bytes[lane] = in[lane];
    vectors[lane] = pair.xyxy;
    __builtin_amdgcn_s_barrier();
    out[lane] = fixed[pair.x] + bytes[pair.y] + vectors[pair.x].z;
}
