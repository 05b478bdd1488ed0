// Northern lights over a mountain lake.
#include "toy.h"

// A sheet of rays: green at its sharp lower edge, and violet as it fades upwards.
static vec3 curtain(vec2 p, float time, int which) {
    float far = which, x = p.x * (1 + 0.35f * far) + 1.7f * far;
    float edge = 0.36f - 0.075f * far + (0.10f - 0.018f * far) * sine(x * 0.48f + time * 0.017f + 0.55f) +
                 0.028f * sine(x * 1.37f - time * 0.04f) + 0.009f * sine(x * 3.9f + time * 0.09f);
    float up = p.y - edge;
    // The rays lean towards a point overhead.
    float along = x + p.x * up * 0.45f + 0.06f * sine(x * 1.1f + time * 0.03f);
    float rays = 0.6f * noise(along * 17 + time * 0.5f, which) + 0.4f * noise(along * 63 - time, which + 7);
    float strength = smoothstep(0.1f, 0.9f, noise(x * 1.9f + time * 0.12f, which + 20)) + 0.12f;
    float sheet = smoothstep(-0.022f, 0.014f, up) * decay(positive(up) * (30 - 19 * rays + 4 * far));
    vec3 colour = mix(RGB(0.08f, 1.0f, 0.36f), RGB(0.85f, 0.14f, 1.3f), smoothstep(0.02f, 0.24f, up));
    return strength * (colour * sheet * (0.25f + rays) + RGB(0.002f, 0.03f, 0.022f) * decay(magnitude(up) * 11));
}

static float ridge(float x, int which) {
    float height = 0, weight = 0.55f;
    for (int octave = 0; octave < 5; octave++, x *= 2.17f, weight *= 0.45f) {
        // Straight between its corners, unlike smooth noise.
        float cell = __builtin_floorf(x), left = random(cell, which + octave);
        height += weight * mix(left, random(cell + 1, which + octave), x - cell);
    }
    return height;
}

// All that is above the water, which is at y = 0.
static vec3 scenery(vec2 p, float pixel, float time) {
    vec3 light = RGB(0.001f, 0.002f, 0.010f) + RGB(0.010f, 0.045f, 0.075f) * decay(p.y * 8);
    light += stars(p, pixel, time) * smoothstep(0.05f, 0.35f, p.y);
    for (int which = 0; which < 3; which++)
        light += curtain(p, time, which) * (1 - 0.25f * which);

    float peak = 0.02f + 0.20f * ridge(p.x * 4.5f + 31, 40);
    float depth = peak - p.y, gullies = noise2((vec2){p.x * 38 + depth * 45, p.y * 26});
    float snow = smoothstep(0.075f, 0.0f, depth + 0.05f * gullies) * smoothstep(0.04f, 0.13f, p.y);
    vec3 rock = RGB(0.003f, 0.010f, 0.020f) + snow * RGB(0.05f, 0.13f, 0.14f) +
                RGB(0.006f, 0.026f, 0.036f) * decay(p.y * 35);
    light = mix(light, rock, saturate(depth / pixel));

    // The near shores, with spruces on them.
    float tree = p.x * 85, spire = 1 - 2 * magnitude(__builtin_amdgcn_fractf(tree) - 0.5f);
    float shore = 0.13f * positive(magnitude(p.x - 0.08f) - 0.22f);
    shore += spire * saturate(shore * 45) * (0.008f + 0.026f * random(__builtin_floorf(tree), 3));
    return mix(light, RGB(0.0003f, 0.0012f, 0.0025f), saturate((shore - p.y) / pixel));
}

__gpu_kernel void fragment(struct Uniforms u) {
    vec2 p = position(u);
    p.y += 0.22f;
    vec3 tint = 1;
    if (p.y < 0) {
        float near = -p.y, distance = 1 / (near + 0.035f);
        float ripple = noise2((vec2){p.x * distance * 1.3f, distance * 13 + u.time * 0.8f}) - 0.5f;
        p = (vec2){p.x + ripple * near * 0.07f, near * (1.35f + ripple * 0.22f)};
        tint = RGB(0.42f, 0.52f, 0.62f) * (1 - 1.6f * near);
    }
    show(u, tint * scenery(p, 1.0f / u.height, u.time));
}
