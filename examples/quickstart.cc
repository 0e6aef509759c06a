// The README's C++ example: quickstart FOLDER.

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>

#include "pipeline/pipeline.h"

// A number that a launcher such as torchrun gives each process.
static int64_t FromLauncher(const char* name, int64_t without_one) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoll(text) : without_one;
}

int main(int argc, char** argv) {
  using pipeline::DType;
  if (argc != 2) {
    std::cerr << "Usage: quickstart FOLDER\n";
    return 2;
  }
  const int64_t rank = FromLauncher("RANK", 0);
  const int64_t world = FromLauncher("WORLD_SIZE", 1);
  // Each rank writes a copy of the data for itself.
  const auto folder = std::filesystem::path(argv[1]) / std::to_string(rank);
  std::filesystem::create_directories(folder);
  std::filesystem::current_path(folder);
  for (int shard = 0; shard < 4; ++shard) {
    pipeline::RecordWriter writer(
        pipeline::ShardedFilename("data/train", shard, 4));
    for (int i = 0; i < 1000; ++i) {
      writer.Write(pipeline::EncodeExample(
          {{"tokens", pipeline::Int64List(1 + i % 50, i)}}));
    }
    writer.Close();
  }

  const pipeline::Dataset batches =
      pipeline::ReadTFRecord("data/train@4")
          .Shard(rank, world)
          .Shuffle(10'000, {.seed = 7})
          .ParseExample({{"tokens", {DType::kInt64, {-1}}}})
          .Batch(256, {.masks = {{"tokens", "mask"}}});
  int64_t records = 0;
  for (pipeline::Element& batch : pipeline::Loader(batches)) {
    records += batch["tokens"].dim(0);
  }

  std::cout << records << " records\n";
  return world > 1 || records == 4000 ? 0 : 1;
}
