#include "tests/faults/token_files.h"

#include <bzlib.h>
#include <fmt/format.h>
#include <lz4frame.h>
#include <lzma.h>

#include <numeric>
#include <vector>

#include "src/io/compression/codec.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

// Makes each file several blocks, though it has few records.
constexpr size_t kBallast = 7000;

template <typename T>
std::string BytesOf(const std::vector<T>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()),
          sizeof(T) * numbers.size()};
}

std::string RawTokens(int64_t id) { return BytesOf(NumberedTokens(id)); }

std::string ExampleOf(int64_t id, size_t ballast) {
  return EncodeExample({{"id", Int64List{id}},
                        {"tokens", NumberedTokens(id)},
                        {"ballast", BytesList{Noise(ballast / 8, id) +
                                              std::string(ballast, 'x')}}});
}

std::string TarMember(const std::string& name, std::string contents) {
  std::string header(512, '\0');
  header.replace(0, name.size(), name);
  header.replace(124, 11, fmt::format("{:011o}", contents.size()));
  header.replace(148, 9, "        0");
  header.replace(257, 8,
                 std::string("ustar\0"
                             "00",
                             8));
  const int sum = std::accumulate(header.begin(), header.end(), 0);
  header.replace(148, 7, fmt::format("{:06o}", sum) + '\0');
  contents.resize((contents.size() + 511) / 512 * 512);
  return header + contents;
}

std::string OneStream(Compression codec, std::string text) {
  std::string stored(text.size() + text.size() / 8 + 1024, '\0');
  size_t size = 0;
  if (codec == Compression::kXz) {
    lzma_easy_buffer_encode(
        0, LZMA_CHECK_CRC64, nullptr,
        reinterpret_cast<const uint8_t*>(text.data()), text.size(),
        reinterpret_cast<uint8_t*>(stored.data()), &size, stored.size());
  } else if (codec == Compression::kBzip2) {
    unsigned room = stored.size();
    BZ2_bzBuffToBuffCompress(stored.data(), &room, text.data(), text.size(), 1,
                             0, 0);
    size = room;
  } else if (codec == Compression::kLz4) {
    size = LZ4F_compressFrame(stored.data(), stored.size(), text.data(),
                              text.size(), nullptr);
  } else {
    stored.clear();
    internal::MakeEncoder(codec)->Encode(text, true, stored);
    size = stored.size();
  }
  return stored.substr(0, size);
}

// A stream for each 100 kB, so that a global shuffle can read it too.
std::string Compressed(Compression codec, const std::string& text) {
  std::string stored;
  for (size_t at = 0; at < text.size(); at += 100'000) {
    stored += OneStream(codec, text.substr(at, 100'000));
  }
  return stored;
}

// At most 14 tokens, for the tokenizer of token_sources.cc.
std::string TextOf(int64_t id) {
  std::string text = "a";
  for (const int64_t token : TokensOf(id, 13)) text += "ab "[token % 3];
  return text;
}

void WriteShard(const std::string& folder, int shard, int64_t begin,
                int64_t end) {
  const auto name = [&](const std::string& base) {
    return ShardedFilename(folder + base, shard, kShardRecords.size());
  };
  const std::string ballast(kBallast, 'x');
  std::vector<std::string> examples;
  std::vector<std::string> objects;
  std::string manifest;
  std::string csv = "id,tokens,ballast\n";
  std::string tar;
  std::string fixed;
  for (int64_t id = begin; id < end; ++id) {
    const std::string list =
        fmt::format("[{}]", fmt::join(NumberedTokens(id), ","));
    examples.push_back(ExampleOf(id, kBallast));
    objects.push_back(
        fmt::format(R"({{"id":{},"tokens":{},"text":"{}","ballast":"{}"}})", id,
                    list, TextOf(id), ballast));
    manifest += fmt::format("{{\"path\":\"file-{}\"}}\n", id);
    csv += fmt::format("{},\"{}\",{}\n", id, list, ballast);
    tar += TarMember(fmt::format("{}.tokens", id), RawTokens(id)) +
           TarMember(fmt::format("{}.ballast", id), ballast);
    fixed += RawTokens(id);
    fixed.resize((id + 1 - begin) * kFixedBytes);
    WriteFile(fmt::format("{}file-{}", folder, id), RawTokens(id));
  }
  WriteRecords(name("plain"), examples);
  WriteRecords(name("zstd"), examples, Compression::kZstd);
  WriteRecords(name("gzip"), examples, Compression::kGzip);
  const std::string jsonl = fmt::format("{}\n", fmt::join(objects, "\n"));
  WriteFile(name("jsonl"), jsonl);
  WriteFile(name("lines"), Compressed(Compression::kGzip, jsonl));
  for (const char* codec : {"xz", "bzip2", "lz4"}) {
    WriteFile(name(codec), Compressed(ParseCompression(codec), jsonl));
  }
  WriteFile(name("json"),
            fmt::format(R"({{"rows":[{}]}})", fmt::join(objects, ",")));
  WriteFile(name("manifest"), manifest);
  WriteFile(name("csv"), csv);
  WriteFile(name("tar"), tar + std::string(1024, '\0'));
  WriteFile(name("fixed"), fixed);
  std::string damaged = ReadFile(name("plain"));
  if (shard == 0) damaged[damaged.size() * 3 / 4] ^= 1;   // A payload.
  if (shard == 2) damaged[16 + examples[0].size()] ^= 1;  // A length.
  WriteFile(name("damaged"), damaged);
}

// The ids alone, as Megatron and llm.c keep them.
void WriteIds(const std::string& folder, int shard, int64_t begin,
              int64_t end) {
  std::vector<uint16_t> ids;
  std::vector<int32_t> lengths;
  std::vector<int64_t> offsets;
  for (int64_t id = begin; id < end; ++id) {
    const Int64List tokens = NumberedTokens(id);
    offsets.push_back(2 * std::ssize(ids));
    lengths.push_back(static_cast<int32_t>(tokens.size()));
    ids.insert(ids.end(), tokens.begin(), tokens.end());
  }
  const int64_t count = end - begin;
  constexpr char kUInt16 = 8;
  WriteFile(fmt::format("{}megatron{}.bin", folder, shard), BytesOf(ids));
  WriteFile(fmt::format("{}megatron{}.idx", folder, shard),
            std::string("MMIDIDX\0\0", 9) + BytesOf<int64_t>({1}) + kUInt16 +
                BytesOf<int64_t>({count, count + 1}) + BytesOf(lengths) +
                BytesOf(offsets) + BytesOf(Iota(count + 1)));
  std::vector<int32_t> header = {20240520, 1, static_cast<int32_t>(ids.size())};
  header.resize(256);
  WriteFile(ShardedFilename(folder + "llmc", shard, kShardRecords.size()),
            BytesOf(header) + BytesOf(ids));
}

}  // namespace

Int64List NumberedTokens(int64_t id) {
  Int64List tokens = TokensOf(id, 14);
  tokens.insert(tokens.begin(), id);
  return tokens;
}

void WriteTokenFiles(const std::string& folder) {
  int64_t id = 0;
  for (int shard = 0; shard < std::ssize(kShardRecords); ++shard) {
    WriteShard(folder, shard, id, id + kShardRecords.at(shard));
    WriteIds(folder, shard, id, id + kShardRecords.at(shard));
    id += kShardRecords.at(shard);
  }
  // Large enough to be read in pieces.
  std::vector<std::string> large;
  for (id = 0; id < 100; ++id) large.push_back(ExampleOf(id, 57'000));
  WriteRecords(folder + "large", large);
  WriteFile(folder + "parquet", ReadFile(FAULT_SAMPLES "/tokens.parquet"));
}

}  // namespace pipeline::testing
