// One value of a tokenizer.json, which knows its path for the sake of errors.

#ifndef PIPELINE_TEXT_TOKENIZER_JSON_PART_H_
#define PIPELINE_TEXT_TOKENIZER_JSON_PART_H_

#include <simdjson.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pipeline::internal {

// It refers to a parser's tree. Asking it for a type that it does not have
// throws InvalidArgument.
class JsonPart {
 public:
  explicit JsonPart(std::optional<simdjson::dom::element> value,
                    std::string path = "")
      : value_(value), path_(std::move(path)) {}

  // Also if it is missing.
  bool is_null() const { return !value_ || value_->is_null(); }
  bool is_text() const { return value_ && value_->is_string(); }

  // A member, which may be missing.
  JsonPart operator[](std::string_view key) const;
  // None if it is null.
  std::vector<JsonPart> Items() const;
  std::string_view Text() const;
  double Number() const;
  uint32_t TokenId() const;
  bool Flag(bool if_null = false) const;
  // For long lists, whose items are not worth a path each.
  simdjson::dom::array Array() const;
  simdjson::dom::object Object() const;

  // Throws Unimplemented if it has other members that are not null.
  void AllowOnly(std::initializer_list<std::string_view> keys) const;
  // Throws InvalidArgument. `problem` follows its path in a sentence.
  [[noreturn]] void Reject(std::string_view problem) const;
  // Throws Unimplemented, with its path and its value or "type".
  [[noreturn]] void Unsupported() const;

  // It depends neither on the order of members, nor on those that are null.
  uint64_t Hash() const;

 private:
  template <typename T>
  T As(std::string_view wanted) const;

  std::optional<simdjson::dom::element> value_;
  std::string path_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_TOKENIZER_JSON_PART_H_
