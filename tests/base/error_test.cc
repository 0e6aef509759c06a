// The parts of an Error's message, and text for people.

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

TEST(ErrorParts, NameTheOptionsAndSurviveQuoting) {
  const Error inner(
      Code::kInvalidArgument,
      "Give " + Option("header=False") + " or " + Option("`names`") + ".");
  const Error outer(inner.code(),
                    "'a': " + std::string(inner.marked_message()));
  EXPECT_STREQ(outer.what(),
               "InvalidArgument: 'a': Give header=False or `names`.");
  const std::vector<MessagePart> parts = outer.parts();
  ASSERT_EQ(parts.size(), 5);
  EXPECT_EQ(parts[0].text, "'a': Give ");
  EXPECT_EQ(parts[1].kind, MessagePart::Kind::kOption);
  EXPECT_EQ(parts[1].option, "header");
  EXPECT_EQ(parts[1].value, "False");
  EXPECT_EQ(parts[3].option, "names");
  EXPECT_EQ(parts[3].text, "`names`");
}

TEST(ErrorParts, StrayControlCharactersAreOnlyEscaped) {
  EXPECT_EQ(Error(Code::kUnknown, "\3a\2b\1").message(), R"(\x03a\x02b\x01)");
  EXPECT_EQ(Error(Code::kUnknown, "\1" + Option("x") + "\3").message(),
            R"(\x01x\x03)");
  EXPECT_EQ(Error(Code::kUnknown, "\1x\2y\3").message(), R"(\x01x\x02y\x03)");
  EXPECT_TRUE(Error(Code::kUnknown, "").parts().empty());
}

TEST(Printable, GroupsAndCounts) {
  EXPECT_EQ(Grouped(1234567), "1,234,567");
  EXPECT_EQ(Grouped(-123), "-123");
  EXPECT_EQ(Counted(1, "batch"), "1 batch");
  EXPECT_EQ(Counted(2000, "batch"), "2,000 batches");
}

}  // namespace
}  // namespace pipeline::testing
