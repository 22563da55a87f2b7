#include "formats/mnn/mnn_reader.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <map>
#include <utility>

#include "formats/graph_validator.h"
#include "formats/mnn/calibration.h"
#include "formats/mnn/translation.h"

namespace linnet::mnn {
namespace {

/// Null for an operator that is not supported.
const Translator* findTranslator(OpType type) {
  for (const auto table :
       {elementwiseTranslators(), convolutionTranslators(), samplingTranslators(),
        layerTranslators(), shapeTranslators(), movementTranslators()}) {
    if (const auto found = std::ranges::find(table, type, &Translator::type);
        found != table.end()) {
      return &*found;
    }
  }
  return nullptr;
}

const schema::Net& verifiedNet(const Blob& file) {
  const size_t size = file.size();
  require(size < FLATBUFFERS_MAX_BUFFER_SIZE, "the file is too large to be a .mnn model");
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.bytes().data());
  constexpr flatbuffers::uoffset_t kDeepest = 8;
  // A table and the offset to it take 8 bytes, so only a buffer that shares tables holds more.
  flatbuffers::Verifier verifier(bytes, size, kDeepest,
                                 static_cast<flatbuffers::uoffset_t>(size / 8));
  require(schema::VerifyNetBuffer(verifier),
          "the file starts like a .mnn model, but is cut short or damaged");
  return *schema::GetNet(bytes);
}

std::string nameOfType(schema::OpType type) {
  const std::string name = schema::EnumNameOpType(type);
  return name.empty() ? concat("MNN operator ", static_cast<int>(type)) : name;
}

void refuseWhatIsUnsupported(const schema::Net& net, const OperatorRegistry& registry) {
  requireSupported(net.usage() != schema::Usage::Frozen,
                   "a static .mnn model is not supported; convert it without --saveStaticModel");
  requireSupported(sizeOfList(net.subgraphs()) == 0,
                   "a .mnn model with subgraphs (If or While) "
                   "is not supported; use its ONNX form");
  kNodeLimit.check(net.ops()->size());
  kValueLimit.check(net.tensor_names()->size());
  UnknownOperators unknown(registry);
  for (const schema::Op* op : *net.ops()) {
    if (findTranslator(op->type()) == nullptr) {
      unknown.add(nameOfType(op->type()));
    }
  }
  unknown.refuseIfAny();
}

ModelProperties propertiesOf(const schema::Net& net) {
  ModelProperties properties;
  for (const auto& [key, text] : {std::pair("bizCode", net.purpose()), {"uuid", net.uuid()}}) {
    if (!textOf(text).empty()) {
      properties.metadata[key] = textOf(text);
    }
  }
  return properties;
}

class NetReader {
 public:
  NetReader(const schema::Net& net, WeightSource& source, const OperatorRegistry& registry)
      : net_(net),
        source_(source),
        builder_(graph_, registry),
        calibration_(net, builder_),
        tensors_(net.tensor_names()->size()),
        isRead_(tensors_.size()) {}

  /// `channelsLast` gets the names of the inputs and outputs that are tagged NHWC.
  Graph read(Texts& channelsLast) && {
    for (const schema::Op* op : *net_.ops()) {
      markInputsRead(*op);
    }
    for (const schema::Op* op : *net_.ops()) {
      translate(*op);
      kNodeLimit.check(std::ssize(graph_.nodes));
      kValueLimit.check(std::ssize(graph_.values));
    }
    if (sizeOfList(net_.output_names()) > 0) {
      addListedOutputs();
    } else {
      addUnreadOutputs();
    }
    channelsLast = std::move(channelsLast_);
    return std::move(graph_);
  }

 private:
  void markInputsRead(const schema::Op& op) {
    references_.spend(sizeOfList(op.inputs()) + sizeOfList(op.outputs()));
    for (const int32_t index : elementsOf(op.inputs())) {
      if (index >= 0) {
        isRead_[checked(index)] = true;
      }
    }
  }

  void translate(const schema::Op& op) {
    const std::span<const int32_t> outputs = elementsOf(op.outputs());
    require(!outputs.empty(), "an operator has no outputs");
    if (op.type() == schema::OpType::Input && !isRead_[checked(outputs.front())]) {
      return;
    }
    // Each node that stands for the operator has a copy of its name.
    constexpr size_t kLongestName = 256;
    const std::string name(textOf(op.name()).substr(0, kLongestName));
    builder_.nameNodes(name);
    try {
      const bool inInt8 = calibration_.runsInInt8(op);
      Translation translation(op, inputsOf(op, inInt8), builder_, source_, calibration_);
      const Outputs results = findTranslator(op.type())->translate(translation);
      require(outputs.size() <= results.size(), "it has ", outputs.size(),
              " outputs; expected at most ", results.size());
      for (size_t position = 0; position < outputs.size(); ++position) {
        const int32_t index = checked(outputs[position]);
        const ValueId id =
            inInt8 ? calibration_.rounded(results[position], index) : results[position];
        tensors_[index] = {id, translation.outputLayout(position)};
        if (graph_.values[id].name.empty()) {
          graph_.values[id].name = nameOfTensor(index);
        }
        if (op.type() == schema::OpType::Input) {
          noteLayout(index);
        }
      }
    } catch (const Failure& failure) {
      failWithin(failure, "operator ", quote(name), " (", nameOfType(op.type()), ")");
    }
  }

  std::vector<Tagged> inputsOf(const schema::Op& op, bool inInt8) {
    std::vector<Tagged> inputs;
    for (const int32_t index : elementsOf(op.inputs())) {
      Tagged& input = inputs.emplace_back(index >= 0 ? written(index) : Tagged());
      if (inInt8) {
        input.id = calibration_.rounded(input.id, index);
      }
    }
    return inputs;
  }

  void addListedOutputs() {
    std::map<std::string, int32_t, std::less<>> indices;
    for (int32_t index = 0; index < std::ssize(tensors_); ++index) {
      indices[nameOfTensor(index)] = index;
    }
    for (const flatbuffers::String* name : *net_.output_names()) {
      const auto entry = indices.find(textOf(name));
      require(entry != indices.end(), "the output ", quote(textOf(name)), " is not a tensor");
      addOutput(entry->second);
    }
  }

  void addUnreadOutputs() {
    for (const schema::Op* op : *net_.ops()) {
      for (const int32_t index : elementsOf(op->outputs())) {
        if (sizeOfList(op->inputs()) > 0 && !isRead_[checked(index)]) {
          addOutput(index);
        }
      }
    }
  }

  void addOutput(int32_t index) {
    references_.spend(1);
    graph_.outputs.push_back(written(index).id);
    graph_.outputNames.push_back(nameOfTensor(index));
    noteLayout(index);
  }

  void noteLayout(int32_t index) {
    if (tensors_[index].layout == Layout::Nhwc) {
      channelsLast_.push_back(nameOfTensor(index));
    }
  }

  int32_t checked(int32_t index) const {
    require(index >= 0 && index < std::ssize(tensors_), "there is no tensor ", index,
            " among the model's ", tensors_.size());
    return index;
  }

  Tagged written(int32_t index) {
    if (tensors_[checked(index)].id == kNoValue) {
      fail(ErrorCode::kInvalidModel, "tensor ", quote(nameOfTensor(index)),
           " is read before it is written");
    }
    return tensors_[index];
  }

  std::string nameOfTensor(int32_t index) {
    const std::string_view name = textOf(net_.tensor_names()->Get(index));
    source_.countCopy(std::ssize(name));
    return std::string(name);
  }

  const schema::Net& net_;
  WeightSource& source_;
  Graph graph_;
  GraphBuilder builder_;
  Calibration calibration_;
  std::vector<Tagged> tensors_;
  std::vector<bool> isRead_;
  Texts channelsLast_;
  Budget references_{kValueLimit};
};

}  // namespace

bool isMnnFile(std::span<const std::byte> bytes) {
  // A FlatBuffer starts with the offset of its root table, which builders put near the start.
  constexpr uint32_t kFarthestRoot = 256;
  uint32_t root = 0;
  if (bytes.size() >= sizeof(root)) {
    std::memcpy(&root, bytes.data(), sizeof(root));
  }
  return root != 0 && root < kFarthestRoot && root % sizeof(root) == 0;
}

ModelFile readMnn(const BlobPtr& file, const ReadOptions& options,
                  const OperatorRegistry& registry) {
  // Constants point into these bytes and may outlast `file`, so its own aligned copy will not do.
  const bool isAligned = reinterpret_cast<uintptr_t>(file->address()) % sizeof(int64_t) == 0;
  const BlobPtr aligned = isAligned ? file : Blob::copyOf(file->bytes());
  const schema::Net& net = verifiedNet(*aligned);
  refuseWhatIsUnsupported(net, registry);
  WeightSource source(aligned, options);
  Texts channelsLast;
  Graph graph = NetReader(net, source, registry).read(channelsLast);
  const std::string_view version = net.origin() != nullptr ? textOf(net.origin()->version()) : "";
  return {std::move(graph),
          "mnn",
          concat("MNN", version.empty() ? "" : " ", version),
          source.madeUpAny(),
          std::move(channelsLast),
          propertiesOf(net)};
}

}  // namespace linnet::mnn
