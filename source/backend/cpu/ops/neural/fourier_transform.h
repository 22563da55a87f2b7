#pragma once

#include <cstdint>
#include <vector>

namespace linnet::cpu {

/// std::complex would check each product for NaN.
struct Complex {
  double real;
  double imaginary;

  Complex conjugate() const { return {real, -imaginary}; }
  Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  Complex operator-(Complex other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

/// The forward transform of one length, by Stockham's algorithm with a pass for each prime factor.
/// It takes the length times the sum of those factors.
class FourierTransform {
 public:
  explicit FourierTransform(int64_t length);

  int64_t length() const { return std::ssize(roots_); }
  int64_t steps() const;

  /// Uses both arrays, and returns the one that holds the result.
  Complex* operator()(Complex* signal, Complex* spare) const;

 private:
  std::vector<int64_t> factors_;
  std::vector<Complex> roots_;
};

}  // namespace linnet::cpu
