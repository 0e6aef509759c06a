#include <simdjson.h>

#include <algorithm>
#include <array>
#include <new>

#include "src/base/access.h"
#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/stages/common/result_field.h"
#include "src/text/tokenizer/tokenizer_impl.h"

namespace pipeline {
namespace internal {
namespace {

class TokenizeTransform final : public Transform {
 public:
  static constexpr const char* kType = "Tokenize";

  struct Arguments {
    std::string field;
    Tokenizer tokenizer;
    TokenizeOptions options;
  };

  static std::string Describe(const Arguments& args) {
    const TokenizeOptions& options = args.options;
    ArgumentWriter arg;
    arg("field", args.field, Shown::kValueOnly);
    arg("tokenizer", args.tokenizer.fingerprint());
    arg("to", options.to);
    arg("add_special_tokens", options.add_special_tokens);
    if (!options.prepend.empty()) arg("prepend", options.prepend);
    if (!options.append.empty()) arg("append", options.append);
    arg("max_length", options.max_length);
    arg("split_special_tokens", options.split_special_tokens);
    return arg.text();
  }

  static void Declare(const Arguments& args, Declaration& op) {
    const TokenizeOptions& options = args.options;
    CheckIds("prepend", options.prepend, args.tokenizer);
    CheckIds("append", options.append, args.tokenizer);
    const int64_t added = Before(args).size() + After(args).size();
    if (options.max_length && *options.max_length <= added) {
      FailArgument(
          "max_length is {}, which leaves no room for text beside the {} ids "
          "that are added to each.",
          *options.max_length, added);
    }
    op.roles.Reset(ResultName(args));
    // The built-in one takes about as long as parsing the same bytes.
    op.costly = !Access::Impl(args.tokenizer)->native;
    op.worth_sending = true;
  }

  TokenizeTransform(const Arguments& args, TransformSetup& setup)
      : tokenizer_(Access::Impl(args.tokenizer)),
        text_(BytesFieldIndex(setup.fields, args.field)),
        subject_("The field " + Quote(args.field)),
        before_(Before(args)),
        after_(After(args)),
        splits_special_(args.options.split_special_tokens) {
    if (args.options.max_length)
      max_ids_ = *args.options.max_length - before_.size() - after_.size();
    ids_ = PlaceResult(setup.fields, text_,
                       {ResultName(args), DType::kInt64, {-1}});
  }

  void Apply(Block& block, TransformContext& context) const override {
    const Field& field = (*block.schema)[text_];
    const bool is_json = field.dtype == DType::kJson;
    const Column unquoted = is_json ? Unquote(block, context) : Column();
    const ColumnView texts(field, is_json ? unquoted : block.columns[text_]);
    ColumnBuilder out(fields()[ids_], block.rows(), &context.pool());
    if (tokenizer_->native) {
      const auto encoder = tokenizer_->native->LeaseEncoder();
      context.ForEachRow(block, [&](size_t row) {
        RequireUtf8(subject_, texts.bytes(row));
        Write(encoder->Encode(texts.bytes(row), splits_special_), row, out);
      });
    } else {
      std::vector<std::string_view> valid;
      context.ForEachRow(block, [&](size_t row) {
        RequireUtf8(subject_, texts.bytes(row));
        valid.push_back(texts.bytes(row));
      });
      const auto ids = tokenizer_->external(valid, splits_special_);
      size_t next = 0;
      context.ForEachRow(block,
                         [&](size_t row) { Write(ids.at(next++), row, out); });
    }
    SetResult(block, ids_, out.Finish());
  }

 private:
  static void CheckIds(std::string_view option, const std::vector<int64_t>& ids,
                       const Tokenizer& tokenizer) {
    for (const int64_t id : ids) {
      if (id >= 0 && std::cmp_less(id, tokenizer.vocab_size())) continue;
      FailArgument("{} has the id {}, but the tokenizer's ids are below {}.",
                   option, id, tokenizer.vocab_size());
    }
  }

  // The ids that go before and after each text's.
  static std::vector<int64_t> Before(const Arguments& args) {
    std::vector<int64_t> ids = args.options.prepend;
    const SpecialIds& special = Access::Impl(args.tokenizer)->special;
    if (args.options.add_special_tokens)
      ids.insert(ids.end(), special.before.begin(), special.before.end());
    return ids;
  }
  static std::vector<int64_t> After(const Arguments& args) {
    std::vector<int64_t> ids = args.options.append;
    const SpecialIds& special = Access::Impl(args.tokenizer)->special;
    if (args.options.add_special_tokens)
      ids.insert(ids.begin(), special.after.begin(), special.after.end());
    return ids;
  }

  // JSON Lines gives a key as json if some of its values are null. Those rows
  // fail, and the others' strings are read.
  Column Unquote(Block& block, TransformContext& context) const {
    const ColumnView values = block.view(text_);
    ColumnBuilder texts(values.field(), block.rows(), &context.pool());
    simdjson::dom::parser parser;
    context.ForEachRow(block, [&](size_t row) {
      const std::string_view json = values.bytes(row);
      std::string_view text;
      const auto status = parser.parse(json.data(), json.size()).get(text);
      if (status == simdjson::MEMALLOC) throw std::bad_alloc();
      if (status != simdjson::SUCCESS) {
        FailArgument(
            "{} is {}, and not text. {}", subject_,
            json == "null" ? "null or missing" : Quote(json.substr(0, 40)),
            json.starts_with('[') ? "For conversations, use chat."
                                  : "To drop such records, use skip_errors.");
      }
      texts.CopyBytes(row, text);
    });
    return texts.Finish();
  }

  void Write(std::span<const uint32_t> ids, size_t row,
             ColumnBuilder& out) const {
    ids = ids.first(std::min(ids.size(), max_ids_));
    const int64_t size = before_.size() + ids.size() + after_.size();
    auto* next =
        reinterpret_cast<int64_t*>(out.Allocate(row, std::array{size}));
    next = std::ranges::copy(before_, next).out;
    next = std::ranges::copy(ids, next).out;
    std::ranges::copy(after_, next);
  }

  std::shared_ptr<const TokenizerImpl> tokenizer_;
  size_t text_;  // These two are fields.
  size_t ids_ = 0;
  std::string subject_;
  std::vector<int64_t> before_;
  std::vector<int64_t> after_;
  size_t max_ids_ = SIZE_MAX;  // Of the text's own.
  bool splits_special_;
};

}  // namespace
}  // namespace internal

// Python's factory is in its bindings, since a tokenizer is not plain data.
Dataset Dataset::Tokenize(const std::string& field, const Tokenizer& tokenizer,
                          const TokenizeOptions& options,
                          const Location& at) const {
  return internal::MakeTransform<internal::TokenizeTransform>(
      *this, {field, tokenizer, options}, at);
}

}  // namespace pipeline
