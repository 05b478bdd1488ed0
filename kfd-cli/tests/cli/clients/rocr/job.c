// Uploads 256 words, runs kernel.cl's code object on them through ROCr, and prints the result.
#include <fcntl.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call)                                                                                  \
  do {                                                                                             \
    hsa_status_t status = call;                                                                    \
    if (status != HSA_STATUS_SUCCESS) {                                                            \
      fprintf(stderr, "%s gave %#x\n", #call, status);                                             \
      exit(1);                                                                                     \
    }                                                                                              \
  } while (0)

#define KERNEL_INFO(name, place)                                                                   \
  TRY(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_##name, place))

enum { WORDS = 256 };

static hsa_agent_t gpu;
static hsa_region_t vram, kernarg;

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  TRY(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_GPU)
    gpu = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_region(hsa_region_t region, void *unused) {
  hsa_region_segment_t segment;
  uint32_t flags;
  TRY(hsa_region_get_info(region, HSA_REGION_INFO_SEGMENT, &segment));
  TRY(hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags));
  if (segment == HSA_REGION_SEGMENT_GLOBAL && flags & HSA_REGION_GLOBAL_FLAG_KERNARG)
    kernarg = region;
  else if (segment == HSA_REGION_SEGMENT_GLOBAL && !vram.handle)
    vram = region;
  return HSA_STATUS_SUCCESS;
}

static hsa_executable_symbol_t load(const char *path) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  TRY(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
  TRY(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                &executable));
  TRY(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  TRY(hsa_executable_freeze(executable, NULL));
  TRY(hsa_executable_get_symbol_by_name(executable, "job.kd", &gpu, &symbol));
  return symbol;
}

static void launch(hsa_executable_symbol_t symbol, void *words, uint32_t factor) {
  char *arguments;
  TRY(hsa_memory_allocate(kernarg, 4096, (void **)&arguments));
  memcpy(arguments, &words, 8);
  memcpy(arguments + 8, &factor, 4);

  hsa_queue_t *queue;
  TRY(hsa_queue_create(gpu, 1024, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  hsa_kernel_dispatch_packet_t *slots = queue->base_address, *packet = &slots[index];
  packet->setup = 1;
  packet->workgroup_size_x = 64;
  packet->grid_size_x = WORDS;
  packet->workgroup_size_y = packet->workgroup_size_z = 1;
  packet->grid_size_y = packet->grid_size_z = 1;
  packet->kernarg_address = arguments;
  KERNEL_INFO(OBJECT, &packet->kernel_object);
  KERNEL_INFO(PRIVATE_SEGMENT_SIZE, &packet->private_segment_size);
  KERNEL_INFO(GROUP_SEGMENT_SIZE, &packet->group_segment_size);
  hsa_signal_t done;
  TRY(hsa_signal_create(1, 0, NULL, &done));
  packet->completion_signal = done;
  uint16_t header = HSA_PACKET_TYPE_KERNEL_DISPATCH |
                    HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                    HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
  __atomic_store_n(&packet->header, header, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, -1, HSA_WAIT_STATE_BLOCKED))
    ;
  TRY(hsa_queue_destroy(queue));
}

int main(int count, char **arguments) {
  TRY(hsa_init());
  TRY(hsa_iterate_agents(note_agent, NULL));
  TRY(hsa_agent_iterate_regions(gpu, note_region, NULL));
  static uint32_t on_host[WORDS];
  for (uint32_t i = 0; i < WORDS; i++)
    on_host[i] = i;
  void *words;
  TRY(hsa_memory_allocate(vram, sizeof on_host, &words));
  TRY(hsa_memory_copy(words, on_host, sizeof on_host));
  launch(load(arguments[1]), words, 7);
  TRY(hsa_memory_copy(on_host, words, sizeof on_host));
  for (uint32_t i = 0; i < WORDS; i++)
    printf("%u\n", on_host[i]);
  TRY(hsa_shut_down());
}
