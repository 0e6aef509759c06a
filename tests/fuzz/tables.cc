// CSV, JSON Lines and tar: framing, inference and parsing, through a Loader.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "src/base/fail.h"
#include "src/formats/tar/tar_samples.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

Feature PickFeature(Input& input) {
  Feature feature = {
      static_cast<DType>(input.Pick(static_cast<size_t>(DType::kJson) + 1))};
  const size_t form = input.Pick(16);
  if (form >= 10) {
    feature.shape = std::vector<Shape>{{-1},    {2}, {-1, -1},
                                       {-1, 2}, {0}, {2, -1, -1}}[form - 10];
  } else if (form >= 5 && feature.dtype != DType::kJson) {
    feature.default_value = Tensor(feature.dtype, {});
  }
  return feature;
}

std::string PickEncoding(Input& input) {
  return input.OneOf<std::string>(
      {"", "", "", "", "", "utf-16-le", "cp1252", "sjis"});
}

// The body's bytes are cells, which it writes as RFC 4180 says.
void CheckCsvRoundTrip(Input& input) {
  const char separator = input.OneOf({',', ';', '\t'});
  const std::string line_end = input.OneOf<std::string>({"\n", "\r\n"});
  std::string file = fmt::format("a{}b{}", separator, line_end);
  Strings expected;
  const std::vector<std::string_view> cells = Split(input.body(), ',');
  for (size_t i = 0; i < cells.size() / 2 * 2; ++i) {
    if (i % 2 == 0) expected.emplace_back();
    expected.back().append(cells[i]) += '\x1f';
    const char* quote =
        cells[i].find_first_of("\"\r\n;\t ") == std::string::npos ? "" : "\"";
    file += quote;
    for (const char c : cells[i]) file.append(c == '"' ? 2 : 1, c);
    file += quote + (i % 2 == 0 ? std::string(1, separator) : line_end);
  }
  // That row would repeat the header.
  for (size_t i = 0; i + 1 < cells.size(); i += 2) {
    if (cells[i].ends_with('a') && cells[i + 1] == "b") return;
  }
  const Feature bytes = {DType::kString, {}, Tensor::Of("")};
  const Reading got = CheckDataset(
      ReadCsv(Store("table", file), {.features = {{"a", bytes}, {"b", bytes}},
                                     .separator = separator,
                                     .header = true,
                                     .skip_lines = 0,
                                     .quoting = true,
                                     .trim = false,
                                     .encoding = "utf-8",
                                     .source = kLimits}),
      input);
  if (got.error) Broken("sound CSV is read", got.error->what());
  Require(got.gave_up || got.rows == expected,
          "cells come as they were written");
}

void FuzzCsv(Input& input) {
  input.Stretch();
  const size_t kind = input.Pick(8);
  if (kind == 7) return CheckCsvRoundTrip(input);
  ReadCsvOptions options = {.encoding = PickEncoding(input), .source = kLimits};
  if (kind >= 5) {
    options.features = {{"a", PickFeature(input)}, {"b", PickFeature(input)}};
  }
  const size_t given = kind < 2 ? 0 : input.Pick(1 << 16);
  const auto has = [given](int bit) { return (given >> bit & 1) != 0; };
  if (has(0)) options.separator = has(1) ? ';' : ',';
  if (has(2)) options.header = has(3);
  if (has(4) && has(5)) options.skip_lines = has(1) ? 1 : 0;
  if (has(6)) options.skip_empty_rows = has(7);
  if (has(8)) options.trim = has(9);
  if (has(10) && has(11)) options.quoting = has(0);
  if (has(12) && has(13)) options.decimal = ',';
  if (has(12) && has(14)) options.thousands = has(13) ? '.' : ',';
  if (has(15) && has(4)) options.missing = {{"NA", "-"}};
  if (has(15) && has(10)) options.columns = {"*"};
  Strings files = {Store("table", input.body())};
  if (input.OneIn(8)) {  // Files may differ in dialect and columns.
    const size_t cut = input.Pick(input.body().size());
    files = {Store("table", input.body().substr(0, cut)),
             Store("other", input.body().substr(cut))};
  }
  CheckDataset(ReadCsv(files, options), input);
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma): samples take several lines.
const Registration kCsvTarget(
    {"csv", FuzzCsv, [] {
       return Strings{
           "a,b,c\n1,2.5,x\n-3,NA,\"two\nlines, "
           "\"\"quoted\"\"\"\n\n7,1e9,true\n",
           "sep=;\r\nTitle\r\n\r\na;b\r\n1.234,5; 7 \r\n;\r\n\xe2\x88\x92"
           "2;8\r\n",
           "\xef\xbb\xbf"
           "a\tb\n\"[1, 2]\"\t[[1],[2]]\n[]\t{\"k\":null}\n",
           "1,0x1p3\n18446744073709551615,inf\n\"1,000\",caf\xe9\n",
           "a\tb\n1\t\"open\n2\tx\n3\tclose\"\n4\t\"y\" z\n\t\na\tb\n",
           "i/a.jpg,cat,\xef\xbc\x91\ni/b.jpg,cat,#DIV/0!\nc,d,(2)\n",
           "a,b\n1,2\n3,4\na|b\n5|6\n7|8\n"};
     }});
// NOLINTEND(bugprone-suspicious-missing-comma)

// The field "a" as Flatten() has it, if it is text or else a list of integers.
std::optional<std::string> FlatJson(const nlohmann::json& object, bool list) {
  const auto a = object.find("a");
  if (a == object.end()) return std::nullopt;
  if (!list) {
    return a->is_string() ? std::optional(a->get<std::string>()) : std::nullopt;
  }
  if (!a->is_array()) return std::nullopt;
  std::string flat;
  for (const nlohmann::json& item : *a) {
    if (!item.is_number_integer() ||
        (item.is_number_unsigned() && item.get<int64_t>() < 0))
      return std::nullopt;
    flat += LittleEndian(item.get<int64_t>(), sizeof(int64_t));
  }
  return flat;
}

// With a second parser. Ours takes more: what Python's json module writes.
void CheckJsonAgainstOther(Input& input) {
  const std::string& text = input.body();
  if (text.find_first_of(std::string_view("\0\r\xef\xfe\xff", 5)) != text.npos)
    return;
  const bool list = text.find('[') < text.find('}');
  const std::string file = (list ? "{\"a\":[]}\n" : "{\"a\":\"\"}\n") + text;
  Strings expected;
  for (const std::string_view line : Split(file, '\n')) {
    if (line.find_first_not_of(" \t") == line.npos) continue;
    try {
      const auto object = nlohmann::json::parse(line);
      if (!object.is_object()) break;
      const std::optional<std::string> flat = FlatJson(object, list);
      if (!flat) return;
      expected.push_back(*flat + '\x1f');
    } catch (const nlohmann::json::exception& error) {
      const std::string clues = std::string(line) + error.what();
      for (const char* word : {"surrogate", "overflow", "NaN", "Infinity"}) {
        if (clues.find(word) != clues.npos) return;
      }
      break;
    }
  }
  const Feature feature =
      list ? Feature{DType::kInt64, {-1}} : Feature{DType::kText};
  const Reading got = ReadDataset(ReadJsonl(
      Store("table", file), {.features = {{"a", feature}}, .source = kLimits}));
  const std::string error = got.error ? got.error->what() : "";
  if (got.gave_up || got.rows == expected ||
      error.find("max_json_depth") != error.npos)
    return;
  Broken("two JSON parsers agree",
         fmt::format("{} rows against {}. {}", got.rows.size(), expected.size(),
                     error));
}

void FuzzJsonl(Input& input) {
  input.Stretch();
  const size_t kind = input.Pick(4);
  if (kind == 3) return CheckJsonAgainstOther(input);
  ReadJsonlOptions options = {.encoding = PickEncoding(input),
                              .source = kLimits};
  if (kind > 0) {
    options.features = {{"a", PickFeature(input)},
                        {input.OneOf<std::string>({"b", "b.c", "b.0", "b.1.c"}),
                         PickFeature(input)}};
    if (kind == 2) options.features.pop_back();
    if (input.OneIn(4)) options.columns = {"*"};
  }
  const std::string file = Store("table", input.body());
  CheckDataset(input.body().starts_with('[') ? ReadJson(file, options)
                                             : ReadJsonl(file, options),
               input);
}

const Registration kJsonlTarget(
    {"jsonl", FuzzJsonl, [] {
       return Strings{
           "{\"a\": 1, \"b\": 2.5}\n\n{\"b\": -1e3}\n",
           R"({"a": 18446744073709551615})",
           R"({"a": "x\n\u00e9\ud83d\ude00", "b": {"c": [true, false, null]}})",
           "{\"a\": [1, 2], \"b\": [[1], [3]]}\r\n{\"a\": [], \"b\": null}",
           R"({"a": "\ud83d\u0041\ude00", "b": {"\udc00": ["\ud83d"]}})",
           "[\n {\"a\": \"],\\\"\\\\\"},\r\n {\"a\": [1,\n2], \"b\": {}} ,3\n]",
           R"({"\u0061": [["p"], ["q"]], "b": [NaN, {"c": -Infinity}], "d": {}})"};
     }});

// Most of an archive is zeros and checksums, so the body is a short form of it:
// parts between bytes 0xff, each padded to a block. One that begins with '#' is
// a header, and has a type, and then name, size, magic and prefix between bars.
std::string ExpandTar(std::string_view body) {
  constexpr size_t kMaxBytes = size_t{600} << 10;
  std::string file;
  for (const std::string_view part : Split(body, '\xff')) {
    if (file.size() > kMaxBytes) break;
    std::string block(part);
    block.resize((part.size() / 512 + 1) * 512);
    if (part.size() >= 2 && part[0] == '#') {
      block.assign(512, 0);
      block[156] = part[1];
      std::vector<std::string_view> fields = Split(part.substr(2), '|');
      fields.resize(4);
      fields[0].copy(block.data(), 100);
      fields[1].copy(&block[124], 12);
      fields[2].copy(&block[257], 8);
      fields[3].copy(&block[345], 155);
      int sum = 8 * ' ';
      for (const char c : block) sum += static_cast<uint8_t>(c);
      fmt::format("{:06o}", sum).copy(&block[148], 6);
    }
    file += block;
  }
  return file;
}

void FuzzTar(Input& input) {
  input.Stretch();
  std::string& file = input.body() = ExpandTar(input.body());
  input.Damage(file);
  const size_t kind = input.Pick(4);
  if (kind == 3) {
    const auto bare = input.OneOf(
        {internal::BareMembers::kKeep, internal::BareMembers::kSkip});
    CheckFormat(internal::TarFormat(bare), file, Compression::kNone, false,
                input);
    return;
  }
  ReadTarOptions options = {.source = kLimits};
  if (kind > 0) options.fields = {"txt;json", "cls"};
  if (kind == 2) {
    options.defaults = {{"cls", "0"}};
    options.dtypes = {{"cls", PickFeature(input).dtype},
                      {"txt", PickFeature(input).dtype}};
  }
  CheckDataset(ReadTar(Store("archive", file), options), input);
}

const Registration kTarTarget(
    {"tar", FuzzTar, [] {
       Strings samples = {
           "#0a.txt|2~hi~#0a.cls|1~7~#0b.txt|2~[]~#0b.cls|1~8~#0c.TXT|0~#0c."
           "cls|1~9~~",
           "#5d/"
           "|0|ustar~#0a.txt|1|ustar|d~x~#0README|1~r~#2l.cls|0~#0._a.txt|0~~",
           "#xpax|31~15 path=p.json\n10 "
           "size=2\n~#0q|0~{}~#Llong|5~p.cls~#0p|1~1~~",
           "#gglobal|0~#Ss.txt|0~#xpax|26~22 "
           "GNU.sparse.major=1\n~#0t.cls|\x80~~"};
       for (std::string& sample : samples)
         std::replace(sample.begin(), sample.end(), '~', '\xff');
       return samples;
     }});

}  // namespace
}  // namespace pipeline::fuzz
