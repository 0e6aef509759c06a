// The README's C++ example: quickstart FOLDER.

#include <filesystem>
#include <iostream>

#include "pipeline/pipeline.h"

int main(int argc, char** argv) {
  using pipeline::DType;
  if (argc != 2) {
    std::cerr << "Usage: quickstart FOLDER\n";
    return 2;
  }
  std::filesystem::create_directories(argv[1]);
  std::filesystem::current_path(argv[1]);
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
          .Shuffle(10'000, {.seed = 7})
          .ParseExample({{"tokens", {DType::kInt64, {-1}}}})
          .Batch(256, {.masks = {{"tokens", "mask"}}});
  int64_t records = 0;
  for (pipeline::Element& batch : pipeline::Loader(batches)) {
    records += batch["tokens"].dim(0);
  }

  std::cout << records << " records\n";
  return records == 4000 ? 0 : 1;
}
