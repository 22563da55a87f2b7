#include "compat/mnn/matrix_transform.h"

#include <array>
#include <optional>
#include <vector>

namespace MNN::CV {
namespace {

Matrix toMatrix(const linnet::ImageTransform& transform) {
  Matrix matrix;
  for (int entry = 0; entry < 9; ++entry) {
    matrix[entry] = static_cast<float>(transform.matrix[entry]);
  }
  return matrix;
}

bool assignIfAny(Matrix* matrix, const std::optional<linnet::ImageTransform>& transform) {
  if (transform && matrix != nullptr) {
    *matrix = toMatrix(*transform);
  }
  return transform.has_value();
}

std::vector<linnet::ImagePoint> toImagePoints(const Point* points, int count) {
  std::vector<linnet::ImagePoint> converted(std::max(count, 0));
  for (int index = 0; index < count; ++index) {
    converted[index] = {points[index].fX, points[index].fY};
  }
  return converted;
}

}  // namespace

linnet::ImageTransform toTransform(const Matrix& matrix) {
  linnet::ImageTransform transform;
  for (int entry = 0; entry < 9; ++entry) {
    transform.matrix[entry] = matrix[entry];
  }
  return transform;
}

Matrix Matrix::MakeAll(float scaleX, float skewX, float moveX, float skewY, float scaleY,
                       float moveY, float tiltX, float tiltY, float divisor) {
  return toMatrix({{scaleX, skewX, moveX, skewY, scaleY, moveY, tiltX, tiltY, divisor}});
}

Matrix Matrix::rotation(float degrees) {
  return toMatrix(linnet::ImageTransform::rotation(degrees));
}

Matrix Matrix::about(Matrix step, float pivotX, float pivotY) {
  step.preTranslate(-pivotX, -pivotY);
  step.postTranslate(pivotX, pivotY);
  return step;
}

void Matrix::setConcat(const Matrix& first, const Matrix& second) {
  *this = toMatrix(toTransform(second).then(toTransform(first)));
}

bool Matrix::setPolyToPoly(const Point* from, const Point* to, int count) {
  return assignIfAny(this, count == 0 ? linnet::ImageTransform()
                                      : linnet::ImageTransform::between(toImagePoints(from, count),
                                                                        toImagePoints(to, count)));
}

bool Matrix::setRectToRect(const Rect& from, const Rect& to, ScaleToFit fit) {
  if (from.isEmpty()) {
    return false;
  }
  float scaleX = to.width() / from.width();
  float scaleY = to.height() / from.height();
  if (fit != kFill_ScaleToFit) {
    scaleX = scaleY = std::min(scaleX, scaleY);
  }
  // The share of the spare room that goes before: none, half or all.
  const float share = static_cast<float>(std::max(fit - kStart_ScaleToFit, 0)) / 2;
  setTranslate(-from.left(), -from.top());
  postScale(scaleX, scaleY);
  postTranslate(to.left() + share * (to.width() - scaleX * from.width()),
                to.top() + share * (to.height() - scaleY * from.height()));
  return true;
}

bool Matrix::invert(Matrix* inverse) const {
  return assignIfAny(inverse, toTransform(*this).inverse());
}

Point Matrix::mapXY(float x, float y) const {
  const linnet::ImagePoint mapped = toTransform(*this).map({x, y});
  return {static_cast<float>(mapped.x), static_cast<float>(mapped.y)};
}

void Matrix::mapPoints(Point* mapped, const Point* points, int count) const {
  std::transform(points, points + std::max(count, 0), mapped,
                 [this](Point point) { return mapXY(point.fX, point.fY); });
}

bool Matrix::mapRect(Rect* bounds, const Rect& rectangle) const {
  const auto [left, top, right, bottom] = rectangle;
  const std::array corners{mapXY(left, top), mapXY(right, top), mapXY(left, bottom),
                           mapXY(right, bottom)};
  *bounds = {corners[0].fX, corners[0].fY, corners[0].fX, corners[0].fY};
  for (const auto [x, y] : corners) {
    *bounds = {std::min(bounds->fLeft, x), std::min(bounds->fTop, y), std::max(bounds->fRight, x),
               std::max(bounds->fBottom, y)};
  }
  const bool keepsAxes = getSkewX() == 0 && getSkewY() == 0;
  const bool swapsAxes = getScaleX() == 0 && getScaleY() == 0;
  return get(kMPersp0) == 0 && get(kMPersp1) == 0 && keepsAxes != swapsAxes;
}

}  // namespace MNN::CV
