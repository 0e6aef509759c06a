// What --tokenizer does: it finds the field of text, and makes ids of it.

#ifndef PIPELINE_CLI_TOKENIZING_H_
#define PIPELINE_CLI_TOKENIZING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/input.h"
#include "cli/schema.h"
#include "pipeline/tokenizer.h"

namespace pipeline::cli {

struct TokenizedRecords {
  Dataset records;
  std::string text{};  // The field that was tokenised. Empty if none was.
  std::string ids{};   // The field of token ids. Empty if there is none.
};

class Tokenizing {
 public:
  // Whether the ids replace the text, or are a last field beside it.
  enum class Text : bool { kReplaced, kKept };

  // Loads the tokenizer, if the input names one. `input` must outlive this.
  explicit Tokenizing(const Input& input);

  bool has_tokenizer() const { return tokenizer_.has_value(); }
  // Has `schema` parse the text as one string in each record.
  Schema Fit(Schema schema) const;
  // With a tokenizer, the way to parse the input's Examples, if it has any.
  Schema SchemaOfExamples() const;
  // Without a tokenizer, it only tells whether the records have ids already.
  TokenizedRecords Apply(const Dataset& records, Text text) const;

 private:
  // Throws a UsageError if that is in doubt.
  std::string ChooseText(const std::vector<Field>& fields) const;

  const Input* input_;
  std::optional<Tokenizer> tokenizer_;
  std::vector<int64_t> append_;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_TOKENIZING_H_
