#include "src/readers/json_parser.h"

#include <simdjson.h>

#include <algorithm>
#include <new>
#include <string>
#include <vector>

#include "pipeline/tables.h"
#include "src/core/fail.h"
#include "src/core/tensors.h"
#include "src/readers/number_text.h"
#include "src/readers/text_scan.h"

namespace pipeline::internal {
namespace {

using JsonValue = simdjson::ondemand::value;

bool IsJsonNumber(std::string_view text) {
  const auto take = [&](char c) {
    const bool found = text.starts_with(c);
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto take_digits = [&] {
    const size_t size = text.size();
    while (!text.empty() && IsDigit(text[0])) text.remove_prefix(1);
    return text.size() < size;
  };
  if (text == "NaN") return true;
  take('-');
  if (text == "Infinity") return true;
  if (!take('0') && !take_digits()) return false;
  if (take('.') && !take_digits()) return false;
  if (take('e') || take('E')) {
    if (!take('+')) take('-');
    if (!take_digits()) return false;
  }
  return text.empty();
}

// Where a string has an escape that JSON lacks, or npos.
size_t FindBadEscape(std::string_view token) {
  size_t at = token.find('\\');
  for (; at != std::string_view::npos; at = token.find('\\', at + 2)) {
    const std::string_view digits = token.substr(at + 2, 4);
    const bool good =
        token[at + 1] == 'u'
            ? digits.size() == 4 &&
                  digits.find_first_not_of("0123456789abcdefABCDEF") ==
                      std::string_view::npos
            : std::string_view("\"\\/bfnrt").find(token[at + 1]) !=
                  std::string_view::npos;
    if (!good) break;
  }
  return at;
}

size_t FindControlInString(std::string_view text) {
  bool inside = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (inside && static_cast<unsigned char>(text[at]) < ' ') return at;
    if (text[at] == '"') inside = !inside;
    if (text[at] == '\\') ++at;
  }
  return 0;
}

std::string_view WithoutTrailingSpace(const char* begin, const char* end) {
  while (end > begin && (end[-1] == ' ' || end[-1] == '\t' || end[-1] == '\n' ||
                         end[-1] == '\r')) {
    --end;
  }
  return {begin, static_cast<size_t>(end - begin)};
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): as deep as `max_depth_`.
class JsonParser::Walker {
 public:
  using Node = JsonPaths::Node;

  explicit Walker(int64_t max_depth) : max_depth_(max_depth) {}

  // Calls `read` with the text's one value. It is parsed as a list's element,
  // since simdjson treats a scalar at the root in a way of its own.
  template <typename Read>
  void Parse(std::string_view text, const Read& read) {
    Start(text);
    simdjson::ondemand::array list;
    Must(document_.get_array().get(list));
    size_t values = 0;
    for (auto element : list) {
      JsonValue value;
      Must(element.get(value));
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
    const size_t first = text.find_first_not_of(" \t");
    if (first == std::string_view::npos || text[first] != '{') {
      Stop(text.starts_with('[') ? " Convert a file that is one JSON list "
                                   "with `jq -c '.[]'`."
                                 : "",
           text);
    }
    Parse(text, [&](JsonValue& object) { ForEachKey(object, 0, read); });
  }

  void Aim(std::span<TableColumn> columns, size_t row) {
    columns_ = columns;
    row_ = row;
  }

  // `node` is null if nothing in the value is wanted.
  void Walk(JsonValue& value, const Node* node, int64_t depth) {
    const auto field = node != nullptr ? node->field() : std::nullopt;
    if (!field) return Descend(value, node, depth);
    if (!columns_.empty()) return Read(value, columns_[*field], node, depth);
    const std::string_view text = Capture(value, node, depth);
    members_.push_back({"", node->field(), text});
  }

  std::span<const Member> Survey(std::string_view text, const Node& root) {
    Aim({}, 0);
    members_.clear();
    size_t next = 0;
    ParseObject(text, [&](std::string_view key, JsonValue& value) {
      const Node* node = root.Find(key, next);
      const std::string_view found = Capture(value, node, 1);
      members_.push_back({key, std::nullopt, found});
      if (node != nullptr && node->field())
        members_.push_back({"", node->field(), found});
    });
    return members_;
  }

  void Read(JsonValue& value, TableColumn& column, const Node* node,
            int64_t depth) {
    const bool takes_null = column.scalar() && column.dtype() == DType::kJson;
    if (!takes_null && First(value) == 'n' && Token(value) == "null") {
      return column.Forget();
    }
    column.Begin(row_);
    if (column.scalar()) {
      ReadElement(value, column, node, depth);
      return column.End();
    }
    shape_ = column.spec().field.shape;
    ReadAxis(value, column, 0, depth);
    std::replace(shape_.begin(), shape_.end(), int64_t{-1}, int64_t{0});
    column.End(shape_);
  }

  // Walks the value, and returns all of its text.
  std::string_view Capture(JsonValue& value, const Node* node, int64_t depth) {
    std::string_view text = Token(value);
    Descend(value, node, depth);
    if (text == "{" || text == "[") {
      const char* end = nullptr;
      Must(document_.current_location().get(end));
      text = WithoutTrailingSpace(text.data(), end);
    }
    return Original(text);
  }

  [[noreturn]] void Unexpected(std::string_view key, JsonValue& value) const {
    throw TextFault(
        Position(Token(value).data()),
        fmt::format("The key {} is in none of the first rows, from which the "
                    "fields were inferred. Name the fields that you want in "
                    "features or columns.",
                    Quote(key)));
  }

 private:
  [[noreturn]] static void Stop(std::string_view advice,
                                std::string_view text) {
    throw TextFault(0, fmt::format("Each line must hold one JSON object, but "
                                   "this one begins with {}.{}",
                                   Excerpt(text), advice));
  }

  void Start(std::string_view text) {
    text_ = text;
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
        throw TextFault(FirstNonUtf8(text), std::string(kNotUtf8));
      case simdjson::UNESCAPED_CHARS:
        throw TextFault(FindControlInString(text),
                        "A JSON string holds a control character that is not "
                        "escaped.");
      default:
        throw TextFault(text.size(), "The JSON ends inside a string.");
    }
  }

  static char First(JsonValue& value) { return *value.raw_json_token().data(); }
  static std::string_view Token(JsonValue& value) {
    const std::string_view raw = value.raw_json_token();
    return WithoutTrailingSpace(raw.data(), raw.data() + raw.size());
  }
  size_t Position(const char* at) const {
    return std::clamp<ptrdiff_t>(at - padded_.data() - 1, 0, std::ssize(text_));
  }
  std::string_view Original(std::string_view copy) const {
    return text_.substr(Position(copy.data()), copy.size());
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

  void Must(simdjson::error_code error) {
    if (error == simdjson::SUCCESS) return;
    const char* at = &padded_[text_.size() + 1];
    const char* known = nullptr;
    if (document_.current_location().get(known) == simdjson::SUCCESS)
      at = known;
    Malformed(at);
  }

  [[noreturn]] void Misfit(JsonValue& value, const TableColumn& column,
                           int64_t depth) {
    const size_t position = Position(Token(value).data());
    const std::string_view text = Capture(value, nullptr, depth);
    throw TextFault(
        position,
        fmt::format("The value is {}, but {}{}", Excerpt(text),
                    column.spec().Expectation(),
                    text.starts_with('[') && !column.spec().inferred
                        ? " A list needs an axis in the shape, such as -1."
                        : ""));
  }

  void Enter(JsonValue& value, int64_t depth) const {
    if (depth < max_depth_) return;
    throw TextFault(
        Position(Token(value).data()),
        fmt::format("The JSON is nested more than {} deep, which is "
                    "the limit max_json_depth.",
                    max_depth_));
  }

  template <typename Read>
  void ForEachKey(JsonValue& value, int64_t depth, const Read& read) {
    Enter(value, depth);
    simdjson::ondemand::object object;
    Must(value.get_object().get(object));
    for (auto member : object) {
      simdjson::ondemand::field field;
      Must(std::move(member).get(field));
      const char* begin = field.key().raw();
      const char* end = begin;
      while (*end != '"' && *end != '\\') ++end;
      std::string_view key(begin, end - begin);
      if (*end != '"' && field.unescaped_key().get(key) != simdjson::SUCCESS) {
        Malformed(end);
      }
      read(key, field.value());
    }
  }

  template <typename Read>
  int64_t ForEachElement(JsonValue& value, int64_t depth, const Read& read) {
    Enter(value, depth);
    simdjson::ondemand::array list;
    Must(value.get_array().get(list));
    int64_t count = 0;
    for (auto element : list) {
      JsonValue item;
      Must(element.get(item));
      read(count++, item);
    }
    return count;
  }

  void Descend(JsonValue& value, const Node* node, int64_t depth) {
    if (node != nullptr && node->is_leaf()) node = nullptr;
    const char first = First(value);
    if (first == '{') {
      size_t next = 0;
      ForEachKey(value, depth, [&](std::string_view key, JsonValue& member) {
        Walk(member, node != nullptr ? node->Find(key, next) : nullptr,
             depth + 1);
      });
    } else if (first == '[') {
      ForEachElement(value, depth, [&](int64_t index, JsonValue& item) {
        Walk(item,
             node != nullptr ? node->Find(std::to_string(index)) : nullptr,
             depth + 1);
      });
    } else if (first == '"') {
      CheckEscapes(Token(value));
      Must(value.get_raw_json_string().error());
    } else if (const std::string_view token = Token(value);
               !IsJsonNumber(token) && token != "true" && token != "false" &&
               token != "null") {
      Malformed(token.data());
    }
  }

  void CheckEscapes(std::string_view token) const {
    const size_t bad = FindBadEscape(token);
    if (bad != std::string_view::npos) Malformed(token.data() + bad);
  }

  void ReadAxis(JsonValue& value, TableColumn& column, size_t axis,
                int64_t depth) {
    if (First(value) != '[') Misfit(value, column, depth);
    const char* start = Token(value).data();
    const bool last = axis + 1 == shape_.size();
    const int64_t count =
        ForEachElement(value, depth, [&](int64_t /*index*/, JsonValue& item) {
          if (last) return ReadElement(item, column, nullptr, depth + 1);
          ReadAxis(item, column, axis + 1, depth + 1);
        });
    if (shape_[axis] < 0) shape_[axis] = count;
    if (shape_[axis] == count) return;
    throw TextFault(
        Position(start),
        column.spec().field.shape[axis] < 0
            ? fmt::format("The list has {} values, but the one before it has "
                          "{}. Lists of uneven lists can be read as json.",
                          count, shape_[axis])
            : fmt::format("The list has {} values, but {}", count,
                          column.spec().Expectation()));
  }

  void ReadElement(JsonValue& value, TableColumn& column, const Node* node,
                   int64_t depth) {
    const DType dtype = column.dtype();
    if (dtype == DType::kJson) {
      return column.PushString(Capture(value, node, depth));
    }
    if (IsString(dtype)) {
      if (First(value) != '"') Misfit(value, column, depth);
      return ReadString(value, column);
    }
    int64_t integer = 0;
    double real = 0;
    if (IsInteger(dtype)
            ? value.get_int64().get(integer) == simdjson::SUCCESS &&
                  column.PushInteger(integer)
            : dtype != DType::kBool &&
                  value.get_double().get(real) == simdjson::SUCCESS &&
                  column.PushFloat(real)) {
      return;
    }
    const std::string_view token = Token(value);
    if (!(IsJsonNumber(token) || token == "true" || token == "false") ||
        !column.PushNumber(token)) {
      Misfit(value, column, depth);
    }
  }

  void ReadString(JsonValue& value, TableColumn& column) {
    const std::string_view token = Token(value);
    simdjson::ondemand::raw_json_string raw;
    Must(value.get_raw_json_string().get(raw));
    if (token.find('\\') == std::string_view::npos) {
      return column.PushString(Original(token.substr(1, token.size() - 2)));
    }
    auto* room = reinterpret_cast<uint8_t*>(
        column.StringRoom(token.size() + simdjson::SIMDJSON_PADDING));
    std::string_view text;
    if (parser_.unescape(raw, room).get(text) == simdjson::SUCCESS) {
      return column.PushWritten(text);
    }
    CheckEscapes(token);
    throw TextFault(Position(token.data()),
                    "The string has half of a surrogate pair, which UTF-8 "
                    "cannot hold. It can be read as json.");
  }

  int64_t max_depth_;
  simdjson::ondemand::parser parser_;
  simdjson::ondemand::document document_;
  std::string_view text_;
  std::string padded_;  // `text_` in brackets, with room to read beyond it.
  std::span<TableColumn> columns_;
  size_t row_ = 0;
  std::vector<Member> members_;
  Shape shape_;  // Of the array being read.
};
// NOLINTEND(misc-no-recursion)

void CheckJsonDepth(int64_t max_depth) {
  constexpr int64_t kDeepest = 4096;
  if (max_depth < 1 || max_depth > kDeepest) {
    FailArgument("max_json_depth is {}, but must be from 1 to {}.", max_depth,
                 kDeepest);
  }
}

JsonParser::JsonParser(int64_t max_depth)
    : walker_(std::make_unique<Walker>(max_depth)) {}

JsonParser::~JsonParser() = default;

void JsonParser::ReadObject(std::string_view text, const JsonPaths& paths,
                            bool exhaustive, std::span<TableColumn> columns,
                            size_t row) {
  walker_->Aim(columns, row);
  size_t next = 0;
  walker_->ParseObject(text, [&](std::string_view key, JsonValue& value) {
    const JsonPaths::Node* node = paths.root().Find(key, next);
    if (node == nullptr && exhaustive) walker_->Unexpected(key, value);
    walker_->Walk(value, node, 1);
  });
}

void JsonParser::ReadValue(std::string_view text, TableColumn& column,
                           size_t row) {
  walker_->Aim({}, row);
  walker_->Parse(text, [&](JsonValue& value) {
    walker_->Read(value, column, nullptr, 0);
  });
}

std::span<const JsonParser::Member> JsonParser::Survey(std::string_view text,
                                                       const JsonPaths& paths) {
  return walker_->Survey(text, paths.root());
}

void JsonParser::Check(std::string_view text) {
  walker_->Parse(text,
                 [&](JsonValue& value) { walker_->Walk(value, nullptr, 0); });
}

void CheckJson(std::string_view field, std::string_view text) {
  // A parser keeps room for the longest text that it has seen.
  constexpr size_t kMostKept = size_t{64} << 10;
  thread_local JsonParser kept(kDefaultMaxJsonDepth);
  try {
    if (text.size() <= kMostKept) return kept.Check(text);
    JsonParser(kDefaultMaxJsonDepth).Check(text);
  } catch (const TextFault& fault) {
    FailArgument("The field {} is not JSON, as its byte {} shows: {}",
                 Quote(field), fault.position(), fault.what());
  }
}

bool IsUtf8Quickly(std::string_view text) {
  constexpr size_t kShort = 16;
  return text.size() <= kShort ? IsUtf8(text) : simdjson::validate_utf8(text);
}

}  // namespace pipeline::internal
