#include "src/text/table_builder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "src/base/fail.h"
#include "src/data/default_value.h"
#include "src/data/tensors.h"
#include "src/text/json_parser.h"
#include "src/text/number_text.h"

namespace pipeline::internal {
namespace {

char* TakeAligned(Arena& arena, size_t bytes) {
  constexpr size_t kAlignment = alignof(std::string_view);
  const size_t room = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  char* taken = arena.Reserve(room);
  arena.Commit(room);
  return taken;
}

bool IsPartOf(std::string_view part, std::string_view whole) {
  const std::less_equal<> at_most;
  return at_most(whole.data(), part.data()) &&
         at_most(part.data() + part.size(), whole.data() + whole.size());
}

}  // namespace

ColumnSpec::ColumnSpec(const std::string& name, const Feature& feature,
                       bool inferred)
    : field{name, feature.dtype, feature.shape}, inferred(inferred) {
  Shape least = field.shape;
  std::replace(least.begin(), least.end(), int64_t{-1}, int64_t{0});
  ElementCount(least);
  if (feature.default_value) {
    fallback = ConvertDefault(*feature.default_value, field);
    if (field.dtype == DType::kJson) {
      for (const auto text : fallback->flat<std::string_view>())
        CheckJson(name, text);
    }
  } else if (VariableAxes(field) > 0 && !inferred) {
    fallback = Tensor(field.dtype, least);
  } else if (field.dtype == DType::kJson && field.shape.empty()) {
    const std::string_view null = "null";
    fallback = Tensor::OfStrings({&null, 1}, {}, DType::kJson);
  }
}

std::string ColumnSpec::Expectation() const {
  if (inferred) {
    return fmt::format(
        "{} was inferred from the first rows to be {}. Give its type in "
        "features.",
        Quote(field.name), DTypeName(field.dtype));
  }
  return fmt::format("{} is {}{}.", Quote(field.name), DTypeName(field.dtype),
                     field.shape.empty() ? "" : ShapeString(field.shape));
}

TableColumn::TableColumn(const ColumnSpec& spec, size_t rows,
                         TableMemory& memory)
    : spec_(&spec),
      memory_(&memory),
      dtype_(spec.field.dtype),
      size_(DTypeSize(dtype_)),
      scalar_(spec.field.shape.empty()) {
  column_.cells.resize(rows);
  column_.more_extents.resize(rows * Column::MorePerRow(spec.field));
  if (!scalar_ || IsString(dtype_)) return;
  column_.bytes = rows * size_;
  scalars_ = TakeAligned(memory.values, column_.bytes);
  for (size_t row = 0; row < rows; ++row) {
    column_.cells[row].data = scalars_ + row * size_;
  }
}

void TableColumn::Grow() {
  const size_t used = scratch_.size();
  scratch_.resize(std::max(2 * used, 64 * size_));
  next_ = scratch_.data() + used;
  end_ = scratch_.data() + scratch_.size();
}

template <typename T>
bool TableColumn::PushIfHeld(int64_t number) {
  return std::in_range<T>(number) && Push(static_cast<T>(number));
}

bool TableColumn::PushIntegers(std::span<const int64_t> numbers) {
  const size_t used = next_ - scratch_.data();
  if (dtype_ == DType::kInt64) {
    while (scratch_.size() - used < numbers.size_bytes()) Grow();
    std::memcpy(scratch_.data() + used, numbers.data(), numbers.size_bytes());
    next_ = scratch_.data() + used + numbers.size_bytes();
    return true;
  }
  if (std::all_of(numbers.begin(), numbers.end(),
                  [this](int64_t number) { return PushNarrowed(number); }))
    return true;
  next_ = scratch_.data() + used;
  return false;
}

bool TableColumn::PushNarrowed(int64_t number) {
  switch (dtype_) {
    case DType::kBool:
      return (number == 0 || number == 1) && Push(number == 1);
    case DType::kInt8:
      return PushIfHeld<int8_t>(number);
    case DType::kInt16:
      return PushIfHeld<int16_t>(number);
    case DType::kInt32:
      return PushIfHeld<int32_t>(number);
    case DType::kUInt8:
      return PushIfHeld<uint8_t>(number);
    case DType::kUInt16:
      return PushIfHeld<uint16_t>(number);
    case DType::kUInt32:
      return PushIfHeld<uint32_t>(number);
    case DType::kUInt64:
      return PushIfHeld<uint64_t>(number);
    default:
      return false;
  }
}

bool TableColumn::PushFloat(double number) {
  const auto push_half = [&](auto half) {
    return (!std::isinf(static_cast<float>(half)) || std::isinf(number)) &&
           Push(half);
  };
  switch (dtype_) {
    case DType::kFloat64:
      return Push(number);
    case DType::kFloat32:
      return Push(static_cast<float>(number));
    case DType::kFloat16:
      return push_half(Float16::From(static_cast<float>(number)));
    case DType::kBFloat16:
      return push_half(BFloat16::From(static_cast<float>(number)));
    default:
      return false;
  }
}

template <typename T>
bool TableColumn::PushParsed(std::string_view text) {
  T number = 0;
  return ParseNumber(text, number) && Push(number);
}

bool TableColumn::PushNumber(std::string_view text) {
  switch (dtype_) {
    case DType::kInt64:
      return PushParsed<int64_t>(text);
    case DType::kUInt64:
      return PushParsed<uint64_t>(text);
    case DType::kFloat32:
      return PushParsed<float>(text);
    case DType::kFloat64:
      return PushParsed<double>(text);
    case DType::kFloat16:
    case DType::kBFloat16: {
      double number = 0;
      return ParseNumber(text, number) && PushFloat(number);
    }
    case DType::kBool:
      if (const std::optional<bool> truth = ParseBool(text))
        return Push(*truth);
      if (spec_->inferred) return false;
      [[fallthrough]];
    default: {
      int64_t number = 0;
      return ParseNumber(text, number) && PushNarrowed(number);
    }
  }
}

void TableColumn::PushString(std::string_view text) {
  // Only a large part of a record is worth keeping all of it alive for.
  if (4 * text.size() >= memory_->record.size() &&
      IsPartOf(text, memory_->record)) {
    memory_->borrows = true;
    return PushKept(text);
  }
  char* room = StringRoom(text.size());
  PushWritten({room, text.copy(room, text.size())});
}

void TableColumn::PushKept(std::string_view text) {
  column_.bytes += text.size();
  if (scalar_) {
    column_.cells[row_] = Cell::OfBytes(text);
  } else {
    Push(text);
  }
}

void TableColumn::EndArray(std::span<const int64_t> shape) {
  const size_t bytes = next_ - scratch_.data();
  char* copy = TakeAligned(memory_->values, bytes);
  std::copy_n(scratch_.data(), bytes, copy);
  column_.bytes += bytes;
  Cell& cell = column_.cells[row_];
  cell.data = copy;
  const size_t more = column_.more_extents.size() / column_.cells.size();
  size_t seen = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (spec_->field.shape[axis] >= 0) continue;
    (seen == 0 ? cell.extent : column_.more_extents[row_ * more + seen - 1]) =
        shape[axis];
    ++seen;
  }
}

bool TableColumn::SetFallback(size_t row) {
  if (!spec_->fallback) return false;
  const Tensor& fallback = *spec_->fallback;
  Begin(row);
  if (IsString(dtype_)) {
    for (const std::string_view text : fallback.flat<std::string_view>()) {
      PushString(text);
    }
  } else {
    for (const char byte : std::span(static_cast<const char*>(fallback.data()),
                                     fallback.byte_size())) {
      Push(byte);
    }
  }
  End(fallback.shape());
  return true;
}

Column TableColumn::Finish(const Owner& owner) {
  column_.owner = owner;
  return std::move(column_);
}

TableBuilder::TableBuilder(const ColumnSpecs& specs, const Column& records,
                           BufferPool& pool)
    : records_(&records),
      memory_(pool, std::clamp<size_t>(records.bytes / 2, 256, 64 << 10)) {
  columns_.reserve(specs.size());
  for (const ColumnSpec& spec : specs) {
    columns_.emplace_back(spec, records.cells.size(), memory_);
  }
}

std::vector<Column> TableBuilder::Finish() {
  std::vector<Owner> owners = {memory_.values.Finish(), memory_.text.Finish()};
  if (memory_.borrows) owners.push_back(records_->owner);
  const Owner owner = MergeOwners(std::move(owners));
  std::vector<Column> columns;
  columns.reserve(columns_.size());
  for (TableColumn& column : columns_) columns.push_back(column.Finish(owner));
  return columns;
}

}  // namespace pipeline::internal
