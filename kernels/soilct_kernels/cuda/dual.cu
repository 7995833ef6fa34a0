// The loops of dual segmentation that touch every voxel. blockIdx.y is the slice.
// Macros: LEVELS, CLASSES, CHUNK and the label values.

constexpr int SLOTS = 4096, UNCLAIMED = -1;

// Each level that finds its slot free is counted in shared memory. That takes the few levels of 8-bit
// data, which would queue at global counters. Wide data overflows to those, and spreads thinly over them.
KERNEL(512) count(const u16* levels, const bool* where, u64* out, int size, bool pooled) {
  __shared__ int owners[SLOTS];
  __shared__ u32 counts[SLOTS];
  for (int slot = threadIdx.x; slot < SLOTS; slot += blockDim.x) owners[slot] = UNCLAIMED, counts[slot] = 0;
  __syncthreads();
  out += pooled ? 0 : i64(blockIdx.y) * LEVELS;
  i64 first = i64(blockIdx.y) * size + i64(blockIdx.x) * CHUNK;
  int length = min(CHUNK, size - int(blockIdx.x) * CHUNK);
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    int level = levels[first + i], slot = level * 40503u / 16 % SLOTS;
    if (where && !where[first + i]) continue;
    int owner = owners[slot];
    if (owner == UNCLAIMED) owner = atomicCAS(&owners[slot], UNCLAIMED, level);
    if (owner == level || owner == UNCLAIMED) atomicAdd(&counts[slot], 1u);
    else atomicAdd(&out[level], u64(1));
  }
  __syncthreads();
  for (int slot = threadIdx.x; slot < SLOTS; slot += blockDim.x)
    if (counts[slot]) atomicAdd(&out[owners[slot]], u64(counts[slot]));
}

// The cSOCR starts as away, with each voxel a tree of its own. Trees that touch a pore join AT_PORE.
constexpr int AT_PORE = -1;

KERNEL(256) look_up(const u16* levels, const u8* phases, const u8* table, u8* out, int* parents, int size, bool shared) {
  i64 i = thread_index(), at = i64(blockIdx.y) * size + i;
  if (i >= size) return;
  u8 phase = phases[at], region = table[(shared ? 0 : i64(blockIdx.y) * LEVELS) + levels[at]];
  region = phase == OUTSIDE ? OUTSIDE : phase == PORE_PHASE ? PORE : region == NEAR ? AWAY : region;
  out[at] = region;
  if (region == AWAY) parents[at] = i;
}

// A parent only ever moves to an ancestor, so shortening the path races with nothing.
__device__ int root(volatile int* parents, int node) {
  while (node != AT_PORE) {
    int parent = parents[node];
    if (parent == node || parent == AT_PORE) return parent;
    int next = parents[parent];
    if (next != parent) parents[node] = next;
    node = next;
  }
  return node;
}

__device__ void unite(int* parents, int a, int b) {
  for (a = root(parents, a), b = root(parents, b); a != b; a = root(parents, a), b = root(parents, b)) {
    int later = max(a, b);
    if (atomicCAS(&parents[later], later, min(a, b)) == later) return;
  }
}

KERNEL(256) connect(const u8* labels, int* parents, int height, int width) {
  i64 size = i64(height) * width;
  labels += blockIdx.y * size, parents += blockIdx.y * size;
  if (thread_index() >= size || labels[thread_index()] != AWAY) return;
  int i = thread_index(), y = i / width, x = i % width;
  bool touches = false;
  for (int row = max(y - 1, 0); row <= min(y + 1, height - 1); row++)
    for (int column = max(x - 1, 0); column <= min(x + 1, width - 1); column++) {
      int other = row * width + column;
      touches |= labels[other] == PORE;
      if (other < i && labels[other] == AWAY) unite(parents, i, other);
    }
  if (touches) unite(parents, i, AT_PORE);
}

KERNEL(256) mark_near(u8* labels, int* parents, int size) {
  i64 i = thread_index(), first = i64(blockIdx.y) * size;
  if (i < size && labels[first + i] == AWAY && root(parents + first, i) == AT_PORE) labels[first + i] = NEAR;
}

// Each thread keeps its own totals. The count rides above bit 40 of the sum.
KERNEL(128) moments(const u16* levels, const u8* labels, u64* out, int size, int classes) {
  __shared__ u64 sums[CLASSES][129], squares[CLASSES][129];
  int t = threadIdx.x;
  for (int k = 0; k < classes; k++) sums[k][t] = squares[k][t] = 0;
  i64 first = i64(blockIdx.y) * size + i64(blockIdx.x) * CHUNK;
  int length = min(CHUNK, size - int(blockIdx.x) * CHUNK);
#pragma unroll 8
  for (int i = t; i < length; i += 128) {
    u32 level = levels[first + i], k = labels[first + i];
    if (k < classes) sums[k][t] += level + (u64(1) << 40), squares[k][t] += level * level;
  }
  __syncthreads();
  if (t >= classes) return;
  u64 sum = 0, square = 0, *totals = out + (i64(blockIdx.y) * classes + t) * 3;
  for (int other = 0; other < 128; other++) sum += sums[t][other], square += squares[t][other];
  atomicAdd(totals, sum >> 40), atomicAdd(totals + 1, sum % (u64(1) << 40)), atomicAdd(totals + 2, square);
}
