// Masks and corrected grey under fields kept at nodes. blockIdx.y is the slice, and a thread has one voxel.
#include "rescale_formulas.cuh"

__device__ inline float field_at(const float* planes, u32 pixel, int width, int rows, int columns,
                                 float top, float left, float pitch) {
  auto [row, down] = locate(pixel / width, top, pitch, rows);
  auto [column, across] = locate(pixel % width, left, pitch, columns);
  const float* node = planes + (i64(blockIdx.y) * rows + row) * columns + column;
  return between(between(node[0], node[1], across), between(node[columns], node[columns + 1], across), down);
}

KERNEL(256) find_blank(const RAW* __restrict__ raw, const float* planes, bool* shown, int height, int width,
                       int rows, int columns, float top, float left, float pitch, float low, float high) {
  i64 i = thread_index(), size = i64(height) * width, at = blockIdx.y * size + i;
  if (i >= size || shown[blockIdx.y]) return;
  if (shows_soil(raw[at], raw[at + (i + 1 < size)], low, high)) shown[blockIdx.y] = true;
}

KERNEL(256) soil_mask(const RAW* __restrict__ raw, const float* __restrict__ planes, const bool* shown,
                      bool* mask, int height, int width, int rows, int columns, float top, float left, float pitch) {
  i64 i = thread_index(), size = i64(height) * width, at = blockIdx.y * size + i;
  if (i >= size) return;
  float clearance = field_at(planes, i, width, rows, columns, top, left, pitch);
  mask[at] = shown[blockIdx.y] && clearance > 0 && is_finite(raw[at]);
}

KERNEL(256) rescale(const RAW* __restrict__ raw, const float* __restrict__ airs,
                    const float* __restrict__ matrices, const bool* mask, OUT* out, int height, int width,
                    int rows, int columns, float top, float left, float pitch, float zero, float unit,
                    float gain, float offset, float low, float high) {
  i64 i = thread_index(), size = i64(height) * width, at = blockIdx.y * size + i;
  if (i >= size) return;
  float air = field_at(airs, i, width, rows, columns, top, left, pitch);
  float matrix = field_at(matrices, i, width, rows, columns, top, left, pitch);
  float grey = on_scale(raw[at], zero, unit, air, matrix);
  out[at] = OUT(mask && !mask[at] ? 1.f : stretched(grey, gain, offset, low, high));
}
