// The least that a kernel can do and still prove that it ran.
__attribute__((amdgpu_kernel, visibility("protected")))
void tick(unsigned *launches) {
    __scoped_atomic_fetch_add(launches, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}
