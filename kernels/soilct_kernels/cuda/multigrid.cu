// A thread has one row, which holds about six weights. `added` and `scale` count only where flagged.
KERNEL(256) product(const i64* __restrict__ starts, const int* __restrict__ columns,
                    const float* __restrict__ weights, const double* __restrict__ x,
                    const double* __restrict__ added, const double* __restrict__ scale, double* out, i64 rows,
                    int has_added, int has_scale) {
  i64 row = thread_index();
  if (row >= rows) return;
  double total = has_added ? added[row] : 0.0;
  for (i64 at = starts[row]; at < starts[row + 1]; at++) total += weights[at] * x[columns[at]];
  out[row] = has_scale ? total * scale[row] : total;
}
