#pragma once

#include <MNN/Rect.h>
#include <stdint.h>
#include <string.h>

namespace MNN {
namespace CV {

/// A 3x3 map of the plane, at first the identity. `set` replaces it, `pre` puts a step before it,
/// and `post` puts one after it. A pivot is the point that a step leaves in place.
class MNN_PUBLIC Matrix {
 public:
  /// Positions of the entries, by rows.
  enum { kMScaleX, kMSkewX, kMTransX, kMSkewY, kMScaleY, kMTransY, kMPersp0, kMPersp1, kMPersp2 };

  enum ScaleToFit { kFill_ScaleToFit, kStart_ScaleToFit, kCenter_ScaleToFit, kEnd_ScaleToFit };

  static Matrix MakeAll(float scaleX, float skewX, float moveX, float skewY, float scaleY,
                        float moveY, float tiltX, float tiltY, float divisor);
  static Matrix MakeTrans(float x, float y) { return MakeAll(1, 0, x, 0, 1, y, 0, 0, 1); }
  static Matrix MakeScale(float x, float y) { return MakeAll(x, 0, 0, 0, y, 0, 0, 0, 1); }
  static Matrix MakeScale(float both) { return MakeScale(both, both); }

  float operator[](int entry) const { return entries_[entry]; }
  float& operator[](int entry) { return entries_[entry]; }
  float get(int entry) const { return entries_[entry]; }
  float getScaleX() const { return get(kMScaleX); }
  float getScaleY() const { return get(kMScaleY); }
  float getSkewX() const { return get(kMSkewX); }
  float getSkewY() const { return get(kMSkewY); }
  float getTranslateX() const { return get(kMTransX); }
  float getTranslateY() const { return get(kMTransY); }
  void get9(float* entries) const { std::copy(entries_, entries_ + 9, entries); }
  bool isIdentity() const { return *this == Matrix(); }

  bool operator==(const Matrix& other) const {
    return std::equal(entries_, entries_ + 9, other.entries_);
  }
  bool operator!=(const Matrix& other) const { return !(*this == other); }

  void set(int entry, float value) { entries_[entry] = value; }
  void set9(const float* entries) { std::copy(entries, entries + 9, entries_); }
  void setAll(float scaleX, float skewX, float moveX, float skewY, float scaleY, float moveY,
              float tiltX, float tiltY, float divisor) {
    *this = MakeAll(scaleX, skewX, moveX, skewY, scaleY, moveY, tiltX, tiltY, divisor);
  }
  void reset() { *this = Matrix(); }
  void setIdentity() { reset(); }

  /// Applies `second` first.
  void setConcat(const Matrix& first, const Matrix& second);
  void preConcat(const Matrix& step) { setConcat(*this, step); }
  void postConcat(const Matrix& step) { setConcat(step, *this); }

  void setTranslate(float x, float y) { *this = MakeTrans(x, y); }
  void preTranslate(float x, float y) { preConcat(MakeTrans(x, y)); }
  void postTranslate(float x, float y) { postConcat(MakeTrans(x, y)); }

  void setScale(float x, float y, float pivotX = 0, float pivotY = 0) {
    *this = about(MakeScale(x, y), pivotX, pivotY);
  }
  void preScale(float x, float y, float pivotX = 0, float pivotY = 0) {
    preConcat(about(MakeScale(x, y), pivotX, pivotY));
  }
  void postScale(float x, float y, float pivotX = 0, float pivotY = 0) {
    postConcat(about(MakeScale(x, y), pivotX, pivotY));
  }

  void setRotate(float degrees, float pivotX = 0, float pivotY = 0) {
    *this = about(rotation(degrees), pivotX, pivotY);
  }
  void preRotate(float degrees, float pivotX = 0, float pivotY = 0) {
    preConcat(about(rotation(degrees), pivotX, pivotY));
  }
  void postRotate(float degrees, float pivotX = 0, float pivotY = 0) {
    postConcat(about(rotation(degrees), pivotX, pivotY));
  }

  void setSkew(float x, float y, float pivotX = 0, float pivotY = 0) {
    *this = about(skew(x, y), pivotX, pivotY);
  }
  void preSkew(float x, float y, float pivotX = 0, float pivotY = 0) {
    preConcat(about(skew(x, y), pivotX, pivotY));
  }
  void postSkew(float x, float y, float pivotX = 0, float pivotY = 0) {
    postConcat(about(skew(x, y), pivotX, pivotY));
  }

  /// These return false, and change nothing, if there is no such map.
  bool setPolyToPoly(const Point* from, const Point* to, int count);
  bool setRectToRect(const Rect& from, const Rect& to, ScaleToFit fit);
  bool invert(Matrix* inverse) const;

  Point mapXY(float x, float y) const;
  void mapXY(float x, float y, Point* mapped) const { *mapped = mapXY(x, y); }
  void mapPoints(Point* mapped, const Point* points, int count) const;
  void mapPoints(Point* points, int count) const { mapPoints(points, points, count); }

  /// Gives the bounds of the mapped corners, and returns whether they are a rectangle themselves.
  bool mapRect(Rect* bounds, const Rect& rectangle) const;
  bool mapRect(Rect* rectangle) const { return mapRect(rectangle, *rectangle); }

 private:
  static Matrix rotation(float degrees);
  static Matrix skew(float x, float y) { return MakeAll(1, x, 0, y, 1, 0, 0, 0, 1); }
  static Matrix about(Matrix step, float pivotX, float pivotY);

  float entries_[9] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
};

}  // namespace CV
}  // namespace MNN
