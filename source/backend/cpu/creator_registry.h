#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "backend/cpu/cpu_context.h"

namespace linnet::cpu {

/// How the CPU runs one operator. Set either `plan` or `create`.
struct Creator {
  /// For an operator that keeps nothing from one shape to the next, which is nearly all of them.
  Task (*plan)(Context&) = nullptr;

  /// For one that does. The services outlive the Execution.
  std::unique_ptr<Execution> (*create)(const Node&, Services&) = nullptr;

  /// The types that it computes in, judged by input `typedInput`. A node of another type runs
  /// between casts, which convert every input and output of that type: 16-bit floats to float32,
  /// and bool and narrow integers to the next wider type that is listed. Otherwise it is refused.
  TypeSet types = kPlainTypes;
  int typedInput = 0;

  /// Whether it honours Operand::rowStride, on all its inputs and outputs.
  bool stridedRows = false;

  /// Whether its planned tasks take denormals as zero. Some CPUs need a hundred times as long to
  /// multiply one, so products ask for this: they multiply each value many times, and trained
  /// weights and decaying states hold denormals that mean nothing.
  bool flushesDenormals = false;
};

class CreatorRegistry {
 public:
  using Entries = std::map<std::string, Creator, std::less<>>;

  /// Refuses a duplicate.
  void add(std::string_view op, const Creator& creator);

  /// Null if the CPU has no execution of its own for the operator.
  const Creator* find(std::string_view op) const;

  const Entries& entries() const { return entries_; }

 private:
  Entries entries_;
};

const CreatorRegistry& builtinCreators();

}  // namespace linnet::cpu
