// The algorithms of suite.c and of Triton's attention, for the host: the benchmark's yardstick.
#include "suite.h"

void saxpy(float *restrict y, const float *restrict x, const float *restrict a) {
  for (unsigned i = 0; i < ELEMENTS; i++)
    y[i] = *a * x[i] + y[i];
}

// `right_element` is B's element in the row `start + y` and the column `column + x`.
#define PRODUCT(right_element)                                                                     \
  for (int row = 0; row < N; row += TILE)                                                          \
    for (int column = 0; column < N; column += TILE) {                                             \
      float sums[TILE][TILE] = {0}, left[TILE][TILE], right[TILE][TILE];                           \
      for (int start = 0; start < N; start += TILE) {                                              \
        EACH left[y][x] = a[(row + y) * N + start + x], right[y][x] = right_element;               \
        EACH {                                                                                     \
          float sum = sums[y][x];                                                                  \
          _Pragma("unroll") for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];        \
          sums[y][x] = sum;                                                                        \
        }                                                                                          \
      }                                                                                            \
      EACH c[(row + y) * N + column + x] = sums[y][x];                                             \
    }
#define EACH                                                                                       \
  for (int y = 0; y < TILE; y++)                                                                   \
    for (int x = 0; x < TILE; x++)

void tiled(float *restrict c, const float *restrict a, const float *restrict b) {
  PRODUCT(b[(start + y) * N + column + x])
}

// The host is spared the transposition of `b`.
void half_product(float *restrict c, const half *restrict a, const half *restrict b) {
  PRODUCT(b[(start + y) * N + column + x])
}

void quantised(float *restrict y, const Weights *restrict w, const Activations *restrict x) {
  for (unsigned row = 0; row < ROWS; row++) {
    float sum = 0;
    for (unsigned block = 0; block < BLOCKS; block++, w++) {
      const unsigned char *nibbles = (const unsigned char *)w->nibbles;
      const signed char *bytes = (const signed char *)x[block].bytes;
      int dot = 0;
      for (int i = 0; i < 16; i++)
        dot += ((nibbles[i] & 15) - 8) * bytes[i] + ((nibbles[i] >> 4) - 8) * bytes[i + 16];
      sum += (float)w->scale * x[block].scale * dot;
    }
    y[row] = sum;
  }
}

void divergent(unsigned *restrict steps, const unsigned *restrict a, const unsigned *restrict b) {
  for (unsigned i = 0; i < NUMBERS; i++)
    steps[i] = collatz_steps(a[i] + *b);
}

// The values serve as keys too.
void attention(float *restrict out, const half *restrict queries, const half *restrict values) {
  static float rows[KEYS][HEAD], columns[HEAD][KEYS];
  for (int key = 0; key < KEYS; key++)
    for (int i = 0; i < HEAD; i++)
      rows[key][i] = columns[i][key] = values[key * HEAD + i];
  for (int query = 0; query < KEYS; query++) {
    float scores[KEYS] = {0}, total[HEAD] = {0}, peak = -1e30f, mass = 0;
    for (int i = 0; i < HEAD; i++)
      for (int key = 0; key < KEYS; key++)
        scores[key] += (float)queries[query * HEAD + i] * columns[i][key];
    for (int key = 0; key < KEYS; key++)
      peak = __builtin_fmaxf(peak, scores[key]);
    for (int key = 0; key < KEYS; key++) {
      float weight = __builtin_expf((scores[key] - peak) * 0.125f);
      mass += weight;
      for (int i = 0; i < HEAD; i++)
        total[i] += weight * rows[key][i];
    }
    for (int i = 0; i < HEAD; i++)
      out[query * HEAD + i] = total[i] / mass;
  }
}
