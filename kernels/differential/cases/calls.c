// The calling convention, and the stack.

NOINLINE u32 tree_sum(u32 depth, u32 seed) {
    if (depth == 0) return seed;
    volatile u32 kept = seed * 7;
    u32 left = tree_sum(depth - 1, seed + 1);
    return (seed & 2 ? tree_sum(depth / 2, left) : left * 3) ^ kept;
}

NOINLINE u32 odd_step(u32 left, u32 value);
NOINLINE u32 even_step(u32 left, u32 value) { return left ? odd_step(left - 1, value * 3) : value; }
NOINLINE u32 odd_step(u32 left, u32 value) {
    return left ? even_step(left - 1, value + 7) : ~value;
}

CASE(recursion) { PUT(tree_sum(in->i % 5, in->j)), PUT(even_step(in->k & 7, in->i)); }

static u64 add(u64 a, u64 b) { return a + b; }
static u64 multiply(u64 a, u64 b) { return a * b; }
static u64 shift(u64 a, u64 b) { return a >> (b & 63); }

// The table needs the loader's relocations.
CASE(function_pointers) {
    static u64 (*const table[])(u64, u64) = {add, multiply, shift};
    PUT(table[in->i % 3](in->a, in->b)), PUT(table[group_in->j % 3](in->b, in->c));
}

NOINLINE u32 sum_of_stack_array(u32 count, u32 seed) {
    volatile u32 values[count];
    for (u32 at = 0; at < count; at++) values[at] = seed * (at + 1);
    return values[seed % count] + values[count - 1];
}

CASE(dynamic_stack) {
    u32 count = 1 + in->i % 7;
    volatile u8 *bytes = __builtin_alloca(count);
    for (u32 at = 0; at < count; at++) bytes[at] = in->a >> 8 * at;
    PUT(sum_of_stack_array(1 + in->j % 5, in->k)), PUT(bytes[in->k % count]);
}

NOINLINE u64 hash_arguments(const char *kinds, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, kinds);
    u64 hash = 0;
    for (; *kinds; kinds++) {
        if (*kinds == 'i') hash = mix(hash, __builtin_va_arg(arguments, u32));
        else if (*kinds == 'l') hash = mix(hash, __builtin_va_arg(arguments, u64));
        else hash = mix(hash, (i64)__builtin_va_arg(arguments, f64));
    }
    __builtin_va_end(arguments);
    return hash;
}

CASE(variable_arguments) {
    PUT(hash_arguments(in->i & 1 ? "ildi" : "il", in->j, in->a, (f32)(i16)in->k, in->k));
}

// Too large for registers: it is passed and returned on the stack.
typedef struct {
    u64 words[18];
    u8 tag;
} Large;

NOINLINE Large stirred(Large large, i8 by, u16 at) {
    large.words[at % 18] += by, large.tag ^= at;
    return large;
}

GROUP_CASE(large_arguments) {
    Large before = {{in->a, in->b, [17] = in->c}, in->i}, after = stirred(before, in->j, in->k);
    PUT(after.words[(u16)in->k % 18]), PUT(before.words[(u16)in->k % 18]);
    PUT(after.words[17]), PUT(after.tag);
}
