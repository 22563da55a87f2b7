// The operators whose elements follow from sizes and positions: Shape, Size, ConstantOfShape,
// Range, and the masks Trilu, EyeLike and OneHot.
#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/selection.h"
#include "backend/cpu/ops/movement/strided_copy.h"
#include "ops/movement/generators.h"

namespace linnet::cpu {
namespace {

Task writeSizes(const Dims& sizes) {
  return [sizes](const RunContext& run) {
    std::copy(sizes.begin(), sizes.end(), run.output<int64_t>(0));
  };
}

Task planShape(Context& context) {
  const Dims& input = context.input(0).dims;
  const ReportedAxes axes = reportedAxes(context.attributes(), input.size());
  return writeSizes(input.slice(axes.first, axes.last));
}

Task planSize(Context& context) {
  return writeSizes({context.input(0).count()});
}

Task planConstantOfShape(Context& context) {
  const Constant value = fillValueOf(context.attributes());
  const StridedCopy fill = planFill(context, value.type(), context.output(0).count());
  return [fill, value](const RunContext& run) {
    fill.run(value.blob()->bytes().data(), run.output(0), run.workers());
  };
}

Task planRange(Context& context) {
  const int64_t count = context.output(0).count();
  return dispatchType<float, double, int32_t, int64_t>(
      context.output(0).type, [&]<typename T>(T) -> Task {
        using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
        const auto scalar = [&](int index) {
          return std::is_integral_v<T> ? static_cast<Wide>(context.integers(index).front())
                                       : static_cast<Wide>(context.reals(index).front());
        };
        const Loop loop{.count = count, .flopsPerItem = 16, .bytesPerItem = sizeof(T)};
        return [loop, start = scalar(0), delta = scalar(2),
                &kernels = context.kernels().copy](const RunContext& run) {
          T* output = run.output<T>(0);
          run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
            const auto at = [=](int64_t index) { return start + static_cast<Wide>(index) * delta; };
            if constexpr (std::is_same_v<T, int64_t>) {
              kernels.countUp(at(begin), delta, end - begin, output + begin);
            } else {
              for (int64_t index = begin; index < end; ++index) {
                output[index] = static_cast<T>(at(index));
              }
            }
          });
        };
      });
}

Task planTrilu(Context& context) {
  const AxisSplit matrices = AxisSplit::at(context.input(0), -2);
  const DataType diagonalType = context.hasInput(1) ? context.input(1).type : kUndefined;
  return [matrices, diagonalType, start = StartingCopy(context),
          upper = context.attributes().flag("upper", true)](const RunContext& run) {
    start.run(run);
    const int64_t given = diagonalType != kUndefined ? indexAt(diagonalType, run.input(1), 0) : 0;
    const int64_t diagonal = std::clamp(given, -matrices.length, matrices.inner);
    const Loop loop{.count = matrices.outer * matrices.length,
                    .bytesPerItem = static_cast<double>(matrices.rowBytes())};
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t column = row % matrices.length + diagonal + (upper ? 0 : 1);
        const int64_t edge = std::clamp<int64_t>(column, 0, matrices.inner) * matrices.elementBytes;
        std::memset(run.output(0) + row * matrices.rowBytes() + (upper ? 0 : edge), 0,
                    upper ? edge : matrices.rowBytes() - edge);
      }
    });
  };
}

Task planEyeLike(Context& context) {
  const Operand output = context.output(0);
  const int64_t shift =
      std::clamp(context.attributes().integer("k", 0), -output.dims[0], output.dims[1]);
  return [output, shift,
          fill = planFill(context, output.type, output.count())](const RunContext& run) {
    const int64_t zero = 0;
    fill.runForCaller(&zero, run.output(0), run.workers());
    const int64_t end = std::min(output.dims[0], output.dims[1] - shift);
    for (int64_t row = std::max<int64_t>(-shift, 0); row < end; ++row) {
      writeReal(output.type, run.output(0), row * output.dims[1] + row + shift, 1);
    }
  };
}

/// Writes OneHot's `on` value for some of its indices.
void markIndices(AxisSplit split, DataType indexType, const RunContext& run, int64_t begin,
                 int64_t end) {
  const std::byte* const indices = run.input(0);
  const std::byte* const on = run.input(2) + split.elementBytes;
  const int64_t rowBytes = split.rowBytes();
  if (indexType == kInt64 && split.inner == 1 && split.elementBytes == 4) {
    // Labels become rows of floats far more often than anything else.
    std::byte* row = run.output(0) + begin * split.length * 4;
    for (int64_t entry = begin; entry < end; ++entry, row += split.length * 4) {
      const int64_t index = indexAt(kInt64, indices, entry);
      const int64_t position = index < 0 ? index + split.length : index;
      if (static_cast<uint64_t>(position) < static_cast<uint64_t>(split.length)) {
        std::memcpy(row + position * 4, on, 4);
      }
    }
    return;
  }
  int64_t column = begin % split.inner;
  std::byte* matrix = run.output(0) + begin / split.inner * split.length * rowBytes;
  for (int64_t entry = begin; entry < end; ++entry) {
    const int64_t index = indexType == kInt64 ? indexAt(kInt64, indices, entry)
                                              : readInteger(indexType, indices, entry);
    if (index >= -split.length && index < split.length) {
      std::byte* target = matrix + (index < 0 ? index + split.length : index) * rowBytes +
                          column * split.elementBytes;
      // A copy of a fixed size is one move rather than a call.
      split.elementBytes == 4 ? std::memcpy(target, on, 4)
                              : std::memcpy(target, on, split.elementBytes);
    }
    if (++column == split.inner) {
      column = 0;
      matrix += split.length * rowBytes;
    }
  }
}

Task planOneHot(Context& context) {
  const Operand& output = context.output(0);
  if (output.count() == 0) {
    return {};
  }
  const AxisSplit split = AxisSplit::at(output, context.attributes().integer("axis", -1));
  const int64_t matrixBytes = split.length * split.rowBytes();
  // Small matrices are marked while they are still in the cache. Large ones are filled together.
  constexpr int64_t kCachedBytes = 16 << 10;
  const bool fillsFirst = matrixBytes > 64 * kCachedBytes;
  const Loop loop{.count = split.outer,
                  .flopsPerItem = 32 * static_cast<double>(split.inner),
                  .bytesPerItem = static_cast<double>(matrixBytes)};
  return [=, fill = planFill(context, output.type, fillsFirst ? output.count() : 0),
          repeat = context.kernels().copy.repeat,
          indexType = context.input(0).type](const RunContext& run) {
    fill.run(run.input(2), run.output(0), run.workers());
    const int64_t size = split.elementBytes;
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      CancelPoll poll(run.workers());
      while (begin < end) {
        const int64_t count = std::clamp<int64_t>(kCachedBytes / matrixBytes, 1, end - begin);
        if (!fillsFirst) {
          repeat({{}, {}, {count * matrixBytes / size, 0, size}, size}, run.input(2),
                 run.output(0) + begin * matrixBytes);
        }
        poll.forEachStretch(count * split.inner, [&](int64_t first, int64_t last) {
          markIndices(split, indexType, run, begin * split.inner + first,
                      begin * split.inner + last);
        });
        begin += count;
      }
    });
  };
}

}  // namespace

void addGenerators(CreatorRegistry& registry) {
  registry.add("Shape", {.plan = planShape, .types = kAllTypes});
  registry.add("Size", {.plan = planSize, .types = kAllTypes});
  registry.add("ConstantOfShape", {.plan = planConstantOfShape});
  registry.add("Range", {.plan = planRange, .types = {kFloat32, kFloat64, kInt32, kInt64}});
  registry.add("Trilu", {.plan = planTrilu});
  registry.add("EyeLike", {.plan = planEyeLike});
  registry.add("OneHot", {.plan = planOneHot});
}

}  // namespace linnet::cpu
