#include "cli/tokenizing.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "cli/messages.h"

namespace pipeline::cli {
namespace {

bool IsUsualTextName(const std::string& name) {
  return name == "text" || name == "content" || name == "txt";
}

}  // namespace

Tokenizing::Tokenizing(const Input& input) : input_(&input) {
  const TokenizerOptions& options = input.options().tokenizer;
  if (options.path.empty()) return;
  const Tokenizer& tokenizer = tokenizer_.emplace(options.path);
  for (const std::string& token : options.append) {
    const std::optional<int32_t> id = tokenizer.TokenToId(token);
    if (!id) {
      throw UsageError(
          fmt::format("--append: the tokenizer has no token '{}'.", token));
    }
    append_.push_back(*id);
  }
}

Schema Tokenizing::Fit(Schema schema) const {
  if (!tokenizer_ || schema.empty()) return schema;
  std::vector<Field> fields;
  for (const auto& [name, feature] : schema.features)
    fields.push_back({name, feature.dtype});
  const std::string text = ChooseText(fields);
  for (auto& [name, feature] : schema.features) {
    if (name == text) feature.shape = {};
  }
  return schema;
}

Schema Tokenizing::SchemaOfExamples() const {
  if (!tokenizer_ || input_->format().records != RecordKind::kSerialized)
    return {};
  return Fit(InferSchema(*input_));
}

TokenizedRecords Tokenizing::Apply(const Dataset& records, Text text) const {
  if (!tokenizer_)
    return {records, "", input_->format().Takes("tokens") ? "tokens" : ""};
  const std::vector<Field>& fields = records.fields();
  const std::string field = ChooseText(fields);
  std::string ids = "tokens";
  while (std::ranges::count(fields, ids, &Field::name) > 0) ids += "_";
  const Dataset tokenized = records.Tokenize(
      field, *tokenizer_,
      {.to = text == Text::kKept ? ids : "", .append = append_}, NoLocation());
  return {text == Text::kKept ? tokenized
                              : tokenized.Rename({{field, ids}}, NoLocation()),
          field, ids};
}

std::string Tokenizing::ChooseText(const std::vector<Field>& fields) const {
  if (const std::string& given = input_->options().tokenizer.text;
      !given.empty())
    return given;
  if (input_->format().records == RecordKind::kWholeFile) return "value";
  // JSON counts too, or else an id would be taken for the text of a chat.
  std::vector<std::string> strings;
  for (const Field& field : fields) {
    if (IsString(field.dtype) && field.name != "__key__")
      strings.push_back(field.name);
  }
  std::vector<std::string> usual;
  std::ranges::copy_if(strings, std::back_inserter(usual), IsUsualTextName);
  if (strings.size() == 1) return strings[0];
  if (usual.size() == 1) return usual[0];
  if (strings.empty())
    throw UsageError("--tokenizer needs text, but no field holds any.");
  throw UsageError(
      fmt::format("Any of the fields '{}' may be the text. Give --text NAME.",
                  fmt::join(strings, "', '")));
}

}  // namespace pipeline::cli
