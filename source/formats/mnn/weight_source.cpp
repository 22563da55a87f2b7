#include "formats/mnn/weight_source.h"

#include <iterator>

#include "base/arithmetic.h"

namespace linnet::mnn {

BlobPtr WeightSource::view(std::span<const std::byte> bytes, const ExternalPieces& pieces,
                           int number) {
  if (!bytes.empty() || sizeOfList(pieces.layout) < number + 2) {
    return view(bytes);
  }
  const auto entry = [&](int index) {
    const int64_t value = readInteger(kInt64, pieces.layout->Data(), index);
    require(value >= 0, "its place in the weight file is negative");
    return value;
  };
  int64_t offset = 0;
  for (int index = 0; index <= number; ++index) {
    offset = checkedAdd(offset, entry(index));
  }
  ExternalPlace place{textOf(pieces.op.weight_file()), offset, {}};
  if (place.location.empty()) {
    requireSupported(options_.externalData->knowsModelName(),
                     "its weights are in a .weight file, so the model must be opened by its path");
    place.location = ".weight";
    place.followsModelName = true;
  }
  return options_.externalData->read(place, entry(number + 1));
}

Constant WeightSource::makeUp(const Dims& dims, float low, float high, bool eitherSign) {
  require(options_.makeUpMissingWeights,
          "it has no weights: a benchmark graph can be timed, but gives no results");
  madeUpBytes_.spend(byteSize(kFloat32, elementCount(dims)));
  madeUpAny_ = true;
  std::vector<float> values(elementCount(dims));
  for (float& value : values) {
    // Knuth's 64-bit linear congruential generator, of which only the high bits are good.
    randomState_ = randomState_ * 6364136223846793005U + 1442695040888963407U;
    const float fraction = static_cast<float>(randomState_ >> 40) * 0x1p-24F;
    const bool negated = eitherSign && (randomState_ >> 39 & 1) != 0;
    value = (low + (high - low) * fraction) * (negated ? -1.0F : 1.0F);
  }
  return Constant::of(dims, values);
}

void WeightSource::countCopy(int64_t bytes) {
  // A tensor's name is copied up to three times, and a converter may share tied weights.
  constexpr int64_t kMostCopies = 4;
  copiedBytes_ += bytes;
  require(copiedBytes_ <= kMostCopies * (std::ssize(*file_) + options_.externalData->fileBytes()),
          "the file is damaged: its parts overlap");
}

Constant floatList(const BlobPtr& bytes) {
  return {kFloat32, {std::ssize(*bytes) / sizeOf(kFloat32)}, bytes};
}

}  // namespace linnet::mnn
