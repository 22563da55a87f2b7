#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace linnet::command {

using Json = nlohmann::ordered_json;

/// Pure ASCII is safe on a terminal too, whatever bytes a model's names hold. Those that are not
/// UTF-8 become U+FFFD.
inline std::string textOfJson(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace linnet::command
