#include "src/media/audio/mp3_frames.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "src/base/fail.h"
#include "src/media/audio/audio_reader.h"
#include "src/media/bytes.h"

namespace pipeline::internal {
namespace {

struct Mp3Header {
  int layer = 0;
  int64_t rate = 0;
  int64_t channels = 0;
  int64_t samples = 0;
  uint64_t bytes = 0;  // Of the whole frame, or 0 for a "free" bit rate.
  // Of layer 3: where the side information is, and its size.
  uint64_t side_at = 0;
  uint64_t side_bytes = 0;
};

std::optional<Mp3Header> ParseMp3Header(std::string_view bytes) {
  // In units of 8 kbit/s: MPEG-1's three layers, and MPEG-2's first and others.
  static constexpr std::array<std::array<uint8_t, 15>, 5> kBitRates = {{
      {0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56},
      {0, 4, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48},
      {0, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40},
      {0, 4, 6, 7, 8, 10, 12, 14, 16, 18, 20, 22, 24, 28, 32},
      {0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 20},
  }};
  static constexpr std::array<int64_t, 3> kRates = {44100, 48000, 32000};
  const uint64_t word = NumberAt(bytes, 0, 4, ByteOrder::kBig);
  const uint64_t version = word >> 19 & 3;  // 3 is MPEG-1, 2 is 2 and 0 is 2.5.
  const int layer = 4 - static_cast<int>(word >> 17 & 3);
  const uint64_t bit_rate = word >> 12 & 15;
  const uint64_t rate = word >> 10 & 3;
  if (word >> 21 != 0x7ff || version == 1 || layer == 4 || bit_rate == 15 ||
      rate == 3)
    return std::nullopt;
  const bool mpeg1 = version == 3;
  Mp3Header header = {.layer = layer,
                      .rate = kRates[rate] >> (mpeg1 ? 0 : 2 - version / 2),
                      .channels = (word >> 6 & 3) == 3 ? 1 : 2,
                      .samples = layer == 1 ? 384 : 1152};
  if (layer == 3 && !mpeg1) header.samples = 576;
  const int64_t per_second =
      1000 * kBitRates[mpeg1 ? layer - 1 : std::min(layer, 2) + 2][bit_rate];
  const int64_t slot = layer == 1 ? 4 : 1;
  const int64_t slots = header.samples * per_second / header.rate / slot;
  if (bit_rate != 0) header.bytes = (slots + (word >> 9 & 1)) * slot;
  const bool mono = header.channels == 1;
  header.side_at = (word >> 16 & 1) != 0 ? 4 : 6;  // After a checksum, if any.
  header.side_bytes = mpeg1 ? (mono ? 17 : 32) : (mono ? 9 : 17);
  return header;
}

// The size of the tag of any kind that the bytes begin with, or 0.
uint64_t Mp3TagBytes(std::string_view bytes) {
  constexpr uint64_t kId3v1 = 128;
  constexpr uint64_t kExtendedId3v1 = 227;
  constexpr uint64_t kApeHeader = 32;
  if (bytes.starts_with("TAG+") &&
      BytesAt(bytes, kExtendedId3v1).starts_with("TAG"))
    return kExtendedId3v1;
  if (bytes.starts_with("TAG")) return kId3v1;
  if (bytes.starts_with("APETAGEX")) return kApeHeader + NumberAt(bytes, 12, 4);
  if (bytes.starts_with("LYRICSBEGIN")) return bytes.size();
  // An APE tag may have only a footer, which ends the file or precedes ID3v1.
  for (const uint64_t after : {uint64_t{0}, kId3v1}) {
    if (bytes.size() < after + kApeHeader) break;
    const uint64_t size = bytes.size() - after;
    const std::string_view footer = bytes.substr(size - kApeHeader);
    if (footer.starts_with("APETAGEX") && NumberAt(footer, 12, 4) == size)
      return size;
  }
  return Id3Bytes(bytes);
}

// What an encoder says in a first frame that has no sound.
struct XingTag {
  int64_t frames = 0;  // These two are 0 if it does not say.
  uint64_t bytes = 0;
  int64_t delay = 0;  // The samples that it added, before and after.
  int64_t padding = 0;
};

std::optional<XingTag> ParseXingTag(std::string_view bytes,
                                    const Mp3Header& header) {
  if (header.layer != 3) return std::nullopt;
  std::string_view rest =
      BytesAt(bytes.substr(0, header.bytes), 4 + header.side_bytes);
  if (!rest.starts_with("Xing") && !rest.starts_with("Info"))
    return std::nullopt;
  const auto take = [&rest](uint64_t size) {
    const uint64_t number = NumberAt(rest, 0, 4, ByteOrder::kBig);
    rest = BytesAt(rest, size);
    return static_cast<int64_t>(number);
  };
  take(4);
  const int64_t flags = take(4);
  XingTag tag;
  if ((flags & 1) != 0) tag.frames = take(4);
  if ((flags & 2) != 0) tag.bytes = take(4);
  if ((flags & 4) != 0) take(100);  // A table for seeking.
  if ((flags & 8) != 0) take(4);    // The quality.
  // LAME's extension, which begins with the encoder's name.
  if (NumberAt(rest, 0, 1) != 0) {
    const auto added =
        static_cast<int64_t>(NumberAt(rest, 21, 3, ByteOrder::kBig));
    tag.delay = added >> 12;
    tag.padding = added & 0xfff;
  }
  return tag;
}

// Whether a few frames in a row begin anywhere in the bytes.
bool HasMp3Frames(std::string_view bytes) {
  constexpr int kEnough = 3;
  for (size_t at = 0; (at = bytes.find('\xff', at)) != bytes.npos; ++at) {
    if (CountMp3Frames(bytes.substr(at), kEnough) == kEnough) return true;
  }
  return false;
}

void TrimToRecording(const XingTag& tag, uint64_t frame_bytes,
                     Mp3Stream& stream) {
  constexpr int64_t kDecoderDelay = 529;
  const int64_t frames = std::ssize(stream.frames);
  // Some encoders count the tag's own frame.
  const bool counts_itself =
      tag.frames == frames + 1 && tag.bytes > 0 && tag.bytes <= frame_bytes;
  if (frames < tag.frames && !counts_itself) {
    Fail(Code::kDataLoss,
         "The MP3 audio is cut short: it has {} of its {} MPEG frames.", frames,
         tag.frames);
  }
  // With more frames, files were joined, and the padding is not at the end.
  if (frames <= tag.frames)
    stream.end -=
        std::clamp<int64_t>(tag.padding - kDecoderDelay, 0, stream.end);
  stream.begin = std::min(tag.delay + kDecoderDelay, stream.end);
}

}  // namespace

uint64_t Id3Bytes(std::string_view bytes) {
  constexpr uint64_t kHeader = 10;
  if (!bytes.starts_with("ID3")) return 0;
  uint64_t size = 0;
  for (const char digit : BytesAt(bytes, 6, 4))
    size = size << 7 | (digit & 0x7f);
  const bool has_footer = (NumberAt(bytes, 5, 1) & 0x10) != 0;
  return kHeader + size + (has_footer ? kHeader : 0);
}

int CountMp3Frames(std::string_view bytes, int enough) {
  for (int count = 0; count < enough; ++count) {
    const std::optional<Mp3Header> header = ParseMp3Header(bytes);
    if (!header || header->bytes == 0) return count;
    bytes = BytesAt(bytes, header->bytes);
  }
  return enough;
}

bool BeginsWithMp3Frame(std::string_view bytes) {
  // The mark of UTF-16 text is also a header of layer 1, which is rare.
  const std::optional<Mp3Header> header = ParseMp3Header(bytes);
  return header && (header->layer != 1 || CountMp3Frames(bytes, 2) == 2);
}

bool BeginsWithAacFrame(std::string_view bytes) {
  return (NumberAt(bytes, 0, 2, ByteOrder::kBig) & 0xfff6) == 0xfff0;
}

Mp3Stream FindMp3Frames(std::string_view bytes) {
  const std::optional<Mp3Header> first = ParseMp3Header(bytes);
  if (!first) FailAudio("MP3", "it does not begin with a frame");
  if (first->bytes == 0) {
    FailArgument(
        "The MP3 audio has a free bit rate, and only the standard ones are "
        "decoded.");
  }
  const std::optional<XingTag> tag = ParseXingTag(bytes, *first);
  Mp3Stream stream = {first->rate, first->channels, first->samples};
  uint64_t frame_bytes = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    const size_t at = bytes.size() - rest.size();
    const std::optional<Mp3Header> header = ParseMp3Header(rest);
    if (!header || header->bytes == 0) {
      if (const uint64_t size = Mp3TagBytes(rest)) {
        rest = BytesAt(rest, size);
        continue;
      }
      // Anything may follow if it is known that no sound is missing.
      const bool complete = tag && tag->frames == std::ssize(stream.frames);
      if (complete && !HasMp3Frames(rest)) break;
      rest = BytesAt(rest, rest.find_first_not_of('\0'));
      if (rest.empty() || Mp3TagBytes(rest) > 0) continue;
      Fail(Code::kDataLoss,
           "The MP3 audio is cut short, or damaged, after {} good MPEG frames.",
           stream.frames.size());
    }
    if (header->rate != first->rate || header->channels != first->channels ||
        header->layer != first->layer) {
      FailAudio("MP3", fmt::format("its rate, channels or layer change after "
                                   "{} MPEG frames, so it is damaged, or "
                                   "several files were joined",
                                   stream.frames.size()));
    }
    if (header->bytes > rest.size()) {
      Fail(Code::kDataLoss,
           "The MP3 audio is cut short: its last frame has {} of its {} bytes.",
           rest.size(), header->bytes);
    }
    if (at > 0 || !tag) stream.frames.push_back(rest.substr(0, header->bytes));
    frame_bytes += header->bytes;
    rest.remove_prefix(header->bytes);
  }
  stream.end = std::ssize(stream.frames) * stream.frame_samples;
  if (tag && tag->frames > 0) TrimToRecording(*tag, frame_bytes, stream);
  return stream;
}

int64_t Mp3Reservoir::BytesOf(std::string_view frame) {
  const Mp3Header header = ParseMp3Header(frame).value_or(Mp3Header());
  return std::ssize(BytesAt(frame, header.side_at + header.side_bytes));
}

std::string_view Mp3Reservoir::Add(std::string_view frame) {
  if (bytes_ >= kMaxBytes) return frame;
  const int64_t there = std::exchange(bytes_, bytes_ + BytesOf(frame));
  const Mp3Header header = ParseMp3Header(frame).value_or(Mp3Header());
  // The side information begins with how far back the data does.
  const int shift = header.samples == 1152 ? 7 : 8;
  const uint64_t needed =
      NumberAt(frame, header.side_at, 2, ByteOrder::kBig) >> shift;
  if (header.layer != 3 || std::cmp_less_equal(needed, there)) return frame;
  silent_ = frame;
  std::string side(header.side_bytes, 0);
  side[0] = static_cast<char>(there << shift >> 8);
  side[1] = static_cast<char>(there << shift);
  side.copy(&silent_[header.side_at], silent_.size() - header.side_at);
  return silent_;
}

}  // namespace pipeline::internal
