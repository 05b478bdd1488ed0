// A ringed planet and its moon, ray-traced, each in the others' shadow.
#include "toy.h"

#define MOON_RADIUS 0.085f

// How much light the rings stop, at a point of their plane.
static float ring_density(vec3 at) {
    float radius = root(at.x * at.x + at.z * at.z);
    float lanes = 0.5f * noise(radius * 11, 1) + 0.3f * noise(radius * 37, 2) + 0.2f * noise(radius * 90, 3);
    float extent = smoothstep(1.22f, 1.55f, radius) * smoothstep(2.32f, 2.28f, radius);
    return saturate(0.15f + 1.15f * lanes) * extent * smoothstep(0.02f, 0.045f, magnitude(radius - 1.97f));
}

// How much sunlight gets past a ball to a point. `to_ball` leads from the point to its centre.
static float past_ball(vec3 to_ball, float radius, vec3 sun) {
    float along = positive(dot(to_ball, sun));
    float miss = root(positive(dot(to_ball, to_ball) - along * along));
    return smoothstep(radius - 0.02f, radius + 0.02f, miss);
}

struct Hit {
    float distance;
    float outside; // how far the ray passes from the surface; negative if it hits
    vec3 normal;
};

static struct Hit ball(vec3 to_ball, float radius, vec3 ray) {
    float along = dot(to_ball, ray), miss2 = positive(dot(to_ball, to_ball) - along * along);
    float distance = along - root(positive(radius * radius - miss2));
    return (struct Hit){distance, root(miss2) - radius, (ray * distance - to_ball) / radius};
}

static vec3 clouds(vec3 at, float time) {
    vec2 map = {(at.x + 0.6f * at.z) * 5 + time * 0.25f, at.y * 16};
    float latitude = at.y + 0.035f * noise2(map) + 0.014f * noise2(map * 3.1f);
    vec3 belts = mix(RGB(0.62f, 0.25f, 0.10f), RGB(1.0f, 0.80f, 0.50f), noise(latitude * 9 + 40, 5));
    belts *= 0.72f + 0.4f * noise(latitude * 34 + 40, 6);
    return mix(belts, RGB(0.16f, 0.32f, 0.42f), smoothstep(0.68f, 1.0f, magnitude(latitude)));
}

__gpu_kernel void fragment(struct Uniforms u) {
    vec2 flat = position(u), p = {0.956f * flat.x + 0.292f * flat.y, 0.956f * flat.y - 0.292f * flat.x};
    float pixel = 1.0f / u.height, tilt = 0.047f + 0.014f * sine(u.time * 0.021f);
    vec3 ahead = {0, -sine(tilt), cosine(tilt)}, up = {0, ahead.z, -ahead.y}, eye = -8 * ahead;
    vec3 ray = ahead * 2.45f + up * p.y + (vec3){p.x, 0, 0};
    ray /= root(dot(ray, ray));
    float blur = pixel * 8 / 2.45f, day = 0.57f + u.time * 0.012f, month = 0.86f + u.time * 0.03f;
    vec3 sun = {0.93f * cosine(day), 0.367f, 0.93f * sine(day)};
    vec3 moon = {2.62f * cosine(month), 0.0f, 2.62f * sine(month)};

    float dust = 0.65f * noise2(flat * 3 + 20) + 0.35f * noise2(flat * 8 + 50);
    vec3 light = RGB(0.001f, 0.001f, 0.004f) + stars(flat, pixel, u.time);
    light += dust * dust * dust * mix(RGB(0.004f, 0.022f, 0.05f), RGB(0.04f, 0.008f, 0.04f), saturate(flat.x + 0.5f));

    struct Hit planet = ball(-eye, 1, ray);
    float noon = dot(planet.normal, sun), cover = saturate(0.5f - planet.outside / blur);
    if (cover > 0) {
        vec3 at = planet.normal;
        float shade = at.y < 0 ? 1 - 0.92f * ring_density(at - sun * (at.y / sun.y)) : 1;
        float sunlight = positive(noon) * smoothstep(0, 0.25f, noon) * shade * past_ball(moon - at, MOON_RADIUS, sun);
        light = mix(light, clouds(at, u.time) * (1.15f * sunlight + RGB(0.004f, 0.006f, 0.014f)), cover);
    }
    light += RGB(0.16f, 0.28f, 0.5f) * decay(magnitude(planet.outside) * 75) * smoothstep(-0.3f, 0.7f, noon);

    float to_rings = -eye.y / ray.y, behind = to_rings > planet.distance ? cover : 0;
    if (to_rings > 0) {
        vec3 at = eye + ray * to_rings;
        vec3 ice = mix(RGB(0.55f, 0.36f, 0.22f), RGB(0.80f, 0.74f, 0.66f), noise(root(dot(at, at)) * 7, 9));
        light = mix(light, ice * (0.006f + 0.7f * past_ball(-at, 1, sun)), ring_density(at) * (1 - behind));
    }

    struct Hit rock = ball(moon - eye, MOON_RADIUS, ray);
    float seen = saturate(0.5f - rock.outside / blur) * (rock.distance > planet.distance ? 1 - cover : 1);
    if (seen > 0) {
        float sunlight = positive(dot(rock.normal, sun)) * past_ball(-moon, 1, sun);
        light = mix(light, RGB(0.8f, 0.85f, 0.9f) * (0.5f + 0.5f * noise2(rock.normal.xy * 3 + 9)) * (sunlight + 0.006f), seen);
    }
    show(u, light);
}
