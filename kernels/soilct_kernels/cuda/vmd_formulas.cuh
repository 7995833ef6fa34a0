// Generated from vmd_formulas.py by `python -m tests.gpu.transpile`.

constexpr int ENERGY = 0;
constexpr int ORIENTED = 1;
constexpr int MOMENT_Y = 2;
constexpr int MOMENT_X = 3;
constexpr int CHANGE = 4;
constexpr int SUMS = 5;

__device__ float start_residual(float total, float multiplier) {
  return ((1.0f - total) - (0.5f * multiplier));
}

struct update_mode_result { float _0; float _1; float _2; float _3; float _4; float _5; float _6; };
__device__ update_mode_result update_mode(float gain, float residual, float power, float y, float x, float centre_y, float centre_x, float alpha) {
  float side = ((y * centre_y) + (x * centre_x));
  float near_y = ((side < 0.0f) ? (-y) : y);
  float near_x = ((side < 0.0f) ? (-x) : x);
  float dy = (near_y - centre_y);
  float dx = (near_x - centre_x);
  float spare = (residual + gain);
  float updated = (static_cast<float>(spare) / static_cast<float>((1.0f + (alpha * ((dy * dy) + (dx * dx))))));
  float energy = ((power * updated) * updated);
  float oriented = ((side == 0.0f) ? 0.0f : energy);
  float step = (updated - gain);
  return {updated, (spare - updated), energy, oriented, (oriented * near_y), (oriented * near_x), ((power * step) * step)};
}

__device__ float update_multiplier(float multiplier, float residual, float tau) {
  return (multiplier - (tau * (residual + (0.5f * multiplier))));
}

__device__ float update_centre(float centre, float moment, float energy, float oriented) {
  return ((energy > 0.0f) ? (static_cast<float>((2.0f * moment)) / static_cast<float>((energy + oriented))) : centre);
}

__device__ float relative_change(float change, float previous_energy) {
  return ((previous_energy > 0.0f) ? (static_cast<float>(change) / static_cast<float>(previous_energy)) : change);
}
