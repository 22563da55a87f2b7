#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "formats/external_data.h"
#include "formats/mnn/stored_lists.h"
#include "formats/model_file.h"
#include "formats/model_limits.h"

namespace linnet::mnn {

/// Where a table's data lies in the weight file, if it does.
struct ExternalPieces {
  const schema::Op& op;
  const flatbuffers::Vector<int64_t>* layout;
};

/// The weights of one model: in its own file, in its weight file, or made up.
class WeightSource {
 public:
  WeightSource(BlobPtr file, const ReadOptions& options)
      : file_(std::move(file)), options_(options) {}

  /// Bytes of the model's own file, without a copy.
  BlobPtr view(std::span<const std::byte> bytes) const { return file_->slice(bytes); }

  /// `bytes`, unless they are empty and the weight file has a piece of this number in their place.
  BlobPtr view(std::span<const std::byte> bytes, const ExternalPieces& pieces, int number);

  /// Seeded floats from `low` to `high` for a benchmark graph, if the options allow them. With
  /// `eitherSign`, about half are negated.
  Constant makeUp(const Dims& dims, float low, float high, bool eitherSign = false);
  const ReadOptions& options() const { return options_; }
  bool madeUpAny() const { return madeUpAny_; }

  /// FlatBuffers lets many tables point at one long list. So whatever copies or decodes part of a
  /// file counts it here, and the total is held in proportion to the files.
  void countCopy(int64_t bytes);

  void countSparse(int64_t expandedBytes) { sparseBytes_.spend(expandedBytes); }

 private:
  BlobPtr file_;
  const ReadOptions& options_;
  int64_t copiedBytes_ = 0;
  Budget sparseBytes_{kSparseBytesLimit};
  Budget madeUpBytes_{kMadeUpBytesLimit};
  uint64_t randomState_ = 0;
  bool madeUpAny_ = false;
};

/// The bytes as a list of float32.
Constant floatList(const BlobPtr& bytes);

}  // namespace linnet::mnn
