// The table of formats: each is recognised, and opened, through its entry
// alone.

#include <set>

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

TEST(FileFormats, HaveTheirOwnNamesAndExtensions) {
  std::set<std::string_view> names;
  for (const FileFormat* format : FileFormats()) {
    EXPECT_TRUE(names.insert(format->name).second) << format->name;
    if (format->extensions.empty()) continue;
    const std::string usual(
        format->extensions.substr(0, format->extensions.find(' ')));
    EXPECT_EQ(DetectFormat({{"empty." + usual + ".gz", 0}}, false).format,
              format);
  }
  EXPECT_GE(names.size(), 9);
}

TEST(FileFormats, AreDetectedByContentAndOpened) {
  const TempFolder folder;
  WriteRecords(folder / "tfrecord", {"a", "b"}, Compression::kZstd);
  WriteFile(folder / "jsonl", "\xef\xbb\xbf{\"a\": 1}\n{\"a\": 2}\n");
  WriteFile(folder / "json", "[{\"a\": 1},\n{\"a\": 2}]");
  WriteFile(folder / "csv", "a;b\nx;1\ny;2\n");
  WriteFile(folder / "lines", "one\ntwo\n");
  for (const char* name : {"tfrecord", "jsonl", "json", "csv", "lines"}) {
    const std::string path = folder / name;
    const FileFormat& format = *DetectFormat(ExpandFiles(path), false).format;
    ASSERT_EQ(format.name, name);
    Loader loader(format.open(path, {}, Location::Current()));
    int records = 0;
    for (loader.StartPass(); loader.Next();) ++records;
    EXPECT_EQ(records, 2) << name;
  }
  EXPECT_FALSE(DetectFormat(ExpandFiles(folder / "*"), false).unanimous);
}

TEST(FileFormats, TokensAndKeyedListsAreReadInCpp) {
  const TempFolder folder;
  WriteFile(folder / "ids", std::string("\1\0\2\0\3\0\xff\xff", 8));
  const Outcome windows =
      RunPass(ReadTokens(folder / "ids", {.length = 3,
                                          .overlap = 1,
                                          .dtype = DType::kUInt16,
                                          .tail = Tail::kKeep}));
  ASSERT_EQ(windows.elements.size(), 2);
  const auto last = windows.elements[1][0].flat<int64_t>();
  EXPECT_EQ(std::vector(last.begin(), last.end()),
            (std::vector<int64_t>{3, 65535}));

  WriteFile(folder / "json", R"({"v": [], "data": [{"a": 1}, {"a": 2}]})");
  EXPECT_EQ(RunPass(ReadJson(folder / "json", {.key = "data"})).elements.size(),
            2);
  EXPECT_TRUE(Fails([&] { return ReadJsonl(folder / "json", {.key = "data"}); },
                    Code::kInvalidArgument, {"Only ReadJson"}));
}

}  // namespace
}  // namespace pipeline::testing
