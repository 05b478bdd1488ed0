// The rest of what a runtime serves: each kind of memory, copy, stream and graph.
#include "common.h"
#include <atomic>
#include <numeric>
#include <thread>

__managed__ unsigned managed[4] = {1, 2, 3, 4};

__global__ void step(unsigned *words, unsigned addend) {
  words[thread_index()] = 2 * words[thread_index()] + addend;
}

__global__ void square_managed() { managed[threadIdx.x] *= managed[threadIdx.x]; }

struct Large {
  unsigned words[600];
};

__global__ void spread(unsigned *words, char first, Large large, short last) {
  words[thread_index()] = first + large.words[thread_index()] + last;
}

std::vector<unsigned> counting(size_t count) {
  std::vector<unsigned> words(count);
  std::iota(words.begin(), words.end(), 0);
  return words;
}

void memory() {
  square_managed<<<1, 4>>>();
  TRY(hipDeviceSynchronize());
  check("a managed variable", {managed, managed + 4}, [](unsigned i) { return (i + 1) * (i + 1); });

  auto lent = counting(3000);
  unsigned *on_device;
  TRY(hipHostRegister(&lent[1], 4 * 2048, hipHostRegisterMapped));
  TRY(hipHostGetDevicePointer((void **)&on_device, &lent[1], 0));
  step<<<32, 64>>>(on_device, 1);
  TRY(hipDeviceSynchronize());
  TRY(hipHostUnregister(&lent[1]));
  check("registered memory", lent, [](unsigned i) { return i >= 1 && i <= 2048 ? 2 * i + 1 : i; });

  Words words(512);
  Large large;
  std::iota(large.words, large.words + 600, 100);
  spread<<<8, 64>>>(words.data, 1, large, 20);
  check("large arguments", words.read(), [](unsigned i) { return i + 121; });

  hipStream_t stream;
  unsigned *pooled;
  TRY(hipStreamCreate(&stream));
  TRY(hipMallocAsync(&pooled, 4 * 512, stream));
  TRY(hipMemsetD32Async(pooled, 0x01020304, 512, stream));
  TRY(hipMemsetD16Async((short *)pooled + 1, 0x0506, 2, stream));
  TRY(hipMemcpyAsync(words.data, pooled, 4 * 512, hipMemcpyDefault, stream));
  TRY(hipFreeAsync(pooled, stream));
  TRY(hipStreamDestroy(stream));
  check("memory in a stream's order", words.read(),
        [](unsigned i) { return i == 0 ? 0x05060304 : i == 1 ? 0x01020506 : 0x01020304; });
}

void volumes() {
  hipPitchedPtr volume;
  TRY(hipMalloc3D(&volume, {4 * 10, 6, 5}));
  TRY(hipMemset3D(volume, 0, {4 * 10, 6, 5}));
  TRY(hipMemset2D(volume.ptr, volume.pitch, 1, 4 * 2, 3));
  auto source = counting(8 * 8 * 8);
  hipMemcpy3DParms in = {};
  in.srcPtr = {source.data(), 4 * 8, 4 * 8, 8};
  in.srcPos = {4 * 1, 2, 3};
  in.dstPtr = volume;
  in.dstPos = {4 * 5, 1, 2};
  in.extent = {4 * 3, 4, 2};
  in.kind = hipMemcpyHostToDevice;
  TRY(hipMemcpy3D(&in));
  std::vector<unsigned> all(10 * 6 * 5);
  TRY(hipMemcpy2D(all.data(), 4 * 10, volume.ptr, volume.pitch, 4 * 10, 6 * 5, hipMemcpyDefault));
  check("a volume", all, [](unsigned i) -> unsigned {
    unsigned x = i % 10, y = i / 10 % 6, z = i / 60;
    if (x - 5 < 3 && y - 1 < 4 && z - 2 < 2)
      return (x - 4) + 8 * (y + 1) + 64 * (z + 1);
    return x < 2 && y < 3 && z == 0 ? 0x01010101 : 0;
  });
  TRY(hipFree(volume.ptr));
}

void the_null_stream() {
  Words words(64);
  hipStream_t streams[6];
  for (auto &stream : streams)
    TRY(hipStreamCreate(&stream));
  for (auto stream : streams) {
    step<<<1, 64, 0, stream>>>(words.data, 1);
    step<<<1, 64>>>(words.data, 0);
  }
  step<<<1, 64, 0, hipStreamPerThread>>>(words.data, 1);
  check("the null stream's order", words.read(), [](unsigned) { return 0b1010101010101; });
}

void host_functions() {
  unsigned *word;
  TRY(hipHostMalloc(&word, 4));
  *word = 0;
  hipStream_t first, second;
  hipEvent_t between;
  TRY(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
  TRY(hipStreamCreateWithPriority(&second, hipStreamNonBlocking, -1));
  TRY(hipEventCreateWithFlags(&between, hipEventDisableTiming));
  step<<<1, 1, 0, first>>>(word, 1);
  TRY(hipLaunchHostFunc(first, [](void *word) { *(unsigned *)word += 10; }, word));
  step<<<1, 1, 0, first>>>(word, 1);
  TRY(hipEventRecord(between, first));
  TRY(hipStreamWaitEvent(second, between));
  auto callback = [](hipStream_t, hipError_t error, void *word) { *(unsigned *)word += 100 + error; };
  TRY(hipStreamAddCallback(second, callback, word, 0));
  step<<<1, 1, 0, second>>>(word, 0);
  TRY(hipStreamSynchronize(second));
  check("host functions", {*word}, [](unsigned) { return 246; });
}

void graphs() {
  Words left(64), right(64), result(128);
  hipStream_t origin, branch;
  hipEvent_t fork, join;
  TRY(hipStreamCreate(&origin));
  TRY(hipStreamCreate(&branch));
  TRY(hipEventCreate(&fork));
  TRY(hipEventCreate(&join));
  auto capture = [&](unsigned addend, unsigned groups) {
    hipGraph_t graph;
    TRY(hipStreamBeginCapture(origin, hipStreamCaptureModeThreadLocal));
    TRY(hipEventRecord(fork, origin));
    TRY(hipStreamWaitEvent(branch, fork));
    step<<<groups, 32, 0, origin>>>(left.data, addend);
    step<<<2, 32, 0, branch>>>(right.data, 1);
    TRY(hipEventRecord(join, branch));
    TRY(hipStreamWaitEvent(origin, join));
    TRY(hipMemcpyAsync(result.data, left.data, 4 * 64, hipMemcpyDeviceToDevice, origin));
    TRY(hipMemcpyAsync(result.data + 64, right.data, 4 * 64, hipMemcpyDeviceToDevice, origin));
    TRY(hipStreamEndCapture(origin, &graph));
    return graph;
  };
  hipGraphExec_t runnable;
  hipGraphNode_t node;
  hipGraphExecUpdateResult outcome;
  TRY(hipGraphInstantiate(&runnable, capture(3, 2), nullptr, nullptr, 0));
  TRY(hipGraphLaunch(runnable, origin));
  TRY(hipStreamSynchronize(origin));
  TRY(hipGraphExecUpdate(runnable, capture(100, 1), &node, &outcome));
  TRY(hipGraphLaunch(runnable, origin));
  TRY(hipStreamSynchronize(origin));
  check("an updated graph", result.read(), [](unsigned i) { return i < 32 ? 106 : 3; });
}

void threads() {
  Words words(4 * 64);
  std::vector<std::thread> all;
  for (unsigned index = 0; index < 4; index++) {
    all.emplace_back([&, index] {
      for (unsigned round = 0; round < 8; round++)
        step<<<1, 64, 0, hipStreamPerThread>>>(words.data + 64 * index, index);
      TRY(hipStreamSynchronize(hipStreamPerThread));
    });
  }
  for (auto &thread : all)
    thread.join();
  check("threads", words.read(), [](unsigned i) { return 255 * (i / 64); });
}

int main() {
  memory();
  volumes();
  the_null_stream();
  host_functions();
  graphs();
  threads();
}
