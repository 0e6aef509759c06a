#include "tests/support/support.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <numeric>
#include <random>
#include <utility>

namespace pipeline::testing {
namespace {

class Seeded : public Executor {
 public:
  explicit Seeded(uint64_t seed)
      : random_(seed), threads_(1 + static_cast<int>(seed % 8)) {}

  int concurrency() const override { return threads_; }

  void Submit(std::function<void()> task) override {
    std::unique_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    const bool now = random_() % 4 == 0;
    lock.unlock();
    if (now) RunOne();
  }

  bool RunOne() override {
    std::unique_lock lock(mutex_);
    if (tasks_.empty()) return false;
    std::swap(tasks_[random_() % tasks_.size()], tasks_.back());
    const std::function<void()> task = std::move(tasks_.back());
    tasks_.pop_back();
    lock.unlock();
    task();
    return true;
  }

 private:
  std::mutex mutex_;
  std::mt19937_64 random_;
  int threads_;
  std::vector<std::function<void()>> tasks_;
};

}  // namespace

TempFolder::TempFolder() : path_(::testing::TempDir() + "infeed-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error(path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::operator/(const std::string& name) const {
  return path_ + "/" + name;
}

std::vector<std::string> TempFolder::List() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    names.push_back(entry.path().filename());
  }
  return names;
}

std::shared_ptr<Executor> SeededExecutor(uint64_t seed) {
  return std::make_shared<Seeded>(seed);
}

void WriteRecords(const std::string& path,
                  const std::vector<std::string>& records,
                  Compression compression) {
  RecordWriter writer(path, compression);
  for (const std::string& record : records) writer.Write(record);
  writer.Close();
}

std::string Noise(size_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

Int64List TokensOf(int64_t id, int64_t longest) {
  Int64List tokens(id * 7919 % (longest + 1));
  int64_t token = id;
  for (int64_t& slot : tokens) slot = token = token * 31 % 50'021 + 1;
  return tokens;
}

std::string WriteTokenShards(const std::string& base,
                             const std::vector<int>& counts, int64_t longest,
                             Compression compression) {
  const auto shards = static_cast<int32_t>(counts.size());
  int64_t id = 0;
  for (int32_t shard = 0; shard < shards; ++shard) {
    RecordWriter writer(ShardedFilename(base, shard, shards), compression);
    for (int i = 0; i < counts[shard]; ++i, ++id) {
      writer.Write(EncodeExample(
          {{"id", Int64List{id}}, {"tokens", TokensOf(id, longest)}}));
    }
    writer.Close();
  }
  return base + "@" + std::to_string(shards);
}

Features TokenFeatures() {
  return {{"id", {DType::kInt64}}, {"tokens", {DType::kInt64, {-1}}}};
}

std::vector<int64_t> Outcome::Ints(size_t component) const {
  std::vector<int64_t> values;
  for (const Tuple& element : elements) {
    const auto flat = element.at(component).flat<int64_t>();
    values.insert(values.end(), flat.begin(), flat.end());
  }
  return values;
}

std::vector<std::string> Outcome::Strings(size_t component) const {
  std::vector<std::string> values;
  for (const Tuple& element : elements) {
    for (const auto view : element.at(component).flat<std::string_view>()) {
      values.emplace_back(view);
    }
  }
  return values;
}

Outcome RunPass(Loader& loader) {
  Outcome outcome;
  try {
    for (const Element& element : loader)
      outcome.elements.push_back(element.tensors());
  } catch (const Error& error) {
    outcome.error = error;
  }
  return outcome;
}

Outcome RunPass(const Dataset& dataset, const LoaderOptions& options) {
  Loader loader(dataset, options);
  return RunPass(loader);
}

std::vector<int64_t> Iota(int64_t count) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

std::vector<int64_t> Sorted(std::vector<int64_t> values) {
  std::sort(values.begin(), values.end());
  return values;
}

::testing::AssertionResult IsError(const std::optional<Error>& error, Code code,
                                   const std::vector<std::string>& words) {
  if (!error) return ::testing::AssertionFailure() << "there was no error";
  const std::string text = error->what();
  if (error->code() != code) return ::testing::AssertionFailure() << text;
  for (const std::string& word : words) {
    if (text.find(word) == std::string::npos) {
      return ::testing::AssertionFailure() << "no '" << word << "' in " << text;
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult Fails(const std::function<void()>& action, Code code,
                                 const std::vector<std::string>& words) {
  try {
    action();
  } catch (const Error& error) {
    return IsError(error, code, words);
  }
  return IsError(std::nullopt, code);
}

}  // namespace pipeline::testing
