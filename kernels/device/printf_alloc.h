// Where the compiler asks for room. The real one is in AMD's device libraries.
global char *__printf_alloc(uint bytes) {
    global uint *buffer = ((global uint *constant *)__builtin_amdgcn_implicitarg_ptr())[72 / 8];
    uint used = buffer[0];
    do if (8 + used + bytes > buffer[1]) return 0;
    while (!__atomic_compare_exchange_n(buffer, &used, used + bytes, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return (global char *)buffer + 8 + used;
}
