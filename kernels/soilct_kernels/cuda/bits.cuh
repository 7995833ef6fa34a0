// Bit `at` of flat bit planes.
__device__ inline bool is_set(const u64* planes, i64 at) { return planes[at >> 6] >> (at & 63) & 1; }
