// Decoding images, and in audio/ sound. No codec library shows outside this
// folder.
//
// Damaged data is a DataLoss, and data of another kind or beyond a limit an
// InvalidArgument.

#ifndef PIPELINE_MEDIA_MEDIA_H_
#define PIPELINE_MEDIA_MEDIA_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "pipeline/media.h"
#include "src/media/pixels.h"

namespace pipeline::internal {

// Throws FailedPrecondition if the library was built without the codecs.
void RequireCodecs();

struct PixelFormat {
  int64_t channels = 3;
  DType dtype = DType::kUInt8;

  bool operator==(const PixelFormat&) const = default;
  size_t bytes() const { return channels * DTypeSize(dtype); }
};

// An image whose header has been read. Its bytes must outlive it.
class EncodedImage {
 public:
  virtual ~EncodedImage() = default;

  virtual ImageSize size() const = 0;
  virtual PixelFormat format() const { return {}; }
  // Call it once. A pixel's value does not depend on the region. Each byte of a
  // pixel counts as a channel.
  virtual Pixels Decode(const Region& region, BufferPool& pool) = 0;
};

std::unique_ptr<EncodedImage> OpenImage(std::string_view bytes,
                                        const DecodeImageOptions& options);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_MEDIA_H_
