#include "core/memory_map.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "memory/arena_planner.h"

namespace linnet {

MemoryMap::MemoryMap(const Program& program, Sizer& sizer)
    : program_(program), sizer_(sizer), placements_(program.graph().values.size()) {}

void MemoryMap::begin(const Segment& segment, Plan& plan, bool reuse) {
  plan_ = &plan;
  reuse_ = reuse;
  blocks_.clear();
  for (int index = segment.nodes.first; index < segment.nodes.end; ++index) {
    const Node& node = program_.graph().nodes[index];
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (id != kNoValue) {
          placements_[id] = {.location = {}, .rowStride = operand(id).rowStride};
        }
      }
    }
  }
  int base = Plan::kFirstEntryBase;
  for (const ValueId id : segment.entries) {
    placements_[id].location = addBlock({.base = base++});
  }
  for (const ValueId id : segment.exits) {
    placements_[id].exitBase = base++;
  }
}

void MemoryMap::placeGuests(int index, StepPlan& step) {
  const Node& node = program_.graph().nodes[index];
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (node.inputs[input] != kNoValue) {
      step.inputs[input].rowStride = placements_[node.inputs[input]].rowStride;
    }
  }
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    const ValueId id = node.outputs[output];
    if (id == kNoValue) {
      continue;
    }
    if (!isPlaced(id) && fitsInHost(id)) {
      placeWithHosts(id, index);
    }
    step.outputs[output].rowStride = placements_[id].rowStride;
  }
}

std::vector<int> MemoryMap::placeOutputs(int index, const StepPlan& step) {
  const Node& node = program_.graph().nodes[index];
  std::vector<int> copies;
  if (program_.node(index).definition->dataDependentShape) {
    return copies;
  }
  // Views come first, so that no other output overwrites what they refer to.
  for (int output = 0; output < std::ssize(node.outputs); ++output) {
    const StepPlan::Output& planned = step.outputs[output];
    const ValueId id = node.outputs[output];
    if (id == kNoValue || planned.viewOf < 0) {
      continue;
    }
    Location source = locate(node.inputs[planned.viewOf]);
    source.offset += planned.viewOffset;
    if (isPlaced(id) ? placements_[id].location != source : !share(id, source)) {
      copies.push_back(output);
    }
  }
  for (int output = 0; output < std::ssize(node.outputs); ++output) {
    const ValueId id = node.outputs[output];
    if (id == kNoValue) {
      continue;
    }
    for (uint32_t inputs = step.outputs[output].mayOverwrite; inputs != 0 && !isPlaced(id);
         inputs &= inputs - 1) {
      if (const int input = std::countr_zero(inputs);
          input < std::ssize(node.inputs) && mayOverwrite(index, step, output, input)) {
        share(id, placements_[node.inputs[input]].location);
      }
    }
    if (!isPlaced(id)) {
      placeAlone(id, index);
    }
  }
  return copies;
}

Location MemoryMap::exitLocation(ValueId id) {
  return addBlock({.base = placements_[id].exitBase});
}

Location MemoryMap::locate(ValueId id) {
  if (!isPlaced(id)) {
    SizedValue& value = sizer_.value(id);
    const void* address = value.known;
    if (const Constant* constant = program_.graph().constant(id)) {
      address = constant->data();
      plan_->constantBytes += value.operand.bytes();
    } else {
      plan_->knownValues.push_back(std::move(value.storage));
    }
    placements_[id].location = addBlock({.base = kFixed, .address = address});
  }
  return placements_[id].location;
}

Location MemoryMap::addScratch(int node, int64_t bytes) {
  return bytes > 0 ? addBlock({.bytes = bytes, .firstNode = node, .lastNode = node}) : Location();
}

void MemoryMap::finish(std::span<const Location> operands) {
  const std::vector<int64_t> offsets = layOutArenas();
  plan_->addresses.resize(operands.size());
  plan_->relocations.reserve(operands.size());
  for (int index = 0; index < std::ssize(operands); ++index) {
    const Location& location = operands[index];
    if (location.block < 0) {
      continue;
    }
    const Block& block = blocks_[location.block];
    if (block.base == kFixed) {
      auto* address = static_cast<std::byte*>(const_cast<void*>(block.address));
      plan_->addresses[index] = address + location.offset;
    } else {
      plan_->relocations.push_back({index, block.base, offsets[location.block] + location.offset});
    }
  }
}

bool MemoryMap::fitsInHost(ValueId id) const {
  const Program::Guest kind = program_.value(id).guest;
  if (!reuse_ || kind == Program::Guest::kNone) {
    return false;
  }
  const Value& value = program_.graph().values[id];
  if (kind == Program::Guest::kSplit &&
      blocks_[placements_[value.host].location.block].base != Plan::kArenaBase) {
    return false;
  }
  const Operand& guest = operand(id);
  const Operand& host = operand(value.host);
  return guest.type == host.type && kPlainTypes.contains(guest.type) && guest.rank() > 0 &&
         guest.rank() == host.rank() && guest.count() > 0 &&
         std::equal(guest.dims.begin(), guest.dims.end() - 1, host.dims.begin()) &&
         value.hostColumn >= 0 && value.hostColumn <= host.dims.back() - guest.dims.back();
}

bool MemoryMap::fillsArenaBlock(Location location, int64_t bytes) const {
  const Block& block = blocks_[location.block];
  return block.base == Plan::kArenaBase && location.offset == 0 && block.bytes == bytes;
}

bool MemoryMap::mayOverwrite(int index, const StepPlan& step, int output, int input) {
  const Node& node = program_.graph().nodes[index];
  const StepPlan::Output& result = step.outputs[output];
  const auto isAllowed = [&](int position) {
    return position < std::numeric_limits<uint32_t>::digits &&
           (result.mayOverwrite >> position & 1) != 0;
  };
  const ValueId id = node.inputs[input];
  if (!reuse_ || result.viewOf >= 0 || id == kNoValue || !isPlaced(id)) {
    return false;
  }
  const Location location = placements_[id].location;
  if (step.inputs[input].count() != result.count() ||
      step.inputs[input].bytes() != result.bytes() || !fillsArenaBlock(location, result.bytes()) ||
      blocks_[location.block].lastNode != index) {
    return false;
  }
  const auto inBlock = [&](ValueId other) {
    return other != kNoValue && placements_[other].location.block == location.block;
  };
  for (int other = 0; other < std::ssize(node.inputs); ++other) {
    if (inBlock(node.inputs[other]) &&
        !(isAllowed(other) && step.inputs[other].dims == step.inputs[input].dims)) {
      return false;
    }
  }
  return std::none_of(node.outputs.begin(), node.outputs.end(), inBlock);
}

Location MemoryMap::addBlock(const Block& block) {
  blocks_.push_back(block);
  return {static_cast<int>(blocks_.size()) - 1, 0};
}

void MemoryMap::place(ValueId id, Location location) {
  placements_[id].location = location;
  Block& block = blocks_[location.block];
  block.lastNode = std::max(block.lastNode, program_.value(id).lastUse);
}

void MemoryMap::placeAlone(ValueId id, int node) {
  int base = program_.value(id).onDevice ? Plan::kDeviceArenaBase : Plan::kArenaBase;
  base = std::max(base, placements_[id].exitBase);
  place(id, addBlock({base, operand(id).bytes(), node, node}));
}

void MemoryMap::placeInHost(ValueId id) {
  const Value& value = program_.graph().values[id];
  const Placement& host = placements_[value.host];
  place(id, {host.location.block, host.location.offset + value.hostColumn * sizeOf(value.type)});
  placements_[id].rowStride = host.rowStride;
}

void MemoryMap::placeWithHosts(ValueId id, int node) {
  std::vector<ValueId> guests;
  for (; !isPlaced(id); id = program_.graph().values[id].host) {
    const bool joinsHost = program_.value(id).guest == Program::Guest::kJoined;
    if (!guests.empty() && !(joinsHost && fitsInHost(id))) {
      placeAlone(id, node);
      break;
    }
    guests.push_back(id);
  }
  for (auto guest = guests.rbegin(); guest != guests.rend(); ++guest) {
    placeInHost(*guest);
  }
}

/// An exit can share only by taking the whole block with it into its slot.
bool MemoryMap::share(ValueId id, Location location) {
  if (const int exitBase = placements_[id].exitBase; exitBase >= 0) {
    if (!fillsArenaBlock(location, operand(id).bytes())) {
      return false;
    }
    blocks_[location.block].base = exitBase;
  }
  place(id, location);
  return true;
}

std::vector<int64_t> MemoryMap::layOutArenas() {
  std::vector<int64_t> offsets(blocks_.size());
  std::vector<ArenaBlock> members;
  for (const int base : {Plan::kArenaBase, Plan::kDeviceArenaBase}) {
    members.clear();
    for (const Block& block : blocks_) {
      if (block.base == base) {
        members.push_back({block.bytes, block.firstNode, block.lastNode});
      }
    }
    const ArenaLayout layout = planArena(members);
    auto offset = layout.offsets.begin();
    for (size_t index = 0; index < blocks_.size(); ++index) {
      if (blocks_[index].base == base) {
        offsets[index] = *offset++;
      }
    }
    if (base == Plan::kArenaBase) {
      plan_->arenaBytes = layout.bytes;
      plan_->peakLiveBytes = layout.peakLive;
    } else {
      plan_->deviceArenaBytes = layout.bytes;
    }
  }
  return offsets;
}

}  // namespace linnet
