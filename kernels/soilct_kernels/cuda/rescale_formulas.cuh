// Generated from rescale_formulas.py by `python -m tests.gpu.transpile`.

#ifndef NAN
#define NAN __int_as_float(0x7fffffff)
#endif

template <typename in0_type, typename in1_type>
__device__ float cupy_maximum_float32(in0_type in0, in1_type in1) {
    typedef float out0_type;
    return (isnan(in0) | isnan(in1)) ? out0_type(NAN) : out0_type(max(in0, in1));
}

template <typename in0_type, typename in1_type>
__device__ float cupy_minimum_float32(in0_type in0, in1_type in1) {
    typedef float out0_type;
    return (isnan(in0) | isnan(in1)) ? out0_type(NAN) : out0_type(min(in0, in1));
}

struct locate_result { int _0; float _1; };
__device__ locate_result locate(int pixel, float origin, float pitch, int nodes) {
  float position = cupy_minimum_float32(cupy_maximum_float32((static_cast<float>(((float)(pixel) - origin)) / static_cast<float>(pitch)), 0.0f), (float)((nodes - 1)));
  int node = (int)(cupy_minimum_float32(position, (float)((nodes - 2))));
  return {node, (position - (float)(node))};
}

__device__ float between(float first, float second, float share) {
  return (first + ((second - first) * share));
}

__device__ bool is_finite(float value) {
  return ((value - value) == 0.0f);
}

__device__ bool shows_soil(float value, float following, float plain_low, float plain_high) {
  return (((value < following) || (value > following)) || ((plain_low < value) && (value < plain_high)));
}

__device__ float on_scale(float value, float zero, float unit, float air, float matrix) {
  return (static_cast<float>(((static_cast<float>((value - zero)) / static_cast<float>(unit)) - air)) / static_cast<float>((matrix - air)));
}

__device__ float stretched(float grey, float gain, float offset, float low, float high) {
  float value = ((gain * grey) + offset);
  return ((value > high) ? high : ((value > low) ? value : low));
}
