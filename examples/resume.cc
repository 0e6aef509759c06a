// Writes shards, streams them as padded batches, and resumes from a state saved
// in mid-epoch. It needs only the installed library.
//
// Usage: resume FOLDER

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "pipeline/pipeline.h"

namespace {

std::string WriteResumeShards(const std::string& base) {
  constexpr int kShards = 4;
  for (int shard = 0; shard < kShards; ++shard) {
    pipeline::RecordWriter writer(
        pipeline::ShardedFilename(base, shard, kShards),
        pipeline::Compression::kZstd);
    for (int id = shard; id < 2000; id += kShards) {
      writer.Write(pipeline::EncodeExample(
          {{"tokens", pipeline::Int64List(1 + id % 50, id)}}));
    }
    writer.Close();
  }
  return base + "@" + std::to_string(kShards);
}

std::vector<int64_t> RemainingTokens(pipeline::Loader& loader) {
  std::vector<int64_t> tokens;
  while (auto batch = loader.Next()) {
    const auto values = (*batch)["tokens"].flat<int64_t>();
    tokens.insert(tokens.end(), values.begin(), values.end());
  }
  return tokens;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "Usage: resume FOLDER\n";
    return 2;
  }
  const pipeline::Dataset batches =
      pipeline::ReadTFRecord(WriteResumeShards(std::string(argv[1]) + "/train"))
          .Shuffle(500, {.seed = 7})
          .ParseExample({{"tokens", {pipeline::DType::kInt64, {-1}}}})
          .Batch(64);

  pipeline::Loader loader(batches);
  loader.StartPass();
  for (int step = 0; step < 10; ++step) loader.Next();
  const std::string state = loader.SaveState();
  const std::vector<int64_t> expected = RemainingTokens(loader);

  pipeline::Loader resumed(batches);
  resumed.RestoreState(state);
  resumed.StartPass();
  if (expected.empty() || RemainingTokens(resumed) != expected) {
    std::cerr << "The resumed run differs.\n";
    return 1;
  }
  std::cout << "Resumed with the same " << resumed.stats().elements
            << " batches.\n";
  return 0;
} catch (const pipeline::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
