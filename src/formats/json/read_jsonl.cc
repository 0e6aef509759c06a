#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "pipeline/tables.h"
#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/engine/transform_op.h"
#include "src/formats/json/json_framing.h"
#include "src/formats/lines/text_source.h"
#include "src/formats/registry/registry.h"
#include "src/text/json_parser.h"
#include "src/text/number_text.h"
#include "src/text/text_scan.h"

namespace pipeline {
namespace internal {
namespace {

std::string PlaceInLine(const TextSource& source, const Address& address,
                        std::string_view line, const TextFault& fault) {
  const std::string_view before = line.substr(0, fault.position());
  // An element of a list begins anywhere in its line, so no column is known.
  if (source.format().Name() == "Json") {
    return fmt::format("{}: {}", source.Place(address, before, 0),
                       fault.what());
  }
  const auto letters =
      std::ranges::count_if(before, [](char c) { return (c & 0xc0) != 0x80; });
  return fmt::format("{}: {}", source.Place(address, "", letters + 1),
                     fault.what());
}

// What the sample has under one name.
class JsonEvidence {
 public:
  void Add(std::string_view text) {
    ++count_;
    if (text[0] == '"') {
      ++texts_;
    } else if (text == "true" || text == "false") {
      ++bools_;
    } else if (text[0] == '[') {
      AddList(text.substr(1, text.size() - 2));
    } else if (text[0] != '{' && text != "null") {
      AddNumber(text);
    }
  }

  int64_t count() const { return count_; }
  // Whatever else is nested, is mixed, or is sometimes absent stays JSON.
  Feature Choose(int64_t records) const {
    if (count_ < records) return {DType::kJson};
    if (lists_ == 0) return {DTypeOfValues(count_)};
    const DType dtype =
        lists_ == count_ && items_ > 0 ? DTypeOfValues(items_) : DType::kJson;
    return {dtype, Shape(dtype == DType::kJson ? 0 : 1, -1)};
  }

 private:
  void AddNumber(std::string_view text) {
    int64_t integer = 0;
    if (ParseNumber(text, integer)) {
      ++integers_;
      wide_ |= IsWideInteger(text);
    } else if (!std::all_of(text.begin() + 1, text.end(), IsDigit)) {
      ++floats_;
    }
  }

  // It counts only if it holds nothing but numbers, NaN and Infinity.
  void AddList(std::string_view items) {
    constexpr std::string_view kBetween = ", \t\r\n";
    if (items.find_first_not_of("0123456789+-.eE, \t\r\nNaInfity") !=
        std::string_view::npos)
      return;
    ++lists_;
    for (size_t at = 0;
         (at = items.find_first_not_of(kBetween, at)) < items.size();) {
      const size_t end =
          std::min(items.find_first_of(kBetween, at), items.size());
      AddNumber(items.substr(at, end - at));
      ++items_;
      at = end;
    }
  }

  DType DTypeOfValues(int64_t values) const {
    if (texts_ == values) return DType::kText;
    if (bools_ == values) return DType::kBool;
    if (integers_ == values) return DType::kInt64;
    return integers_ + floats_ == values && !wide_ ? DType::kFloat64
                                                   : DType::kJson;
  }

  int64_t lists_ = 0;
  int64_t items_ = 0;  // In those.
  int64_t count_ = 0;
  int64_t texts_ = 0;
  int64_t bools_ = 0;
  int64_t integers_ = 0;
  int64_t floats_ = 0;
  bool wide_ = false;
};

// Reads the sample, for the types of some names or of all keys.
class JsonSurvey {
 public:
  JsonSurvey(const TextSource& source, const ReadJsonlOptions& options)
      : options_(&options),
        names_(WantedNames(options.features, options.columns)),
        open_(names_.empty()),
        evidence_(names_.size()),
        parser_(options.max_json_depth) {
    const JsonPaths paths(names_, /*nested=*/true);
    std::string first_fault;
    whole_ = source.Sample([&](const Address& address, std::string_view line) {
      try {
        Add(WithoutByteOrderMark(line), paths);
      } catch (const TextFault& fault) {
        if (first_fault.empty()) {
          first_fault =
              fmt::format("The first record of {}: {}",
                          Quote(source.FileName(address.file)), fault.what());
        }
      }
      return open_ || !KnowsEnough();
    });
    if (open_) AddRareKeys();
    if (names_.empty()) {
      FailArgument(
          "There are no keys to infer fields from in {}. {}", source.DataName(),
          first_fault.empty() ? fmt::format("Give {}.", Option("features"))
                              : first_fault);
    }
  }

  bool open() const { return open_; }

  ColumnSpecs Specs() const {
    const auto features = FindFeatures(options_->features, names_);
    ColumnSpecs specs;
    for (size_t i = 0; i < names_.size(); ++i) {
      const Feature* given = features[i];
      const bool may_be_rare =
          given != nullptr &&
          (given->default_value || (given->dtype == DType::kJson && !whole_));
      if (evidence_[i].count() == 0 && !may_be_rare &&
          (records_ > 0 || given == nullptr)) {
        FailArgument(
            "None of the first {} records has {}. Their keys are: {}. If it is "
            "just rare, give {}.",
            records_, Quote(names_[i]),
            Join(keys_, [](const auto& key) { return Quote(key.first); }),
            Option("a feature with a default", "default_value"));
      }
      specs.emplace_back(
          names_[i], given != nullptr ? *given : evidence_[i].Choose(records_),
          given == nullptr);
    }
    return specs;
  }

 private:
  void Add(std::string_view line, const JsonPaths& paths) {
    for (const auto& [key, field, text] : parser_.Survey(line, paths)) {
      if (field) {
        evidence_[*field].Add(text);
        continue;
      }
      auto known = keys_.find(key);
      if (known == keys_.end()) {
        known = keys_.emplace(key, keys_.size()).first;
        if (open_) names_.emplace_back(key);
        evidence_.resize(names_.size());
      }
      if (open_) evidence_[known->second].Add(text);
    }
    ++records_;
  }

  void AddRareKeys() {
    const size_t seen = names_.size();
    AddFeatureNames(options_->features, names_);
    evidence_.resize(names_.size());
    for (size_t i = seen; i < names_.size(); ++i) {
      if (names_[i].find('.') == std::string::npos) continue;
      FailArgument(
          "The feature {} is no key of the first records, and with the columns "
          "'*' it cannot be a path. List the columns.",
          Quote(names_[i]));
    }
  }

  // Whether more records could tell nothing more.
  bool KnowsEnough() const {
    return names_.size() == options_->features.size() &&
           std::ranges::all_of(
               evidence_, [](const JsonEvidence& e) { return e.count() > 0; });
  }

  const ReadJsonlOptions* options_;
  std::vector<std::string> names_;
  bool open_;  // The names are the keys that turn up.
  std::vector<JsonEvidence> evidence_;
  JsonParser parser_;
  std::map<std::string, size_t, std::less<>> keys_;
  int64_t records_ = 0;
  bool whole_ = false;
};

std::vector<std::string> NamesOfSpecs(const ColumnSpecs& specs) {
  std::vector<std::string> names;
  for (const ColumnSpec& spec : specs) names.push_back(spec.field.name);
  return names;
}

class JsonlTransform final : public Transform {
 public:
  struct Arguments {
    std::shared_ptr<const TextSource> source;
    ColumnSpecs specs;
    bool all_keys = false;
    int64_t max_depth = 0;
  };

  static std::string Describe(const Arguments& args) {
    return DescribeSpecs(args.specs);
  }

  static void Declare(const Arguments& /*args*/, Declaration& op) {
    op.upgrade.infers_lists = true;
  }

  JsonlTransform(Arguments args, TransformSetup& setup)
      : args_(std::move(args)),
        paths_(NamesOfSpecs(args_.specs), !args_.all_keys) {
    setup.fields = SchemaOf(args_.specs);
    for (const ColumnSpec& spec : args_.specs) {
      const Field& field = spec.field;
      if (!paths_.root().Find(field.name)->is_leaf() &&
          (field.dtype != DType::kJson || !field.shape.empty())) {
        FailArgument("Another field lies within {}, which must then be json.",
                     FieldString(field));
      }
    }
  }

  void Apply(Block& block, TransformContext& context) const override {
    TableBuilder table(args_.specs, block.view(0), context.pool());
    JsonParser parser(args_.max_depth);
    context.ForEachRow(block, [&](size_t row) {
      // Files that were joined end to end have marks in the middle.
      const std::string_view line = WithoutByteOrderMark(table.Record(row));
      try {
        parser.ReadObject(line, paths_, args_.all_keys, table.columns(), row);
        for (TableColumn& column : table.columns()) {
          if (column.Has(row) || column.SetFallback(row)) continue;
          throw TextFault(
              0, fmt::format(
                     "{} is missing or null. Give it {}, or that is json.",
                     Quote(column.spec().field.name),
                     Option("a feature that has a default", "default_value")));
        }
      } catch (const TextFault& fault) {
        FailArgument("{}", PlaceInLine(*args_.source, block.addresses[row],
                                       line, fault));
      }
    });
    block.columns = table.Finish();
  }

 private:
  Arguments args_;
  JsonPaths paths_;
};

// A source of the objects that `format` frames, and the step that parses them.
Dataset ReadJsonObjects(const Files& files,
                        const std::shared_ptr<const Format>& format,
                        const ReadJsonlOptions& options, const Location& at) {
  const Dataset texts =
      MakeDataset<TextSource>("Read" + format->Name(), at, files, format,
                              ReadOptions{options.compression, options.source});
  const auto source = std::static_pointer_cast<const TextSource>(OpOf(texts));
  const auto args = source->info().Annotating([&] {
    CheckJsonDepth(options.max_json_depth);
    const JsonSurvey survey(*source, options);
    return JsonlTransform::Arguments{source, survey.Specs(), survey.open(),
                                     options.max_json_depth};
  });
  return MakeTransform<JsonlTransform>(texts, args, source->info().location,
                                       "Parse" + format->Name());
}

bool BeginsJsonLines(std::string_view text) {
  if (!text.starts_with('{')) return false;
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  const size_t second = line.find_first_not_of(kWhiteSpace, 1);
  if (second == line.npos || (line[second] != '"' && line[second] != '}'))
    return false;
  return line.size() == text.size() ||
         line[line.find_last_not_of(kWhiteSpace)] == '}';
}

bool BeginsJsonList(std::string_view text) {
  for (const char wanted : {'[', '{', '"'}) {
    const size_t next = text.find_first_not_of(kWhiteSpace);
    if (next == text.npos || text[next] != wanted) return false;
    text.remove_prefix(next + 1);
  }
  return true;
}

ReadJsonlOptions JsonOptionsOf(CallReader& call) {
  auto options = call.SourceOptions<ReadJsonlOptions>();
  call.Read("features", options.features);
  call.Read("columns", options.columns);
  call.Read("encoding", options.encoding);
  call.Read("max_json_depth", options.max_json_depth);
  call.Read("key", options.key);
  return options;
}

const Factory kReadJsonlFactory("read_jsonl", [](CallReader& call) {
  return ReadJsonl(call.files(), JsonOptionsOf(call), call.at());
});

const Factory kReadJsonFactory("read_json", [](CallReader& call) {
  return ReadJson(call.files(), JsonOptionsOf(call), call.at());
});

}  // namespace

constinit const FileFormat kJsonlFiles = {
    .name = "jsonl",
    .title = "JSON Lines",
    .type = {FileKind::kJsonl, "JSON Lines", "Read it with read_jsonl."},
    .extensions = "jsonl ndjson",
    .has_signature = BeginsJsonLines,
    .options = "columns features defaults encoding max_json_depth",
    .has_paths = true,
    .open = [](const Files& files, const FormatOptions& options,
               const Location& at) {
      return ReadJsonl(files, WithTableOptions(ReadJsonlOptions(), options),
                       at);
    }};

constinit const FileFormat kJsonFiles = {
    .name = "json",
    .title = "JSON",
    .type = {FileKind::kJsonList, "one JSON list", "Read it with read_json."},
    .has_signature = BeginsJsonList,
    .options = "columns features defaults encoding max_json_depth key",
    .has_paths = true,
    .open = [](const Files& files, const FormatOptions& options,
               const Location& at) {
      return ReadJson(
          files,
          WithTableOptions(ReadJsonlOptions{.key = options.key}, options), at);
    }};

}  // namespace internal

Dataset ReadJsonl(const Files& files, const ReadJsonlOptions& options,
                  const Location& at) {
  if (!options.key.empty())
    internal::FailArgument(
        "Only ReadJson takes a key, and ReadJsonl does not.");
  return internal::ReadJsonObjects(
      files, internal::JsonLinesFormat(options.encoding), options, at);
}

Dataset ReadJson(const Files& files, const ReadJsonlOptions& options,
                 const Location& at) {
  return internal::ReadJsonObjects(
      files, internal::JsonListFormat(options.encoding, options.key), options,
      at);
}

}  // namespace pipeline
