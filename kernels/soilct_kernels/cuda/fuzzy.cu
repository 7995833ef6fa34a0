// The iteration of FCM and PFCM. A warp takes one fit to its end. Macro: CLASSES.
#include "fuzzy_formulas.cuh"

KERNEL(32) settle(const double* values, const double* weights, double* centres, double* gamma,
                  const double* tolerance, int limit, double a, double b, double m, double eta, int nodes) {
  i64 fit = blockIdx.x;
  double centre[CLASSES], scale[CLASSES], mass[CLASSES], moment[CLASSES], scatter[CLASSES];
  for (int k = 0; k < CLASSES; k++) centre[k] = centres[fit * CLASSES + k], scale[k] = gamma[fit * CLASSES + k];
  bool moving = true;
  for (int done = 0;; done++) {
    for (int k = 0; k < CLASSES; k++) mass[k] = moment[k] = scatter[k] = 0;
    for (i64 node = fit * nodes + threadIdx.x; node < (fit + 1) * nodes; node += 32) {
      double squared[CLASSES], close[CLASSES], nearest = 1e300, total = 0;
      for (int k = 0; k < CLASSES; k++) nearest = fmin(nearest, squared[k] = squared_distance(values[node], centre[k]));
      for (int k = 0; k < CLASSES; k++) total += close[k] = closeness(squared[k], nearest, m);
#pragma unroll
      for (int k = 0; k < CLASSES; k++) {
        double pull = weights[node] * influence(close[k] / total, squared[k], scale[k], a, b, m, eta);
        mass[k] += pull, moment[k] += pull * values[node], scatter[k] += pull * squared[k];
      }
    }
    if (!moving || done == limit) break;
    moving = false;
    for (int k = 0; k < CLASSES; k++) {
      double moved = weighted_mean(warp_sum(moment[k]), warp_sum(mass[k]), centre[k]);
      moving |= fabs(moved - centre[k]) > tolerance[fit];
      centre[k] = moved;
    }
  }
  for (int k = 0; k < CLASSES; k++) {
    double variance = weighted_mean(warp_sum(scatter[k]), warp_sum(mass[k]), 0);
    if (threadIdx.x == 0) centres[fit * CLASSES + k] = centre[k], gamma[fit * CLASSES + k] = variance;
  }
}
