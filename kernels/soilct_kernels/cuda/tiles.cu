// Cutting slices into tiles and blending them back, by the tables of tiling.py. blockIdx.y is the slice.
// Tiles are laid out as (slice, row of tiles, column of tiles, channel, y, x).

// `source_y` and `source_x` give the slice's pixel for each pixel of the tiles, set side by side.
KERNEL(256) cut(const float* slices, float* tiles, const int* source_y, const int* source_x,
                int height, int width, int down, int across, int side_y, int side_x) {
  i64 i = thread_index(), size = i64(down) * across * side_y * side_x;
  if (i >= size) return;
  u32 x = u32(i) % side_x, line = u32(i) / side_x, y = line % side_y, tile = line / side_y;
  i64 row = i64(blockIdx.y) * height + source_y[tile / across * side_y + y];
  tiles[blockIdx.y * size + i] = slices[row * width + source_x[tile % across * side_x + x]];
}

// Along each axis a pixel takes `weight` of the tile that `owner` names, and the rest from the next.
KERNEL(256) blend(const float* tiles, float* out, const int* owner_y, const int* owner_x,
                  const float* weight_y, const float* weight_x, int height, int width, int down, int across,
                  int side_y, int side_x, int step_y, int step_x, int margin_y, int margin_x) {
  i64 i = thread_index(), channels = gridDim.z;
  if (i >= i64(height) * width) return;
  int y = u32(i) / width, x = u32(i) % width;
  float sum = 0;
  for (int below = 0; below <= (weight_y[y] < 1); below++)
    for (int right = 0; right <= (weight_x[x] < 1); right++) {
      int row = owner_y[y] + below, column = owner_x[x] + right;
      i64 tile = ((i64(blockIdx.y) * down + row) * across + column) * channels + blockIdx.z;
      i64 line = tile * side_y + y - row * step_y + margin_y;
      float value = tiles[line * side_x + x - column * step_x + margin_x];
      sum += value * (below ? 1 - weight_y[y] : weight_y[y]) * (right ? 1 - weight_x[x] : weight_x[x]);
    }
  out[(blockIdx.y * channels + blockIdx.z) * height * width + i] = sum;
}
