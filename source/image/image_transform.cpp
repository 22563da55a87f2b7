#include <linnet/image.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace linnet {
namespace {

/// The product of a matrix and the column (x, y, 1).
std::array<double, 3> homogeneousImage(const ImageTransform& transform, ImagePoint point) {
  std::array<double, 3> image{};
  for (size_t row = 0; row < 3; ++row) {
    const double* weights = &transform.matrix[3 * row];
    image[row] = weights[0] * point.x + weights[1] * point.y + weights[2];
  }
  return image;
}

/// The map from a fixed figure to 1 to 4 points. Two such give the map from one set to the other.
std::optional<ImageTransform> frameOf(std::span<const ImagePoint> points) {
  const ImagePoint origin = points[0];
  const auto side = [&](size_t corner, ImagePoint fallback) {
    return corner < points.size()
               ? ImagePoint{points[corner].x - origin.x, points[corner].y - origin.y}
               : fallback;
  };
  const ImagePoint first = side(1, {1, 0});
  const ImagePoint second = side(2, {-first.y, first.x});
  const ImageTransform affine{{first.x, second.x, origin.x, first.y, second.y, origin.y, 0, 0, 1}};
  const std::optional<ImageTransform> back = affine.inverse();
  if (!back || points.size() < 4) {
    return back ? std::optional(affine) : std::nullopt;
  }
  // Keeps three corners of the unit square, and moves (1, 1) to the fourth point.
  const auto [x, y] = back->map(points[3]);
  const double rest = x + y - 1;
  const ImageTransform tilt{{x, 0, 0, 0, y, 0, x - rest, y - rest, rest}};
  return tilt.inverse() ? std::optional(tilt.then(affine)) : std::nullopt;
}

}  // namespace

ImageTransform ImageTransform::translation(double x, double y) noexcept {
  return {{1, 0, x, 0, 1, y, 0, 0, 1}};
}

ImageTransform ImageTransform::scaling(double x, double y) noexcept {
  return {{x, 0, 0, 0, y, 0, 0, 0, 1}};
}

ImageTransform ImageTransform::rotation(double degrees, ImagePoint center) noexcept {
  double sine = std::sin(degrees * std::numbers::pi / 180);
  double cosine = std::cos(degrees * std::numbers::pi / 180);
  // Quarter turns must land exactly on pixels.
  if (std::fmod(degrees, 90) == 0) {
    sine = std::round(sine);
    cosine = std::round(cosine);
  }
  return translation(-center.x, -center.y)
      .then({{cosine, -sine, center.x, sine, cosine, center.y, 0, 0, 1}});
}

ImageTransform ImageTransform::crop(ImagePoint topLeft, ImagePoint bottomRight,
                                    ImageSize target) noexcept {
  return scaling((bottomRight.x - topLeft.x) / target.width,
                 (bottomRight.y - topLeft.y) / target.height)
      .then(translation(topLeft.x, topLeft.y));
}

ImageTransform ImageTransform::letterbox(ImageSize source, ImageSize target) noexcept {
  const double ratio = std::min(static_cast<double>(target.width) / source.width,
                                static_cast<double>(target.height) / source.height);
  const double width = std::max(std::round(source.width * ratio), 1.0);
  const double height = std::max(std::round(source.height * ratio), 1.0);
  return translation(-std::floor((target.width - width) / 2),
                     -std::floor((target.height - height) / 2))
      .then(scaling(source.width / width, source.height / height));
}

std::optional<ImageTransform> ImageTransform::between(std::span<const ImagePoint> from,
                                                      std::span<const ImagePoint> to) noexcept {
  if (from.empty() || from.size() > 4 || from.size() != to.size()) {
    return std::nullopt;
  }
  const std::optional<ImageTransform> start = frameOf(from);
  const std::optional<ImageTransform> back = start ? start->inverse() : std::nullopt;
  const std::optional<ImageTransform> end = frameOf(to);
  if (!back || !end) {
    return std::nullopt;
  }
  ImageTransform whole = back->then(*end);
  if (const double last = whole.matrix[8]; last != 0) {
    for (double& entry : whole.matrix) {
      entry /= last;
    }
  }
  return whole;
}

ImageTransform ImageTransform::then(const ImageTransform& next) const noexcept {
  ImageTransform product{{0}};
  for (size_t entry = 0; entry < 9; ++entry) {
    for (size_t term = 0; term < 3; ++term) {
      product.matrix[entry] += next.matrix[entry / 3 * 3 + term] * matrix[3 * term + entry % 3];
    }
  }
  return product;
}

std::optional<ImageTransform> ImageTransform::inverse() const noexcept {
  const auto at = [this](size_t row, size_t column) { return matrix[row % 3 * 3 + column % 3]; };
  const auto cofactor = [&](size_t row, size_t column) {
    return at(row + 1, column + 1) * at(row + 2, column + 2) -
           at(row + 1, column + 2) * at(row + 2, column + 1);
  };
  // Along the last row, so that the inverse of an affine map ends in exactly 1.
  const double determinant =
      at(2, 0) * cofactor(2, 0) + at(2, 1) * cofactor(2, 1) + at(2, 2) * cofactor(2, 2);
  if (!std::isnormal(determinant)) {
    return std::nullopt;
  }
  ImageTransform inverted;
  for (size_t entry = 0; entry < 9; ++entry) {
    inverted.matrix[entry] = cofactor(entry % 3, entry / 3) / determinant;
  }
  return inverted;
}

ImagePoint ImageTransform::map(ImagePoint point) const noexcept {
  const auto [x, y, divisor] = homogeneousImage(*this, point);
  return {x / divisor, y / divisor};
}

}  // namespace linnet
