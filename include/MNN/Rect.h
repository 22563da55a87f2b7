#pragma once

#include <MNN/MNNDefine.h>
#include <math.h>

#include <algorithm>

namespace MNN {
namespace CV {

struct Point {
  float fX;
  float fY;

  void set(float x, float y) { *this = {x, y}; }
};

struct Rect {
  float fLeft;
  float fTop;
  float fRight;
  float fBottom;

  static Rect MakeEmpty() { return {0, 0, 0, 0}; }
  static Rect MakeWH(float wide, float high) { return {0, 0, wide, high}; }
  static Rect MakeLTRB(float x1, float y1, float x2, float y2) { return {x1, y1, x2, y2}; }
  static Rect MakeXYWH(float x1, float y1, float wide, float high) {
    return {x1, y1, x1 + wide, y1 + high};
  }

  void setLTRB(float x1, float y1, float x2, float y2) { *this = {x1, y1, x2, y2}; }
  void set(float x1, float y1, float x2, float y2) { setLTRB(x1, y1, x2, y2); }
  void setXYWH(float x1, float y1, float wide, float high) { *this = MakeXYWH(x1, y1, wide, high); }

  float x() const { return fLeft; }
  float y() const { return fTop; }
  float left() const { return fLeft; }
  float top() const { return fTop; }
  float right() const { return fRight; }
  float bottom() const { return fBottom; }
  float width() const { return fRight - fLeft; }
  float height() const { return fBottom - fTop; }
  float centerX() const { return (fLeft + fRight) / 2; }
  float centerY() const { return (fTop + fBottom) / 2; }
  bool isEmpty() const { return !(width() > 0 && height() > 0); }
};

}  // namespace CV
}  // namespace MNN
