#include "bits.cuh"
#include "distance_formulas.cuh"

struct Sphere { int at, square; i16 low[3], high[3]; };

KERNEL(256) ridge(const SQUARE* squares, const u64* centres, u8* listed, u32* count, i64 n, int height, int stride,
                  int wz, int wy, int wx) {
  i64 at = thread_index();
  if (at >= n || !is_set(centres, at)) return;
  int area = height * stride, y = at % area / stride;
  const SQUARE* here = squares + area + at;
  int back[] = {int(here[-area]), y > 0 ? int(here[-stride]) : 0, int(here[-1])};
  int ahead[] = {int(here[area]), y < height - 1 ? int(here[stride]) : 0, int(here[1])};
  int weights[] = {wz, wy, wx}, square = *here, nearest = 0;
  Sphere sphere = {int(at), square};
  bool spreads = false;
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    sphere.low[axis] = uncovered(square, back[axis], weights[axis]);
    sphere.high[axis] = -uncovered(square, ahead[axis], weights[axis]);
    nearest += axis_cost(square, sphere.low[axis], sphere.high[axis], weights[axis]);
    spreads |= leaves_centre(square, sphere.low[axis], sphere.high[axis], weights[axis]);
  }
  if (spreads && nearest < square) ((Sphere*)listed)[atomicAdd(count, 1u)] = sphere;
}

// An atomic maximum on one half of a 32-bit word.
__device__ inline void raise_level(u16* levels, i64 at, u32 level) {
  u32 *word = (u32*)levels + at / 2, shift = 16 * (at & 1), old = *word;
  while ((old >> shift & 0xffff) < level) {
    u32 seen = atomicCAS(word, old, (old & ~(0xffffu << shift)) | level << shift);
    if (seen == old) break;
    old = seen;
  }
}

// At least the most steps whose weighted square is at most `room`.
__device__ inline int steps_within(int room, int weight) { return int(sqrtf(float(room) / weight) + 0.01f); }

// In floats, since CUDA 13.0 drops a negation when it fuses two integer maxima.
__device__ inline int first_step(float low, float reach, float edge) { return int(fmaxf(low, -fminf(reach, edge))); }

KERNEL(256) paint(u16* levels, const u8* listed, const u16* own, int n, int first, int depth, int height, int stride,
                  int wz, int wy, int wx) {
  i64 index = thread_index() / 32;
  if (index >= n) return;
  Sphere s = ((const Sphere*)listed)[index];
  int x = s.at % stride, y = s.at / stride % height, z = s.at / stride / height + first;
  int slices = steps_within(s.square, wz), last = min(min(int(s.high[0]), slices), depth - 1 - z);
  for (int dz = first_step(s.low[0], slices, z) + int(blockIdx.y); dz <= last; dz += gridDim.y) {
    int room = s.square - 1 - wz * dz * dz;
    if (room < 0) continue;
    int ry = steps_within(room, wy), rx = steps_within(room, wx);
    int y0 = first_step(s.low[1], ry, y), rows = min(min(int(s.high[1]), ry), height - 1 - y) - y0 + 1;
    int x0 = first_step(s.low[2], rx, x), columns = min(min(int(s.high[2]), rx), stride - 1 - x) - x0 + 1;
    for (int cell = threadIdx.x % 32; columns > 0 && cell < rows * columns; cell += 32) {
      int dy = y0 + cell / columns, dx = x0 + cell % columns;
      if (wy * dy * dy + wx * dx * dx <= room)
        raise_level(levels, (i64(z + dz) * height + y + dy) * stride + x + dx, own[index]);
    }
  }
}
