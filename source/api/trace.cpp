#include <linnet/session.h>

#include <cmath>
#include <string>

#include "base/boundary.h"

namespace linnet {
namespace {

/// `quote` leaves valid UTF-8 without control characters, so only two characters need escapes.
std::string jsonString(std::string_view text) {
  const std::string safe = quote(text);
  std::string json = "\"";
  for (const char character : std::string_view(safe).substr(1, safe.size() - 2)) {
    if (character == '"' || character == '\\') {
      json += '\\';
    }
    json += character;
  }
  return json + '"';
}

int64_t wholeNumber(double value) {
  return value > 0 && value < 0x1p62 ? std::llround(value) : 0;
}

/// Formatted from integers, as the locale's decimal point need not be JSON's.
std::string microseconds(double milliseconds) {
  const int64_t nanoseconds = wholeNumber(milliseconds * 1e6);
  return concat(nanoseconds / 1000, ".", concat(1000 + nanoseconds % 1000).substr(1));
}

std::string traceEvent(std::string_view name, std::string_view category, double startMs,
                       double durationMs, const std::string& arguments) {
  return concat(R"({"name":)", jsonString(name), R"(,"cat":)", jsonString(category),
                R"(,"ph":"X","pid":1,"tid":1,"ts":)", microseconds(startMs), R"(,"dur":)",
                microseconds(durationMs), R"(,"args":{)", arguments, "}}");
}

}  // namespace

Result<std::string> toTraceJson(std::span<const Profile> runs) noexcept {
  return guarded([&] {
    std::string json = R"({"traceEvents":[)";
    double runStartMs = 0;
    for (size_t run = 0; run < runs.size(); ++run) {
      json += run > 0 ? ",\n" : "\n";
      json += traceEvent(concat("run ", run), "run", runStartMs, runs[run].totalMs, "");
      for (const OperatorProfile& entry : runs[run].operators) {
        const std::string arguments = concat(
            R"("node":)", jsonString(entry.name), R"(,"algorithm":)", jsonString(entry.algorithm),
            R"(,"shape":)", entry.outputShape.toString(), R"(,"flops":)", wholeNumber(entry.flops));
        json += ",\n";
        json += traceEvent(entry.op, "operator", runStartMs + entry.startMs, entry.durationMs,
                           arguments);
      }
      runStartMs += runs[run].totalMs;
    }
    return json + "\n]}\n";
  });
}

}  // namespace linnet
