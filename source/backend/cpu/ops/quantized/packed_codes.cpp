/// Pack and Unpack. Each row along the axis is one stream of bits, lowest first.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/axis_split.h"
#include "ops/quantized/packing.h"

namespace linnet::cpu {
namespace {

/// Where the codes and the words of each row lie.
class PackedRows {
 public:
  PackedRows(const Context& context, const Operand& codes, const Operand& words)
      : codes_(AxisSplit::at(codes, context.attributes().integer("axis", -1))),
        wordCount_(AxisSplit::at(words, context.attributes().integer("axis", -1)).length),
        wordBytes_(sizeOf(words.type)) {}

  int64_t length() const { return codes_.length; }

  Loop loop() const {
    return {.count = checkedMultiply(codes_.outer, codes_.inner),
            .flopsPerItem = 128 * static_cast<double>(length())};
  }

  int64_t codeAt(int64_t row, int64_t index) const { return elementAt(row, index, length()); }

  /// Calls `visit(byte, bitInByte, bitInField, mask)` for each byte that holds part of a field of a
  /// row's stream. Words are little-endian, so their bytes continue the stream.
  template <typename Visit>
  void forEachPiece(int64_t row, int64_t firstBit, int bits, const Visit& visit) const {
    for (int done = 0; done < bits;) {
      const int64_t byte = (firstBit + done) / 8;
      const auto shift = static_cast<int>((firstBit + done) % 8);
      const int taken = std::min(8 - shift, bits - done);
      visit(elementAt(row, byte / wordBytes_, wordCount_) * wordBytes_ + byte % wordBytes_, shift,
            done, (uint64_t{1} << taken) - 1);
      done += taken;
    }
  }

 private:
  int64_t elementAt(int64_t row, int64_t index, int64_t length) const {
    return (row / codes_.inner * length + index) * codes_.inner + row % codes_.inner;
  }

  AxisSplit codes_;
  int64_t wordCount_;
  int64_t wordBytes_;
};

/// Calls `body(row, firstCode, endCode, firstBit)` for each group of codes, on all threads.
template <typename Body>
void forEachCodeGroup(const RunContext& run, const PackedRows& rows, const CodePacking& packing,
                      const Body& body) {
  run.parallelFor(rows.loop(), [&](int64_t begin, int64_t end, int) {
    CancelPoll poll(run.workers());
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t code = 0; code < rows.length(); code += packing.groupSize) {
        body(row, code, std::min(code + packing.groupSize, rows.length()),
             code / packing.groupSize * packing.groupBits);
        poll.step(packing.groupSize);
      }
    }
  });
}

Task planPack(Context& context) {
  const CodePacking packing(context.attributes());
  const PackedRows rows(context, context.input(0), context.output(0));
  return [=, bytes = context.output(0).bytes()](const RunContext& run) {
    auto* words = run.output<uint8_t>(0);
    std::memset(words, 0, bytes);
    forEachCodeGroup(run, rows, packing, [&](int64_t row, int64_t first, int64_t end, int64_t bit) {
      uint64_t group = 0;
      for (int64_t index = end - 1; index >= first; --index) {
        const int64_t code = run.input<uint8_t>(0)[rows.codeAt(row, index)];
        if (code >= packing.radix) {
          fail(ErrorCode::kBadInput, "a code is ", code, "; expected less than ", packing.radix);
        }
        group = group * packing.radix + code;
      }
      rows.forEachPiece(row, bit, packing.groupBits,
                        [&](int64_t byte, int shift, int done, uint64_t mask) {
                          words[byte] |= static_cast<uint8_t>((group >> done & mask) << shift);
                        });
    });
  };
}

Task planUnpack(Context& context) {
  const CodePacking packing(context.attributes());
  const PackedRows rows(context, context.output(0), context.input(0));
  return [=](const RunContext& run) {
    forEachCodeGroup(run, rows, packing, [&](int64_t row, int64_t first, int64_t end, int64_t bit) {
      uint64_t group = 0;
      rows.forEachPiece(row, bit, packing.groupBits,
                        [&](int64_t byte, int shift, int done, uint64_t mask) {
                          group |= (uint64_t{run.input<uint8_t>(0)[byte]} >> shift & mask) << done;
                        });
      if (group >= packing.groupLimit) {
        fail(ErrorCode::kBadInput, "a group of codes is ", group, "; expected less than ",
             packing.groupLimit);
      }
      for (int64_t index = first; index < end; ++index, group /= packing.radix) {
        run.output<uint8_t>(0)[rows.codeAt(row, index)] =
            static_cast<uint8_t>(group % packing.radix);
      }
    });
  };
}

}  // namespace

void addPackAndUnpack(CreatorRegistry& registry) {
  registry.add("Pack", {.plan = planPack});
  registry.add("Unpack", {.plan = planUnpack});
}

}  // namespace linnet::cpu
