#include "backend/cpu/kernels/kernels.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <optional>

#include "backend/cpu/kernels/product.h"
#include "kernel_builds.h"

namespace linnet::kernels {
namespace {

constexpr size_t kBuildCount = std::size(kBuilds);

/// The index of the best build that the tier allows and that holds these families. The portable
/// build needs no feature and holds all families, so there always is one.
template <typename Families>
size_t bestBuild(Tier tier, const Families* Build::*families) {
  const auto* best = std::ranges::find_if(kBuilds, [&](const Build* build) {
    return tier.includes(build->needs) && build->*families != nullptr;
  });
  return best - kBuilds;
}

/// The kernels for every pair of a general and an integer build. Tasks keep references to them, so
/// they cannot be put together for each caller.
auto pairBuilds() {
  std::array<std::array<std::optional<Kernels>, kBuildCount>, kBuildCount> pairs;
  for (size_t first = 0; first < kBuildCount; ++first) {
    for (size_t second = 0; second < kBuildCount; ++second) {
      if (kBuilds[first]->general != nullptr && kBuilds[second]->integer != nullptr) {
        pairs[first][second].emplace(Kernels{*kBuilds[first]->general, *kBuilds[second]->integer});
      }
    }
  }
  return pairs;
}

}  // namespace

const Kernels& kernelsFor(Tier tier) {
  static const auto pairs = pairBuilds();
  return *pairs[bestBuild(tier, &Build::general)][bestBuild(tier, &Build::integer)];
}

std::vector<const ProductKernel*> productKernelsFor(Tier tier) {
  std::vector<const ProductKernel*> products;
  for (const Build* build : kBuilds) {
    if (tier.includes(build->needs)) {
      std::ranges::copy_if(*build->products, std::back_inserter(products),
                           [](const ProductKernel* kernel) { return kernel->name != nullptr; });
    }
  }
  return products;
}

}  // namespace linnet::kernels
