// Turns text in other encodings into UTF-8, as it is read.

#ifndef PIPELINE_IO_TRANSCODER_H_
#define PIPELINE_IO_TRANSCODER_H_

#include <iconv.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace pipeline::internal {

// What a file that begins with `head` must be converted from; empty for UTF-8.
// A byte-order mark counts for more than what is `declared`.
std::string EncodingOf(std::string_view head, const std::string& declared);

class Transcoder {
 public:
  // Gives at least a byte, or none at the end.
  using Source = std::function<size_t(std::span<char>)>;

  // Throws InvalidArgument if there is no such encoding.
  Transcoder(std::string encoding, Source source);
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;
  ~Transcoder() { iconv_close(converter_); }

  // As Stream::Read().
  size_t Read(std::span<char> out);
  int64_t offset() const { return offset_; }
  bool ended() const { return ended_; }

 private:
  void Convert();

  std::string encoding_;
  Source source_;
  iconv_t converter_;
  std::string input_;
  size_t held_ = 0;       // The front of `input_`, which is not converted yet.
  int64_t consumed_ = 0;  // The source's bytes before it.
  std::string output_;
  std::string_view unread_;
  int64_t offset_ = 0;
  bool invalid_ = false;
  bool ended_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_TRANSCODER_H_
