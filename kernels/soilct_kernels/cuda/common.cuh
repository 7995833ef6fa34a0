// Precedes every kernel file. It includes nothing, so that a file compiles in a fraction of a second.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef long long i64;

// launch.py reads the block size and the parameter types from this declaration.
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)

constexpr u32 WHOLE_WARP = 0xffffffffu;

__device__ inline i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// Every lane gets the same total.
template <class T> __device__ inline T warp_sum(T value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, lanes);
  return value;
}
