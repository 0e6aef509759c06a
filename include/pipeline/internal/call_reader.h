// Gives a Factory the arguments of its Call, in the types that it asks for.
// This is not part of the public API.

#ifndef PIPELINE_INTERNAL_CALL_READER_H_
#define PIPELINE_INTERNAL_CALL_READER_H_

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "pipeline/internal/call.h"

namespace pipeline::internal {

// An enum's values as users spell them, in order. Specialize it as a std::array
// for each enum that is an argument.
template <typename Enum>
inline constexpr int kChoices = 0;

class CallReader {
 public:
  explicit CallReader(const Call& call)
      : call_(&call), read_(call.arguments.size()) {}

  const std::vector<Dataset>& inputs() const { return call_->inputs; }
  const Dataset& input() const { return inputs().at(0); }
  const Location& at() const { return call_->at; }

  // Leaves `value` as it is if the argument was left out.
  template <typename T>
  void Read(std::string_view name, T& value) {
    if (const Value* given = Find(name)) Convert(*given, value);
  }
  // Likewise, from the type's default.
  template <typename T>
  T Get(std::string_view name) {
    T value{};
    Read(name, value);
    return value;
  }

  // The arguments that every source of files has.
  Files files() { return Get<std::vector<std::string>>("files"); }
  template <typename Options>
  Options SourceOptions() {
    Options options;
    Read("compression", options.compression);
    ReadSource(options.source);
    return options;
  }

  // Throws Internal if an argument was never asked for, since it would have no
  // effect. An Object may be there for the binding alone.
  void CheckAllRead() const;

 private:
  const Value* Find(std::string_view name);
  void ReadSource(pipeline::SourceOptions& options);

  // These throw std::bad_variant_access if the value is of another type.
  template <typename T>
  static void Convert(const Value& from, T& to) {
    if constexpr (std::is_enum_v<T>) {
      const auto& names = kChoices<T>;
      const auto found = std::find(names.begin(), names.end(),
                                   std::get<std::string>(from.data));
      if (found == names.end()) throw std::bad_variant_access();
      to = static_cast<T>(found - names.begin());
    } else {
      to = std::get<T>(from.data);
    }
  }
  static void Convert(const Value& from, uint64_t& to);
  static void Convert(const Value& from, char& to);
  static void Convert(const Value& from, DType& to);
  static void Convert(const Value& from, Compression& to);
  static void Convert(const Value& from, Scalar& to);
  static void Convert(const Value& from, Seconds& to);
  static void Convert(const Value& from, ImageSize& to);
  // From a dtype, a shape, and the elements' bytes or a list of strings.
  static void Convert(const Value& from, Tensor& to);
  // From a dtype, a shape and a default.
  static void Convert(const Value& from, Feature& to);

  template <typename T>
  static void Convert(const Value& from, std::optional<T>& to) {
    if (from.data.index() > 0) Convert(from, to.emplace());
  }
  template <typename T>
  static void Convert(const Value& from, std::pair<T, T>& to) {
    Convert(std::get<Value::List>(from.data).at(0), to.first);
    Convert(std::get<Value::List>(from.data).at(1), to.second);
  }
  template <typename T>
  static void Convert(const Value& from, std::vector<T>& to) {
    const auto& items = std::get<Value::List>(from.data);
    to.clear();
    to.reserve(items.size());
    for (const Value& item : items) Convert(item, to.emplace_back());
  }
  template <typename T>
  static void Convert(const Value& from, std::map<std::string, T>& to) {
    for (const auto& [key, item] : std::get<Value::Dict>(from.data))
      Convert(item, to[key]);
  }
  static void Convert(const Value& from, Features& to);

  const Call* call_;
  std::vector<bool> read_;  // By argument.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_CALL_READER_H_
