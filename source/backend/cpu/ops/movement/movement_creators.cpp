#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

void addConcatAndSplit(CreatorRegistry& registry);
void addGathers(CreatorRegistry& registry);
void addGenerators(CreatorRegistry& registry);
void addPads(CreatorRegistry& registry);
void addRearrangements(CreatorRegistry& registry);

void addMovementCreators(CreatorRegistry& registry) {
  addConcatAndSplit(registry);
  addGathers(registry);
  addGenerators(registry);
  addPads(registry);
  addRearrangements(registry);
}

}  // namespace linnet::cpu
