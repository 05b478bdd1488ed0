// The sizes of the benchmark's problems, which checks/bench/src/simulator/problems.rs has too.
#define ELEMENTS (1 << 22)
#define N 512
#define TILE 16
#define ROWS 2048
#define BLOCKS 128
#define NUMBERS (1 << 17)
#define KEYS 1024
#define HEAD 64

typedef _Float16 half;

// 32 weights of four bits, each 8 too high. Byte i holds the weights i and i + 16.
typedef struct {
  half scale;
  unsigned short nibbles[8];
} Weights;

// 32 signed bytes.
typedef struct {
  float scale;
  int bytes[8];
} Activations;

// The steps from `number` to 1, with a checksum of the way above them.
static inline unsigned collatz_steps(unsigned long long number) {
  unsigned steps = 0, sum = 0;
  while (number != 1) {
    if (number & 1) {
      sum = sum * 31 + (unsigned)number;
      number = 3 * number + 1;
      steps++;
    }
    do
      number >>= 1, steps++;
    while (!(number & 1));
  }
  return sum << 10 | steps;
}
