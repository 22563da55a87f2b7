/// The standard's cases that are not expected to give their stored outputs, and why.
#pragma once

#include <string>

namespace linnet::test {

struct ListedCase {
  enum Outcome {
    kRefused,      ///< It must be refused at load, as unsupported.
    kNotCompared,  ///< It must load, but its stored data cannot judge it.
  };

  const char* pattern;  ///< A regular expression for the whole name, after "test_".
  Outcome outcome;
  const char* reason;
};

/// Null for a case that must pass.
const ListedCase* findListedCase(const std::string& name);

}  // namespace linnet::test
