#include "pipeline/tokenizer.h"

#include <algorithm>
#include <new>
#include <utility>

#include "src/base/access.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/base/text.h"
#include "src/text/tokenizer/tokenizer_impl.h"

namespace pipeline {
namespace internal {
namespace {

JsonPart ParseTokenizerJson(simdjson::dom::parser& parser,
                            std::string_view json) {
  json = WithoutByteOrderMark(json);
  if (json.empty()) FailArgument("It is not whole JSON, but empty.");
  RequireUtf8("It", json);
  if (json.starts_with("version https://git-lfs")) {
    FailArgument(
        "It is a Git LFS pointer. Fetch the file with `git lfs pull`.");
  }
  simdjson::dom::element root;
  const auto status = parser.parse(json.data(), json.size()).get(root);
  if (status == simdjson::MEMALLOC) throw std::bad_alloc();
  if (status != simdjson::SUCCESS)
    FailArgument("It is not whole JSON: {}", simdjson::error_message(status));
  return JsonPart(root);
}

// Saved states hold these hashes, so they must never change.

uint64_t HashOfIds(const SpecialIds& special) {
  uint64_t hash = special.before.size();
  for (const auto* ids : {&special.before, &special.after}) {
    for (const uint32_t id : *ids) hash = Hash({hash, id});
  }
  return hash;
}

// It is the same however the file spells the tokenizer.
uint64_t HashOfSpec(const ByteLevelSpec& spec) {
  const auto number = [](auto value) { return static_cast<uint64_t>(value); };
  uint64_t hash = Hash({number(spec.form), number(spec.model.ignore_merges)});
  for (const auto& [bytes, id] : spec.model.vocabulary)
    hash += HashBytes(bytes, Scramble(id));
  for (const Merge& merge : spec.model.merges)
    hash = Hash({hash, merge.left, merge.right});
  for (const SplitStep& step : spec.steps) {
    hash = Hash({hash, number(step.kind), HashBytes(step.pattern),
                 number(step.behavior), number(step.invert)});
  }
  for (const AddedToken& token : spec.added_tokens) {
    hash =
        Hash({hash, HashBytes(token.content), token.id, number(token.special),
              number(token.normalized), number(token.single_word),
              number(token.lstrip), number(token.rstrip)});
  }
  return hash;
}

size_t VocabSizeOf(const ByteLevelSpec& spec) {
  size_t size = 0;
  for (const auto& [bytes, id] : spec.model.vocabulary)
    size = std::max<size_t>(size, id + 1);
  for (const AddedToken& token : spec.added_tokens)
    size = std::max<size_t>(size, token.id + 1);
  return size;
}

// Runs `read` on the parsed text, and words its errors.
template <typename Read>
Tokenizer ReadTokenizer(std::string_view json, std::string_view name,
                        const Read& read) {
  const std::string subject =
      name.empty() ? "The tokenizer" : "The tokenizer " + Quote(name);
  auto impl = std::make_shared<TokenizerImpl>();
  std::string_view advice;
  try {
    simdjson::dom::parser parser;
    const JsonPart file = ParseTokenizerJson(parser, json);
    impl->special = ReadSpecialIds(file);
    advice =
        " Only byte-level BPE is built in. In Python, the `tokenizers` package "
        "does the others.";
    const uint64_t hash = read(file, *impl);
    impl->fingerprint = Hash({hash, HashOfIds(impl->special)});
  } catch (const Error& error) {
    if (error.code() != Code::kUnimplemented)
      Fail(error.code(), "{} cannot be read. {}", subject, error.message());
    Fail(error.code(), "{} is not supported, since {}.{}", subject,
         error.message(), advice);
  }
  return Access::Wrap<Tokenizer>(
      std::shared_ptr<const TokenizerImpl>(std::move(impl)));
}

const ByteLevelTokenizer& NativeOf(const Tokenizer& tokenizer) {
  return Access::Impl(tokenizer)->native.value();
}

}  // namespace

void RequireUtf8(std::string_view subject, std::string_view text) {
  if (IsUtf8(text)) return;
  const std::string mended = ToUtf8(text);
  size_t at = std::ranges::mismatch(text, mended).in1 - text.begin();
  while (IsContinuationByte(mended[at])) --at;
  FailArgument("{} is not valid UTF-8, from its byte {} on.", subject, at);
}

Tokenizer ExternalTokenizer(std::string_view json, std::string_view name,
                            size_t vocab_size, ExternalEncode encode) {
  return ReadTokenizer(json, name, [&](const JsonPart& file, auto& impl) {
    impl.vocab_size = vocab_size;
    impl.external = std::move(encode);
    return Hash({file["model"].Hash(), file["added_tokens"].Hash(),
                 file["normalizer"].Hash(), file["piece_normalizer"].Hash(),
                 file["pre_tokenizer"].Hash()});
  });
}

std::vector<LocatedToken> EncodeWithOffsets(const Tokenizer& tokenizer,
                                            std::string_view text) {
  RequireUtf8("The text", text);
  const auto encoder = NativeOf(tokenizer).LeaseEncoder();
  std::vector<TextRange> ranges;
  const std::span<const uint32_t> ids = encoder->Encode(text, false, &ranges);
  // How many characters begin before each byte.
  std::vector<int64_t> before(text.size() + 1);
  for (size_t i = 0; i < text.size(); ++i)
    before[i + 1] = before[i] + (IsContinuationByte(text[i]) ? 0 : 1);
  std::vector<LocatedToken> tokens;
  tokens.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto [begin, end] = ranges[i];
    tokens.push_back({ids[i], begin < end ? before[begin + 1] - 1 : before[end],
                      before[end]});
  }
  return tokens;
}

std::vector<ListedToken> AddedTokensOf(const Tokenizer& tokenizer) {
  std::vector<ListedToken> tokens;
  for (const AddedToken& token : NativeOf(tokenizer).added_tokens())
    tokens.push_back({token.content, token.id, token.special});
  return tokens;
}

}  // namespace internal

Tokenizer Tokenizer::FromJson(std::string_view json, std::string_view name) {
  const auto read = [](const internal::JsonPart& file,
                       internal::TokenizerImpl& impl) {
    internal::ByteLevelSpec spec = internal::ReadByteLevel(file);
    const uint64_t hash = internal::HashOfSpec(spec);
    impl.vocab_size = internal::VocabSizeOf(spec);
    impl.native.emplace(std::move(spec));
    return hash;
  };
  return internal::ReadTokenizer(json, name, read);
}

std::vector<int32_t> Tokenizer::Encode(std::string_view text,
                                       const EncodeOptions& options) const {
  internal::RequireUtf8("The text", text);
  std::vector<int32_t> ids;
  const auto append = [&](const auto& more) {
    ids.insert(ids.end(), more.begin(), more.end());
  };
  if (options.add_special_tokens) append(impl_->special.before);
  if (impl_->native) {
    append(impl_->native->LeaseEncoder()->Encode(text,
                                                 options.split_special_tokens));
  } else {
    append(impl_->external({&text, 1}, options.split_special_tokens).at(0));
  }
  if (options.add_special_tokens) append(impl_->special.after);
  return ids;
}

std::optional<int32_t> Tokenizer::TokenToId(std::string_view token) const {
  const internal::ByteLevelTokenizer& native = internal::NativeOf(*this);
  for (const internal::AddedToken& added : native.added_tokens()) {
    if (added.content == token) return added.id;
  }
  if (!internal::IsUtf8(token)) return std::nullopt;
  const internal::TokenIds& ids = native.bpe().vocabulary();
  const auto found = ids.find(internal::BytesOfToken(token));
  if (found == ids.end()) return std::nullopt;
  return found->second;
}

size_t Tokenizer::vocab_size() const { return impl_->vocab_size; }

std::string Tokenizer::fingerprint() const {
  return fmt::format("{:016x}", impl_->fingerprint);
}

}  // namespace pipeline
