// What C++ has of tokenising. test_tokenize.py has the rest.

#include "src/base/random.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

constexpr std::string_view kTinyTokenizer = R"({
  "model": {"vocab": {"a": 0, "b": 1, "\u0120": 2, "ab": 3, "\u0120ab": 4},
            "merges": ["a b", "\u0120 ab"]},
  "added_tokens": [{"content": "<end>", "special": true}],
  "pre_tokenizer": {"type": "ByteLevel"}})";

TEST(TokenizerTest, ReadsAFileAndRefusesOtherModelsByName) {
  const TempFolder folder;
  WriteFile(folder / "tokenizer.json", kTinyTokenizer);
  const Tokenizer tokenizer(folder / "");
  EXPECT_THAT(tokenizer.Encode("ba ab<end>"),
              ::testing::ElementsAre(1, 0, 4, 5));
  EXPECT_EQ(tokenizer.TokenToId("<end>"), 5);
  EXPECT_EQ(tokenizer.vocab_size(), 6);
  EXPECT_TRUE(Fails(
      [] {
        Tokenizer::FromJson(R"({"model": {"type": "WordPiece"}})", "bert");
      },
      Code::kUnimplemented, {"'bert'", "WordPiece"}));
}

TEST(TokenizerTest, ThreadsThatShareTheCacheGiveTheSameIds) {
  std::vector<std::string> texts(200);
  std::vector<int64_t> wanted;
  const Tokenizer alone = Tokenizer::FromJson(kTinyTokenizer);
  for (size_t i = 0; i < texts.size(); ++i) {
    for (size_t at = 0; at < 400; ++at)
      texts[i] += "ababab "[internal::RandomBelow(i / 2, at, 7)];
    for (const int32_t id : alone.Encode(texts[i])) wanted.push_back(id);
    wanted.push_back(5);
  }
  const Dataset ids = FromArrays({{"text", Tensor::Of(texts)}})
                          .Tokenize("text", Tokenizer::FromJson(kTinyTokenizer),
                                    {.append = {5}})
                          .Batch(1);
  EXPECT_EQ(RunPass(ids, {.threads = 4}).Ints(), wanted);
}

}  // namespace
}  // namespace pipeline::testing
