#include "tests/faults/arrow_source.h"

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "pipeline/arrow.h"
#include "pipeline/error.h"
#include "src/formats/arrow/arrow_abi.h"
#include "tests/faults/injection.h"
#include "tests/faults/token_files.h"

namespace pipeline::testing {
namespace {

constexpr int64_t kRowsPerBatch = 9;
constexpr int64_t kRowsPerGroup = 2 * kRowsPerBatch;

// `child` is null for a type that has none.
ArrowSchema TypeOf(const char* format, const char* name, ArrowSchema** child) {
  ArrowSchema type{};
  type.format = format;
  type.name = name;
  type.n_children = child == nullptr ? 0 : 1;
  type.children = child;
  type.release = [](ArrowSchema* schema) { schema->release = nullptr; };
  return type;
}

ArrowSchema TableSchema() {
  static ArrowSchema item = TypeOf("l", "item", nullptr);
  static ArrowSchema* items = &item;
  static ArrowSchema list = TypeOf("+l", "tokens", &items);
  static ArrowSchema* lists = &list;
  return TypeOf("+s", "", &lists);
}

ArrowArray ArrayOf(int64_t length, std::span<const void*> buffers,
                   ArrowArray** child) {
  ArrowArray array{};
  array.length = length;
  array.n_buffers = std::ssize(buffers);
  array.buffers = buffers.data();
  array.n_children = child == nullptr ? 0 : 1;
  array.children = child;
  return array;
}

// All that a record batch points to.
struct BatchMemory {
  Int64List tokens;
  std::vector<int32_t> offsets = {0};
  std::array<const void*, 2> item_buffers{};
  std::array<const void*, 2> list_buffers{};
  const void* no_buffer = nullptr;
  ArrowArray item{};
  ArrowArray list{};
  ArrowArray* items = &item;
  ArrowArray* lists = &list;
};

// A reader may move a batch's column out and release the rest, so each of the
// two keeps the memory.
using Share = std::shared_ptr<BatchMemory>;

void ReleaseArray(ArrowArray* array) {
  const std::unique_ptr<Share> share(static_cast<Share*>(array->private_data));
  ArrowArray* child = array->children[0];
  if (child->release != nullptr) child->release(child);
  array->release = nullptr;
}

ArrowArray BatchFrom(int64_t first_id) {
  const Spared spared;
  const Share own = std::make_shared<BatchMemory>();
  for (int64_t id = first_id; id < first_id + kRowsPerBatch; ++id) {
    for (const int64_t token : NumberedTokens(id)) own->tokens.push_back(token);
    own->offsets.push_back(static_cast<int32_t>(own->tokens.size()));
  }
  own->item_buffers[1] = own->tokens.data();
  own->list_buffers[1] = own->offsets.data();
  own->item = ArrayOf(std::ssize(own->tokens), own->item_buffers, nullptr);
  own->list = ArrayOf(kRowsPerBatch, own->list_buffers, &own->items);
  ArrowArray batch = ArrayOf(kRowsPerBatch, {&own->no_buffer, 1}, &own->lists);
  for (ArrowArray* array : {&batch, &own->list}) {
    array->release = ReleaseArray;
    array->private_data = new Share(own);
  }
  return batch;
}

ArrowBatches OpenGroup(int64_t /*file*/, int64_t group) {
  return [id = group * kRowsPerGroup, end = (group + 1) * kRowsPerGroup](
             ArrowSchema* schema, ArrowArray* batch) mutable {
    if (id == end) return false;
    if (Fails(Failure::kRead))
      throw Error(Code::kUnavailable, "Input/output error");
    *batch = BatchFrom(id);
    *schema = TableSchema();
    id += kRowsPerBatch;
    return true;
  };
}

}  // namespace

Dataset ArrowTokens() {
  return ReadArrow({{"table", 4000, std::vector<int64_t>(4, kRowsPerGroup)}},
                   TableSchema(), OpenGroup);
}

}  // namespace pipeline::testing
