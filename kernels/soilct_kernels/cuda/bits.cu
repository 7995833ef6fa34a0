#include "bits.cuh"

// `ends` is the running count of set bits, word by word.
KERNEL(256) move(u16* values, const u64* planes, const u32* ends, u16* listed, i64 n, bool gathering) {
  i64 at = thread_index();
  if (at >= n || !is_set(planes, at)) return;
  u32 place = ends[at >> 6] - __popcll(planes[at >> 6] >> (at & 63));
  if (gathering) listed[place] = values[at];
  else values[at] = listed[place];
}

// Nearly all values are small, so each block counts those in shared memory.
KERNEL(256) histogram(const u16* values, const u64* planes, u32* counts, i64 n) {
  constexpr int SMALL = 8192;
  __shared__ u32 small[SMALL];
  for (int bin = threadIdx.x; bin < SMALL; bin += blockDim.x) small[bin] = 0;
  __syncthreads();
  for (i64 at = thread_index(); at < n; at += i64(gridDim.x) * blockDim.x)
    if (is_set(planes, at)) {
      if (values[at] < SMALL) atomicAdd(&small[values[at]], 1u);
      else atomicAdd(&counts[values[at]], 1u);
    }
  __syncthreads();
  for (int bin = threadIdx.x; bin < SMALL; bin += blockDim.x)
    if (small[bin]) atomicAdd(&counts[bin], small[bin]);
}
