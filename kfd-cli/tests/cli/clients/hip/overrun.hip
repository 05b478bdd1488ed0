// With an argument, this writes one word past its buffer.
#include "common.h"

__global__ void count(unsigned *words, unsigned last) {
  if (thread_index() <= last)
    words[thread_index()] = thread_index();
}

int main(int argc, char **) {
  Words words(100);
  count<<<2, 64>>>(words.data, argc > 1 ? 100 : 99);
  check("count", words.read(), [](unsigned i) { return i; });
}
