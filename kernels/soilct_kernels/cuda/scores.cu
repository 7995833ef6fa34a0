// A thread has one pixel. `height` and `width` count cells, and `names` holds a byte for each class.
KERNEL(256) best_labels(const float* __restrict__ scores, u8* labels, i64 pixels, int height, int width,
                        int slices, int classes, u32 names, u32 not_finite) {
  i64 i = thread_index();
  if (i >= pixels) return;
  i64 row = i / (2 * width), x = i - row * 2 * width, z = row / (2 * height), y = row - z * 2 * height;
  i64 cell = (z / slices * height + y / 2) * width + x / 2;
  const float* own = scores + (cell * slices + z % slices) * 4 * classes + y % 2 * 2 + x % 2;
  int best = 0;
  float total = own[0];
  for (int index = 1; index < classes; index++) {
    best = own[4 * index] > own[4 * best] ? index : best;
    total += own[4 * index];
  }
  labels[i] = u8(total - total == 0.0f ? names >> 8 * best : not_finite);
}
