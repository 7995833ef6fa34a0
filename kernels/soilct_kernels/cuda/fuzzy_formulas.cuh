// Generated from fuzzy_formulas.py by `python -m tests.gpu.transpile`.

__device__ double squared_distance(double value, double centre) {
  return (((value - centre) * (value - centre)) + 1e-20);
}

__device__ double closeness(double squared, double nearest, double m) {
  double ratio = (static_cast<double>(nearest) / static_cast<double>(squared));
  return ((m == 2.0) ? ratio : (pow(ratio, (static_cast<double>(1.0) / static_cast<double>((m - 1.0))))));
}

__device__ double influence(double membership, double squared, double gamma, double a, double b, double m, double eta) {
  double fuzzy = ((m == 2.0) ? (membership * membership) : (pow(membership, m)));
  double far = (static_cast<double>((b * squared)) / static_cast<double>(gamma));
  double typicality = (static_cast<double>(1.0) / static_cast<double>((1.0 + ((eta == 2.0) ? far : (pow(far, (static_cast<double>(1.0) / static_cast<double>((eta - 1.0)))))))));
  return ((a * fuzzy) + (b * ((eta == 2.0) ? (typicality * typicality) : (pow(typicality, eta)))));
}

__device__ double weighted_mean(double total, double mass, double otherwise) {
  return ((mass > 0.0) ? (static_cast<double>(total) / static_cast<double>(mass)) : otherwise);
}
