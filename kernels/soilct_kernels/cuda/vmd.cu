// 2D-VMD between the forward and the inverse FFT. blockIdx.y is the image.
// Macros: MODES, ASCENT (whether tau is above 0), LANES (bins in one access) and THREADS.
//
// An image's state is planes of `rows` by `stride` floats: its bins' power, the gains, the multiplier.
#include "vmd_formulas.cuh"

constexpr int PLANES = 1 + MODES + ASCENT, TERMS = MODES * SUMS, WARPS = THREADS / 32;

struct __align__(4 * LANES) Bins { float at[LANES]; };

__device__ int signed_row(int row, int rows) { return 2 * row < rows ? row : row - rows; }

// Leaves the block's total of each thread's `terms` in `totals`.
template <int N> __device__ void add_up(float (&terms)[N], float (&partial)[WARPS][N], float (&totals)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) {
    float sum = warp_sum(terms[i]);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32][i] = sum;
  }
  __syncthreads();
  if (threadIdx.x < N) {
    float sum = 0;
    for (int warp = 0; warp < WARPS; warp++) sum += partial[warp][threadIdx.x];
    totals[threadIdx.x] = sum;
  }
  __syncthreads();
}

// Floats that are not negative have the order of their bits.
KERNEL(256) find_peaks(const float2* spectra, int* peaks, int bins) {
  float peak = 0;
  for (i64 i = thread_index(); i < bins; i += gridDim.x * blockDim.x) {
    float2 value = spectra[i64(blockIdx.y) * bins + i];
    peak = fmaxf(peak, fmaxf(fabsf(value.x), fabsf(value.y)));
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, lanes));
  if (threadIdx.x % 32 == 0) atomicMax(&peaks[blockIdx.y], __float_as_int(peak));
}

KERNEL(256) prepare(float2* spectra, const int* peaks, const float* start, float* state, float* centres,
                    int rows, int width, int stride) {
  i64 i = thread_index(), image = blockIdx.y, plane = i64(rows) * stride;
  if (i < 2 * MODES) centres[image * 2 * MODES + i] = start[i];
  if (i >= plane) return;
  int row = int(i) / stride, column = int(i) % stride, columns = width / 2 + 1;
  float power = 0;
  if (column < columns) {
    float2* value = spectra + (image * rows + row) * columns + column;
    if (is_nyquist(row, rows) || is_nyquist(column, width)) *value = {0, 0};
    else power = bin_power(value->x, value->y, power_scale(__int_as_float(peaks[image])), column);
  }
  for (int p = 0; p < PLANES; p++) state[(image * PLANES + p) * plane + i] = p == 0 ? power : 0;
}

// Runs iterations `first` to `last` of each image that has not stopped. An image that several blocks
// share takes one iteration a launch, and whichever block ends last adds up their sums in a fixed order.
KERNEL(THREADS) iterate(float* state, float* centres, float* energies, float* block_sums, u32* tickets, int* stopped,
                        int rows, int width, int stride, float alpha, float tau, float tol, int first, int last, int limit) {
  __shared__ float partial[WARPS][TERMS], totals[TERMS], centre[MODES][2];
  __shared__ bool is_last, has_stopped;
  // Turning round after each iteration finds the latest bins in cache.
  i64 image = first % 2 ? blockIdx.y : gridDim.y - 1 - blockIdx.y;
  if (stopped[image]) return;
  int t = threadIdx.x, across = stride / LANES, plane = rows * across;
  int rounds = (plane + gridDim.x * THREADS - 1) / (gridDim.x * THREADS);
  Bins* planes = (Bins*)state + image * PLANES * plane;
  centres += image * 2 * MODES, energies += image * MODES, block_sums += image * gridDim.x * TERMS;
  if (t < 2 * MODES) centre[t / 2][t % 2] = centres[t];
  __syncthreads();

  for (int done = first; done <= last; done++) {
    float sums[TERMS] = {};
    for (int round = 0; round < rounds; round++) {
      int i = ((done % 2 ? round : rounds - 1 - round) * gridDim.x + blockIdx.x) * THREADS + t;
      if (i >= plane) continue;
      Bins bins[PLANES];
#pragma unroll
      for (int p = 0; p < PLANES; p++) bins[p] = planes[i64(p) * plane + i];
      float y = signed_row(i / across, rows) * (1.0f / rows);
#pragma unroll
      for (int lane = 0; lane < LANES; lane++) {
        float x = (i % across * LANES + lane) * (1.0f / width), total = 0;
        float multiplier = ASCENT ? bins[PLANES - 1].at[lane] : 0;
#pragma unroll
        for (int k = 0; k < MODES; k++) total += bins[1 + k].at[lane];
        float residual = start_residual(total, multiplier);
#pragma unroll
        for (int k = 0; k < MODES; k++) {
          auto [dy, dx, sided] = k ? fold(y, x, centre[k][0], centre[k][1]) : fold_result{y, x, false};
          auto [gain, rest, energy, change] = update_mode(bins[1 + k].at[lane], residual, bins[0].at[lane], dy, dx, alpha);
          bins[1 + k].at[lane] = gain, residual = rest;
          float* sum = sums + k * SUMS;
          sum[ENERGY] += energy, sum[CHANGE] += change;
          if (sided) sum[ORIENTED] += energy, sum[MOMENT_Y] += energy * dy, sum[MOMENT_X] += energy * dx;
        }
        if (ASCENT) bins[PLANES - 1].at[lane] = ascend(multiplier, residual, tau)._0;
      }
#pragma unroll
      for (int p = 1; p < PLANES; p++) planes[i64(p) * plane + i] = bins[p];
    }
    add_up(sums, partial, totals);

    if (gridDim.x > 1) {
      if (t < TERMS) block_sums[blockIdx.x * TERMS + t] = totals[t];
      __threadfence();
      __syncthreads();
      if (t == 0) is_last = atomicAdd(&tickets[image], 1u) % gridDim.x == gridDim.x - 1;
      __syncthreads();
      if (!is_last) return;
#pragma unroll
      for (int i = 0; i < TERMS; i++) sums[i] = t < gridDim.x ? __ldcg(&block_sums[t * TERMS + i]) : 0;
      add_up(sums, partial, totals);
    }

    if (t == 0) {
      float change = 0;
      for (int k = 0; k < MODES; k++) {
        const float* sum = totals + k * SUMS;
        change += relative_change(sum[CHANGE], energies[k]);
        energies[k] = sum[ENERGY];
        for (int axis = 0; axis < 2; axis++)
          centres[2 * k + axis] = centre[k][axis] =
              update_centre(centre[k][axis], sum[MOMENT_Y + axis], sum[ENERGY], sum[ORIENTED]);
      }
      has_stopped = done == limit || (done > 1 && change < tol);
      if (has_stopped) stopped[image] = done;
    }
    __syncthreads();
    if (has_stopped) return;
  }
}

// blockIdx.x is the mode. The window holds rows -reach to reach of the first `columns`.
KERNEL(THREADS) find_ratios(const float* state, const float* energies, float* ratios, int rows, int stride,
                            int reach, int columns) {
  __shared__ float partial[WARPS][1], total[1];
  i64 plane = i64(rows) * stride, mode = blockIdx.y * MODES + blockIdx.x;
  const float *power = state + blockIdx.y * plane * PLANES, *gain = power + (1 + blockIdx.x) * plane;
  float inside[1] = {};
#pragma unroll 4
  for (int i = threadIdx.x; i < (2 * reach + 1) * columns; i += THREADS) {
    int row = i / columns - reach, at = (row < 0 ? row + rows : row) * stride + i % columns;
    inside[0] += power[at] * gain[at] * gain[at];
  }
  add_up(inside, partial, total);
  if (threadIdx.x == 0) ratios[mode] = energy_ratio(total[0], energies[mode]);
}

// Writes the spectrum of each mode if `ratios` is null, and otherwise that of the sum of the kept modes.
KERNEL(256) filter(const float2* spectra, const float* state, const float* ratios, float2* out,
                   int rows, int columns, int stride, float threshold, float scale) {
  i64 i = thread_index(), image = blockIdx.y, bins = i64(rows) * columns, plane = i64(rows) * stride;
  if (i >= bins) return;
  const float* gains = state + (image * PLANES + 1) * plane + int(i) / columns * stride + int(i) % columns;
  float2 value = spectra[image * bins + i];
  float kept = 0;
  for (int k = 0; k < MODES; k++) {
    if (ratios && !(ratios[image * MODES + k] > threshold)) continue;
    float gain = gains[k * plane] * scale;
    kept += gain;
    if (!ratios) out[(image * MODES + k) * bins + i] = {value.x * gain, value.y * gain};
  }
  if (ratios) out[image * bins + i] = {value.x * kept, value.y * kept};
}
