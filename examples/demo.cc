// What `./run demo` runs. It turns the project's own text into zstd shards of
// token sequences, and streams them back as shuffled, padded batches.
//
// Usage: demo PROJECT_FOLDER OUTPUT_FOLDER [RECORDS]

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/dataset.h"
#include "pipeline/example.h"
#include "pipeline/files.h"
#include "pipeline/filespec.h"
#include "pipeline/loader.h"
#include "pipeline/tfrecord.h"

namespace {

constexpr int kShards = 16;
constexpr int kEpochs = 5;

struct Text {
  std::vector<std::string> words = {"<pad>"};  // By token, so 0 is no word.
  std::vector<pipeline::Int64List> sentences;
};

// A token is a word in lower case, numbered in order of first appearance.
Text Tokenize(const std::string& project) {
  std::vector<std::string> files = {project + "/LICENSE"};
  for (const char* folder : {"/", "/docs"}) {
    std::error_code absent;
    for (const auto& file :
         std::filesystem::directory_iterator(project + folder, absent)) {
      if (file.path().extension() == ".md") files.push_back(file.path());
    }
  }
  std::sort(files.begin(), files.end());

  Text text;
  std::map<std::string, int64_t> tokens;
  for (const std::string& file : files) {
    pipeline::Int64List sentence;
    std::string word;
    for (const unsigned char c : pipeline::ReadFile(file)) {
      if (std::isalpha(c) != 0) {
        word += static_cast<char>(std::tolower(c));
      } else if (!word.empty()) {
        const auto [entry, is_new] = tokens.emplace(word, text.words.size());
        if (is_new) text.words.push_back(word);
        sentence.push_back(entry->second);
        word.clear();
        if (c == '.' || c == ';' || sentence.size() == 64) {
          text.sentences.push_back(std::exchange(sentence, {}));
        }
      }
    }
  }
  if (text.sentences.empty()) throw std::runtime_error("There is no text.");
  return text;
}

// Each record is a passage of one to five sentences, and its serial number.
void WriteShards(const Text& text, const std::string& base, int64_t records) {
  std::minstd_rand random(1);
  for (int shard = 0; shard < kShards; ++shard) {
    pipeline::RecordWriter writer(
        pipeline::ShardedFilename(base, shard, kShards),
        pipeline::Compression::kZstd);
    for (int64_t id = shard; id < records; id += kShards) {
      pipeline::Int64List tokens;
      size_t next = random();
      for (size_t left = 1 + random() % 5; left > 0; --left) {
        const auto& sentence = text.sentences[next++ % text.sentences.size()];
        tokens.insert(tokens.end(), sentence.begin(), sentence.end());
      }
      writer.Write(pipeline::EncodeExample(
          {{"tokens", std::move(tokens)}, {"id", pipeline::Int64List{id}}}));
    }
    writer.Close();
  }
}

pipeline::Dataset MakeBatches(const std::string& files) {
  return pipeline::ReadTFRecord(files)
      .Shuffle(10'000, {.seed = 7})
      .ParseExample({{"tokens", {.shape = {-1}}}, {"id", {}}})
      .Batch(256, {.lengths = {{"tokens", "length"}}});
}

std::string Join(std::span<const int64_t> tokens) {
  std::string text;
  for (const int64_t token : tokens) text += fmt::format("{:5}", token);
  return text;
}

void ShowBatch(const pipeline::Element& batch, const Text& text) {
  constexpr int64_t kBar = 20;
  const pipeline::Tensor& tokens = batch["tokens"];
  const int64_t width = tokens.dim(1);
  fmt::print("   The first batch has tokens of shape {}. Its first rows:\n\n",
             pipeline::ShapeString(tokens.shape()));
  fmt::print("   {:>6} {:>6}  {:<36}  {:<20}  {}\n", "id", "length", "tokens",
             "# words, . padding", "text");
  for (int64_t i = 0; i < std::min<int64_t>(8, tokens.dim(0)); ++i) {
    const auto row = tokens.flat<int64_t>().subspan(i * width, width);
    const int64_t length = batch["length"].flat<int64_t>()[i];
    const size_t shown = std::min<size_t>(3, row.size());
    std::string words;
    for (const int64_t token : row.first(length)) {
      words.append(text.words.at(token)).append(" ");
    }
    fmt::print("   {:6} {:6}  [{} ...{}]  {:.<{}}  {:.22}\n",
               batch["id"].flat<int64_t>()[i], length, Join(row.first(shown)),
               Join(row.last(shown)),
               std::string((length * kBar + width - 1) / width, '#'), kBar,
               words);
  }
}

// The loop that a trainer would run, with a checksum in place of the model.
void Stream(const pipeline::Dataset& batches, int64_t records) {
  pipeline::Loader loader(batches);
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    int64_t rows = 0;
    int64_t tokens = 0;
    int64_t id_sum = 0;
    for (const pipeline::Element& batch : loader) {
      rows += batch["id"].size();
      for (const int64_t id : batch["id"].flat<int64_t>()) id_sum += id;
      for (const int64_t n : batch["length"].flat<int64_t>()) tokens += n;
    }
    const std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    if (rows != records || id_sum != records * (records - 1) / 2) {
      throw std::runtime_error("The records read are not those written.");
    }
    fmt::print(
        "   epoch {}: all {} records in {:.2f} s: {:.2f} million records/s, "
        "{:.0f} million tokens/s\n",
        epoch, rows, time.count(), rows / time.count() / 1e6,
        tokens / time.count() / 1e6);
  }
}

void RunDemo(const std::string& project, const std::string& folder,
             int64_t records) {
  const Text text = Tokenize(project);
  fmt::print("1. Writing {} passages of the licence and the docs, as tokens.\n",
             records);
  WriteShards(text, folder + "/train", records);
  const std::string files = fmt::format("{}/train@{}", folder, kShards);
  double bytes = 0;
  for (const auto& file : pipeline::ExpandFiles(files)) bytes += file.size;
  fmt::print("   {}: {} zstd shards, {:.1f} MB\n\n", files, kShards,
             bytes / 1e6);

  fmt::print("2. Reading them: shuffle 10000 > parse > batch 256.\n");
  const pipeline::Dataset batches = MakeBatches(files);
  ShowBatch(pipeline::Loader(batches).Next().value(), text);

  fmt::print("\n3. Streaming {} epochs on {} threads.\n", kEpochs,
             pipeline::DefaultThreads());
  Stream(batches, records);

  fmt::print(
      "\nTry next, on these shards or on TFRecord files of your own:\n"
      "   ./run infeed inspect {0}\n"
      "   ./run infeed bench {0} --shuffle 10000\n"
      "This program is examples/demo.cc. README.md shows the same in Python.\n",
      files);
}

}  // namespace

int main(int argc, char** argv) {
  const int64_t records = argc == 4 ? std::atoll(argv[3]) : 400'000;
  if (argc < 3 || argc > 4 || records < 1) {
    fmt::print(stderr, "Usage: demo PROJECT_FOLDER OUTPUT_FOLDER [RECORDS]\n");
    return 2;
  }
  try {
    RunDemo(argv[1], argv[2], records);
  } catch (const std::exception& error) {
    fmt::print(stderr, "demo: {}\n", error.what());
    return 1;
  }
}
