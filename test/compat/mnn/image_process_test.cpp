#include <gmock/gmock.h>

#include <MNN/ImageProcess.hpp>
#include <memory>

namespace MNN::CV {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatNear;

/// Four pixels of a grey row of 0, 40, 80, 120.
std::vector<uint8_t> sampleRow(Filter filter, Wrap wrap, const Matrix& matrix) {
  const uint8_t row[] = {0, 40, 80, 120};
  const std::unique_ptr<ImageProcess> process(ImageProcess::create(
      {.filterType = filter, .sourceFormat = GRAY, .destFormat = GRAY, .wrap = wrap}));
  process->setMatrix(matrix);
  process->setPadding(7);
  std::vector<uint8_t> pixels(4);
  EXPECT_EQ(process->convert(row, 4, 1, 0, pixels.data(), 4, 1, 0, 0, halide_type_of<uint8_t>()),
            NO_ERROR);
  return pixels;
}

TEST(MnnImageProcess, MapsPixelIndicesWithoutAHalfPixelShift) {
  EXPECT_THAT(sampleRow(BILINEAR, CLAMP_TO_EDGE, Matrix::MakeScale(0.5F)),
              ElementsAre(0, 20, 40, 60));
  EXPECT_THAT(sampleRow(NEAREST, CLAMP_TO_EDGE, Matrix::MakeScale(0.6F)),
              ElementsAre(0, 40, 40, 80));
  EXPECT_THAT(sampleRow(NEAREST, CLAMP_TO_EDGE, Matrix::MakeTrans(2, 0)),
              ElementsAre(80, 120, 120, 120));
  EXPECT_THAT(sampleRow(NEAREST, ZERO, Matrix::MakeTrans(2, 0)), ElementsAre(80, 120, 7, 7));
}

TEST(MnnImageProcess, RefusesOtherColourSpaces) {
  const std::unique_ptr<ImageProcess> process(ImageProcess::create(RGB, HSV));
  const std::unique_ptr<Tensor> target(ImageProcess::createImageTensor<float>(1, 1, 3));
  const uint8_t pixel[3] = {};
  EXPECT_EQ(process->convert(pixel, 1, 1, 0, target.get()), NOT_SUPPORT);
}

auto isNear(float x, float y) {
  return FieldsAre(FloatNear(x, 1e-4F), FloatNear(y, 1e-4F));
}

TEST(MnnMatrix, PreComesFirstAndPostLast) {
  Matrix matrix;
  matrix.setScale(2, 2);
  matrix.preTranslate(1, 0);
  matrix.postRotate(90, 0, 1);
  EXPECT_THAT(matrix.mapXY(1, 1), isNear(-1, 5));
  Matrix inverse;
  ASSERT_TRUE(matrix.invert(&inverse));
  EXPECT_THAT(inverse.mapXY(-1, 5), isNear(1, 1));
  EXPECT_FALSE(Matrix::MakeScale(0).invert(&inverse));
}

TEST(MnnMatrix, MapsOneToFourPoints) {
  const Point from[] = {{0, 0}, {4, 0}, {4, 2}, {0, 2}};
  const Point to[] = {{1, 1}, {6, 2}, {5, 7}, {0, 4}};
  for (int count = 1; count <= 4; ++count) {
    Matrix matrix;
    ASSERT_TRUE(matrix.setPolyToPoly(from, to, count));
    Point mapped[4];
    matrix.mapPoints(mapped, from, count);
    for (int index = 0; index < count; ++index) {
      EXPECT_THAT(mapped[index], isNear(to[index].fX, to[index].fY));
    }
  }
}

}  // namespace
}  // namespace MNN::CV
