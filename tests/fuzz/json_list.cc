// Finding a JSON list, alone or under a key, against a second parser.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "src/formats/json/json_framing.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

// The list, if the second parser finds one and no key on its path comes twice.
// Otherwise null.
nlohmann::json ListUnder(const std::string& text, const std::string& key) {
  if (text.size() > (size_t{64} << 10) || text.find('\0') != text.npos ||
      std::count(text.begin(), text.end(), '[') > 200 ||
      std::count(text.begin(), text.end(), '{') > 200) {
    return nullptr;  // Comparing recurses, and the parser stops at a NUL.
  }
  Strings keys;
  const auto note_key = [&keys](int /*depth*/,
                                nlohmann::json::parse_event_t event,
                                const nlohmann::json& value) {
    if (event == nlohmann::json::parse_event_t::key)
      keys.push_back(value.get<std::string>());
    return true;
  };
  nlohmann::json value = nlohmann::json::parse(text, note_key, false);
  if (key.empty()) return value;
  if (key.find('.') != key.npos && std::ranges::count(keys, key) > 0)
    return nullptr;
  for (const std::string_view step : Split(key, '.')) {
    const std::string name(step);
    if (!value.contains(name) || std::ranges::count(keys, name) > 1)
      return nullptr;
    value = nlohmann::json(value[name]);
  }
  return value;
}

void FuzzJsonList(Input& input) {
  input.Stretch();
  const std::string& text = input.body();
  std::string key = text.starts_with('{') ? "k" : "";
  if (text.find("\"p\"") != text.npos) key = "p.k";
  if (input.OneIn(16)) key = input.OneOf<std::string>({"", "k", "p..k"});
  if (input.OneIn(4)) {
    CheckDataset(
        ReadJson(Store("table", text), {.source = kLimits, .key = key}), input);
    return;
  }
  const Reading got = CheckFormat(internal::JsonListFormat("", key), text,
                                  Compression::kNone, false, input);
  const nlohmann::json list = ListUnder(text, key);
  if (got.gave_up || !list.is_array()) return;
  if (got.error) Broken("a sound list is read", got.error->what());
  Require(got.rows.size() == list.size(),
          "a list has a record for each element");
  for (size_t i = 0; i < list.size(); ++i) {
    Require(nlohmann::json::parse(got.rows[i], nullptr, false) == list[i],
            "a record is its element");
  }
}

const Registration kJsonListTarget(
    {"json", FuzzJsonList, [] {
       return Strings{
           "[\n {\"a\": \"],\\\"\\\\\"},\r\n {\"a\": [1,\n2], \"b\": {}} ,3\n]",
           R"({"v": 1.5, "s": "}\"", "\u006b": [{"a": 1}, {"a": 2}], "z": [{}]})",
           R"({"l": [[]], "p": {"x": null, "k": [{"a": "b"}], "y": {}}, "n": 1})",
           "{\"k\": []}\n{\"k\": []}\n"};
     }});

}  // namespace
}  // namespace pipeline::fuzz
