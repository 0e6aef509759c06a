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

}  // namespace
}  // namespace pipeline::testing
