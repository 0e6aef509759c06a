#include "pipeline/internal/call.h"

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/engine/op.h"

namespace pipeline::internal {
namespace {

// Only written while the library is being loaded.
constinit const Factory* last_factory = nullptr;

}  // namespace

Factory::Factory(std::string_view name, Dataset (*make)(CallReader&)) noexcept
    : name_(name), make_(make), next_(std::exchange(last_factory, this)) {}

Dataset Build(Call call) {
  const Factory* factory = last_factory;
  while (factory != nullptr && factory->name_ != call.name)
    factory = factory->next_;
  if (factory == nullptr)
    Fail(Code::kInternal, "There is no op {}.", Quote(call.name));
  call.at.callee = call.name;
  CallReader reader(call);
  Dataset dataset = factory->make_(reader);
  reader.CheckAllRead();
  const auto made = std::make_shared<const Call>(std::move(call));
  const Op& op = *OpOf(dataset);
  if (made->inputs.size() == 1 &&
      op.inputs() == std::vector{OpOf(made->inputs[0])})
    op.NoteCall(made);
  Access::Call(dataset) = made;
  return dataset;
}

const Call* CallOf(const Dataset& dataset) {
  return Access::Call(dataset).get();
}

bool IsBatched(const Dataset& dataset) {
  return OpOf(dataset)->FindInLineage([](const OpTraits& traits) {
    return traits.rows == RowMapping::kBatches;
  }) != nullptr;
}

const Value* CallReader::Find(std::string_view name) {
  for (size_t i = 0; i < read_.size(); ++i) {
    const auto& [key, value] = call_->arguments[i];
    if (key != name) continue;
    read_[i] = true;
    return value.data.index() > 0 ? &value : nullptr;
  }
  return nullptr;
}

void CallReader::CheckAllRead() const {
  for (size_t i = 0; i < read_.size(); ++i) {
    const auto& [key, value] = call_->arguments[i];
    if (!read_[i] && !std::holds_alternative<Value::Object>(value.data))
      Fail(Code::kInternal, "{} has no argument {}.", call_->name, Quote(key));
  }
}

void CallReader::ReadSource(pipeline::SourceOptions& options) {
  Read("split_files", options.split_files);
  Read("sniff", options.sniff);
  Read("max_record_bytes", options.max_record_bytes);
  Read("max_line_bytes", options.max_line_bytes);
  Read("max_window_bytes", options.max_window_bytes);
  Read("max_shards", options.max_shards);
}

void CallReader::Convert(const Value& from, uint64_t& to) {
  const auto* small = std::get_if<int64_t>(&from.data);
  to = small != nullptr ? *small : std::get<uint64_t>(from.data);
}

void CallReader::Convert(const Value& from, char& to) {
  to = std::get<std::string>(from.data).at(0);
}

void CallReader::Convert(const Value& from, DType& to) {
  to = ParseDType(std::get<std::string>(from.data));
}

void CallReader::Convert(const Value& from, Compression& to) {
  to = ParseCompression(std::get<std::string>(from.data));
}

void CallReader::Convert(const Value& from, Scalar& to) {
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (!std::is_constructible_v<Scalar, T>) {
          throw std::bad_variant_access();
        } else {
          to = value;
        }
      },
      from.data);
}

void CallReader::Convert(const Value& from, Seconds& to) {
  if (const auto* field = std::get_if<std::string>(&from.data)) {
    to = *field;
  } else {
    to = std::get<double>(from.data);
  }
}

void CallReader::Convert(const Value& from, ImageSize& to) {
  std::pair<int64_t, int64_t> sides;
  Convert(from, sides);
  to = {sides.first, sides.second};
}

void CallReader::Convert(const Value& from, Tensor& to) {
  const auto& parts = std::get<Value::List>(from.data);
  DType dtype{};
  Shape shape;
  Convert(parts.at(0), dtype);
  Convert(parts.at(1), shape);
  if (IsString(dtype)) {
    std::vector<std::string_view> strings;
    for (const Value& item : std::get<Value::List>(parts.at(2).data))
      strings.emplace_back(std::get<std::string>(item.data));
    to = Tensor::OfStrings(strings, std::move(shape), dtype);
  } else {
    to = Tensor(dtype, std::move(shape));
    std::get<std::string>(parts.at(2).data)
        .copy(static_cast<char*>(to.data()), to.byte_size());
  }
}

void CallReader::Convert(const Value& from, Feature& to) {
  const auto& parts = std::get<Value::List>(from.data);
  Convert(parts.at(0), to.dtype);
  Convert(parts.at(1), to.shape);
  Convert(parts.at(2), to.default_value);
}

void CallReader::Convert(const Value& from, Features& to) {
  for (const auto& [name, item] : std::get<Value::Dict>(from.data))
    Convert(item, to.emplace_back(name, Feature()).second);
}

}  // namespace pipeline::internal
