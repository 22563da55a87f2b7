#include "backend/cpu/ops/neural/fourier_transform.h"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace linnet::cpu {

FourierTransform::FourierTransform(int64_t length) : roots_(length) {
  for (int64_t index = 0; index < length; ++index) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(index) / static_cast<double>(length);
    roots_[index] = {std::cos(angle), std::sin(angle)};
  }
  for (int64_t factor = 2; length > 1; ++factor) {
    for (; length % factor == 0; length /= factor) {
      factors_.push_back(factor);
    }
  }
}

int64_t FourierTransform::steps() const {
  return length() * std::accumulate(factors_.begin(), factors_.end(), int64_t{1});
}

Complex* FourierTransform::operator()(Complex* signal, Complex* spare) const {
  // Before each pass there are `stride` interleaved transforms left to do.
  int64_t stride = 1;
  for (const int64_t radix : factors_) {
    const int64_t gap = length() / radix;
    for (int64_t first = 0; first < gap; first += stride) {
      const Complex* source = signal + first;
      Complex* target = spare + first * radix;
      if (radix == 2) {
        for (int64_t lane = 0; lane < stride; ++lane) {
          target[lane] = source[lane] + source[gap + lane];
          target[stride + lane] = (source[lane] - source[gap + lane]) * roots_[first];
        }
        continue;
      }
      for (int64_t bin = 0; bin < radix; ++bin) {
        for (int64_t lane = 0; lane < stride; ++lane) {
          Complex sum = source[lane];
          for (int64_t term = 1, power = 0; term < radix; ++term) {
            power += power + bin < radix ? bin : bin - radix;
            sum = sum + source[term * gap + lane] * roots_[power * gap];
          }
          target[bin * stride + lane] = sum * roots_[first * bin];
        }
      }
    }
    std::swap(signal, spare);
    stride *= radix;
  }
  return signal;
}

}  // namespace linnet::cpu
