// Calls the server through LLVM's own client, from several threads of one lane each.
// Built as a library: `run_client` gets the bytes that a loader would write over the client symbol.
#include <shared/rpc.h>
#include <shared/rpc_opcodes.h>

#include <cstring>
#include <string>

extern "C" uint64_t client_bytes() { return sizeof(rpc::Client); }

extern "C" uint64_t block_bytes(uint32_t ports, uint32_t lanes) {
  return rpc::Server::allocation_size(lanes, ports);
}

extern "C" void construct_client(void *image, uint32_t ports, void *block) {
  new (image) rpc::Client(ports, block);
}

static bool echoes(rpc::Client &client, const std::string &text) {
  std::string echo;
  void *destination;
  uint64_t size;
  rpc::Client::Port port = client.open<LIBC_TEST_STREAM>();
  port.send_n(text.data(), text.size());
  port.recv_n(&destination, &size, [&](uint64_t bytes) { return echo.resize(bytes), &echo[0]; });
  port.close();
  return echo == text;
}

static bool prints(rpc::Client &client, int thread, int round) {
  const char format[] = "thread %d round %d\n";
  const int arguments[] = {thread, round};
  uint64_t wanted, printed;
  rpc::Client::Port port = client.open<LIBC_PRINTF_TO_STDOUT_PACKED>();
  port.send_n(format, sizeof format);
  port.recv([&](rpc::Buffer *packet, uint32_t) { wanted = packet->data[0]; });
  port.send_n(arguments, sizeof arguments);
  port.recv([&](rpc::Buffer *packet, uint32_t) { printed = packet->data[0]; });
  port.close();
  return wanted == sizeof arguments && printed == 16 + std::to_string(round).size();
}

// A call that does not wait for the server, so that the next finds its port busy.
static void notifies(rpc::Client &client) {
  rpc::Client::Port port = client.open<LIBC_NOOP>();
  port.send([](rpc::Buffer *, uint32_t) {});
  port.close();
}

// Returns how many rounds went right.
extern "C" int run_client(rpc::Client *client, int thread, int rounds) {
  int right = 0;
  for (int round = 0; round < rounds; ++round) {
    notifies(*client);
    right += echoes(*client, std::string(round * 8, 'a' + thread)) && prints(*client, thread, round);
  }
  return right;
}
