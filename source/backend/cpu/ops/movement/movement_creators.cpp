#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {

void addColumnToImage(CreatorRegistry& registry);
void addConcatAndSplit(CreatorRegistry& registry);
void addGathers(CreatorRegistry& registry);
void addGenerators(CreatorRegistry& registry);
void addMasks(CreatorRegistry& registry);
void addNonZero(CreatorRegistry& registry);
void addPads(CreatorRegistry& registry);
void addRandomOperators(CreatorRegistry& registry);
void addRearrangements(CreatorRegistry& registry);
void addScatters(CreatorRegistry& registry);
void addSequenceMoves(CreatorRegistry& registry);
void addTopK(CreatorRegistry& registry);
void addUnique(CreatorRegistry& registry);

void addMovementCreators(CreatorRegistry& registry) {
  addColumnToImage(registry);
  addConcatAndSplit(registry);
  addGathers(registry);
  addGenerators(registry);
  addMasks(registry);
  addNonZero(registry);
  addPads(registry);
  addRandomOperators(registry);
  addRearrangements(registry);
  addScatters(registry);
  addSequenceMoves(registry);
  addTopK(registry);
  addUnique(registry);
}

}  // namespace linnet::cpu
