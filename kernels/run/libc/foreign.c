// The symbols by which other versions of LLVM's libc are known: the client, and what _end takes.
#pragma GCC visibility push(protected)

char CLIENT;

__attribute__((amdgpu_kernel)) void _start(int, char **, char **, int *) {}
__attribute__((amdgpu_kernel)) void _end(END) {}
