// Uses scratch, LDS and the dispatch packet, so that every register has something to say.
kernel void job(global unsigned *words, unsigned factor) {
  local unsigned staged[64];
  volatile unsigned table[32];
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  unsigned size = ((constant unsigned short *)__builtin_amdgcn_dispatch_ptr())[2];
  unsigned item = __builtin_amdgcn_workgroup_id_x() * size + lane;
  for (unsigned i = 0; i < 32; i++)
    table[i] = words[item] * i;
  staged[lane] = table[factor % 32];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  words[item] = staged[lane ^ 1];
}
