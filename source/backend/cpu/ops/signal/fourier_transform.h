#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/cpu_context.h"

namespace linnet::cpu {

/// std::complex would check each product for NaN.
struct Complex {
  double real;
  double imaginary;

  Complex conjugate() const { return {real, -imaginary}; }
  Complex timesI() const { return {-imaginary, real}; }
  Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  Complex operator-(Complex other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  Complex operator*(double factor) const { return {real * factor, imaginary * factor}; }
  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

/// The forward transform of one length n, in time n log n.
///
/// A length whose prime factors are all small takes a pass of Stockham's algorithm for each. Any
/// other goes by Bluestein's: as 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with
/// the chirp exp(i pi k^2 / n), between two products with its conjugate. That convolution may be
/// padded to a length with small factors, and so be done by transforms of the first kind.
class FourierTransform {
 public:
  FourierTransform(Context& context, int64_t length);

  /// Of one transform, as in Loop.
  double flops() const;

  /// Comes once in a run, before any transform.
  void prepare(const RunContext& run) const;

  /// Where a worker puts the signal.
  Complex* signal(const RunContext& run, int worker) const { return run.scratch(work_, worker); }

  /// Returns the spectrum of that signal, which lasts until the worker writes the next.
  const Complex* operator()(const RunContext& run, int worker, CancelPoll& poll) const;

 private:
  /// Transforms the padded length. Uses both arrays, and returns the one that holds the result.
  Complex* runPasses(Complex* signal, Complex* spare, CancelPoll& poll) const;

  int64_t length_;
  int64_t paddedLength_;  ///< The same, unless there is a convolution.
  std::vector<int> radices_;
  PackedWeightsPtr roots_;
  Scratch<Complex> work_;

  // Only for a convolution.
  PackedWeightsPtr chirp_;  ///< Its conjugate.
  Scratch<Complex> chirpSpectrum_;
};

}  // namespace linnet::cpu
