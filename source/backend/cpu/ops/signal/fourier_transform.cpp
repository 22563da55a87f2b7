#include "backend/cpu/ops/signal/fourier_transform.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// A pass takes about its radix in operations for each element, and a convolution about 200.
constexpr int kLargestRadix = 61;

/// The square of an index must fit in 64 bits.
constexpr int64_t kLongestTransform = int64_t{1} << 31;

/// Takes the small factors out of a length, fours first.
std::vector<int> takeRadices(int64_t& length) {
  std::vector<int> radices;
  for (; length % 4 == 0; length /= 4) {
    radices.push_back(4);
  }
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    for (; length % radix == 0; length /= radix) {
      radices.push_back(radix);
    }
  }
  return radices;
}

/// The first length from `least` on that takes at most one pass of an odd radix, as those are slow.
int64_t nextQuickLength(int64_t least) {
  const auto withFactor = [least](int64_t odd) {
    return odd * static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceilDivide(least, odd))));
  };
  return std::min({withFactor(1), withFactor(3), withFactor(5)});
}

/// exp(-2 pi i power / period). Whole quarter turns are exact.
Complex rootOfUnity(int64_t power, int64_t period) {
  const int64_t quarters = 4 * power / period;
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * power % period) / static_cast<double>(period);
  Complex root{std::cos(angle), std::sin(angle)};
  for (int64_t quarter = 0; quarter < quarters; ++quarter) {
    root = root.timesI();
  }
  return root.conjugate();
}

/// As packed weights, tables are shared, made on all threads, and within the memory limit.
PackedWeightsPtr packTable(Context& context, const char* name, int64_t length,
                           Complex (*entry)(int64_t index, int64_t length)) {
  constexpr int64_t kPieceLength = 1024;
  return context.pack({.sources = {},
                       .recipe = concat("fourier ", name, " n=", length),
                       .bytes = length * int64_t{sizeof(Complex)},
                       .pieces = ceilDivide(length, kPieceLength),
                       .fill = [=](std::byte* table, int64_t piece) {
                         const int64_t end = std::min((piece + 1) * kPieceLength, length);
                         for (int64_t index = piece * kPieceLength; index < end; ++index) {
                           reinterpret_cast<Complex*>(table)[index] = entry(index, length);
                         }
                       }});
}

/// A kRadix of 0 stands for any odd one, known only at run time.
template <int kRadix>
constexpr int kMostTerms = kRadix > 0 ? kRadix : kLargestRadix;

/// The transform of `radix` terms that lie `gap` apart, as do its roots in `roots`.
template <int kRadix>
[[gnu::always_inline]] inline void butterfly(int radix, const Complex* terms, const Complex* roots,
                                             int64_t gap, Complex* bins) {
  const Complex first = terms[0];
  if constexpr (kRadix == 2) {
    bins[0] = first + terms[gap];
    bins[1] = first - terms[gap];
  } else if constexpr (kRadix == 4) {
    const Complex evenSum = first + terms[2 * gap];
    const Complex evenDifference = first - terms[2 * gap];
    const Complex oddSum = terms[gap] + terms[3 * gap];
    const Complex oddDifference = (terms[gap] - terms[3 * gap]).timesI();
    bins[0] = evenSum + oddSum;
    bins[1] = evenDifference - oddDifference;
    bins[2] = evenSum - oddSum;
    bins[3] = evenDifference + oddDifference;
  } else {
    // Opposite terms have conjugate roots, and so do opposite bins.
    std::array<Complex, kMostTerms<kRadix> / 2 + 1> sums;
    std::array<Complex, kMostTerms<kRadix> / 2 + 1> differences;
    bins[0] = first;
    for (int term = 1; term <= radix / 2; ++term) {
      sums[term] = terms[term * gap] + terms[(radix - term) * gap];
      differences[term] = terms[term * gap] - terms[(radix - term) * gap];
      bins[0] = bins[0] + sums[term];
    }
    for (int bin = 1; bin <= radix / 2; ++bin) {
      Complex cosines = first;
      Complex sines{0, 0};
      for (int term = 1, power = 0; term <= radix / 2; ++term) {
        power += power + bin < radix ? bin : bin - radix;
        cosines = cosines + sums[term] * roots[power * gap].real;
        sines = sines + differences[term] * roots[power * gap].imaginary;
      }
      bins[bin] = cosines + sines.timesI();
      bins[radix - bin] = cosines - sines.timesI();
    }
  }
}

/// Turns `stride` interleaved transforms into `radix` times as many shorter ones.
struct StockhamPass {
  template <int kRadix>
  void run(const Complex* source, Complex* target, CancelPoll& poll) const {
    const int count = kRadix > 0 ? kRadix : radix;
    const int64_t gap = length / count;
    for (int64_t first = 0; first < gap; first += stride) {
      poll.forEach(stride, [&](int64_t lane) {
        std::array<Complex, kMostTerms<kRadix>> bins;
        butterfly<kRadix>(count, source + first + lane, roots, gap, bins.data());
        Complex* const results = target + first * count + lane;
        results[0] = bins[0];
        for (int bin = 1; bin < count; ++bin) {
          results[bin * stride] = first > 0 ? bins[bin] * roots[first * bin] : bins[bin];
        }
      });
    }
  }

  void operator()(const Complex* source, Complex* target, CancelPoll& poll) const {
    switch (radix) {
      case 2:
        return run<2>(source, target, poll);
      case 3:
        return run<3>(source, target, poll);
      case 4:
        return run<4>(source, target, poll);
      case 5:
        return run<5>(source, target, poll);
      default:
        return run<0>(source, target, poll);
    }
  }

  const Complex* roots;
  int64_t length;
  int radix;
  int64_t stride;
};

}  // namespace

FourierTransform::FourierTransform(Context& context, int64_t length)
    : length_(length), paddedLength_(length) {
  requireSupported(length <= kLongestTransform, "the transform has length ", length,
                   "; the limit is ", kLongestTransform);
  int64_t rest = length;
  radices_ = takeRadices(rest);
  if (rest > 1) {
    rest = paddedLength_ = nextQuickLength(2 * length - 1);
    radices_ = takeRadices(rest);
    chirp_ = packTable(context, "chirp", length, [](int64_t index, int64_t count) {
      return rootOfUnity(index * index % (2 * count), 2 * count);
    });
    chirpSpectrum_ = context.scratch<Complex>(paddedLength_);
  }
  roots_ = packTable(context, "roots", paddedLength_, rootOfUnity);
  work_ = context.workerScratch<Complex>(2 * paddedLength_);
}

double FourierTransform::flops() const {
  const int steps = std::accumulate(radices_.begin(), radices_.end(), 4) * (chirp_ ? 2 : 1);
  return 32 * static_cast<double>(paddedLength_ * steps);
}

void FourierTransform::prepare(const RunContext& run) const {
  if (!chirp_) {
    return;
  }
  CancelPoll poll(run.workers());
  // Each pass moves the signal to the other array, and the last must leave it in the spectrum's.
  Complex* wrapped = run.scratch(chirpSpectrum_);
  Complex* spare = signal(run, 0);
  if (radices_.size() % 2 == 1) {
    std::swap(wrapped, spare);
  }
  const double scale = 1 / static_cast<double>(paddedLength_);
  poll.forEach(paddedLength_, [&](int64_t index) {
    const int64_t distance = std::min(index, paddedLength_ - index);
    wrapped[index] =
        distance < length_ ? chirp_->data<Complex>()[distance].conjugate() * scale : Complex{0, 0};
  });
  runPasses(wrapped, spare, poll);
}

const Complex* FourierTransform::operator()(const RunContext& run, int worker,
                                            CancelPoll& poll) const {
  Complex* const first = signal(run, worker);
  Complex* const second = first + paddedLength_;
  if (!chirp_) {
    return runPasses(first, second, poll);
  }
  const auto* chirp = chirp_->data<Complex>();
  poll.forEach(paddedLength_, [&](int64_t index) {
    first[index] = index < length_ ? first[index] * chirp[index] : Complex{0, 0};
  });
  const Complex* spectrum = runPasses(first, second, poll);

  // The inverse is the forward transform between two conjugations.
  const Complex* chirpSpectrum = run.scratch(chirpSpectrum_);
  poll.forEach(paddedLength_, [&](int64_t index) {
    first[index] = (spectrum[index] * chirpSpectrum[index]).conjugate();
  });
  const Complex* convolved = runPasses(first, second, poll);
  poll.forEach(length_,
               [&](int64_t index) { first[index] = convolved[index].conjugate() * chirp[index]; });
  return first;
}

Complex* FourierTransform::runPasses(Complex* signal, Complex* spare, CancelPoll& poll) const {
  int64_t stride = 1;
  for (const int radix : radices_) {
    StockhamPass{roots_->data<Complex>(), paddedLength_, radix, stride}(signal, spare, poll);
    std::swap(signal, spare);
    stride *= radix;
  }
  return signal;
}

}  // namespace linnet::cpu
