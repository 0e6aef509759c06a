#include <sndfile.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <memory>

#include "src/media/audio/decoders.h"
#include "src/media/bytes.h"

namespace pipeline::internal {
namespace {

constexpr int64_t kMaxVorbisBlock = 8192;

// At least. libsndfile lands in the wrong place if it seeks into that page.
int64_t FramesOfLastOggPage(std::string_view bytes) {
  constexpr std::string_view kPage("OggS\0", 5);
  const size_t last = bytes.rfind(kPage);
  const size_t before = bytes.substr(0, last).rfind(kPage);
  const auto position = [&](size_t page) {
    return NumberAt(BytesAt(bytes, page), 6, 8);
  };
  // A page on which no packet ends has the position -1.
  if (position(before) > position(last)) return INT64_MAX / 2;
  return static_cast<int64_t>(
      std::min<uint64_t>(position(last) - position(before), INT64_MAX / 2));
}

class SoundFile final : public AudioReader {
 public:
  SoundFile(std::string_view bytes, const char* name, LazyBytes* lazy)
      : bytes_(bytes), lazy_(lazy) {
    SF_VIRTUAL_IO io = {
        .get_filelen = [](void* self) { return Of(self).size(); },
        .seek = [](sf_count_t offset, int whence,
                   void* self) { return Of(self).SeekByte(offset, whence); },
        .read = [](void* out, sf_count_t size,
                   void* self) { return Of(self).ReadBytes(out, size); },
        .write = nullptr,
        .tell = [](void* self) { return Of(self).at_; }};
    file_ = sf_open_virtual(&io, SFM_READ, &info_, this);
    if (file_ == nullptr && read_error_) std::rethrow_exception(read_error_);
    // The library keeps the reason in a global, which other threads overwrite.
    if (file_ == nullptr)
      FailAudio(name, "its header is damaged, or its encoding unknown");
    format_ = {name, info_.samplerate, info_.channels, {}, size()};
    if (info_.frames != SF_COUNT_MAX) format_.frames = info_.frames;
  }
  SoundFile(const SoundFile&) = delete;
  SoundFile& operator=(const SoundFile&) = delete;
  ~SoundFile() override { sf_close(file_); }

  const AudioFormat& format() const override { return format_; }

  int64_t Seek(int64_t frame) override {
    frame -= std::min(frame, FramesBeforeSeek());
    if (frame > 0 && sf_seek(file_, frame, SEEK_SET) != frame) FailDamaged();
    return frame;
  }

  int64_t Read(float* out, int64_t frames) override {
    const int64_t read = sf_readf_float(file_, out, frames);
    if (read_error_ || sf_error(file_) != SF_ERR_NO_ERROR) FailDamaged();
    return read;
  }

 private:
  static SoundFile& Of(void* self) { return *static_cast<SoundFile*>(self); }

  // How much must be decoded before a frame for it to come out right.
  int64_t FramesBeforeSeek() const {
    if (info_.seekable == 0) return INT64_MAX;
    switch (info_.format & SF_FORMAT_SUBMASK) {
      case SF_FORMAT_VORBIS:
        return FramesOfLastOggPage(bytes_) + kMaxVorbisBlock;
      case SF_FORMAT_OPUS:  // Its decoder's state only converges.
        return FramesOfLastOggPage(bytes_) + int64_t{2} * info_.samplerate;
      case SF_FORMAT_DPCM_8:
      case SF_FORMAT_DPCM_16:
      case SF_FORMAT_DWVW_12:
      case SF_FORMAT_DWVW_16:
      case SF_FORMAT_DWVW_24:
      case SF_FORMAT_DWVW_N:
        return INT64_MAX;
      default:
        return 0;
    }
  }

  [[noreturn]] void FailDamaged() const {
    if (read_error_) std::rethrow_exception(read_error_);
    FailAudio(format_.name, "it is cut short, or damaged");
  }

  sf_count_t size() const { return static_cast<sf_count_t>(bytes_.size()); }

  sf_count_t SeekByte(sf_count_t offset, int whence) {
    const sf_count_t base = whence == SEEK_SET   ? 0
                            : whence == SEEK_CUR ? at_
                                                 : size();
    if (offset < -base || offset > SF_COUNT_MAX - base) return -1;
    return at_ = base + offset;
  }

  sf_count_t ReadBytes(void* out, sf_count_t max_count) {
    const std::string_view part = BytesAt(bytes_, at_, max_count);
    try {
      if (lazy_ != nullptr) lazy_->Load(part);
    } catch (...) {
      read_error_ = std::current_exception();  // It must not pass through C.
      return 0;
    }
    const auto count = static_cast<sf_count_t>(
        part.copy(static_cast<char*>(out), part.size()));
    at_ += count;
    return count;
  }

  std::string_view bytes_;
  LazyBytes* lazy_;
  std::exception_ptr read_error_;
  sf_count_t at_ = 0;
  SF_INFO info_{};
  SNDFILE* file_ = nullptr;
  AudioFormat format_;
};

}  // namespace

std::unique_ptr<AudioReader> OpenSoundFile(std::string_view bytes,
                                           const char* name, LazyBytes* lazy) {
  return std::make_unique<SoundFile>(bytes, name, lazy);
}

}  // namespace pipeline::internal
