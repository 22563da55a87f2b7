#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "support/tabulate.h"

namespace linnet::test {
namespace {

TEST(Pack, UnpackUndoesItForGroupsOfAnyWidth) {
  for (const auto& [radix, groupSize] :
       std::vector<std::array<int64_t, 2>>{{2, 1}, {3, 5}, {3, 39}, {256, 7}, {11, 2}}) {
    std::vector<double> values(258);
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] = static_cast<double>(index * index % radix);
    }
    const Constant codes = tensor(kUInt8, {2, 43, 3}, values);
    const Attributes attributes{setting("axis", 1), setting("group_size", groupSize),
                                setting("radix", radix)};
    for (const DataType word : {kUInt8, kUInt32}) {
      Attributes packing = attributes;
      packing.set("output_type", static_cast<int64_t>(word));
      EXPECT_EQ(runOperator("Unpack", {runOperator("Pack", {codes}, packing), int64s({}, {43})},
                            attributes),
                codes);
    }
  }
}

TEST(Pack, RefusesWhatItsRadixCannotHold) {
  const Attributes ternary{setting("group_size", 5), setting("radix", 3)};
  EXPECT_THAT(refusal([&] { runOperator("Pack", {tensor(kUInt8, {1}, {3})}, ternary); }),
              testing::HasSubstr("a code is 3"));
  EXPECT_THAT(refusal([&] {
                runOperator("Unpack", {tensor(kUInt8, {1}, {243}), int64s({}, {5})}, ternary);
              }),
              testing::HasSubstr("243"));
  EXPECT_THAT(refusal([&] {
                runOperator("Unpack", {tensor(kUInt8, {1}, {0}), int64s({}, {6})}, ternary);
              }),
              testing::HasSubstr("6 codes take 2 words"));
}

}  // namespace
}  // namespace linnet::test
