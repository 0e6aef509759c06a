// A file that changes just before a read, for each read of a pass in turn.

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "src/io/descriptor.h"
#include "tests/faults/injection.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using ::testing::Each;

struct Layout {
  const char* name;
  size_t records;  // In a file.
  // Of a file whose records are all `record`.
  void (*write)(const std::string& path, const std::string& record);
  Dataset (*read)(const Files& files);
};

constexpr int kRecordsInFile = 6;

void WriteLines(const std::string& path, const std::string& record) {
  std::string text;
  for (int i = 0; i < kRecordsInFile; ++i) text += record + "\n";
  WriteFile(path, text);
}

template <Compression kCompression>
void WriteFramed(const std::string& path, const std::string& record) {
  WriteRecords(path, std::vector(kRecordsInFile, record), kCompression);
}

Dataset ReadFramed(const Files& files) { return ReadTFRecord(files); }

constexpr Layout kLayouts[] = {
    {"Files", 1,
     [](const std::string& path, const std::string& record) {
       WriteFile(path, record);
     },
     [](const Files& files) { return ReadFiles(files).Select({"value"}); }},
    {"Lines", kRecordsInFile, WriteLines,
     [](const Files& files) { return ReadLines(files); }},
    {"TFRecord", kRecordsInFile, WriteFramed<Compression::kNone>, ReadFramed},
    {"Zstd", kRecordsInFile, WriteFramed<Compression::kZstd>, ReadFramed},
};

class ChangedFile : public ::testing::TestWithParam<Layout> {
 protected:
  void Check(const std::function<Dataset(const Dataset&)>& order) {
    const TempFolder folder;
    setenv("INFEED_INDEX_DIR", (folder / "indexes/").c_str(), 1);
    const std::string old_record(5000, 'a');
    const std::vector<std::string> paths = {folder / "0", folder / "1"};
    GetParam().write(folder / "old", old_record);
    GetParam().write(folder / "new", std::string(old_record.size(), 'b'));
    const std::string old_bytes = ReadFile(folder / "old");
    const std::string new_bytes = ReadFile(folder / "new");
    ASSERT_EQ(old_bytes.size(), new_bytes.size());
    const auto long_ago = std::filesystem::last_write_time(folder / "old") -
                          std::chrono::hours(1);

    int64_t reads = 0;
    for (int errors = 0;; ++reads) {
      for (const std::string& path : paths) {
        WriteFile(path, old_bytes);
        std::filesystem::last_write_time(path, long_ago);
      }
      const Dataset dataset = order(GetParam().read(paths)).SkipErrors(99);
      const internal::Descriptor file(
          open(paths[0].c_str(), O_WRONLY | O_CLOEXEC));
      const BeforeRead change(
          reads, [&] { EXPECT_TRUE(file.WriteAll(0, new_bytes)); });
      const Outcome outcome =
          RunPass(dataset, {.executor = SeededExecutor(reads)});
      ASSERT_THAT(outcome.Strings(), Each(old_record)) << "read " << reads;
      if (outcome.error) {
        ++errors;
        EXPECT_TRUE(
            IsError(outcome.error, Code::kFailedPrecondition, {paths[0]}));
      } else {
        // Nothing was skipped as damaged.
        EXPECT_EQ(outcome.elements.size(), paths.size() * GetParam().records);
      }
      if (change.happened()) continue;
      EXPECT_FALSE(outcome.error);
      EXPECT_GT(errors, 0);
      return;
    }
  }
};

TEST_P(ChangedFile, IsNeverDeliveredInOrder) {
  Check([](const Dataset& data) { return data; });
}

TEST_P(ChangedFile, IsNeverDeliveredByAShuffle) {
  Check([](const Dataset& data) { return data.Shuffle(3); });
}

TEST_P(ChangedFile, IsNeverDeliveredByAGlobalShuffle) {
  Check([](const Dataset& data) { return data.ShuffleGlobal(); });
}

INSTANTIATE_TEST_SUITE_P(, ChangedFile, ::testing::ValuesIn(kLayouts),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace pipeline::testing
