// Private, constant and global memory, in every width and alignment.

typedef struct __attribute__((packed)) {
    u8 tag;
    u32 word;
    i16 half;
    u64 wide;
    i32 low : 5;
    u32 middle : 13;
    i32 high : 14;
} Packed;

NOINLINE void scramble(Packed *record, u32 by) {
    record->word += by, record->half ^= by, record->wide *= by | 1;
    record->middle += record->low, record->high = ~record->high;
}

CASE(packed_structs) {
    Packed records[2] = {{in->i, in->j, in->k, in->a, in->i, in->j, in->k}, {.wide = in->b}};
    scramble(&records[in->c & 1], in->k);
    Packed copy = records[in->b & 1];
    PUT(copy.tag), PUT(copy.word), PUT(copy.half), PUT(copy.wide);
    PUT(copy.low), PUT(copy.middle), PUT(copy.high);
}

#define LOADED(type, from) ({ type value; __builtin_memcpy(&value, from, sizeof value); value; })

CASE(byte_accesses) {
    const u8 *bytes = (const u8 *)in;
    u32 at = in->i % 24;
    PUT(bytes[at]), PUT((i8)bytes[at + 1]), PUT(LOADED(i16, bytes + at));
    PUT(LOADED(u32, bytes + at + 1)), PUT(LOADED(u64, bytes + at + 3));
    PUT128(LOADED(u128, bytes + at));
    PUT_PAIR(((u16x2){LOADED(u16, bytes + 2 * at), LOADED(u16, bytes + (in->j & 30))}));
    PUT_PAIR(((i16x2){(i8)bytes[in->k & 31], (i8)bytes[in->j & 31]}));
    u8 *slot = (u8 *)out;
    u16 high = in->j >> 16;
    PUT(in->a);
    slot[in->j & 7] = in->k >> 16;
    __builtin_memcpy(slot + in->k % 7, &high, sizeof high);
}

// Whole records, moved in the widest accesses that there are.
CASE(wide_accesses) {
    typedef struct { u32 words[3]; } Triple;
    typedef struct { u32 words[16]; } Line;
    Triple triples[3] = {{{in->i, in->j, in->k}}, {{1, 2, in->i}}, {{in->k, 5, 6}}};
    triples[in->j % 3] = triples[in->k % 3];
    Triple triple = triples[in->i % 3];
    Line line = *(const Line *)group_in;
    u32 sum = 0;
    for (u32 at = 0; at < 16; at++) sum = 4 * sum + (line.words[at] ^ line.words[15 - at] >> 1);
    PUT(triple.words[0] - triple.words[1]), PUT(triple.words[2]), PUT(sum);
}

GROUP_CASE(private_sort) {
    i16 values[8];
    for (u32 at = 0; at < 8; at++) values[at] = mix(in->a, at) >> 40;
    for (u32 sorted = 1; sorted < 8; sorted++) {
        i16 next = values[sorted];
        u32 at = sorted;
        for (; at > 0 && values[at - 1] > next; at--) values[at] = values[at - 1];
        values[at] = next;
    }
    PUT(values[0]), PUT(values[in->i & 7]), PUT(values[7]);
}

// Offsets beyond what an instruction's field holds.
CASE(large_frame) {
    volatile u64 words[640];
    volatile u8 bytes[9];
    u32 at = in->i % 600;
    words[639] = in->a, words[at] = in->b, words[at + 30] = in->c, bytes[in->j % 9] = in->k;
    PUT(words[639]), PUT(words[at]), PUT(words[at + 30]), PUT((i8)bytes[in->j % 9]);
}

GROUP_CASE(block_copies) {
    u8 buffer[48];
    __builtin_memset(buffer, in->i, sizeof buffer);
    __builtin_memcpy(buffer + (in->j & 7), in, in->k % 20);
    __builtin_memmove(buffer + (in->i & 7), buffer + 4, in->j % 12);
    for (u32 at = 0; at < 32; at += 8) PUT(LOADED(u64, buffer + at));
}

CASE(constant_tables) {
    static const u32 crc_of_nibble[16] = {
        0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4,
        0x4db26158, 0x5005713c, 0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
        0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c,
    };
    static const char *const words[] = {"zero", "one", "two", "three"};
    static const i16 steps[] = {-300, 7, 32767, -1};
    u32 crc = ~0u;
    for (const char *letter = words[in->i & 3]; *letter; letter++) {
        crc ^= *letter;
        crc = crc >> 4 ^ crc_of_nibble[crc & 15];
        crc = crc >> 4 ^ crc_of_nibble[crc & 15];
    }
    PUT(~crc), PUT(steps[in->j & 3]);
}

// One pointer that lies in another address space from lane to lane.
GROUP_CASE(generic_pointers) {
    SHARED u64 shared[BLOCK];
    u64 private = in->a, *global = out;
    PUT(in->b);
    shared[thread] = in->c;
    u64 *volatile chosen = in->i % 3 == 0 ? &private : in->i & 1 ? global : (u64 *)&shared[thread];
    *chosen += in->j;
    ((u8 *)chosen)[in->k & 7] ^= 0x5a;
    PUT(private), PUT(shared[thread]);
}
