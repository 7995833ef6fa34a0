#include "bits.cuh"
#include "distance_formulas.cuh"

// One thread a column.
KERNEL(256) sweep(const u64* features, const u8* above, const u8* below, u8* steps, int depth, i64 area) {
  i64 column = thread_index();
  if (column >= area) return;
  int count = above[column];
  for (i64 at = column; at < depth * area; at += area) steps[at] = count = onward(count, !is_set(features, at));
  count = below[column];
  for (i64 at = column + (depth - 1) * area; at >= 0; at -= area)
    steps[at] = count = min(int(steps[at]), int(onward(count, true)));
}

// Try offsets 1, 2, 3... until none can get nearer. The last cost is the limit, which ends the loop.
template <class Square> __device__ inline u32 relax(Square square, const SQUARE* costs, int before, int after) {
  u32 best = square(0);
  for (int k = 1; costs[k] < best && (k <= before || k <= after); k++)
    best = min(best, min(square(-min(k, before)), square(min(k, after))) + u32(costs[k]));
  return best;
}

KERNEL(256) along_y(const u8* steps, const SQUARE* z_costs, const SQUARE* costs, SQUARE* out, i64 n, int height,
                    int stride, int width) {
  i64 at = thread_index();
  if (at >= n || at % stride >= width) return;
  int y = at / stride % height;
  out[at] = relax([=](int k) { return u32(z_costs[steps[at + k * stride]]); }, costs, y, height - 1 - y);
}

KERNEL(256) along_x(const SQUARE* columns, const u64* wanted, const SQUARE* costs, SQUARE* out, i64 n, int stride,
                    int width) {
  i64 at = thread_index();
  if (at >= n) return;
  int x = at % stride;
  out[at] = is_set(wanted, at) ? relax([=](int k) { return u32(columns[at + k]); }, costs, x, width - 1 - x) : 0;
}
