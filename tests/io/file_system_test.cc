#include "pipeline/file_system.h"

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

// Serves a local folder as folder://, in short reads.
class FolderSystem : public FileSystem {
 public:
  explicit FolderSystem(const TempFolder& folder) {
    for (const std::string& name : folder.List()) {
      files_["folder://" + name] = ReadFile(folder / name);
    }
  }

  std::optional<FileInfo> Stat(const std::string& url,
                               const std::stop_token& /*stop*/) override {
    const auto found = files_.find(url);
    if (found == files_.end()) return std::nullopt;
    return FileInfo{url, std::ssize(found->second), "1"};
  }

  size_t Read(const FileInfo& file, int64_t offset, std::span<char> out,
              const std::stop_token& stop) override {
    if (stalled) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      ++waiting;
      waiting.notify_all();
      std::condition_variable_any().wait(lock, stop, [] { return false; });
      --waiting;
      waiting.notify_all();
    }
    const size_t count = files_.at(file.name).copy(
        out.data(), std::min<size_t>(out.size(), 50'000), offset);
    bytes += static_cast<int64_t>(count);
    return count;
  }

  std::atomic<int64_t> bytes = 0;
  std::atomic<bool> stalled = false;
  std::atomic<int> waiting = 0;

 private:
  std::map<std::string, std::string> files_;
};

class UserFileSystem : public ::testing::Test {
 protected:
  void SetUp() override {
    std::vector<std::string> records(200);
    for (size_t i = 0; i < records.size(); ++i) records[i] = Noise(100 * i, i);
    WriteRecords(folder_ / "0", records);
    WriteRecords(folder_ / "1", {"a", "b"});
    system_ = std::make_shared<FolderSystem>(folder_);
    RegisterFileSystem("folder://", system_);
    SetDiskCache("");
  }

  void TearDown() override {
    RegisterFileSystem("folder://", nullptr);
    SetDiskCache("");
  }

  TempFolder folder_;
  std::shared_ptr<FolderSystem> system_;
};

TEST_F(UserFileSystem, GivesWhatLocalFilesGiveAndIsCached) {
  const auto read = [](const std::string& files, int64_t memory) {
    const Outcome outcome =
        RunPass(ReadTFRecord(files).Shuffle(5), {.memory = memory});
    EXPECT_FALSE(outcome.error);
    return outcome.Strings();
  };
  const std::vector<std::string> expected = read(folder_ / "{0..1}", 1 << 30);
  ASSERT_EQ(expected.size(), 202);
  EXPECT_EQ(read("folder://{0..1}", 1 << 20), expected);
  const TempFolder cache;
  SetDiskCache(cache / "");
  EXPECT_EQ(read("folder://{0..1}", 1 << 30), expected);
  const Dataset cached = ReadTFRecord("folder://{0..1}").Shuffle(5);
  system_->bytes = 0;  // After its states' sample.
  EXPECT_EQ(RunPass(cached).Strings(), expected);
  EXPECT_EQ(system_->bytes, 0);
  EXPECT_TRUE(Fails([] { ExpandFiles("folder://*"); }, Code::kUnimplemented));
}

TEST_F(UserFileSystem, IsToldToStopWhenTheLoaderGoes) {
  {
    Loader loader(ReadTFRecord("folder://0"));
    system_->stalled = true;
    loader.StartPass();
    system_->waiting.wait(0);
    EXPECT_FALSE(loader.WaitFor(std::chrono::milliseconds(1)));
  }
  while (const int left = system_->waiting) system_->waiting.wait(left);
}

TEST_F(UserFileSystem, IsReadAtAnyPlace) {
  const std::string whole = ReadFile(folder_ / "0");
  for (const std::string& name : {folder_ / "0", std::string("folder://0")}) {
    RandomAccessFile file(ExpandFiles(name)[0], 1 << 18);
    file.Prefetch(500'000, 900'000);
    for (const size_t offset : {600'000, 10, 899'990, 1'900'000, 9'000'000}) {
      std::string part(300'000, '\0');
      part.resize(file.Read(offset, part));
      EXPECT_EQ(part, whole.substr(std::min(offset, whole.size()), 300'000));
    }
  }
}

}  // namespace
}  // namespace pipeline::testing
