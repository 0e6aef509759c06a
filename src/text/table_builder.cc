#include "src/text/table_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "src/base/bytes.h"
#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/text/json_parser.h"
#include "src/text/number_text.h"

namespace pipeline::internal {

ColumnSpec::ColumnSpec(const std::string& name, const Feature& feature,
                       bool inferred)
    : field{name, feature.dtype, feature.shape}, inferred(inferred) {
  Shape empty_shape = field.shape;
  std::ranges::replace(empty_shape, int64_t{-1}, int64_t{0});
  ElementCount(empty_shape);
  if (feature.default_value) {
    fallback = ConvertDefault(*feature.default_value, field);
    if (field.dtype == DType::kJson) {
      for (const auto text : fallback->flat<std::string_view>())
        CheckJson(name, text);
    }
  } else if (VariableAxes(field) > 0 && !inferred) {
    fallback = Tensor(field.dtype, empty_shape);
  } else if (field.dtype == DType::kJson && field.shape.empty()) {
    const std::string_view null = "null";
    fallback = Tensor::OfStrings({&null, 1}, {}, DType::kJson);
  }
}

std::string ColumnSpec::Expectation() const {
  if (inferred) {
    return fmt::format(
        "{} was inferred from the first rows to be {}. Give its type in {}.",
        Quote(field.name), DTypeName(field.dtype), Option("features"));
  }
  return fmt::format("{} is {}{}.", Quote(field.name), DTypeName(field.dtype),
                     field.shape.empty() ? "" : ShapeString(field.shape));
}

TableColumn::TableColumn(const ColumnSpec& spec, const TableInput& input,
                         BufferPool& pool)
    : spec_(&spec),
      input_(&input),
      dtype_(spec.field.dtype),
      size_(DTypeSize(dtype_)),
      scalar_(spec.field.shape.empty()),
      column_(spec.field, input.records.column().rows(), &pool) {
  if (scalar_ && !IsString(dtype_)) scalars_ = column_.AllocateRows();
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
  if (std::ranges::all_of(
          numbers, [this](int64_t number) { return PushNarrowed(number); }))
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
  if (4 * text.size() >= input_->record.size() &&
      IsPartOf(text, input_->record)) {
    column_.Keep(input_->records.column());
    return PushKept(text);
  }
  PushKept(column_.Store(text));
}

void TableColumn::PushKept(std::string_view text) {
  if (scalar_) {
    column_.SetBytes(row_, text);
  } else {
    Push(text);
  }
}

void TableColumn::EndArray(std::span<const int64_t> shape) {
  const size_t bytes = next_ - scratch_.data();
  column_.SetView(row_, column_.Store({scratch_.data(), bytes}).data(), shape);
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

TableBuilder::TableBuilder(const ColumnSpecs& specs, const ColumnView& records,
                           BufferPool& pool)
    : input_{records} {
  columns_.reserve(specs.size());
  for (const ColumnSpec& spec : specs)
    columns_.emplace_back(spec, input_, pool);
}

std::vector<Column> TableBuilder::Finish() {
  std::vector<Column> columns;
  columns.reserve(columns_.size());
  for (TableColumn& column : columns_) columns.push_back(column.Finish());
  return columns;
}

}  // namespace pipeline::internal
