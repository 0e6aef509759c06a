// libsndfile gives what is left of a damaged WAV or Ogg file without a word,
// so their framing is checked here first.

#include <ogg/ogg.h>
#include <sndfile.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "src/base/fail.h"
#include "src/media/bytes.h"
#include "src/media/media.h"

namespace pipeline::internal {
namespace {

void CheckWav(std::string_view bytes) {
  // A writer that cannot seek back leaves about 2 or 4 GiB as the size.
  constexpr uint64_t kMinPlaceholder = 0x7fff0000;
  const std::optional<RiffChunk> data = FindRiffChunk(bytes, "data");
  if (!data) {
    if (NumberAt(bytes, 4, 4) <= bytes.size())
      return;  // For libsndfile to judge.
    Fail(Code::kDataLoss, "The WAV audio is cut short before its samples.");
  }
  const bool wide = bytes.starts_with("RF64");
  const uint64_t size = wide ? NumberAt(bytes, 28, 8) : data->size;
  if (size > data->rest.size() && (wide || size < kMinPlaceholder)) {
    Fail(Code::kDataLoss,
         "The WAV audio is cut short: it has {} of its {} bytes of samples.",
         data->rest.size(), size);
  }
  const uint64_t total = wide ? NumberAt(bytes, 20, 8) : NumberAt(bytes, 4, 4);
  if (size == 0 && !data->rest.empty() && total + 8 != bytes.size()) {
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

// Some taggers put ID3 in front of any format.
std::string_view WithoutId3(std::string_view bytes) {
  if (!bytes.starts_with("ID3")) return bytes;
  uint64_t size = 0;
  for (const char digit : BytesAt(bytes, 6, 4))
    size = size << 7 | (digit & 0x7f);
  return BytesAt(bytes, 10 + size);
}

// Returns the format's name.
const char* CheckAudioFraming(std::string_view& bytes) {
  const std::string_view tagged = std::exchange(bytes, WithoutId3(bytes));
  if (bytes.starts_with("fLaC")) return "FLAC";
  if (bytes.starts_with("OggS")) {
    CheckOgg(bytes);
    return "Ogg";
  }
  if (BytesAt(bytes, 8, 4) != "WAVE")
    FailUnknownFormat(tagged, "WAV, FLAC or Ogg audio");
  CheckWav(bytes);
  return "WAV";
}

class SoundFile {
 public:
  explicit SoundFile(std::string_view bytes)
      : bytes_(bytes), format_(CheckAudioFraming(bytes_)) {
    SF_VIRTUAL_IO io = {
        .get_filelen = [](void* self) { return Of(self).size(); },
        .seek = [](sf_count_t offset, int whence,
                   void* self) { return Of(self).Seek(offset, whence); },
        .read = [](void* out, sf_count_t size,
                   void* self) { return Of(self).Read(out, size); },
        .write = nullptr,
        .tell = [](void* self) { return Of(self).at_; }};
    file_ = sf_open_virtual(&io, SFM_READ, &info_, this);
    // The library keeps the reason in a global, which other threads overwrite.
    if (file_ == nullptr)
      FailAudio("its header is damaged, or its encoding unknown");
  }
  SoundFile(const SoundFile&) = delete;
  SoundFile& operator=(const SoundFile&) = delete;
  ~SoundFile() { sf_close(file_); }

  const SF_INFO& info() const { return info_; }

  // Fewer than `frames` only at the end.
  int64_t ReadFrames(char* out, int64_t frames) {
    const int64_t read =
        sf_readf_float(file_, reinterpret_cast<float*>(out), frames);
    if (sf_error(file_) != SF_ERR_NO_ERROR)
      FailAudio("it is cut short, or damaged");
    return read;
  }

  [[noreturn]] void FailAudio(std::string_view cause) const {
    Fail(Code::kDataLoss, "The {} audio cannot be decoded: {}.", format_,
         cause);
  }

 private:
  static SoundFile& Of(void* self) { return *static_cast<SoundFile*>(self); }

  sf_count_t size() const { return static_cast<sf_count_t>(bytes_.size()); }

  sf_count_t Seek(sf_count_t offset, int whence) {
    const sf_count_t base = whence == SEEK_SET   ? 0
                            : whence == SEEK_CUR ? at_
                                                 : size();
    if (offset < -base || offset > SF_COUNT_MAX - base) return -1;
    return at_ = base + offset;
  }

  sf_count_t Read(void* out, sf_count_t max_count) {
    const auto count = static_cast<sf_count_t>(
        BytesAt(bytes_, at_).copy(static_cast<char*>(out), max_count));
    at_ += count;
    return count;
  }

  std::string_view bytes_;
  const char* format_;
  sf_count_t at_ = 0;
  SF_INFO info_{};
  SNDFILE* file_ = nullptr;
};

void CheckAudioOptions(const SF_INFO& info, const DecodeAudioOptions& options) {
  if (options.rate.value_or(kAny) != kAny && info.samplerate != options.rate) {
    FailArgument(
        "The audio has a rate of {} Hz, but rate is {}. Nothing is resampled.",
        info.samplerate, options.rate.value_or(kAny));
  }
  if (options.channels.value_or(kAny) != kAny &&
      info.channels != options.channels) {
    FailArgument("The audio's number of channels is {}, but channels is {}.",
                 info.channels, options.channels.value_or(kAny));
  }
}

}  // namespace

AudioFormat ReadAudioFormat(std::string_view bytes,
                            const DecodeAudioOptions& options) {
  const SoundFile file(bytes);
  CheckAudioOptions(file.info(), options);
  return {file.info().samplerate, file.info().channels};
}

Samples DecodeSamples(std::string_view bytes, const DecodeAudioOptions& options,
                      BufferPool& pool) {
  SoundFile file(bytes);
  const SF_INFO& info = file.info();
  CheckAudioOptions(info, options);
  const auto check_length = [&](int64_t frames) {
    if (frames <= options.max_samples / info.channels) return;
    FailArgument(
        "The audio has more than the limit of {} samples, over all channels. "
        "The option {} of decode_audio raises it.",
        options.max_samples, Option("max_samples"));
  };
  // A FLAC file that was written to a pipe does not know its length.
  const bool known = info.frames != SF_COUNT_MAX;
  if (known) check_length(info.frames);

  // The header may lie, so room is made as samples really arrive.
  constexpr int64_t kGrowth = 4;
  const size_t frame_bytes = info.channels * sizeof(float);
  const int64_t max_count =
      known ? info.frames
            : std::min(options.max_samples, INT64_MAX / 2) / info.channels + 1;
  int64_t room =
      kGrowth * static_cast<int64_t>(bytes.size()) / info.channels + 1;
  Samples samples = {{}, 0, {info.samplerate, info.channels}};
  for (;; room *= kGrowth) {
    room = std::min(room, max_count);
    Buffer larger = pool.Allocate(room * frame_bytes);
    const size_t filled = samples.frames * frame_bytes;
    if (filled > 0) std::memcpy(larger.data, samples.floats.data, filled);
    samples.floats = std::move(larger);
    samples.frames +=
        file.ReadFrames(samples.floats.data + filled, room - samples.frames);
    if (samples.frames < room || room == max_count) break;
  }
  check_length(samples.frames);
  if (known && samples.frames != info.frames) {
    file.FailAudio(fmt::format("only {} of its {} frames are there",
                               samples.frames, info.frames));
  }
  return samples;
}

}  // namespace pipeline::internal
