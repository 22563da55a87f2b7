#include <cstring>
#include <iterator>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "formats/lnn/lnn_format.h"
#include "formats/lnn/migration.h"
#include "formats/model_limits.h"
#include "formats/opset_changes.h"
#include "lnn_generated.h"

namespace linnet::lnn {
namespace {

template <typename T>
using Tables = flatbuffers::Vector<flatbuffers::Offset<T>>;

/// The size prefix, the root table's offset and the file identifier.
constexpr size_t kHeaderSize = 12;

template <typename Root>
const Root& verifiedRoot(std::span<const std::byte> buffer) {
  // A level of subgraphs is a Graph, a Node and an Attribute. One level too many passes here, to be
  // refused by name.
  const auto deepest = static_cast<flatbuffers::uoffset_t>(3 * (kGraphDepthLimit.most + 3));
  // A table and the offset to it take 8 bytes, so only a buffer that shares tables holds more.
  const auto mostTables = static_cast<flatbuffers::uoffset_t>(buffer.size() / 8);
  const auto* bytes = reinterpret_cast<const uint8_t*>(buffer.data());
  flatbuffers::Verifier verifier(bytes, buffer.size(), deepest, mostTables);
  require(verifier.VerifySizePrefixedBuffer<Root>(nullptr),
          "the file is damaged: its graph is malformed");
  return *flatbuffers::GetSizePrefixedRoot<Root>(bytes);
}

std::vector<BlobPtr> sliceBlobs(const schema::Model& model, const Blob& file, int64_t start) {
  std::vector<BlobPtr> blobs;
  int64_t end = 0;
  for (size_t index = 0; index < model.blobs()->size(); ++index) {
    // The verifier does not check that a vector's elements are aligned.
    schema::Extent extent;
    std::memcpy(&extent, model.blobs()->Data() + index * sizeof(extent), sizeof(extent));
    const auto offset = static_cast<int64_t>(extent.offset());
    const auto length = static_cast<int64_t>(extent.length());
    require(offset >= end && offset % kWeightAlignment == 0 && length >= 0,
            "the file is damaged: its weights overlap or are misplaced");
    end = checkedAdd(offset, length);
    require(checkedAdd(start, end) <= std::ssize(file.bytes()), "the file is cut short: it has ",
            file.bytes().size(), " bytes, which end within its weights");
    blobs.push_back(file.slice(file.bytes().subspan(start + offset, length)));
  }
  return blobs;
}

DataType toDataType(schema::ElementType stored) {
  const auto type = static_cast<DataType>(stored);
  requireSupported(type == kUndefined || kAllTypes.contains(type), "the type numbered ",
                   static_cast<int>(type), " is not supported");
  return type;
}

class GraphDecoder {
 public:
  GraphDecoder(std::vector<BlobPtr> blobs, size_t bufferSize, const schema::Model& model,
               const OperatorRegistry& registry)
      : blobs_(std::move(blobs)),
        bytesLeft_(bufferSize),
        version_(model.format_version()),
        opset_(model.opset()),
        registry_(registry) {}

  Graph decode(const schema::Graph& stored, int depth) {
    kGraphDepthLimit.check(depth);
    values_.spend(stored.values()->size());
    nodes_.spend(stored.nodes()->size());
    Graph graph;
    graph.values.reserve(stored.values()->size());
    for (const schema::Value* value : *stored.values()) {
      graph.values.push_back(decode(*value));
    }
    graph.nodes.reserve(stored.nodes()->size());
    for (const schema::Node* node : *stored.nodes()) {
      graph.nodes.push_back(decode(*node, depth));
    }
    graph.inputs = numbers(stored.inputs());
    graph.outputs = numbers(stored.outputs());
    graph.outputNames = texts(stored.output_names());
    return graph;
  }

  ModelProperties decode(const schema::Properties& stored) {
    ModelProperties properties{.description = text(stored.description()),
                               .domain = text(stored.domain()),
                               .version = stored.version(),
                               .graphName = text(stored.graph_name()),
                               .graphDescription = text(stored.graph_description())};
    for (const schema::Entry* entry : *stored.metadata()) {
      properties.metadata[text(entry->key())] = text(entry->value());
    }
    return properties;
  }

  std::string text(const flatbuffers::String* stored) {
    if (stored == nullptr) {
      return {};
    }
    countCopy(stored->size());
    return stored->str();
  }

 private:
  Value decode(const schema::Value& stored) {
    Value value;
    value.name = text(stored.name());
    value.type = toDataType(stored.type());
    if (stored.shape() != nullptr) {
      SymbolicShape shape;
      for (const schema::Dimension* dimension : *stored.shape()) {
        shape.pushBack(dimension->size() == -1 ? Dim::unknown() : Dim(dimension->size()));
        value.dimensionNames.push_back(text(dimension->name()));
      }
      value.shape = shape;
    }
    if (stored.constant() != nullptr) {
      makeConstant(value, decode(*stored.constant()));
    }
    return value;
  }

  Constant decode(const schema::Tensor& stored) {
    const DataType type = toDataType(stored.type());
    require(type != kUndefined && stored.blob() < blobs_.size(),
            "the file is damaged: a constant has no type or no data");
    return {type, Dims(numbers(stored.dims())), blobs_[stored.blob()]};
  }

  Node decode(const schema::Node& stored, int depth) {
    Node node{text(stored.op()), numbers(stored.inputs()), numbers(stored.outputs())};
    node.name = text(stored.name());
    if (stored.attributes() != nullptr) {
      kAttributeLimit.check(stored.attributes()->size());
      for (const schema::Attribute* attribute : *stored.attributes()) {
        const std::string name = text(attribute->name());
        require(!node.attributes.has(name), "the file is damaged: attribute ", quote(name),
                " is given twice");
        node.attributes.set(name, decode(*attribute, depth));
      }
    }
    if (version_ == 1) {
      migrateFromVersion1(node, registry_);
    }
    keepOldDefaults(node, opset_);
    return node;
  }

  Attribute::Content decode(const schema::Attribute& stored, int depth) {
    switch (stored.content_type()) {
      case schema::Content::Integer:
        return stored.content_as_Integer()->value();
      case schema::Content::Real:
        return stored.content_as_Real()->value().value_or(0.0F);
      case schema::Content::Text:
        return text(stored.content_as_Text()->value());
      case schema::Content::Integers:
        return numbers(stored.content_as_Integers()->values());
      case schema::Content::Reals:
        return numbers(stored.content_as_Reals()->values());
      case schema::Content::Texts:
        return texts(stored.content_as_Texts()->values());
      case schema::Content::Tensor:
        return decode(*stored.content_as_Tensor());
      case schema::Content::Graph:
        return std::make_shared<Graph>(decode(*stored.content_as_Graph(), depth + 1));
      default:
        fail(ErrorCode::kInvalidModel, "the file is damaged: an attribute is of no known kind");
    }
  }

  template <typename T>
  std::vector<T> numbers(const flatbuffers::Vector<T>* stored) {
    if (stored == nullptr || stored->size() == 0) {
      return {};
    }
    countCopy(stored->size() * sizeof(T));
    std::vector<T> values(stored->size());
    std::memcpy(values.data(), stored->Data(), values.size() * sizeof(T));
    return values;
  }

  Texts texts(const Tables<schema::Text>* stored) {
    Texts values;
    if (stored != nullptr) {
      for (const schema::Text* item : *stored) {
        values.push_back(text(item->value()));
      }
    }
    return values;
  }

  /// FlatBuffers lets many tables point at one long list, which could stand for terabytes.
  void countCopy(size_t bytes) {
    require(bytes <= bytesLeft_, "the file is damaged: parts of its graph overlap");
    bytesLeft_ -= bytes;
  }

  std::vector<BlobPtr> blobs_;
  size_t bytesLeft_;
  uint32_t version_;
  uint32_t opset_;
  const OperatorRegistry& registry_;
  Budget nodes_{kNodeLimit};
  Budget values_{kValueLimit};
};

}  // namespace

bool isLnnFile(std::span<const std::byte> bytes) {
  // The root table is near the start, so the top byte of its offset is zero. That tells the
  // identifier from the same letters in the name of an ONNX file's producer.
  constexpr size_t kTopOfRootOffset = 7;
  return bytes.size() >= kHeaderSize && bytes[kTopOfRootOffset] == std::byte{0} &&
         flatbuffers::BufferHasIdentifier(bytes.data(), schema::ModelIdentifier(), true);
}

ModelFile readLnn(const BlobPtr& file, const OperatorRegistry& registry) {
  flatbuffers::uoffset_t prefix = 0;
  std::memcpy(&prefix, file->bytes().data(), sizeof(prefix));
  const size_t size = sizeof(prefix) + prefix;
  require(size <= file->bytes().size(), "the file is cut short: it has ", file->bytes().size(),
          " bytes, but its graph alone has ", size);
  require(size >= kHeaderSize && size < FLATBUFFERS_MAX_BUFFER_SIZE,
          "the file is damaged: its graph has an impossible size");
  const BlobPtr graphBytes = file->slice(file->bytes().first(size));
  const std::span buffer(graphBytes->aligned(sizeof(int64_t)), size);

  const uint32_t version = verifiedRoot<schema::Preamble>(buffer).format_version();
  requireSupported(version <= kFormatVersion, "the file is of .lnn format version ", version,
                   "; the newest that is supported is ", kFormatVersion);
  const auto& model = verifiedRoot<schema::Model>(buffer);
  requireSupported(model.opset() <= kNewestOpset, "the file's operators are of opset ",
                   model.opset(), "; the newest that is supported is ", kNewestOpset);
  require(version >= 1 && model.opset() >= kFirstOpset,
          "the file is damaged: it has the format version ", version, " and the opset ",
          model.opset());

  const int64_t weights = roundUp(static_cast<int64_t>(size), kWeightAlignment);
  GraphDecoder decoder(sliceBlobs(model, *file, weights), size, model, registry);
  ModelFile result{decoder.decode(*model.graph(), 0), "lnn", decoder.text(model.producer())};
  if (model.properties() != nullptr) {
    result.properties = decoder.decode(*model.properties());
  }
  return result;
}

}  // namespace linnet::lnn
