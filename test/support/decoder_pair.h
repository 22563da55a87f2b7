#pragma once

#include <map>

#include "support/test_model.h"

namespace linnet::test {

/// Runs a decoder twice over: in a session that holds its caches, and in one that is handed them at
/// each step. Inputs are made up by their names, and the first output is the one compared.
class DecoderPair {
 public:
  /// The last sequence of the batch begins with `padding` tokens that its mask hides.
  DecoderPair(const Interpreter& model, SessionOptions options, int64_t batch = 1,
              int64_t padding = 0);

  Session& held() { return held_; }
  Session& plain() { return plain_; }
  const std::vector<StatePair>& pairs() const { return pairs_; }

  /// The inputs of the next step, but for the caches.
  std::map<std::string, Constant> inputs(int64_t tokens) const;

  /// Gives `held` those inputs, with nothing but the calls of its API, and runs it.
  void runHeld(const std::map<std::string, Constant>& inputs);

  /// Runs `plain` on them too. Fails unless the two agree.
  testing::AssertionResult follow(const std::map<std::string, Constant>& inputs,
                                  double tolerance = 1e-4);

  testing::AssertionResult step(int64_t tokens, double tolerance = 1e-4);

  /// Cuts the caches of both.
  void truncate(int64_t length);

  /// What `plain` will be handed next.
  const Constant& cache(size_t pair) const { return caches_[pair]; }

 private:
  Interpreter model_;
  std::vector<StatePair> pairs_;
  Session held_;
  Session plain_;
  std::vector<Constant> caches_;
  int64_t batch_;
  int64_t padding_;
  int64_t length_ = 0;
};

}  // namespace linnet::test
