#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

void addArgExtremes(CreatorRegistry& registry);
void addBinaryCreators(CreatorRegistry& registry);
void addCasts(CreatorRegistry& registry);
void addCumulatives(CreatorRegistry& registry);
void addLogicCreators(CreatorRegistry& registry);
void addNorms(CreatorRegistry& registry);
void addPower(CreatorRegistry& registry);
void addReductions(CreatorRegistry& registry);
void addSoftmaxes(CreatorRegistry& registry);
void addUnaryCreators(CreatorRegistry& registry);

void addArithmeticCreators(CreatorRegistry& registry) {
  addArgExtremes(registry);
  addBinaryCreators(registry);
  addCasts(registry);
  addCumulatives(registry);
  addLogicCreators(registry);
  addNorms(registry);
  addPower(registry);
  addReductions(registry);
  addSoftmaxes(registry);
  addUnaryCreators(registry);
}

}  // namespace linnet::cpu
