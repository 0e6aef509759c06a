// Functions that give the same bits on every CPU. They use only arithmetic that
// IEEE 754 fixes: the C library picks its own by the CPU, and they round
// differently. Each is good to about 1e-15.

#ifndef PIPELINE_BASE_PORTABLE_MATH_H_
#define PIPELINE_BASE_PORTABLE_MATH_H_

#include <cmath>
#include <numbers>

namespace pipeline::internal::portable_math {

// sin(pi x).
inline double SinPi(double x) {
  const double turns = std::floor(x + 0.5);
  const double angle = (x - turns) * std::numbers::pi;
  double sum = 1;
#pragma GCC unroll 10
  for (int n = 20; n > 0; n -= 2)
    sum = 1 - sum * (angle * angle * (1.0 / (n * (n + 1))));
  return turns == 2 * std::floor(turns / 2) ? angle * sum : -angle * sum;
}

inline double CosPi(double x) { return SinPi(x + 0.5); }

// For x > 0.
inline double Log(double x) {
  int exponent = 0;
  const double mantissa = std::frexp(x, &exponent);
  const double s = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int n = 35; n > 0; n -= 2) sum = sum * s * s + 1.0 / n;
  return 2 * s * sum + exponent * std::numbers::ln2;
}

// For x up to 709.
inline double Exp(double x) {
  if (x < -750) return 0;
  const double exponent = std::floor(x / std::numbers::ln2 + 0.5);
  const double rest = x - exponent * std::numbers::ln2;
  double sum = 1;
  for (int n = 16; n > 0; --n) sum = 1 + sum * rest / n;
  return std::ldexp(sum, static_cast<int>(exponent));
}

// The modified Bessel function I0, of the square root of `square`, which is at
// most 110.
inline double BesselOfRoot(double square) {
  double sum = 1;
#pragma GCC unroll 22
  for (int n = 22; n > 0; --n) sum = 1 + sum * (square * (0.25 / (n * n)));
  return sum;
}

}  // namespace pipeline::internal::portable_math

#endif  // PIPELINE_BASE_PORTABLE_MATH_H_
