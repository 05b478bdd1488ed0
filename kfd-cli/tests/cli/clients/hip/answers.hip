// Prints what a runtime says of its devices and kernels, and how it answers misuse, as lines of
// "question = answer". It passes nothing that makes AMD's library crash.
#include "common.h"
#include <cstring>
#include <string>

#define SHOW(value) printf("%s = %lld\n", #value, (long long)(value))
#define TEXT(value) printf("%s = %s\n", #value, value)
#define ASK(call) printf("%s = %s\n", #call, hipGetErrorName(call))

__device__ unsigned variable[4];

__global__ void plain(unsigned *words) { words[thread_index()] = variable[1]; }

__global__ __launch_bounds__(128) void bounded(unsigned *words) {
  __shared__ unsigned shared[256];
  shared[threadIdx.x] = words[threadIdx.x];
  __syncthreads();
  words[threadIdx.x] = shared[255 - threadIdx.x];
}

void *const PLAIN = (void *)plain, *const BOUNDED = (void *)bounded;
int number, other;
unsigned flags;
size_t size;
char text[64], host[64];
void *pointer, *device, *pinned, *managed;
// AMD's library gives a destroyed stream's handle out again, so this one is made up.
hipStream_t stream, gone = hipStream_t(host);
hipEvent_t event, untimed, unused;

void properties() {
  hipDeviceProp_t p;
  TRY(hipGetDeviceProperties(&p, 0));
  // The name depends on which copy of libdrm's list is found.
  SHOW(p.name[0] != 0), TEXT(p.gcnArchName), TEXT(std::string(p.uuid.bytes, 16).c_str());
  SHOW(p.totalGlobalMem), SHOW(p.sharedMemPerBlock), SHOW(p.regsPerBlock), SHOW(p.warpSize);
  SHOW(p.memPitch), SHOW(p.maxThreadsPerBlock), SHOW(p.maxThreadsDim[2]), SHOW(p.maxGridSize[0]);
  SHOW(p.maxGridSize[2]), SHOW(p.clockRate), SHOW(p.totalConstMem), SHOW(p.major), SHOW(p.minor);
  SHOW(p.multiProcessorCount), SHOW(p.integrated), SHOW(p.l2CacheSize), SHOW(p.memoryBusWidth);
  SHOW(p.maxThreadsPerMultiProcessor), SHOW(p.sharedMemPerMultiprocessor), SHOW(p.isLargeBar);
  SHOW(p.unifiedAddressing), SHOW(p.clockInstructionRate), SHOW(p.cooperativeLaunch);
  SHOW(p.pciBusID), SHOW(p.managedMemory), SHOW(p.sharedMemPerBlockOptin), SHOW(*(int *)&p.arch);
  for (int attribute = 0; attribute < hipDeviceAttributeAmdSpecificEnd; attribute++) {
    long long wide = 0;
    if (hipDeviceGetAttribute((int *)&wide, hipDeviceAttribute_t(attribute), 0) == hipSuccess)
      printf("attribute %d = %d\n", attribute, int(wide));
    if (attribute == 100)
      attribute = hipDeviceAttributeAmdSpecificBegin - 1;
  }
  ASK(hipDeviceGetPCIBusId(text, 64, 1)), TEXT(text);
  ASK(hipDeviceGetByPCIBusId(&number, text)), SHOW(number);
  ASK(hipDeviceGetName(text, 5, 0)), SHOW(strlen(text));
  ASK(hipDeviceGetStreamPriorityRange(&number, &other)), SHOW(10 * number + other);
  ASK(hipDeviceGetLimit(&size, hipLimitStackSize)), SHOW(size);
  ASK(hipDeviceGetLimit(&size, hipLimitMallocHeapSize)), SHOW(size + 0);
  ASK(hipGetDeviceFlags(&flags)), SHOW(flags);
  for (int error = 0; error < 1100; error++) {
    const char *name;
    if (hipDrvGetErrorName(hipError_t(error), &name) == hipSuccess)
      printf("error %d = %s\n", error, name);
  }
}

void kernels() {
  TRY(hipDeviceGetAttribute(&number, hipDeviceAttributeComputeCapabilityMajor, 0));
  const char *unit = number >= 10 ? "pair" : "compute unit";
  for (void *kernel : {PLAIN, BOUNDED}) {
    const char *name = kernel == PLAIN ? "plain" : "bounded";
    hipFuncAttributes a;
    TRY(hipFuncGetAttributes(&a, kernel));
    printf("binary version of %s = %d\n", name, a.binaryVersion);
    printf("attributes of %s = %zu %d %d %zu\n", name, a.localSizeBytes,
           a.maxDynamicSharedSizeBytes, a.maxThreadsPerBlock, a.sharedSizeBytes);
    TRY(hipOccupancyMaxActiveBlocksPerMultiprocessor(&number, kernel, 128, 0));
    printf("occupancy on a %s of %s = %d\n", unit, name, number);
    TRY(hipOccupancyMaxActiveBlocksPerMultiprocessor(&number, kernel, 128, 20000));
    printf("occupancy on a %s of %s with LDS = %d\n", unit, name, number);
  }
  TRY(hipOccupancyMaxPotentialBlockSize(&number, &other, PLAIN, 0, 0));
  printf("the fullest grid = %d of %d\n", number, other);
}

void pointers() {
  const char *names[] = {"device", "pinned", "managed", "plain"};
  void *starts[] = {device, pinned, managed, host};
  for (int index = 0; index < 4; index++) {
    char *inside = (char *)starts[index] + 8;
    hipPointerAttribute_t a;
    hipError_t error = hipPointerGetAttributes(&a, inside);
    printf("%s memory = %d %d %d %d %d %d\n", names[index], error, a.type, a.device,
           a.devicePointer == inside, a.hostPointer == inside, a.isManaged);
  }
  ASK(hipMemGetAddressRange(&pointer, &size, (char *)device + 5)), SHOW(size + (pointer == device));
  ASK(hipMallocPitch(&pointer, &size, 300, 2)), SHOW(size + 1);
  ASK(hipGetSymbolSize(&size, HIP_SYMBOL(variable))), SHOW(size + 2);
}

void misuse_of_devices() {
  hipDeviceProp_t p;
  ASK(hipInit(1)), ASK(hipGetDeviceCount(nullptr)), ASK(hipGetDevice(nullptr));
  ASK(hipSetDevice(-1)), ASK(hipSetDevice(2)), ASK(hipDeviceGet(&number, 2));
  ASK(hipGetDeviceProperties(nullptr, 0)), ASK(hipGetDeviceProperties(&p, 2));
  ASK(hipDeviceGetAttribute(&number, hipDeviceAttribute_t(-1), 0));
  ASK(hipDeviceGetAttribute(&number, hipDeviceAttributeWarpSize, 2));
  ASK(hipDeviceGetName(text, 0, 0)), ASK(hipDeviceGetPCIBusId(text, 12, 0));
  ASK(hipDeviceGetByPCIBusId(&number, "no")), ASK(hipSetDeviceFlags(3)), ASK(hipSetDeviceFlags(256));
  ASK(hipDeviceGetLimit(&size, hipLimitPrintfFifoSize)), ASK(hipDeviceSetLimit(hipLimitRange, 1));
  ASK(hipDeviceSetLimit(hipLimitStackSize, 1 << 20)), ASK(hipRuntimeGetVersion(nullptr));
  ASK(hipDeviceCanAccessPeer(&number, 0, 2)), ASK(hipDeviceCanAccessPeer(&number, 0, 1));
  SHOW(+number), ASK(hipDeviceEnablePeerAccess(0, 0)), ASK(hipDeviceEnablePeerAccess(1, 1));
  ASK(hipDeviceDisablePeerAccess(1)), ASK(hipDeviceEnablePeerAccess(1, 0));
  ASK(hipDeviceEnablePeerAccess(+1, 0)), ASK(hipDeviceDisablePeerAccess(+1));
  ASK(hipGetProcAddress("hipNothing", &pointer, 600, 0, nullptr));

  ASK((void(hipSetDevice(9)), hipPeekAtLastError())), ASK(hipGetLastError()), ASK((hipGetLastError()));
  ASK((void(hipSetDevice(9)), void(hipSetDevice(0)), hipGetLastError()));
}

void misuse_of_memory() {
  const auto IN = hipMemcpyHostToDevice, OUT = hipMemcpyDeviceToHost;
  ASK(hipMalloc(nullptr, 1)), ASK(hipMalloc(&pointer, 0)), SHOW(pointer == nullptr);
  ASK(hipMalloc(&pointer, size_t(1) << 50)), ASK(hipMalloc(&pointer, ~size_t(0)));
  ASK(hipHostMalloc(&pointer, 8, hipHostMallocCoherent | hipHostMallocNonCoherent));
  ASK(hipHostMalloc(&pointer, ~size_t(0))), ASK(hipExtMallocWithFlags(&pointer, 8, 99));
  ASK(hipMallocManaged(&pointer, 0)), ASK(hipMallocManaged(&pointer, 8, 7));
  ASK(hipFree(nullptr)), ASK(hipFree(host)), ASK(hipHostFree(host));
  ASK(hipFreeAsync(nullptr, stream)), ASK(hipMallocAsync(&pointer, 8, gone));
  ASK(hipHostRegister(nullptr, 8, 0)), ASK(hipHostRegister(host, 0, 0));
  ASK(hipHostRegister(host, 8, 16)), ASK(hipHostUnregister(host));
  ASK(hipHostGetDevicePointer(&pointer, host, 0)), ASK(hipHostGetDevicePointer(&pointer, pinned, 1));
  ASK(hipHostGetFlags(&flags, device)), ASK(hipMemGetAddressRange(&pointer, &size, host));
  ASK(hipPointerGetAttribute(&number, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, host));
  ASK(hipPointerGetAttributes(nullptr, device)), ASK(hipMemPoolTrimTo(nullptr, 0));
  ASK(hipMemAdvise(managed, 8, hipMemAdviseSetPreferredLocation, 2));
  ASK(hipMemAdvise(managed, 0, hipMemAdviseSetReadMostly, 0));
  ASK(hipMemPrefetchAsync(managed, 1 << 20, 0)), ASK(hipMemPrefetchAsync(managed, 8, 2));

  ASK(hipMemcpy(nullptr, host, 8, IN)), ASK(hipMemcpy(nullptr, nullptr, 0, IN));
  ASK(hipMemcpy(device, host, 8, hipMemcpyKind(9))), ASK(hipMemcpy(text, host, 8, IN));
  ASK(hipMemcpy((char *)device + 1020, host, 8, IN)), ASK(hipMemcpy(host, device, 8, IN));
  ASK(hipMemcpy(device, device, 8, hipMemcpyDefault)), ASK(hipMemcpyPeer(device, 2, device, 0, 8));
  ASK(hipMemcpy2D(device, 4, host, 8, 8, 2, IN)), ASK(hipMemcpy2D(device, 1024, host, 8, 8, 2, IN));
  ASK(hipMemcpy3D(nullptr)), ASK(hipMemset(host, 0, 8)), ASK(hipMemset(device, 0, 1025));
  ASK(hipMemset(nullptr, 0, 0)), ASK(hipMemset2D(device, 1024, 0, 1024, 2));
  ASK(hipMemcpyToSymbol(HIP_SYMBOL(variable), host, 8, 12)), ASK(hipGetSymbolSize(&size, host));
  ASK(hipMemcpyToSymbol(HIP_SYMBOL(variable), host, 8, 0, OUT));
  ASK(hipMemcpyFromSymbol(host, HIP_SYMBOL(variable), 8, 0, IN));
}

void misuse_of_streams() {
  float time;
  hipEvent_t made;
  ASK(hipStreamCreate(nullptr)), ASK(hipStreamCreateWithFlags(&gone, 2));
  ASK(hipStreamDestroy(nullptr)), ASK(hipStreamDestroy(hipStreamPerThread));
  ASK(hipStreamDestroy(gone)), ASK(hipStreamSynchronize(gone)), ASK(hipStreamQuery(gone));
  ASK(hipStreamGetFlags(nullptr, &flags)), ASK(hipStreamGetPriority(stream, nullptr));
  ASK(hipLaunchHostFunc(stream, nullptr, nullptr)), SHOW(hipGetStreamDeviceId(gone));
  ASK(hipStreamWaitEvent(stream, nullptr)), ASK(hipStreamWaitEvent(stream, event, 5));
  ASK(hipStreamWaitEvent(stream, unused)), ASK(hipStreamWaitEvent(gone, event));
  ASK(hipEventCreateWithFlags(&made, 8)), ASK(hipEventCreateWithFlags(&made, hipEventInterprocess));
  ASK(hipEventRecord(nullptr)), ASK(hipEventRecord(event, gone)), ASK(hipEventDestroy(nullptr));
  ASK(hipEventQuery(unused)), ASK(hipEventSynchronize(unused)), ASK(hipEventQuery(nullptr));
  ASK(hipEventElapsedTime(&time, event, unused)), ASK(hipEventElapsedTime(&time, event, untimed));
  ASK(hipEventElapsedTime(nullptr, event, event)), ASK(hipEventElapsedTime(&time, event, event));
  TRY(hipSetDevice(1));
  ASK(hipEventRecord(unused));
  TRY(hipSetDevice(0));
}

void misuse_of_launches() {
  void *arguments[] = {&device};
  hipModule_t module;
  hipFunction_t function;
  ASK(hipLaunchKernel(host, 1, 1, arguments)), ASK(hipLaunchKernel(PLAIN, 0, 1, arguments));
  ASK(hipLaunchKernel(PLAIN, 1, 0, arguments)), ASK(hipLaunchKernel(PLAIN, 1, 1025, arguments));
  ASK(hipLaunchKernel(BOUNDED, 1, 256, arguments)), ASK(hipLaunchKernel(PLAIN, 1, 1, nullptr));
  ASK(hipLaunchKernel(PLAIN, 1 << 30, 64, arguments));
  ASK(hipLaunchKernel(PLAIN, 1, 1, arguments, 1 << 20));
  ASK(hipLaunchCooperativeKernel(PLAIN, 1 << 20, 64, arguments, 0, stream));
  ASK(hipLaunchCooperativeKernel(PLAIN, 1, 1025, arguments, 0, stream));
  ASK(hipLaunchCooperativeKernel(PLAIN, 1, 1, arguments, 0, gone));
  ASK(hipModuleLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
  ASK(hipFuncSetAttribute(PLAIN, hipFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
  ASK(hipFuncSetAttribute(nullptr, hipFuncAttributeMaxDynamicSharedMemorySize, 0));
  ASK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&number, PLAIN, 0, 0));
  ASK(hipModuleLoad(&module, "/no/such/file")), ASK(hipModuleLoadData(&module, nullptr));
  ASK(hipModuleLoadData(&module, "This is some text, and no code for any GPU at all, as anyone sees."));
  ASK(hipModuleUnload(nullptr)), ASK(hipModuleGetFunction(&function, nullptr, "name"));
}

void misuse_of_captures() {
  const auto GLOBAL = hipStreamCaptureModeGlobal;
  hipGraph_t graph, empty;
  hipGraphExec_t runnable;
  hipGraphNode_t node;
  hipGraphExecUpdateResult outcome;
  hipStreamCaptureStatus status;
  ASK(hipStreamBeginCapture(nullptr, GLOBAL)), ASK(hipStreamEndCapture(stream, &graph));
  ASK(hipStreamBeginCapture(stream, hipStreamCaptureMode(7))), ASK(hipGraphCreate(&graph, 1));
  ASK(hipGraphLaunch(nullptr, stream)), ASK(hipGraphDestroy(nullptr));
  TRY(hipGraphCreate(&empty, 0));
  TRY(hipStreamBeginCapture(stream, GLOBAL));
  plain<<<1, 1, 0, stream>>>((unsigned *)device);
  ASK(hipStreamBeginCapture(stream, GLOBAL)), ASK(hipStreamIsCapturing(nullptr, &status));
  TRY(hipStreamEndCapture(stream, &graph));
  TRY(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  ASK(hipGraphExecUpdate(runnable, empty, &node, &outcome)), SHOW(outcome);

  // Each of these spoils a capture.
#define SPOIL(call)                                                                                \
  TRY(hipStreamCreate(&stream)), TRY(hipStreamBeginCapture(stream, GLOBAL)), ASK(call);            \
  TRY(hipStreamIsCapturing(stream, &status));                                                      \
  printf("after %s = %d %s\n", #call, status, hipGetErrorName(hipStreamEndCapture(stream, &graph)))
  SPOIL(hipMalloc(&pointer, 8));
  SPOIL(hipStreamSynchronize(stream));
  SPOIL(hipDeviceSynchronize());
  SPOIL(hipMemcpy(host, device, 8, hipMemcpyDefault));
  SPOIL((void(hipEventRecord(event, stream)), hipEventQuery(event)));
}

int main() {
  TRY(hipMalloc(&device, 1024));
  TRY(hipHostMalloc(&pinned, 1024));
  TRY(hipMallocManaged(&managed, 1024));
  TRY(hipStreamCreate(&stream));
  TRY(hipEventCreate(&event));
  TRY(hipEventCreate(&unused));
  TRY(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
  TRY(hipEventRecord(event, stream));
  TRY(hipEventRecord(untimed, stream));
  TRY(hipDeviceSynchronize());
  properties();
  kernels();
  pointers();
  misuse_of_devices();
  misuse_of_memory();
  misuse_of_streams();
  misuse_of_launches();
  misuse_of_captures();
}
