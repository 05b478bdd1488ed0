// The calling convention of `kfd toy`, and the little mathematics that its shaders need.
#include <gpuintrin.h>

struct Uniforms {
    unsigned *framebuffer; // 0xXXRRGGBB, top row first
    unsigned width, height;
    unsigned pitch; // pixels from one row to the next
    float time;     // seconds
    unsigned frame;
};

typedef float vec2 __attribute__((ext_vector_type(2)));
typedef float vec3 __attribute__((ext_vector_type(3)));

#define RGB(r, g, b) ((vec3){r, g, b})
#define mix(a, b, t) ((a) + ((b) - (a)) * (t))

static inline unsigned pixel_x(void) { return __gpu_block_id_x() * __gpu_num_threads_x() + __gpu_thread_id_x(); }
static inline unsigned pixel_y(void) { return __gpu_block_id_y() * __gpu_num_threads_y() + __gpu_thread_id_y(); }

// Angles are in turns, as the hardware takes them.
static inline float sine(float turns) { return __builtin_amdgcn_sinf(__builtin_amdgcn_fractf(turns)); }
static inline float cosine(float turns) { return sine(turns + 0.25f); }
static inline float root(float x) { return __builtin_amdgcn_sqrtf(x); }
static inline float decay(float x) { return __builtin_amdgcn_exp2f(-x); }
static inline float magnitude(float x) { return __builtin_fabsf(x); }
static inline float positive(float x) { return __builtin_fmaxf(x, 0); }
static inline float saturate(float x) { return __builtin_fminf(positive(x), 1); }
static inline float dot(vec3 a, vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline float ease(float t) { return t * t * (3 - 2 * t); }
static inline float smoothstep(float from, float to, float x) { return ease(saturate((x - from) / (to - from))); }

// From 0 to 1, and the same for the same cell.
static inline float random(int x, int y) {
    unsigned bits = x * 0x9e3779b1u + y * 0x7f4a7c15u;
    bits = (bits ^ bits >> 15) * 0x2c1b3c6du;
    return (bits ^ bits >> 13) % 0x10000 / 65536.0f;
}

// Smooth noise along a line. Each `row` is another line.
static inline float noise(float x, int row) {
    float cell = __builtin_floorf(x), left = random(cell, row);
    return mix(left, random(cell + 1, row), ease(x - cell));
}

static inline float noise2(vec2 p) {
    float cell = __builtin_floorf(p.y), below = noise(p.x, cell);
    return mix(below, noise(p.x, cell + 1), ease(p.y - cell));
}

// At most one star in each cell of a grid. `pixel` is a pixel's size in the units of `p`.
static inline vec3 stars(vec2 p, float pixel, float time) {
    vec2 cell = __builtin_elementwise_floor(p * 45);
    float chance = random(cell.x, cell.y), tint = random(cell.y, cell.x + 99);
    vec2 away = (p - (cell + 0.2f + 0.6f * (vec2){__builtin_amdgcn_fractf(chance * 77), tint}) / 45) / pixel;
    float rare = chance * chance * chance * chance, twinkle = 0.8f + 0.2f * sine(time * 0.4f + tint * 9);
    float light = rare * rare * rare * twinkle * decay(2.5f * (away.x * away.x + away.y * away.y));
    return light * mix(RGB(0.7f, 0.8f, 1.3f), RGB(1.3f, 1.0f, 0.7f), tint);
}

// The pixel's centre, with y up, 0 in the middle of the picture and 1 for its height.
static inline vec2 position(struct Uniforms u) {
    return (vec2){pixel_x() + 0.5f - 0.5f * u.width, 0.5f * u.height - pixel_y() - 0.5f} / (float)u.height;
}

// Stores linear light, of any brightness.
static inline void show(struct Uniforms u, vec3 light) {
    unsigned packed = 0xff;
    for (int channel = 0; channel < 3; channel++)
        packed = packed << 8 | (unsigned)(255 * root(saturate(1 - decay(1.8f * light[channel]))) + 0.5f);
    if (pixel_x() < u.width && pixel_y() < u.height)
        u.framebuffer[pixel_y() * u.pitch + pixel_x()] = packed;
}
