// What host code can do: copies, streams, events and graphs.
#include "common.h"

__global__ void step(unsigned *words, unsigned addend) {
  words[thread_index()] = 2 * words[thread_index()] + addend;
}

__global__ void greet(const char *name) { printf("ok %s %d\n", name, -int(blockDim.x)); }

std::vector<unsigned> squares(size_t count) {
  std::vector<unsigned> words(count);
  for (unsigned i = 0; i < count; i++)
    words[i] = i * i;
  return words;
}

void copies() {
  // Large enough for SDMA. The second round finds the first one's data in the caches.
  Words words(1 << 19);
  for (unsigned round = 0; round < 2; round++) {
    TRY(hipMemcpy(words.data, squares(words.count).data(), 4 * words.count, hipMemcpyHostToDevice));
    step<<<16, 64>>>(words.data, round);
  }
  check("copies", words.read(), [](unsigned i) { return i < 1024 ? 2 * i * i + 1 : i * i; });

  Words pitched(64 * 10);
  unsigned *pinned;
  TRY(hipHostMalloc(&pinned, 4 * 480));
  std::copy_n(squares(480).begin(), 480, pinned);
  TRY(hipMemcpy2D(pitched.data, 4 * 64, pinned, 4 * 48, 4 * 40, 10, hipMemcpyHostToDevice));
  check("a pitched copy", pitched.read(), [](unsigned i) {
    unsigned from = i / 64 * 48 + i % 64;
    return i % 64 < 40 ? from * from : 0;
  });
  TRY(hipHostFree(pinned));
}

void streams() {
  Words words(1024);
  hipStream_t streams[2];
  hipEvent_t events[11];
  for (auto &stream : streams)
    TRY(hipStreamCreate(&stream));
  for (auto &event : events)
    TRY(hipEventCreate(&event));
  TRY(hipEventRecord(events[0], streams[1]));
  for (unsigned turn = 0; turn < 10; turn++) {
    TRY(hipStreamWaitEvent(streams[turn % 2], events[turn]));
    step<<<16, 64, 0, streams[turn % 2]>>>(words.data, turn % 2);
    TRY(hipEventRecord(events[turn + 1], streams[turn % 2]));
  }
  TRY(hipEventSynchronize(events[10]));
  check("two streams", words.read(), [](unsigned) { return 0b0101010101; });
  float milliseconds;
  TRY(hipEventElapsedTime(&milliseconds, events[0], events[10]));
  check("event times", {milliseconds > 0}, [](unsigned) { return true; });

  hipGraph_t graph;
  hipGraphExec_t runnable;
  TRY(hipStreamBeginCapture(streams[0], hipStreamCaptureModeGlobal));
  for (unsigned addend : {1, 0})
    step<<<16, 64, 0, streams[0]>>>(words.data, addend);
  TRY(hipStreamEndCapture(streams[0], &graph));
  TRY(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  for (unsigned round = 0; round < 2; round++)
    TRY(hipGraphLaunch(runnable, streams[0]));
  TRY(hipStreamSynchronize(streams[0]));
  check("a graph", words.read(), [](unsigned) { return 0b0101010101'1010; });
}

int main() {
  copies();
  streams();
  char *name;
  TRY(hipMallocManaged(&name, 16));
  snprintf(name, 16, "printf");
  greet<<<1, 1>>>(name);
  TRY(hipDeviceSynchronize());
}
