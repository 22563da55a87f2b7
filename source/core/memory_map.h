/// Which memory each value of a segment uses: its own, an input's, a host's or a slot's.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/plan.h"
#include "core/program.h"
#include "core/sizer.h"

namespace linnet {

/// A position within a block. The default is no memory at all.
struct Location {
  int block = -1;
  int64_t offset = 0;

  bool operator==(const Location&) const = default;
};

/// Values are placed in the order of their nodes. Those that share memory share a block, which is
/// live for as long as any of them.
class MemoryMap {
 public:
  MemoryMap(const Program& program, Sizer& sizer);

  /// The segment has been sized. Without `reuse` no value is hosted or overwritten in place.
  void begin(const Segment& segment, Plan& plan, bool reuse);

  /// Before a node is resized: places those of its outputs that lie in a host, and sets the row
  /// strides of its operands.
  void placeGuests(int index, StepPlan& step);

  /// After it is resized: places the rest. Returns the views that have to be copied.
  std::vector<int> placeOutputs(int index, const StepPlan& step);

  /// Gives an exit that resize computed the memory of its slot.
  Location exitLocation(ValueId id);

  Location locate(ValueId id);
  Location addScratch(int node, int64_t bytes);

  /// Lays out the arenas, and gives the plan an address or a relocation for each operand.
  void finish(std::span<const Location> operands);

 private:
  /// Stands for a base in a block of constants, whose address never changes.
  static constexpr int kFixed = -1;

  struct Block {
    int base = Plan::kArenaBase;
    int64_t bytes = 0;
    int firstNode = 0;
    int lastNode = 0;
    const void* address = nullptr;
  };

  struct Placement {
    Location location;
    int64_t rowStride = 0;
    int exitBase = -1;
  };

  const Operand& operand(ValueId id) const { return sizer_.value(id).operand; }
  bool isPlaced(ValueId id) const { return placements_[id].location.block >= 0; }
  bool fitsInHost(ValueId id) const;
  bool fillsArenaBlock(Location location, int64_t bytes) const;
  bool mayOverwrite(int index, const StepPlan& step, int output, int input);

  Location addBlock(const Block& block);
  void place(ValueId id, Location location);
  void placeAlone(ValueId id, int node);
  void placeInHost(ValueId id);
  void placeWithHosts(ValueId id, int node);
  bool share(ValueId id, Location location);
  std::vector<int64_t> layOutArenas();

  const Program& program_;
  Sizer& sizer_;
  std::vector<Placement> placements_;
  std::vector<Block> blocks_;
  Plan* plan_ = nullptr;
  bool reuse_ = true;
};

}  // namespace linnet
