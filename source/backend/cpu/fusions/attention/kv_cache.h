/// AppendToCache: the keys or values of the past with those of new tokens, for every form of
/// attention that has a KV cache.
///
/// The new tokens are laid out as for ONNX's Attention, with `kv_num_heads`. The past and the
/// result are [batch, heads, tokens, size]. Without kCounts the new tokens follow all of the past.
/// With it the past is a buffer, in which each sequence has a length of its own.
///
/// WriteToCache does the same within kPast itself, which is a session's buffer of float32 or
/// float16. It always has kCounts, kLeastLength is the length that the result would have had, and
/// its output is empty.
#pragma once

#include <string_view>

namespace linnet::cpu {

inline constexpr std::string_view kAppendToCache = "AppendToCache";
inline constexpr std::string_view kWriteToCache = "WriteToCache";

struct CacheInput {
  static constexpr int kFresh = 0;
  static constexpr int kPast = 1;

  /// int64 [batch] or [1]: the lengths with the new tokens. A sequence that is shorter than those
  /// is a padded prompt, and is written from the start.
  static constexpr int kCounts = 2;

  /// Likewise: how many of the new tokens are written, if not all.
  static constexpr int kFreshCounts = 3;

  /// One integer: the least length of the result. With it, zeros follow the new tokens. Without it,
  /// what the buffer held there stays.
  static constexpr int kLeastLength = 4;

  /// For WriteToCache: one integer, the buffer's length less that of the new tokens.
  static constexpr int kLongestPast = 5;
};

}  // namespace linnet::cpu
