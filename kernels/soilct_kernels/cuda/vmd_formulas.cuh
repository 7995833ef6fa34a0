// Generated from vmd_formulas.py by `python -m tests.gpu.transpile`.

constexpr int ENERGY = 0;
constexpr int ORIENTED = 1;
constexpr int MOMENT_Y = 2;
constexpr int MOMENT_X = 3;
constexpr int CHANGE = 4;
constexpr int SUMS = 5;

__device__ bool is_nyquist(int index, int length) {
  return ((long long)((index + index)) == (long long)(length));
}

__device__ float power_scale(float peak) {
  return (static_cast<float>(1.0737418e+09f) / static_cast<float>(((peak > 1e-28f) ? peak : 1e-28f)));
}

__device__ float bin_power(float real, float imaginary, float scale, int column) {
  float power = (((real * scale) * (real * scale)) + ((imaginary * scale) * (imaginary * scale)));
  return ((power < 0.001f) ? 0.0f : (((long long)(column) == 0ll) ? (0.5f * power) : power));
}

__device__ float start_residual(float total, float multiplier) {
  return ((1.0f - total) - (0.5f * multiplier));
}

struct fold_result { float _0; float _1; bool _2; };
__device__ fold_result fold(float y, float x, float centre_y, float centre_x) {
  float side = ((y * centre_y) + (x * centre_x));
  float sign = ((side < 0.0f) ? -1.0f : 1.0f);
  return {((sign * y) - centre_y), ((sign * x) - centre_x), (side != 0.0f)};
}

struct update_mode_result { float _0; float _1; float _2; float _3; };
__device__ update_mode_result update_mode(float gain, float residual, float power, float dy, float dx, float alpha) {
  float spare = (residual + gain);
  float updated = (static_cast<float>(spare) / static_cast<float>((1.0f + (alpha * ((dy * dy) + (dx * dx))))));
  float step = (updated - gain);
  return {updated, (spare - updated), ((power * updated) * updated), ((power * step) * step)};
}

struct ascend_result { float _0; float _1; };
__device__ ascend_result ascend(float multiplier, float residual, float tau) {
  float step = (tau * (residual + (0.5f * multiplier)));
  return {(multiplier - step), (residual + (0.5f * step))};
}

__device__ float update_centre(float centre, float moment, float energy, float oriented) {
  return ((energy > 0.0f) ? (static_cast<float>((2.0f * (moment + (centre * oriented)))) / static_cast<float>((energy + oriented))) : centre);
}

__device__ float relative_change(float change, float previous_energy) {
  return ((previous_energy > 0.0f) ? (static_cast<float>(change) / static_cast<float>(previous_energy)) : change);
}

__device__ float energy_ratio(float inside, float energy) {
  return ((energy == 0.0f) ? 0.0f : ((inside < energy) ? (static_cast<float>(inside) / static_cast<float>(energy)) : 1.0f));
}
