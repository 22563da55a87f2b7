#pragma once

#include <cmath>

namespace linnet::quantizer {

/// The root mean square of some differences, over that of the exact values.
class RelativeError {
 public:
  void add(double exact, double approximate) {
    differences_ += (approximate - exact) * (approximate - exact);
    values_ += exact * exact;
  }

  double value() const { return differences_ == 0 ? 0 : std::sqrt(differences_ / values_); }

 private:
  double differences_ = 0;
  double values_ = 0;
};

}  // namespace linnet::quantizer
