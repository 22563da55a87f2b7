#pragma once

#include <sys/types.h>

#include <optional>

namespace linnet {

/// Who, beside this user, may read some contents. By default that is everyone.
struct Audience {
  bool everyone = true;
  std::optional<gid_t> group{};  ///< If not everyone, the members of this group.

  static Audience nobody() { return {.everyone = false}; }

  /// Leaves only those who are in both.
  void narrowTo(const Audience& other) {
    if (everyone) {
      *this = other;
    } else if (!other.everyone && other.group != group) {
      group.reset();
    }
  }
};

}  // namespace linnet
