// Branches and loops on which lanes disagree.

CASE(nested_branches) {
    u32 i = in->i, j = in->j;
    if (i & 1) {
        if (j > i) PUT(j / (i | 1));
        else if (j & 4) PUT(i * j), PUT(in->a);
    } else if ((i & 2 && j & 1) || in->k < 100) {
        PUT(in->b >> (j & 63));
        if (in->k & 8) return;
    }
    PUT(i ^ j);
}

// Each guards a store, so that clang compares straight into the execution mask.
CASE(guarded_stores) {
    volatile u32 taken = 0;
    f32 x = (i8)in->i, y = (i8)in->j;
    if (x < y) taken |= 1;
    if (!(x > -y)) taken |= 2;
    if ((f64)(i32)in->k >= x) taken |= 4;
    if ((i32)in->i <= (i32)in->k) taken |= 8;
    if (in->a > in->b) taken |= 16;
    if (in->b <= in->c) taken |= 32;
    PUT(taken);
}

CASE(collatz) {
    u64 value = (in->a & 0xfff) + 1, peak = 0;
    u32 steps = 0;
    for (; value != 1 && steps < 24; steps++) {
        value = value & 1 ? 3 * value + 1 : value / 2;
        peak = MAX(peak, value);
    }
    PUT(steps), PUT(peak);
}

CASE(loop_exits) {
    u32 state = in->i, sum = 0;
    for (u32 outer = 0; outer < (in->j & 7); outer++) {
        for (u32 inner = 0; inner < 4; inner++) {
            state = state * 1664525 + 1013904223;
            if (state >> 29 == 0) continue;
            if (state >> 29 == 1) break;
            if (state >> 27 == 31) goto done;
            sum += state >> inner;
        }
        sum ^= outer;
    }
    sum = ~sum;
done:
    PUT(sum), PUT(state);
}

// A loop with two entries.
CASE(irreducible_loop) {
    u32 left = (in->i & 7) + 1, value = in->j;
    if (in->k & 1) goto middle;
    do {
        value = value * 5 + 1;
    middle:
        value ^= value >> 7;
    } while (--left);
    PUT(value);
}

CASE(switch_tables) {
    u64 program = in->a * 0x9e3779b97f4a7c15;
    u32 value = in->i;
    for (u32 step = 0; step < 5; step++, program >>= 4) {
        switch (program & 15) {
        case 0: value += in->j; break;
        case 1: value *= 3; __attribute__((fallthrough));
        case 2: value ^= value >> 11; break;
        case 3: case 4: value = ~value; break;
        case 5: continue;
        case 6: value <<= step; break;
        case 9: PUT(value); break;
        case 12: value -= in->k; break;
        default: value++;
        }
        value += step;
    }
    // Clang turns this one into a table in constant memory.
    switch (in->k & 7) {
    case 0: value += 31; break;
    case 1: value += 2800; break;
    case 2: value += 77777; break;
    case 3: value += 5; break;
    case 4: value += 123456789; break;
    case 6: value += 900; break;
    }
    PUT(value);
}
