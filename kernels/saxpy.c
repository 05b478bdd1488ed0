// y = a * x + y, one element to a work-item.
__attribute__((amdgpu_kernel, visibility("protected")))
void saxpy(float *y, const float *x, float a, unsigned n) {
    unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
                 __builtin_amdgcn_workitem_id_x();
    if (i < n)
        y[i] = a * x[i] + y[i];
}
