// Steps through one JSON text with simdjson, and words its faults. Only the
// parser includes this, since simdjson is slow to compile.

#ifndef PIPELINE_TEXT_JSON_DOCUMENT_H_
#define PIPELINE_TEXT_JSON_DOCUMENT_H_

#include <simdjson.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "src/base/fail.h"
#include "src/text/json_syntax.h"
#include "src/text/table_builder.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {

using JsonValue = simdjson::ondemand::value;

// The methods throw TextFault.
// NOLINTBEGIN(misc-no-recursion): as deep as `max_depth_`.
class JsonDocument {
 public:
  explicit JsonDocument(int64_t max_depth) : max_depth_(max_depth) {}

  // Calls `read` with the text's one value. It is parsed as a list's element,
  // since simdjson treats a scalar at the root in a way of its own.
  template <typename Read>
  void Parse(std::string_view text, const Read& read) {
    Start(text);
    simdjson::ondemand::array list;
    CheckStatus(document_.get_array().get(list));
    size_t values = 0;
    for (auto element : list) {
      JsonValue value;
      CheckStatus(element.get(value));
      if (++values > 1) Malformed(Token(value).data() - 1);
      read(value);
    }
    const char* rest = nullptr;
    if (document_.current_location().get(rest) == simdjson::SUCCESS) {
      Malformed(rest - 1);
    }
    if (values == 0) throw TextFault(0, "There is no JSON value.");
  }

  // Calls `read(key, value)` for each member of the text's one object.
  template <typename Read>
  void ParseObject(std::string_view text, const Read& read) {
    const size_t first = text.find_first_not_of(kWhiteSpace);
    if (first == std::string_view::npos || text[first] != '{') {
      throw TextFault(0, fmt::format("Each record must be one JSON object, but "
                                     "this one begins with {}.",
                                     Excerpt(text)));
    }
    Parse(text, [&](JsonValue& object) { ForEachKey(object, 0, read); });
  }

  // Whether a lone surrogate was replaced in the last text.
  bool replaced_surrogates() const { return replaced_surrogates_; }

 protected:
  template <typename Read>
  void ForEachKey(JsonValue& value, int64_t depth, const Read& read) {
    Enter(value, depth);
    simdjson::ondemand::object object;
    CheckStatus(value.get_object().get(object));
    for (auto member : object) {
      simdjson::ondemand::field field;
      CheckStatus(std::move(member).get(field));
      const char* begin = field.key().raw();
      const char* end = begin;
      while (*end != '"' && *end != '\\') ++end;
      std::string_view key(begin, end - begin);
      if (*end != '"') {
        const char* close = end;
        while (*close != '"') close += *close == '\\' ? 2 : 1;
        ReplaceSurrogates({begin, close});
        if (field.unescaped_key().get(key) != simdjson::SUCCESS) Malformed(end);
      }
      read(key, field.value());
    }
  }

  template <typename Read>
  int64_t ForEachElement(JsonValue& value, int64_t depth, const Read& read) {
    Enter(value, depth);
    simdjson::ondemand::array list;
    CheckStatus(value.get_array().get(list));
    int64_t count = 0;
    for (auto element : list) {
      JsonValue item;
      CheckStatus(element.get(item));
      read(count++, item);
    }
    return count;
  }

  void Enter(JsonValue& value, int64_t depth) const {
    if (depth < max_depth_) return;
    throw TextFault(
        Position(Token(value).data()),
        fmt::format(
            "The JSON is nested more than {} deep, which is the limit {}.",
            max_depth_, Option("max_json_depth")));
  }

  static char First(JsonValue& value) { return *value.raw_json_token().data(); }
  static std::string_view Token(JsonValue& value) {
    const std::string_view raw = value.raw_json_token();
    return WithoutTrailingSpace(raw.data(), raw.data() + raw.size());
  }
  // The copy from `at` to the text's end. Readable padding follows it.
  std::string_view From(const char* at) const {
    return {at, text_.size() - Position(at)};
  }
  size_t Position(const char* at) const {
    return std::clamp<ptrdiff_t>(at - padded_.data() - 1, 0, std::ssize(text_));
  }
  // The same part of the caller's text, unless surrogates were replaced.
  std::string_view Original(std::string_view copy) const {
    return replaced_surrogates_
               ? copy
               : text_.substr(Position(copy.data()), copy.size());
  }

  [[noreturn]] void Malformed(const char* at) const {
    const size_t position = Position(at);
    if (position == text_.size()) {
      throw TextFault(position,
                      "The JSON ends too early. It is cut short, or goes on in "
                      "the next line, which `jq -c .` would mend.");
    }
    throw TextFault(position, fmt::format("The JSON is malformed at {}.",
                                          Excerpt(text_.substr(position))));
  }

  void CheckStatus(simdjson::error_code error) {
    if (error == simdjson::SUCCESS) return;
    const char* at = &padded_[text_.size() + 1];
    const char* known = nullptr;
    if (document_.current_location().get(known) == simdjson::SUCCESS)
      at = known;
    Malformed(at);
  }

  // Also replaces the string's lone surrogates.
  void CheckEscapes(std::string_view token) {
    bool surrogates = false;
    const size_t bad = FindBadEscape(token, surrogates);
    if (bad != std::string_view::npos) Malformed(token.data() + bad);
    if (surrogates) ReplaceSurrogates(token);
  }

  const char* NextToken() {
    const char* next = nullptr;
    CheckStatus(document_.current_location().get(next));
    return next;
  }
  const simdjson::ondemand::parser& parser() const { return parser_; }

 private:
  // Nothing moves, so simdjson's index of the copy stays right.
  void ReplaceSurrogates(std::string_view part) {
    replaced_surrogates_ |= ReplaceLoneSurrogates(
        std::span(padded_).subspan(part.data() - padded_.data(), part.size()));
  }

  void Start(std::string_view text) {
    text_ = text;
    replaced_surrogates_ = false;
    const size_t size = text.size() + 2;
    if (size > parser_.capacity()) {
      const size_t capacity = std::max<size_t>(size + size / 2, 4096);
      if (parser_.allocate(capacity, max_depth_ + 4) != simdjson::SUCCESS) {
        throw std::bad_alloc();
      }
      padded_.resize(capacity + simdjson::SIMDJSON_PADDING);
    }
    padded_[0] = '[';
    text.copy(&padded_[1], text.size());
    padded_[size - 1] = ']';
    padded_[size] = '\0';
    switch (
        parser_.iterate(padded_.data(), size, padded_.size()).get(document_)) {
      case simdjson::SUCCESS:
        return;
      case simdjson::UTF8_ERROR:
        throw TextFault(FirstNonUtf8(text), NotUtf8());
      case simdjson::UNESCAPED_CHARS:
        throw TextFault(FindControlInString(text),
                        "A JSON string holds a control character that is not "
                        "escaped.");
      default:
        throw TextFault(text.size(), "The JSON ends inside a string.");
    }
  }

  int64_t max_depth_;
  simdjson::ondemand::parser parser_;
  simdjson::ondemand::document document_;
  std::string_view text_;
  std::string padded_;  // `text_` in brackets, with room to read beyond it.
  bool replaced_surrogates_ = false;
};
// NOLINTEND(misc-no-recursion)

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_JSON_DOCUMENT_H_
