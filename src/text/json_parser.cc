#include "src/text/json_parser.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "pipeline/tables.h"
#include "src/base/fail.h"
#include "src/text/json_document.h"
#include "src/text/number_text.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {

// NOLINTBEGIN(misc-no-recursion): as deep as the limit allows.
class JsonParser::Walker : public JsonDocument {
 public:
  using Node = JsonPaths::Node;

  using JsonDocument::JsonDocument;

  void SetTarget(std::span<TableColumn> columns, size_t row) {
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
    SetTarget({}, 0);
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
      return column.Unset();
    }
    column.Begin(row_);
    if (column.scalar()) {
      ReadElement(value, column, node, depth);
      return column.End();
    }
    shape_ = column.spec().field.shape;
    ReadAxis(value, column, 0, depth);
    std::ranges::replace(shape_, int64_t{-1}, int64_t{0});
    column.End(shape_);
  }

  // Walks the value, and returns all of its text.
  std::string_view Capture(JsonValue& value, const Node* node, int64_t depth) {
    std::string_view text = Token(value);
    Descend(value, node, depth);
    if (text == "{" || text == "[") {
      text = WithoutTrailingSpace(text.data(), NextToken());
    }
    return Original(text);
  }

  [[noreturn]] void Unexpected(std::string_view key, JsonValue& value) const {
    throw TextFault(
        Position(Token(value).data()),
        fmt::format(
            "The key {} is in none of the first rows, from which the fields "
            "were inferred. Name the fields that you want in {}.",
            Quote(key), Option("features or columns", "columns")));
  }

 private:
  [[noreturn]] void FailWrongType(JsonValue& value, const TableColumn& column,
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
      CheckStatus(value.get_raw_json_string().error());
    } else if (const std::string_view token = Token(value);
               !IsJsonNumber(token) && token != "true" && token != "false" &&
               token != "null") {
      Malformed(token.data());
    }
  }

  void ReadAxis(JsonValue& value, TableColumn& column, size_t axis,
                int64_t depth) {
    if (First(value) != '[') FailWrongType(value, column, depth);
    const char* start = Token(value).data();
    const bool last = axis + 1 == shape_.size();
    int64_t count = 0;
    Enter(value, depth);
    if (last && IsInteger(column.dtype()) &&
        ReadSmallNumbers(From(start + 1), numbers_) &&
        column.PushIntegers(numbers_)) {
      count = std::ssize(numbers_);  // simdjson skips a value that is not read.
    } else {
      count =
          ForEachElement(value, depth, [&](int64_t /*index*/, JsonValue& item) {
            if (last) return ReadElement(item, column, nullptr, depth + 1);
            ReadAxis(item, column, axis + 1, depth + 1);
          });
    }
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
      if (First(value) != '"') FailWrongType(value, column, depth);
      return ReadString(value, column);
    }
    int64_t integer = 0;
    double real = 0;
    if (IsInteger(dtype)
            ? value.get_int64().get(integer) == simdjson::SUCCESS &&
                  column.PushInteger(integer)
            : dtype != DType::kBool &&
                  value.get_double().get(real) == simdjson::SUCCESS &&
                  std::fabs(real) < 0x1p53 && column.PushFloat(real)) {
      return;
    }
    const std::string_view token = Token(value);
    if (!(IsJsonNumber(token) || token == "true" || token == "false") ||
        WouldRound(token, column) || !column.PushNumber(token)) {
      FailWrongType(value, column, depth);
    }
  }

  // In the sample, such a number would have kept the column from being floats.
  static bool WouldRound(std::string_view token, const TableColumn& column) {
    return column.spec().inferred && column.dtype() == DType::kFloat64 &&
           IsWideInteger(token);
  }

  void ReadString(JsonValue& value, TableColumn& column) {
    const std::string_view token = Token(value);
    simdjson::ondemand::raw_json_string raw;
    CheckStatus(value.get_raw_json_string().get(raw));
    if (token.find('\\') == std::string_view::npos) {
      return column.PushString(Original(token.substr(1, token.size() - 2)));
    }
    char* room = column.StringRoom(token.size() + simdjson::SIMDJSON_PADDING);
    std::string_view text;
    const auto unescape = [&] {
      auto* out = reinterpret_cast<uint8_t*>(room);
      return parser().unescape(raw, out).get(text) == simdjson::SUCCESS;
    };
    if (!unescape()) {
      CheckEscapes(token);
      if (!unescape()) Malformed(token.data());
    }
    column.PushWritten(text);
  }

  std::span<TableColumn> columns_;
  size_t row_ = 0;
  std::vector<Member> members_;
  std::vector<int64_t> numbers_;
  Shape shape_;  // Of the array being read.
};
// NOLINTEND(misc-no-recursion)

void CheckJsonDepth(int64_t max_depth) {
  constexpr int64_t kDeepest = 4096;
  if (max_depth < 1 || max_depth > kDeepest) {
    FailArgument("{} is {}, but must be from 1 to {}.",
                 Option("max_json_depth"), max_depth, kDeepest);
  }
}

JsonParser::JsonParser(int64_t max_depth)
    : walker_(std::make_unique<Walker>(max_depth)) {}

JsonParser::~JsonParser() = default;

void JsonParser::ReadObject(std::string_view text, const JsonPaths& paths,
                            bool exhaustive, std::span<TableColumn> columns,
                            size_t row) {
  walker_->SetTarget(columns, row);
  size_t next = 0;
  walker_->ParseObject(text, [&](std::string_view key, JsonValue& value) {
    const JsonPaths::Node* node = paths.root().Find(key, next);
    if (node == nullptr && exhaustive) walker_->Unexpected(key, value);
    walker_->Walk(value, node, 1);
  });
}

void JsonParser::ReadValue(std::string_view text, TableColumn& column,
                           size_t row) {
  walker_->SetTarget({}, row);
  walker_->Parse(text, [&](JsonValue& value) {
    walker_->Read(value, column, nullptr, 0);
  });
}

std::span<const JsonParser::Member> JsonParser::Survey(std::string_view text,
                                                       const JsonPaths& paths) {
  return walker_->Survey(text, paths.root());
}

bool JsonParser::Check(std::string_view text) {
  walker_->Parse(text,
                 [&](JsonValue& value) { walker_->Walk(value, nullptr, 0); });
  return walker_->replaced_surrogates();
}

bool CheckJson(std::string_view field, std::string_view text) {
  // A parser keeps room for the longest text that it has seen.
  constexpr size_t kMaxKept = size_t{64} << 10;
  static const int64_t kDepth = ReadJsonlOptions{}.max_json_depth;
  thread_local JsonParser kept(kDepth);
  try {
    if (text.size() <= kMaxKept) return kept.Check(text);
    return JsonParser(kDepth).Check(text);
  } catch (const TextFault& fault) {
    FailArgument("The field {} is not JSON, as its byte {} shows: {}",
                 Quote(field), fault.position(), fault.what());
  }
}

}  // namespace pipeline::internal
