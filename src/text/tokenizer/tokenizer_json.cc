#include "src/text/tokenizer/tokenizer_json.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

// A byte that is not printable in Latin-1 is spelled as the next unused
// character from U+0100 on.
constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, 256 + 68> bytes{};
  int unused = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable =
        (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
    bytes.at(byte) = printable ? byte : -1;
    if (!printable) bytes.at(unused++) = byte;
  }
  return bytes;
}();

// The component itself, or the members of a Sequence, or none if it is null.
std::vector<JsonPart> Flatten(const JsonPart& component,
                              std::string_view list) {
  if (component.is_null()) return {};
  if (component["type"].Text() != "Sequence") return {component};
  component.AllowOnly({"type", list});
  std::vector<JsonPart> members;
  for (const JsonPart& item : component[list].Items())
    std::ranges::move(Flatten(item, list), std::back_inserter(members));
  return members;
}

SpecialIds ReadTemplate(const JsonPart& processor) {
  processor.AllowOnly({"type", "single", "pair", "special_tokens"});
  SpecialIds special;
  int texts = 0;
  for (const JsonPart& piece : processor["single"].Items()) {
    if (!piece["Sequence"].is_null() || !piece["seq"].is_null()) {
      ++texts;
      continue;
    }
    const JsonPart named = piece["SpecialToken"];
    const JsonPart token =
        named.is_null() ? piece
                        : processor["special_tokens"][named["id"].Text()];
    if (token["ids"].is_null()) token.Reject("has no ids");
    for (const JsonPart& id : token["ids"].Items())
      (texts == 0 ? special.before : special.after).push_back(id.TokenId());
  }
  if (texts != 1) processor["single"].Unsupported();
  return special;
}

uint32_t IdOfPair(const JsonPart& pair) {
  const std::vector<JsonPart> items = pair.Items();
  if (items.size() != 2) pair.Reject("must be a token and its id");
  return items[1].TokenId();
}

NormalForm ReadNormalForm(const JsonPart& normalizers) {
  NormalForm form = NormalForm::kNone;
  for (const JsonPart& normalizer : Flatten(normalizers, "normalizers")) {
    const std::string_view type = normalizer["type"].Text();
    if (type != "NFC" && type != "NFKC") normalizer.Unsupported();
    normalizer.AllowOnly({"type"});
    form = std::max(form, type == "NFC" ? NormalForm::kNfc : NormalForm::kNfkc);
  }
  return form;
}

SplitStep ReadSplit(const JsonPart& split) {
  // In the order of SplitStep::Behavior.
  constexpr std::array<std::string_view, 5> kBehaviors = {
      "Isolated", "Removed", "MergedWithPrevious", "MergedWithNext",
      "Contiguous"};
  split.AllowOnly({"type", "pattern", "behavior", "invert"});
  SplitStep step = {.invert = split["invert"].Flag()};
  if (const JsonPart behavior = split["behavior"]; !behavior.is_null()) {
    const auto* found = std::ranges::find(kBehaviors, behavior.Text());
    if (found == kBehaviors.end()) behavior.Unsupported();
    step.behavior =
        static_cast<SplitStep::Behavior>(found - kBehaviors.begin());
  }
  const JsonPart regex = split["pattern"]["Regex"];
  if (regex.is_null()) {
    step.kind = SplitStep::Kind::kLiteral;
    step.pattern = split["pattern"]["String"].Text();
    if (step.pattern.empty()) split["pattern"].Unsupported();
  } else if (regex.is_text()) {
    step.pattern = regex.Text();
  } else {
    step.pattern = regex["pattern"].Text();
    // The well-known patterns mean the same in each syntax.
    if (regex["syntax"].Text() != "oniguruma" &&
        !RecognizePattern(step.pattern) &&
        step.pattern != kDeepSeekDigitsRegex &&
        step.pattern != kDeepSeekCjkRegex) {
      regex["syntax"].Unsupported();
    }
  }
  return step;
}

std::vector<SplitStep> ReadSteps(const JsonPart& file) {
  using enum SplitStep::Kind;
  constexpr size_t kMaxSteps = 64;
  std::vector<SplitStep> steps;
  if (const JsonPart first = file["piece_normalizer"]; !first.is_null()) {
    if (first["type"].Text() != "PrefixSpace") first.Unsupported();
    first.AllowOnly({"type"});
    steps.push_back({kPrefixSpace});
  }
  // Version 1 turns bytes into characters in a step, which must be the last.
  bool has_bytes = false;
  for (const JsonPart& step : Flatten(file["pre_tokenizer"], "pretokenizers")) {
    const std::string_view type = step["type"].Text();
    if (has_bytes || steps.size() > kMaxSteps) step.Unsupported();
    if (type == "Split") {
      steps.push_back(ReadSplit(step));
    } else if (type == "Digits") {
      step.AllowOnly({"type", "individual_digits"});
      steps.push_back({.kind = kDigits,
                       .behavior = step["individual_digits"].Flag()
                                       ? SplitStep::Behavior::kIsolated
                                       : SplitStep::Behavior::kContiguous});
    } else if (type == "ByteLevel") {
      step.AllowOnly({"type", "add_prefix_space", "trim_offsets", "use_regex"});
      if (step["add_prefix_space"].Flag()) steps.push_back({kPrefixSpace});
      if (step["use_regex"].Flag(true))
        steps.push_back({kRegex, std::string(kGpt2Regex)});
      has_bytes = true;
    } else {
      step.Unsupported();
    }
  }
  if (has_bytes == file["model"]["byte_level"].Flag())
    Fail(Code::kUnimplemented, "its BPE model is not byte-level");
  return steps;
}

// By their spelling in the file.
using SpelledIds = std::unordered_map<std::string_view, uint32_t>;

SpelledIds ReadVocabulary(const JsonPart& vocabulary) {
  SpelledIds ids;
  ids.reserve(vocabulary.Object().size());
  std::vector<bool> used(size_t{1} << kTokenIdBits);
  for (const auto [token, value] : vocabulary.Object()) {
    uint64_t id = 0;
    if (value.get(id) != simdjson::SUCCESS)
      vocabulary[token].Reject("must be a token's id");
    if (id >= used.size() || used[id] || !ids.emplace(token, id).second)
      vocabulary[token].Unsupported();
    used[id] = true;
  }
  return ids;
}

std::vector<Merge> ReadMerges(const JsonPart& list, const SpelledIds& ids) {
  std::vector<Merge> merges;
  std::string joined;
  for (const simdjson::dom::element item : list.Array()) {
    // Either "a b" or ["a", "b"].
    std::string_view left;
    std::string_view right;
    if (std::string_view both; item.get(both) == simdjson::SUCCESS) {
      if (both.starts_with("#version")) continue;
      left = both.substr(0, both.find(' '));
      right = both.substr(std::min(both.size(), left.size() + 1));
    } else if (simdjson::dom::array pair;
               item.get(pair) != simdjson::SUCCESS || pair.size() != 2 ||
               pair.at(0).get(left) != simdjson::SUCCESS ||
               pair.at(1).get(right) != simdjson::SUCCESS) {
      right = {};
    }
    if (left.empty() || right.empty()) {
      list.Reject(
          fmt::format("has no pair of tokens in place {}", merges.size()));
    }
    const auto id = [&](std::string_view token) {
      const auto found = ids.find(token);
      if (found != ids.end()) return found->second;
      list.Reject(
          fmt::format("needs the token {} in place {}, which the "
                      "vocabulary lacks",
                      Quote(token), merges.size()));
    };
    merges.push_back({id(left), id(right), id(joined.assign(left) += right)});
    if (merges.size() == kNoMerge)
      Fail(Code::kUnimplemented, "it has {} merges or more", kNoMerge);
  }
  return merges;
}

// A byte that has no token is left out, unless the model has another way.
void CheckMissingBytes(const JsonPart& model, const TokenIds& vocabulary) {
  for (int byte = 0; byte < 0xf5; ++byte) {
    const bool occurs = byte != 0xc0 && byte != 0xc1;  // In UTF-8.
    if (!occurs || vocabulary.contains(std::string(1, static_cast<char>(byte))))
      continue;
    if (!model["unk_token"].is_null()) model["unk_token"].Unsupported();
    if (model["byte_fallback"].Flag()) model["byte_fallback"].Unsupported();
  }
}

// As in the `tokenizers` library, the ids in the list do not count. Tokens that
// the vocabulary lacks are numbered from its size on.
std::vector<AddedToken> ReadAddedTokens(const JsonPart& list,
                                        const SpelledIds& vocabulary) {
  std::map<std::string_view, AddedToken> by_content;
  uint32_t next_id = vocabulary.size();
  for (const JsonPart& item : list.Items()) {
    item.AllowOnly({"id", "content", "special", "normalized", "single_word",
                    "lstrip", "rstrip", "control"});
    if (item["control"].Flag()) item["control"].Unsupported();
    const std::string_view content = item["content"].Text();
    if (content.empty()) continue;
    const auto [place, is_new] = by_content.try_emplace(content);
    AddedToken& token = place->second;
    if (is_new) {
      const auto known = vocabulary.find(content);
      token.id = known != vocabulary.end() ? known->second : next_id++;
    }
    token = {.content = std::string(content),
             .id = token.id,
             .special = token.special || item["special"].Flag(),
             .normalized = item["normalized"].Flag(),
             .single_word = item["single_word"].Flag(),
             .lstrip = item["lstrip"].Flag(),
             .rstrip = item["rstrip"].Flag()};
  }
  std::vector<AddedToken> tokens;
  tokens.reserve(by_content.size());
  for (auto& [content, token] : by_content) tokens.push_back(std::move(token));
  return tokens;
}

// Old files give no type, which then follows from the members.
void RequireBpe(const JsonPart& model) {
  if (!model["type"].is_null()) {
    if (model["type"].Text() != "BPE") model.Unsupported();
  } else if (model["merges"].is_null()) {
    Fail(Code::kUnimplemented, "its 'model' is \"{}\"",
         !model["continuing_subword_prefix"].is_null() ? "WordPiece"
         : model["unk_token"].is_null()                ? "Unigram"
                                                       : "WordLevel");
  }
  model.AllowOnly({"type", "vocab", "merges", "dropout", "unk_token",
                   "fuse_unk", "continuing_subword_prefix",
                   "end_of_word_suffix", "byte_fallback", "byte_level",
                   "ignore_merges"});
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].is_null() && !model[key].Text().empty())
      model[key].Unsupported();
  }
}

}  // namespace

std::string BytesOfToken(std::string_view token) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const auto [code, size] = DecodeChar(&token[at]);
    if (code >= kByteOfCharacter.size() || kByteOfCharacter[code] < 0)
      return "";
    bytes += static_cast<char>(kByteOfCharacter[code]);
    at += size;
  }
  return bytes;
}

SpecialIds ReadSpecialIds(const JsonPart& file) {
  if (file["model"].is_null()) {
    FailArgument(
        "It has no 'model', so it is some other file, such as a "
        "tokenizer_config.json or a vocab.json.");
  }
  // Padding and truncation are left to the Dataset's own stages, and the last
  // two do not bear on encoding.
  file.AllowOnly({"version", "model", "added_tokens", "normalizer",
                  "piece_normalizer", "pre_tokenizer", "post_processor",
                  "padding", "truncation", "decoder", "role_to_token"});
  if (const JsonPart version = file["version"]; !version.is_null() &&
                                                version.Text() != "1.0" &&
                                                version.Text() != "2.0") {
    version.Unsupported();
  }
  if (const JsonPart dropout = file["model"]["dropout"];
      !dropout.is_null() && dropout.Number() != 0) {
    dropout.Reject("gives other ids in every run. Set it to null");
  }
  SpecialIds special;
  int adding = 0;
  for (const JsonPart& step : Flatten(file["post_processor"], "processors")) {
    const std::string_view type = step["type"].Text();
    if (type == "ByteLevel") continue;  // It changes only offsets.
    if (++adding > 1) step.Unsupported();
    if (type == "TemplateProcessing") {
      special = ReadTemplate(step);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      step.AllowOnly(
          {"type", "cls", "sep", "trim_offsets", "add_prefix_space"});
      special = {{IdOfPair(step["cls"])}, {IdOfPair(step["sep"])}};
    } else {
      step.Unsupported();
    }
  }
  return special;
}

ByteLevelSpec ReadByteLevel(const JsonPart& file) {
  const JsonPart model = file["model"];
  RequireBpe(model);
  ByteLevelSpec spec;
  spec.form = ReadNormalForm(file["normalizer"]);
  spec.steps = ReadSteps(file);
  const SpelledIds ids = ReadVocabulary(model["vocab"]);
  spec.added_tokens = ReadAddedTokens(file["added_tokens"], ids);
  spec.model.merges = ReadMerges(model["merges"], ids);
  spec.model.ignore_merges = model["ignore_merges"].Flag();
  spec.model.vocabulary.reserve(ids.size());
  for (const auto& [token, id] : ids) {
    // No word can give a token that is spelled otherwise.
    if (std::string bytes = BytesOfToken(token); !bytes.empty())
      spec.model.vocabulary.emplace(std::move(bytes), id);
  }
  CheckMissingBytes(model, spec.model.vocabulary);
  return spec;
}

}  // namespace pipeline::internal
