#include "src/text/tokenizer/json_part.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "src/base/fail.h"
#include "src/base/random.h"

namespace pipeline::internal {
namespace {

uint64_t HashOfJson(simdjson::dom::element value) {
  if (value.is_string()) return HashBytes(value.get_string().value_unsafe());
  if (value.is_number())
    return Scramble(std::bit_cast<uint64_t>(value.get_double().value_unsafe()));
  if (value.is_bool()) return value.get_bool().value_unsafe() ? 1 : 2;
  uint64_t hash = 3;
  if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
    for (const simdjson::dom::element item : items)
      hash = Hash({hash, HashOfJson(item)});
  }
  if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
    for (const auto [key, member] : members)
      hash += member.is_null() ? 0 : HashBytes(key, HashOfJson(member));
  }
  return hash;
}

}  // namespace

template <typename T>
T JsonPart::As(std::string_view wanted) const {
  T result{};
  if (!value_) Reject("is missing");
  if (value_->get(result) != simdjson::SUCCESS)
    Reject(fmt::format("must be {}", wanted));
  return result;
}

JsonPart JsonPart::operator[](std::string_view key) const {
  simdjson::dom::element member;
  const bool found = Object()[key].get(member) == simdjson::SUCCESS;
  return JsonPart(found ? std::optional(member) : std::nullopt,
                  fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
}

std::vector<JsonPart> JsonPart::Items() const {
  std::vector<JsonPart> items;
  if (is_null()) return items;
  for (const simdjson::dom::element item : Array())
    items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
  return items;
}

std::string_view JsonPart::Text() const {
  return As<std::string_view>("a string");
}

double JsonPart::Number() const { return As<double>("a number"); }

uint32_t JsonPart::TokenId() const {
  const auto id = As<uint64_t>("a token's id");
  if (id > INT32_MAX) Reject("must be a token's id");
  return id;
}

bool JsonPart::Flag(bool if_null) const {
  return is_null() ? if_null : As<bool>("true or false");
}

simdjson::dom::array JsonPart::Array() const {
  return As<simdjson::dom::array>("a list");
}

simdjson::dom::object JsonPart::Object() const {
  return As<simdjson::dom::object>("an object");
}

void JsonPart::AllowOnly(std::initializer_list<std::string_view> keys) const {
  for (const auto [key, member] : Object()) {
    if (!member.is_null() && std::ranges::count(keys, key) == 0)
      (*this)[key].Unsupported();
  }
}

void JsonPart::Reject(std::string_view problem) const {
  FailArgument("{} {}.", path_.empty() ? "The text" : Quote(path_), problem);
}

void JsonPart::Unsupported() const {
  constexpr size_t kMaxShown = 200;
  std::string shown = "null";
  if (value_) {
    const bool typed = value_->is_object() && (*this)["type"].is_text();
    shown = simdjson::minify(typed ? *(*this)["type"].value_ : *value_);
  }
  Fail(Code::kUnimplemented, "its {} is {}", Quote(path_),
       shown.substr(0, kMaxShown));
}

uint64_t JsonPart::Hash() const { return is_null() ? 0 : HashOfJson(*value_); }

}  // namespace pipeline::internal
