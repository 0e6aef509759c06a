// Tells audio formats apart. libsndfile gives what is left of a damaged file
// without a word, so the containers' framing is checked here first.

#include <ogg/ogg.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <new>

#include "src/base/fail.h"
#include "src/media/audio/decoders.h"
#include "src/media/audio/mp3_frames.h"
#include "src/media/bytes.h"

namespace pipeline::internal {
namespace {

using namespace std::string_view_literals;  // NOLINT: for NULs in signatures.

// A writer that cannot seek back leaves about 2 or 4 GiB as the size.
constexpr uint64_t kMinPlaceholder = 0x7fff0000;

void CheckSampleBytes(const char* format, uint64_t there, uint64_t declared) {
  if (there >= declared) return;
  Fail(Code::kDataLoss,
       "The {} audio is cut short: it has {} of its {} bytes of samples.",
       format, there, declared);
}

void CheckWav(std::string_view bytes) {
  const std::optional<RiffChunk> data = FindRiffChunk(bytes, "data");
  if (!data) {
    if (NumberAt(bytes, 4, 4) <= bytes.size())
      return;  // For libsndfile to judge.
    Fail(Code::kDataLoss, "The WAV audio is cut short before its samples.");
  }
  const bool wide = bytes.starts_with("RF64");
  const uint64_t size = wide ? NumberAt(bytes, 28, 8) : data->size;
  if (wide || size < kMinPlaceholder)
    CheckSampleBytes("WAV", data->rest.size(), size);
  const uint64_t total = wide ? NumberAt(bytes, 20, 8) : NumberAt(bytes, 4, 4);
  // An empty clip may have other chunks after it, whose names are text.
  const auto is_text = [](char c) { return c >= ' ' && c <= '~'; };
  const bool chunk_follows =
      total + 8 == bytes.size() &&
      std::ranges::all_of(data->rest.substr(0, 4), is_text) &&
      NumberAt(data->rest, 4, 4) < data->rest.size();
  if (size == 0 && !data->rest.empty() && !chunk_follows) {
    Fail(Code::kDataLoss,
         "The WAV audio's header was never finished: it declares no samples, "
         "but {} bytes follow.",
         data->rest.size());
  }
}

// Every page must be there, with the right checksum.
void CheckOgg(std::string_view bytes) {
  constexpr size_t kOggFeed = size_t{64} << 10;
  ogg_sync_state state;
  ogg_sync_init(&state);
  const std::unique_ptr<ogg_sync_state, int (*)(ogg_sync_state*)> sync(
      &state, &ogg_sync_clear);
  int64_t pages = 0;
  bool ended = false;
  while (true) {
    ogg_page page;
    const int found = ogg_sync_pageout(sync.get(), &page);
    if (found > 0) {
      if (pages > 0 && ogg_page_bos(&page) != 0) {
        FailArgument(
            "The Ogg audio has several streams, and only single ones are "
            "decoded.");
      }
      if (ogg_page_pageno(&page) != pages) break;
      ++pages;
      ended = ogg_page_eos(&page) != 0;
    } else if (found == 0) {
      if (bytes.empty()) break;
      char* room = ogg_sync_buffer(sync.get(), kOggFeed);
      if (room == nullptr) throw std::bad_alloc();
      const size_t count = bytes.copy(room, kOggFeed);
      ogg_sync_wrote(sync.get(), count);
      bytes.remove_prefix(count);
    }
  }
  if (!ended) {
    Fail(Code::kDataLoss,
         "The Ogg audio is cut short, or damaged, after {} good pages.", pages);
  }
}

// How a container that is a list of chunks lays them out.
struct ChunkLayout {
  const char* format;
  std::string_view samples;  // The name of the chunk that holds them.
  uint64_t first;            // Where the first chunk is.
  uint64_t name_bytes = 4;
  uint64_t size_bytes = 4;
  ByteOrder order = ByteOrder::kBig;
  uint64_t alignment = 2;
  bool size_has_header = false;
  // From this size up, the length was not known when the header was written.
  uint64_t min_placeholder = 0x7f000000;
};

void CheckChunks(std::string_view bytes, const ChunkLayout& layout) {
  const uint64_t header = layout.name_bytes + layout.size_bytes;
  for (uint64_t at = layout.first; at + header <= bytes.size();) {
    uint64_t size = NumberAt(bytes, at + layout.name_bytes, layout.size_bytes,
                             layout.order);
    if (layout.size_has_header) size -= std::min(size, header);
    const uint64_t rest = bytes.size() - at - header;
    if (bytes.substr(at).starts_with(layout.samples)) {
      if (size < layout.min_placeholder)
        CheckSampleBytes(layout.format, rest, size);
      return;
    }
    if (size > rest) break;
    at += header + size + -size % layout.alignment;
  }
  Fail(Code::kDataLoss, "The {} audio is cut short before its samples.",
       layout.format);
}

void CheckAiff(std::string_view bytes) {
  CheckChunks(bytes, {.format = "AIFF", .samples = "SSND", .first = 12});
}

void CheckSvx(std::string_view bytes) {
  CheckChunks(bytes, {.format = "IFF", .samples = "BODY", .first = 12});
}

void CheckCaf(std::string_view bytes) {
  CheckChunks(bytes, {.format = "CAF",
                      .samples = "data",
                      .first = 8,
                      .size_bytes = 8,
                      .alignment = 1,
                      .min_placeholder = UINT64_MAX});
}

void CheckWave64(std::string_view bytes) {
  CheckChunks(bytes, {.format = "Wave64",
                      .samples = "data",
                      .first = 40,
                      .name_bytes = 16,
                      .size_bytes = 8,
                      .order = ByteOrder::kLittle,
                      .alignment = 8,
                      .size_has_header = true,
                      .min_placeholder = uint64_t{1} << 62});
}

void CheckAu(std::string_view bytes) {
  const ByteOrder order =
      bytes.starts_with(".snd") ? ByteOrder::kBig : ByteOrder::kLittle;
  const uint64_t size = NumberAt(bytes, 8, 4, order);
  if (size == UINT32_MAX) return;
  CheckSampleBytes("AU", BytesAt(bytes, NumberAt(bytes, 4, 4, order)).size(),
                   size);
}

// The header is text: its own size, and then lines of a name, type and value.
void CheckSphere(std::string_view bytes) {
  const auto number_after = [](std::string_view text, std::string_view key) {
    const size_t at = text.find(key);
    text = at == text.npos ? "" : text.substr(at + key.size());
    text = BytesAt(text, text.find_first_not_of(' '));
    uint64_t number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number;
  };
  const std::string_view header =
      bytes.substr(0, number_after(bytes, "NIST_1A\n"));
  if (header.find("embedded-") != header.npos) {
    FailArgument(
        "The NIST SPHERE audio is compressed, as with shorten, and only plain "
        "samples are decoded. Convert it with sph2pipe.");
  }
  const uint64_t width = number_after(header, "sample_n_bytes -i");
  CheckSampleBytes("NIST SPHERE", bytes.size() - header.size(),
                   number_after(header, "sample_count -i") *
                       number_after(header, "channel_count -i") *
                       std::max<uint64_t>(width, 1));
}

struct AudioContainer {
  const char* name;
  std::string_view signature;  // '?' stands for any byte.
  void (*check)(std::string_view bytes) = nullptr;
};

// libsndfile is given only these. Of other bytes it would make guesses, and
// look for a resource fork in the working directory.
constexpr auto kAudioContainers = std::to_array<AudioContainer>({
    {"WAV", "????????WAVE", CheckWav},
    {"Ogg", "OggS", CheckOgg},
    {"AIFF", "FORM????AIF", CheckAiff},
    {"CAF", "caff\0\1"sv, CheckCaf},
    {"Wave64", "riff\x2e\x91\xcf\x11", CheckWave64},
    {"AU", ".snd", CheckAu},
    {"AU", "dns.", CheckAu},
    {"NIST SPHERE", "NIST_1A\n", CheckSphere},
    {"IFF", "FORM????8SVX", CheckSvx},
    {"IFF", "FORM????16SV", CheckSvx},
    {"VOC", "Creative Voice File"},
    {"IRCAM", "\x64\xa3?\0"sv},
    {"IRCAM", "\0?\xa3\x64"sv},
    {"PAF", " paf"},
    {"PAF", "fap "},
    {"PVF", "PVF1\n"},
    {"AVR", "2BIT"},
    {"WVE", "ALawSoundFile"},
    {"XI", "Extended Instrument: "},
    {"SDS", "\xf0\x7e?\1"},
    {"MAT5", "MATLAB 5"},
    {"MAT4", "\0\0\0\0\1\0\0\0\1\0\0\0"sv},
    {"MAT4", "\0\0\3\xe8\0\0\0\1\0\0\0\1"sv},
    {"MPC 2000", "\1\4???????????????? "},
});

// It has no signature, but its count of 16-bit samples must fit the file.
bool IsHtkWaveform(std::string_view bytes) {
  return BytesAt(bytes, 8, 4) == "\0\2\0\0"sv &&
         12 + 2 * NumberAt(bytes, 0, 4, ByteOrder::kBig) == bytes.size();
}

// The frames of a WAV file whose encoding is MP3, or nothing.
std::optional<std::string_view> Mp3InWav(std::string_view bytes) {
  constexpr uint64_t kMp3Tag = 0x55;
  if (BytesAt(bytes, 8, 4) != "WAVE") return std::nullopt;
  const std::optional<RiffChunk> format = FindRiffChunk(bytes, "fmt ");
  const std::optional<RiffChunk> data = FindRiffChunk(bytes, "data");
  if (!format || !data || NumberAt(format->rest, 0, 2) != kMp3Tag)
    return std::nullopt;
  return data->rest.substr(0, data->size);
}

// Loads what OpenAudio() looks at. The readers of these three formats load the
// rest as they need it, and any other is checked or scanned from end to end.
void LoadHeader(LazyBytes& lazy) {
  const std::string_view head = lazy.bytes().substr(0, size_t{32} << 10);
  lazy.Load(head);
  const bool is_plain_wav = BytesAt(head, 8, 4) == "WAVE" &&
                            FindRiffChunk(head, "fmt ") &&
                            FindRiffChunk(head, "data") && !Mp3InWav(head);
  if (!is_plain_wav && !head.starts_with("fLaC") &&
      !head.starts_with("NIST_1A\n"))
    lazy.LoadAll();
}

}  // namespace

std::unique_ptr<AudioReader> OpenAudio(std::string_view bytes,
                                       LazyBytes* lazy) {
  if (lazy != nullptr && !lazy->is_whole()) LoadHeader(*lazy);
  // Some taggers put ID3 in front of any format.
  const std::string_view tagged = bytes;
  while (const uint64_t size = Id3Bytes(bytes)) bytes = BytesAt(bytes, size);
  if (bytes.starts_with("fLaC")) return OpenFlac(bytes, lazy);
  for (const auto& [name, signature, check] : kAudioContainers) {
    if (!std::ranges::equal(signature, bytes.substr(0, signature.size()),
                            [](char a, char b) { return a == '?' || a == b; }))
      continue;
    if (check != nullptr) check(bytes);
    if (const auto frames = Mp3InWav(bytes)) return OpenMp3(*frames);
    return OpenSoundFile(bytes, name, lazy);
  }
  if (IsHtkWaveform(bytes)) return OpenSoundFile(bytes, "HTK", lazy);
  const std::string_view unpadded =
      BytesAt(bytes, bytes.find_first_not_of('\0'));
  if (BeginsWithMp3Frame(unpadded)) return OpenMp3(unpadded);
  if (bytes.size() != tagged.size() && !BeginsWithAacFrame(unpadded))
    FailAudio("MP3", "no frame follows its ID3 tag");
  FailUnknownFormat(bytes, "WAV, FLAC, MP3, Ogg or the like");
}

}  // namespace pipeline::internal
