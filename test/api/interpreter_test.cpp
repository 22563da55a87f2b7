#include <unistd.h>

#include <cstdio>
#include <memory>

#include "support/sample_models.h"
#include "system/files.h"

namespace linnet::test {
namespace {

TEST(Interpreter, DescribesTheFoldedModel) {
  TestModel model;
  const ValueId input = model.input(kFloat32, {-1, 4});
  const ValueId weights = model.transpose(model.constant(randomTensor({3, 4}, 1)), {1, 0});
  const ValueId output = model.add("Identity", {model.add("MatMul", {input, weights})});
  model.output(output);
  model.graph().values[input].dimensionNames = {"batch", ""};
  model.graph().values[output].dimensionNames = {"batch", "classes"};
  const Interpreter net = model.load();

  const TensorInfo& result = net.outputs().at(0);
  const std::vector<Dimension> shape = result.shape.value_or(std::vector<Dimension>());
  EXPECT_EQ(net.inputs().at(0).name, "input_0");
  EXPECT_EQ(result.name, "output_0");
  EXPECT_EQ(result.type, kFloat32);
  EXPECT_EQ(shape.at(0).name, "batch");
  EXPECT_EQ(shape.at(0).size, std::nullopt);
  EXPECT_EQ(shape.at(1).size, 3);
  ASSERT_EQ(net.summary().operators.size(), 1);
  EXPECT_EQ(net.summary().operators[0].op, "MatMul");
  EXPECT_EQ(net.summary().weightCount, 12);
  EXPECT_EQ(net.summary().weightBytes, 48);
}

TEST(Interpreter, CopiesABufferOrHoldsItsOwner) {
  TestModel model;
  buildSequenceModel(model);
  const std::string path = concat(testing::TempDir(), "linnet_interpreter_", getpid(), ".lnn");
  check(model.load().save(path));
  const Interpreter mapped = check(Interpreter::fromFile(path));
  const BlobPtr file = InputFile(path).map();
  ASSERT_EQ(std::remove(path.c_str()), 0);

  std::vector<std::byte> scratch(file->bytes().begin(), file->bytes().end());
  const Interpreter copied = check(Interpreter::fromBuffer(scratch));
  auto owner = std::make_shared<std::vector<std::byte>>(scratch);
  std::fill(scratch.begin(), scratch.end(), std::byte{0});

  const std::weak_ptr<void> watched = owner;
  const Constant input = randomTensor({9, 16}, 1);
  {
    const Interpreter borrowed = check(Interpreter::fromBuffer(*owner, owner));
    owner.reset();
    for (const Interpreter& net : {mapped, copied, borrowed}) {
      Session session = check(net.createSession({.threads = 1}));
      EXPECT_EQ(run(session, {input}), model.run({input}));
    }
    EXPECT_FALSE(watched.expired());
  }
  EXPECT_TRUE(watched.expired());
}

TEST(Interpreter, ReportsWhatItCannotRead) {
  EXPECT_TRUE(failsWith(Interpreter::fromFile(testing::TempDir() + "linnet_absent.onnx"),
                        ErrorCode::kIo, {"linnet_absent.onnx"}));
  EXPECT_TRUE(failsWith(Interpreter::fromBuffer({}), ErrorCode::kInvalidModel, {"empty"}));
}

}  // namespace
}  // namespace linnet::test
