// xz, bzip2 and lz4, on what their libraries write and on anything else.

#include <bzlib.h>
#include <lz4frame.h>
#include <lzma.h>

#include "src/formats/fixed_length/fixed_length.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

// One stream or frame. The bits of `variant` choose the writer's options.
std::string PackOnce(Compression codec, std::string text, size_t variant) {
  std::string file(text.size() + text.size() / 8 + 1024, 0);
  size_t size = 0;
  if (codec == Compression::kXz) {
    lzma_easy_buffer_encode(
        0, (variant & 1) != 0 ? LZMA_CHECK_NONE : LZMA_CHECK_CRC64, nullptr,
        reinterpret_cast<const uint8_t*>(text.data()), text.size(),
        reinterpret_cast<uint8_t*>(file.data()), &size, file.size());
  } else if (codec == Compression::kBzip2) {
    unsigned room = file.size();
    BZ2_bzBuffToBuffCompress(file.data(), &room, text.data(), text.size(), 1, 0,
                             0);
    size = room;
  } else {
    LZ4F_preferences_t preferences{};
    LZ4F_frameInfo_t& frame = preferences.frameInfo;
    if ((variant & 1) != 0) frame.blockMode = LZ4F_blockIndependent;
    if ((variant & 2) != 0) frame.blockChecksumFlag = LZ4F_blockChecksumEnabled;
    if ((variant & 4) != 0)
      frame.contentChecksumFlag = LZ4F_contentChecksumEnabled;
    if ((variant & 8) != 0) frame.contentSize = text.size();
    size = LZ4F_compressFrame(file.data(), file.size(), text.data(),
                              text.size(), &preferences);
  }
  return file.substr(0, size);
}

// The body is a compressed file, or else what to compress.
template <Compression kCodec>
void FuzzCodec(Input& input) {
  input.Stretch();
  std::string file = input.body();
  std::optional<std::string> expected;
  if (input.OneIn(4)) {
    expected = file;
    const size_t cut = input.Pick(file.size());
    file = PackOnce(kCodec, file.substr(0, cut), input.Pick(16)) +
           PackOnce(kCodec, file.substr(cut), input.Pick(16));
    if (input.Damage(file)) expected.reset();
  }
  constexpr size_t kRecord = 7;
  const Reading got =
      CheckFormat(internal::FixedLengthFormat({.record_bytes = kRecord}), file,
                  kCodec, false, input);
  if (!expected || got.gave_up) return;
  if (got.error) Broken("a sound stream is read", got.error->what());
  std::string text;
  for (const std::string& row : got.rows) text += row;
  Require(text == expected->substr(0, expected->size() / kRecord * kRecord),
          "decompression gives what was compressed");
}

template <Compression kCodec>
Strings PackedSamples() {
  std::string text;
  for (int i = 0; i < 60; ++i) text += std::to_string(i * i) + " squares\n";
  return {PackOnce(kCodec, text, 0), PackOnce(kCodec, text, 15),
          PackOnce(kCodec, "", 4) + PackOnce(kCodec, "too short to shrink", 3) +
              std::string(8, 0),
          PackOnce(kCodec, std::string(70'000, 'a'), 6)};
}

const Registration kXzTarget({"xz", FuzzCodec<Compression::kXz>,
                              PackedSamples<Compression::kXz>});
const Registration kBzip2Target({"bzip2", FuzzCodec<Compression::kBzip2>,
                                 PackedSamples<Compression::kBzip2>});
const Registration kLz4Target({"lz4", FuzzCodec<Compression::kLz4>,
                               PackedSamples<Compression::kLz4>});

}  // namespace
}  // namespace pipeline::fuzz
