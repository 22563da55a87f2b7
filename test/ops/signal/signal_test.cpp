#include <complex>
#include <numbers>

#include "support/tabulate.h"

namespace linnet::test {
namespace {

/// The real or imaginary part of one bin, by the defining sum.
double plainBin(int64_t length, int64_t bin, int64_t part,
                FunctionRef<std::complex<double>(int64_t)> sample) {
  std::complex<double> sum;
  for (int64_t index = 0; index < length; ++index) {
    sum +=
        sample(index) * std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(bin * index) /
                                            static_cast<double>(length));
  }
  return part == 0 ? sum.real() : sum.imag();
}

TEST(Dft, MatchesTheSumAtAnyLengthAndInverts) {
  const Constant axis = int64s({}, {1});
  for (const int64_t length : {1, 2, 7, 16, 32, 45, 60, 61, 67, 77, 134}) {
    const Constant signal = randomTensor({2, length, 3, 2}, 1);
    const Constant spectrum = runOperator("DFT", {signal, std::nullopt, axis});
    EXPECT_TRUE(matches(spectrum, tabulate(signal.dims(),
                                           [&](const Dims& i) {
                                             return plainBin(length, i[1], i[3], [&](int64_t time) {
                                               return std::complex(
                                                   at(signal, {i[0], time, i[2], 0}),
                                                   at(signal, {i[0], time, i[2], 1}));
                                             });
                                           })))
        << length;
    EXPECT_TRUE(matches(runOperator("DFT", {spectrum, std::nullopt, axis}, {setting("inverse", 1)}),
                        signal));
  }
}

TEST(Dft, IsExactToRoundingAtALongPrimeLength) {
  // Too long for the defining sum, or for any method that takes the square of the length.
  constexpr int64_t kLength = 65537;
  constexpr int64_t kPlace = 40001;
  std::vector<double> impulse(kLength);
  impulse[kPlace] = 1;
  const Constant signal = tensor(kFloat64, {1, kLength, 1}, impulse);
  const Constant half = runOperator("DFT", {signal}, {setting("onesided", 1)});
  for (int64_t bin = 0; bin <= kLength / 2; bin += 97) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(bin * kPlace % kLength) / kLength;
    ASSERT_NEAR(half.real(2 * bin), std::cos(angle), 1e-14);
    ASSERT_NEAR(half.real(2 * bin + 1), std::sin(angle), 1e-14);
  }
  const Constant back = runOperator("DFT", {half, int64s({}, {kLength})},
                                    {setting("onesided", 1), setting("inverse", 1)});
  for (int64_t index = kPlace % 100; index < kLength; index += 100) {
    ASSERT_NEAR(back.real(index), impulse[index], 1e-14);
  }
}

TEST(Dft, HalfASpectrumGivesBackAPaddedRealSignal) {
  const Constant length = int64s({}, {5});
  const Constant half =
      runOperator("DFT", {floats({1, 3, 1}, {1, 2, 3}), length}, {setting("onesided", 1)});
  EXPECT_EQ(half.dims(), (Dims{1, 3, 2}));
  EXPECT_TRUE(
      matches(runOperator("DFT", {half, length}, {setting("onesided", 1), setting("inverse", 1)}),
              floats({1, 5, 1}, {1, 2, 3, 0, 0})));
}

TEST(Stft, TransformsEachWindowedFrame) {
  for (const int64_t length : {12, 71}) {
    const Constant signal = randomTensor({2, length + 18, 1}, 1);
    const Constant window = randomTensor({length}, 2);
    EXPECT_TRUE(matches(runOperator("STFT", {signal, int64s({}, {5}), window}),
                        tabulate({2, 4, length / 2 + 1, 2}, [&](const Dims& i) {
                          return plainBin(length, i[2], i[3], [&](int64_t time) {
                            return window.real(time) * at(signal, {i[0], 5 * i[1] + time, 0});
                          });
                        })));
  }
}

TEST(SignalTables, WindowsArePeriodicOrSymmetric) {
  const Constant four = int64s({}, {4});
  EXPECT_TRUE(matches(runOperator("HannWindow", {four}), floats({4}, {0, 0.5F, 1, 0.5F})));
  EXPECT_TRUE(matches(runOperator("BlackmanWindow", {four}), floats({4}, {0, 0.34F, 1, 0.34F})));
  EXPECT_TRUE(matches(runOperator("HammingWindow", {int64s({}, {3})}, {setting("periodic", 0)}),
                      floats({3}, {0.08F, 1, 0.08F})));
}

TEST(SignalTables, MelBandsAreTriangles) {
  // The edges are at 0, 620 and 1791 Hz, which are bins 0, 1 and 3.
  EXPECT_TRUE(
      matches(runOperator("MelWeightMatrix", {int64s({}, {1}), int64s({}, {16}), int64s({}, {8000}),
                                              floats({}, {0}), floats({}, {4000})}),
              floats({9, 1}, {0, 1, 0.5F, 0, 0, 0, 0, 0, 0})));
}

TEST(Stft, HasOneFrameOfTheWholeSignalByDefault) {
  EXPECT_TRUE(matches(runOperator("STFT", {floats({1, 2, 1}, {3, 1}), int64s({}, {1})}),
                      floats({1, 1, 2, 2}, {4, 0, 2, 0})));
}

}  // namespace
}  // namespace linnet::test
