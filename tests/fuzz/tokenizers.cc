// A tokenizer.json, and the texts that a tokenizer cuts into words.

#include <array>
#include <nlohmann/json.hpp>

#include "pipeline/internal/external_tokenizer.h"
#include "src/base/text.h"
#include "src/text/tokenizer/word_ends.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

constexpr std::string_view kSampleText =
    "ab's  Ab\r\n \n aaaa1234<e> \u4e2d\u30fb\u3000e\u0301\u0323.\n/\ufb01\4";

void CheckEncoding(const Tokenizer& tokenizer, const std::string& text) {
  const std::vector<int32_t> ids =
      tokenizer.Encode(text, {.add_special_tokens = false});
  const auto located = internal::EncodeWithOffsets(tokenizer, text);
  Require(located.size() == ids.size(), "each id has a place");
  for (size_t i = 0; i < ids.size(); ++i) {
    Require(located[i].id == ids[i], "the cache changes no id");
    Require(std::cmp_less(ids[i], tokenizer.vocab_size()), "an id is known");
    Require(0 <= located[i].begin && located[i].begin <= located[i].end &&
                located[i].end <= std::ssize(text),
            "a place is within the text");
  }
}

// The body is the file, and after a NUL, a text.
void FuzzTokenizer(Input& input) {
  const std::vector<std::string_view> parts = Split(input.body(), '\0');
  if (parts.empty()) return;
  const Tokenizer tokenizer = Tokenizer::FromJson(Exact(parts[0]).view());
  CheckEncoding(tokenizer, std::string(kSampleText));
  std::string text = internal::ToUtf8(parts.back().substr(0, 200));
  for (size_t i = input.Pick(4); i > 0; --i) text += text;
  CheckEncoding(tokenizer, text);
}

const Registration kTokenizerTarget(
    {"tokenizer", FuzzTokenizer, [] {
       nlohmann::json file = nlohmann::json::parse(R"({
         "model": {"type": "BPE", "ignore_merges": true,
           "vocab": {"a": 0, "b": 1, "\u0120": 2, "ab": 3, "aa": 4, "aaaa": 5},
           "merges": ["a b", ["a", "a"], "aa aa"]},
         "added_tokens": [
           {"content": "<e>", "special": true, "lstrip": true, "rstrip": true},
           {"content": " b", "normalized": true, "single_word": true}],
         "normalizer": {"type": "NFKC"},
         "post_processor": {"type": "TemplateProcessing",
           "single": [{"ids": [1]}, {"seq": "A"}]},
         "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
           {"type": "Digits", "individual_digits": true},
           {"type": "ByteLevel", "add_prefix_space": true}]}})");
       const std::string text = '\0' + std::string(70, 'a') + "b b<e>";
       Strings samples = {file.dump() + text};
       file["pre_tokenizer"]["pretokenizers"][0] = {
           {"type", "Split"},
           {"pattern", {{"String", "b"}}},
           {"behavior", "MergedWithNext"},
           {"invert", false}};
       samples.push_back(file.dump() + text);
       return samples;
     }});

void FuzzWordEnds(Input& input) {
  using enum internal::WordPattern::Family;
  constexpr std::array<internal::WordPattern, 7> kPatterns = {{
      {kGpt2},
      {kGpt2, 1},
      {kCl100k, 3},
      {kCl100k, 1, true, true},
      {kO200k, 3, true, true},
      {kO200k, 1, false, true},
      {kDeepSeek, 3, false, true},
  }};
  input.Stretch();
  const std::string valid = internal::ToUtf8(input.body());
  if (valid.empty()) return;
  const Exact padded(valid + std::string(internal::kTextPadding, 's'));
  const std::string_view text = padded.view().substr(0, valid.size());
  internal::WordEndFinder finder;
  for (const internal::WordPattern& pattern : kPatterns) {
    std::vector<uint64_t> ends(text.size() / 64 + 1);
    for (size_t at = 0; at < text.size();) {
      const size_t end = internal::MatchWord(pattern, text, at);
      Require(end > at, "a word is not empty");
      ends[end / 64] |= uint64_t{1} << end % 64;
      at = end;
    }
    Require(std::ranges::equal(finder.Find(pattern, text), ends),
            "the masks find the same words");
  }
}

const Registration kWordEndsTarget({"word_ends", FuzzWordEnds, [] {
                                      return Strings{std::string(kSampleText)};
                                    }});

}  // namespace
}  // namespace pipeline::fuzz
