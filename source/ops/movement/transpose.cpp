#include "ops/movement/transpose.h"

#include <algorithm>

#include <numeric>
#include "ops/integer_lists.h"
#include "ops/operator_registry.h"

namespace linnet {
namespace {

void transposeShapes(ShapeContext& context) {
  if (context.facts(0).shape) {
    const SymbolicShape& input = context.shape(0);
    context.setShape(0, permuted(input, permutationOf(context.attributes(), input.size())));
  } else if (context.attributes().has("perm")) {
    context.setShape(0, unknownShape(std::ssize(context.attributes().integers("perm"))));
  }
}

int64_t blockSizeOf(const Attributes& attributes) {
  const int64_t size = attributes.integer("blocksize");
  require(size > 0, "blocksize is ", size, "; expected at least 1");
  return size;
}

bool hasChannelsBeforeBlocks(const Attributes& attributes) {
  return attributes.choice("mode", {"DCR", "CRD"}) == 1;
}

void blockShuffleTypes(ShapeContext& context) {
  blockSizeOf(context.attributes());
  hasChannelsBeforeBlocks(context.attributes());
}

Dim dividedIntoBlocks(const Dim& size, const Dim& block, const char* what) {
  require(!size.known() || size.value() % block.value() == 0, what, " is ", size,
          "; expected a multiple of ", block);
  return exactDivide(size, block);
}

void depthToSpaceShapes(ShapeContext& context) {
  const SymbolicShape& input = context.shape(0, 4);
  const Dim block = blockSizeOf(context.attributes());
  context.setShape(0, {input[0], dividedIntoBlocks(input[1], block * block, "the depth"),
                       input[2] * block, input[3] * block});
}

void spaceToDepthShapes(ShapeContext& context) {
  const SymbolicShape& input = context.shape(0, 4);
  const Dim block = blockSizeOf(context.attributes());
  context.setShape(
      0, {input[0], input[1] * block * block, dividedIntoBlocks(input[2], block, "the height"),
          dividedIntoBlocks(input[3], block, "the width")});
}

}  // namespace

Dims permutationOf(const Attributes& attributes, int rank) {
  if (!attributes.has("perm")) {
    Dims reversed(firstAxes(rank));
    std::reverse(reversed.begin(), reversed.end());
    return reversed;
  }
  const std::span<const int64_t> listed = attributes.integers("perm");
  require(std::ssize(listed) == rank, "perm has ", listed.size(), " axes; expected ", rank);
  return normalizeAxes(listed, rank);
}

BlockShuffle depthToSpaceShuffle(const Attributes& attributes, const Dims& input) {
  const int64_t block = blockSizeOf(attributes);
  const int64_t channels = input[1] / block / block;
  if (hasChannelsBeforeBlocks(attributes)) {
    return {{input[0], channels, block, block, input[2], input[3]}, {0, 1, 4, 2, 5, 3}};
  }
  return {{input[0], block, block, channels, input[2], input[3]}, {0, 3, 4, 1, 5, 2}};
}

BlockShuffle spaceToDepthShuffle(const Attributes& attributes, const Dims& input) {
  const int64_t block = blockSizeOf(attributes);
  return {{input[0], input[1], input[2] / block, block, input[3] / block, block},
          hasChannelsBeforeBlocks(attributes) ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4}};
}

bool permutesAs(const Node* transpose, const Integers& permutation) {
  return transpose != nullptr &&
         std::ranges::equal(transpose->attributes.integers("perm"), permutation);
}

bool swapsLastAxes(const Node* transpose, int rank) {
  if (rank < 2) {
    return false;
  }
  Integers swap(rank);
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[rank - 2], swap[rank - 1]);
  return permutesAs(transpose, swap);
}

void defineTransposes(OperatorRegistry& registry) {
  registry.add("Transpose", {.attributes = {attr::integers("perm")},
                             .shapes = transposeShapes,
                             .acceptsUnknownRank = true});
  registry.add("DepthToSpace", {.attributes = {attr::integer("blocksize"), attr::text("mode")},
                                .types = blockShuffleTypes,
                                .shapes = depthToSpaceShapes});
  registry.add("SpaceToDepth", {.attributes = {attr::integer("blocksize"), attr::text("mode")},
                                .types = blockShuffleTypes,
                                .shapes = spaceToDepthShapes});
}

}  // namespace linnet
