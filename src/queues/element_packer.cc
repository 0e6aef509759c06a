#include "src/queues/element_packer.h"

#include <algorithm>
#include <utility>

namespace pipeline::internal {
namespace {

constexpr size_t kMaxPackedElementBytes = 1024;
constexpr size_t kPackedBufferBytes = size_t{96} << 10;
constexpr size_t kMaxPackedElements = 256;

}  // namespace

bool ElementPacker::Takes(const Schema& schema) {
  return std::ranges::none_of(schema, [](const Field& field) {
    return IsString(field.dtype) || VariableAxes(field) > 1;
  });
}

bool ElementPacker::IsSmall(const Tuple& element) {
  size_t bytes = 0;
  for (const Tensor& tensor : element) bytes += tensor.byte_size();
  return bytes <= kMaxPackedElementBytes;
}

bool ElementPacker::HasRoom() const {
  return used_ + kMaxPackedElementBytes <= buffer_.capacity &&
         (empty() || block_->rows() < kMaxPackedElements);
}

// Makes all the allocations of a block.
void ElementPacker::Start() {
  if (!HasRoom()) {
    buffer_ = AllocateBuffer(kPackedBufferBytes);
    used_ = 0;
  }
  auto block = std::make_shared<Block>(schema_);
  block->addresses.reserve(kMaxPackedElements);
  columns_.clear();
  for (const Field& field : *schema_) {
    ColumnBuilder& column = columns_.emplace_back(field, 0);
    column.ExpectRows(kMaxPackedElements);
    column.Keep(buffer_);
  }
  block_ = std::move(block);
}

void ElementPacker::Add(const Tuple& element) {
  if (empty()) Start();
  for (size_t i = 0; i < element.size(); ++i) {
    const Tensor& tensor = element[i];
    char* copy =
        buffer_.data + std::exchange(used_, used_ + tensor.byte_size());
    std::copy_n(static_cast<const char*>(tensor.data()), tensor.byte_size(),
                copy);
    columns_[i].SetView(columns_[i].AddRow(), copy, tensor.shape());
  }
  block_->addresses.emplace_back();
}

Run ElementPacker::Finish() {
  for (size_t i = 0; i < columns_.size(); ++i)
    block_->columns[i] = columns_[i].Finish();
  return Run::Of(std::exchange(block_, nullptr));
}

}  // namespace pipeline::internal
