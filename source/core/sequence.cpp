#include "core/sequence.h"

#include <utility>
#include <vector>

#include "core/slot.h"

namespace linnet {
namespace {

/// What counts against the memory limit beside the tensors' own bytes, so that a sequence of empty
/// ones cannot grow without end: a tensor's record and least buffer, and an entry of a list.
constexpr int64_t kElementRecordBytes = 512;
constexpr int64_t kListEntryBytes = 16;

}  // namespace

/// Items that stay where they are, and are used again. Once all are back it starts from the first.
template <typename Item>
class ReusePool {
 public:
  template <typename Source>
  Item& take(Source& source) {
    if (free_ == nullptr && used_ == items_.size()) {
      items_.push_back(std::make_unique<Item>(source));
    }
    ++taken_;
    return free_ != nullptr ? *std::exchange(free_, free_->nextFree) : *items_[used_++];
  }

  void giveBack(Item& item) {
    item.nextFree = std::exchange(free_, &item);
    if (--taken_ == 0) {
      free_ = nullptr;
      used_ = 0;
    }
  }

 private:
  std::vector<std::unique_ptr<Item>> items_;
  Item* free_ = nullptr;
  size_t used_ = 0;
  size_t taken_ = 0;
};

struct SequenceStore::Element {
  explicit Element(Environment& environment) : bytes(kUInt8, Slot::kModelScope, environment) {}

  Slot bytes;
  Dims dims;
  int64_t references = 0;
  Element* nextFree = nullptr;
};

struct SequenceStore::List {
  explicit List(SequenceStore& owner) : store(owner) {}

  SequenceStore& store;

  /// Entries keep their numbers as the list grows: `back` has 0, 1, ... and `front` -1, -2, ...
  std::vector<Element*> front;
  std::vector<Element*> back;

  int64_t references = 0;
  List* nextFree = nullptr;
};

struct SequenceStore::Pools {
  ReusePool<Element> elements;
  ReusePool<List> lists;
};

SequenceStore::SequenceStore(Environment& environment) : environment_(environment) {}

SequenceStore::~SequenceStore() = default;

void SequenceStore::release() {
  pools_.reset();
}

Sequence::Sequence(const Sequence& other)
    : list_(other.list_), first_(other.first_), size_(other.size_) {
  if (list_ != nullptr) {
    ++list_->references;
  }
}

Sequence& Sequence::operator=(const Sequence& other) {
  Sequence copy(other);
  std::swap(list_, copy.list_);
  first_ = copy.first_;
  size_ = copy.size_;
  return *this;
}

Sequence::~Sequence() {
  if (list_ != nullptr && --list_->references == 0) {
    dropList();
  }
}

const Dims& Sequence::dims(int64_t index) const {
  return at(index).dims;
}

const std::byte* Sequence::data(int64_t index) const {
  return at(index).bytes.data();
}

Sequence Sequence::prefix(int64_t count) const {
  Sequence result = count > 0 ? *this : Sequence();
  result.size_ = count;
  return result;
}

std::byte* Sequence::append(DataType type, const Dims& dims, SequenceStore& store) {
  return add(End::kBack, type, dims, store);
}

std::byte* Sequence::prepend(DataType type, const Dims& dims, SequenceStore& store) {
  return add(End::kFront, type, dims, store);
}

SequenceStore::Element& Sequence::at(int64_t index) const {
  const int64_t number = first_ + index;
  return *(number < 0 ? list_->front[-1 - number] : list_->back[number]);
}

std::byte* Sequence::add(End end, DataType type, const Dims& dims, SequenceStore& store) {
  takeWholeList(store);
  MemoryBudget& budget = store.environment_.budget;
  budget.checkGrowth(kElementRecordBytes + kListEntryBytes);
  SequenceStore::Element& element = store.pools_->elements.take(store.environment_);
  budget.account(kElementRecordBytes, 0);
  addShared(end, element);
  element.dims = dims;
  return element.bytes.allocate({byteSize(type, elementCount(dims))});
}

void Sequence::append(const Sequence& source, int64_t first, int64_t end) {
  if (first < end) {
    SequenceStore& store = source.list_->store;
    takeWholeList(store);
    store.environment_.budget.checkGrowth((end - first) * kListEntryBytes);
  }
  for (int64_t index = first; index < end; ++index) {
    addShared(End::kBack, source.at(index));
  }
}

void Sequence::takeWholeList(SequenceStore& store) {
  if (list_ != nullptr && size_ == std::ssize(list_->front) + std::ssize(list_->back)) {
    return;
  }
  if (!store.pools_) {
    store.pools_ = std::make_unique<SequenceStore::Pools>();
  }
  Sequence copy;
  copy.list_ = &store.pools_->lists.take(store);
  copy.list_->references = 1;
  copy.append(*this, 0, size_);
  *this = copy;
}

void Sequence::addShared(End end, SequenceStore::Element& element) {
  (end == End::kFront ? list_->front : list_->back).push_back(&element);
  first_ -= end == End::kFront ? 1 : 0;
  list_->store.environment_.budget.account(kListEntryBytes, 0);
  ++element.references;
  ++size_;
}

void Sequence::dropList() {
  SequenceStore& store = list_->store;
  int64_t freed = 0;
  for (auto* entries : {&list_->front, &list_->back}) {
    for (SequenceStore::Element* element : *entries) {
      freed += kListEntryBytes;
      if (--element->references == 0) {
        freed += kElementRecordBytes;
        element->bytes.retire();
        store.pools_->elements.giveBack(*element);
      }
    }
    entries->clear();
  }
  store.environment_.budget.account(-freed, 0);
  store.pools_->lists.giveBack(*list_);
}

}  // namespace linnet
