// What a file is, by its first bytes or its name. The sources go by this to
// refuse a file that is not of their format. All functions are thread-safe.

#ifndef PIPELINE_SNIFF_H_
#define PIPELINE_SNIFF_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace pipeline {

enum class FileKind : uint8_t {
  kUnknown,
  kPlaceholder,  // It stands for data that is elsewhere, as a Git LFS pointer.
  kCompressed,
  kTFRecord,
  kTar,
  kParquet,
  kImage,
  kAudio,
  kVideo,
  kArray,   // A .npy file.
  kTokens,  // An llm.c shard, or Megatron's index.
  kOtherBinary,
  kWebPage,  // This one and those below are text.
  kJsonl,
  kJsonList,  // One list of objects.
  kCsv,       // Known only by its name.
  kText,
};

struct FileType {
  FileKind kind = FileKind::kUnknown;
  std::string_view title{};   // "a JPEG image".
  std::string_view advice{};  // A sentence on what to do with it, or nothing.
  // Whether DecodeImage, DecodeAudio or DecodeNpy takes it.
  bool decodable = false;
  // If false, one file of random bytes in some thousands looks like this too.
  bool sure = true;
  // If it is an array that follows a header: the header's size.
  int64_t header_bytes = 0;

  bool is_text() const { return kind >= FileKind::kWebPage; }
};

// Enough of a file's start to hold any signature.
inline constexpr size_t kSniffedBytes = 512;

// `head` is up to some kilobytes from a file's start, and `size` the whole
// file's, or -1.
FileType SniffFile(std::string_view head, int64_t size = -1);

// By its Extension().
FileType TypeOfName(std::string_view name);
// In lower case, without a dot, and not counting ".gz" and the like.
std::string Extension(std::string_view name);
// Whether it ends in ".gz" or the like.
bool IsNamedCompressed(std::string_view name);

}  // namespace pipeline

#endif  // PIPELINE_SNIFF_H_
