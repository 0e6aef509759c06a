// Megatron's index against a plain second reader, and the headers of shards.

#include <algorithm>

#include "src/base/bytes.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

using internal::LoadUnaligned;
using std::string_literals::operator""s;

constexpr size_t kIndexHeader = 34;

std::string IndexOf(const std::vector<int32_t>& lengths,
                    const std::vector<int64_t>& bounds) {
  std::string index = "MMIDIDX\0\0"s + LittleEndian(1, 8) + "\x08" +
                      LittleEndian(lengths.size(), 8) +
                      LittleEndian(bounds.size(), 8);
  for (const int32_t length : lengths) index += LittleEndian(length, 4);
  uint64_t pointer = 0;
  for (const int32_t length : lengths) {
    index += LittleEndian(pointer, 8);
    pointer += 2 * length;
  }
  for (const int64_t bound : bounds) index += LittleEndian(bound, 8);
  return index;
}

// The lengths of the sequences, as far as the index has them and they are
// small.
std::vector<int64_t> LengthsIn(const std::string& index) {
  std::vector<int64_t> lengths;
  if (index.size() < kIndexHeader) return lengths;
  const auto count = LoadUnaligned<uint64_t>(&index[18]);
  for (size_t at = kIndexHeader;
       lengths.size() < count && at + 4 <= index.size(); at += 4)
    lengths.push_back(LoadUnaligned<uint8_t>(&index[at]));
  return lengths;
}

// As Reading has them, if the index is what Megatron writes for ids 0, 1, 2...
std::optional<Strings> DocumentsIn(const std::string& index) {
  const std::vector<int64_t> lengths = LengthsIn(index);
  std::vector<int64_t> bounds;
  for (size_t at = kIndexHeader + 12 * lengths.size(); at + 8 <= index.size();
       at += 8)
    bounds.push_back(LoadUnaligned<int64_t>(&index[at]));
  if (bounds.size() < 2 || bounds[0] != 0 ||
      bounds.back() != std::ssize(lengths) ||
      !std::is_sorted(bounds.begin(), bounds.end()) ||
      index != IndexOf({lengths.begin(), lengths.end()}, bounds))
    return std::nullopt;
  Strings documents;
  uint16_t id = 0;
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    std::string& row = documents.emplace_back();
    for (int64_t sequence = bounds[i]; sequence < bounds[i + 1]; ++sequence) {
      for (int64_t n = 0; n < lengths[sequence]; ++n)
        row += LittleEndian(id++, 8);
    }
    row += '\x1f';
  }
  return documents;
}

// The body is the index. Its .bin is made to fit the lengths.
void FuzzMegatron(Input& input) {
  const std::string& index = input.body();
  std::string data;
  for (const int64_t length : LengthsIn(index)) {
    for (int64_t n = 0; n < length; ++n)
      data += LittleEndian(data.size() / 2, 2);
  }
  const bool damaged = input.Damage(data);
  Store("corpus.bin", data);
  const std::string path = Store("corpus.idx", index);
  Reading got;
  const std::optional<Error> refusal = Attempt([&] {
    got = CheckDataset(ReadTokens(path, {.source = kLimits}), input);
  });
  const std::optional<Strings> expected = DocumentsIn(index);
  if (damaged || got.gave_up || !expected) return;
  if (refusal) Broken("a sound index is read", refusal->what());
  Require(!got.error && got.rows == *expected,
          "documents are what the index says");
}

const Registration kMegatronTarget(
    {"megatron", FuzzMegatron, [] {
       const std::string single = IndexOf({2, 1}, {0});
       return Strings{IndexOf({3, 1, 2}, {0, 1, 2, 3}),
                      IndexOf({3, 0, 2, 9, 1}, {0, 0, 3, 3, 5}),
                      IndexOf({1, 1}, {0, 2}) + "\0\1"s, single,
                      // As fairseq writes it.
                      single.substr(0, 26) + single.substr(kIndexHeader, 24)};
     }});

// The body is a file with a header of its own, or with none.
void FuzzTokenShard(Input& input) {
  ReadTokensOptions options = {.tail = Tail::kKeep, .source = kLimits};
  if (!input.OneIn(4)) {
    options.length = 1 + input.Pick(9);
    options.overlap = static_cast<int64_t>(input.Pick(*options.length));
    if (input.OneIn(2)) options.tail = Tail::kDrop;
  }
  if (input.OneIn(4))
    options.dtype = input.OneOf({DType::kUInt8, DType::kUInt16, DType::kInt32});
  const Dataset tokens = ReadTokens(Store("shard", input.body()), options);
  const Reading got = CheckDataset(tokens, input);
  Require(!got.whole() || LoaderOf(tokens).Length() == std::ssize(got.rows),
          "the length is exact");
}

std::string NpyOf(const std::string& shape) {
  const std::string header =
      "{'descr': '<u2', 'fortran_order': False, 'shape': " + shape + "}\n";
  return "\x93NUMPY\1\0"s + LittleEndian(header.size(), 2) + header +
         "\1\0\2\0\3\0\4\0\5\0\6\0"s;
}

const Registration kTokenShardTarget(
    {"token_shard", FuzzTokenShard, [] {
       const auto shard = [](int magic, int version, int count) {
         return LittleEndian(magic, 4) + LittleEndian(version, 4) +
                LittleEndian(count, 4) + std::string(1012, 0) +
                "twenty-four bytes of ids";
       };
       return Strings{shard(20240520, 1, 12), shard(20240801, 7, 6),
                      NpyOf("(6,)"), NpyOf("(2, 3)"), "\1\0\2\0\3\0\4\0"s};
     }});

}  // namespace
}  // namespace pipeline::fuzz
