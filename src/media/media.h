// Decoding images and audio. No codec library shows outside this folder.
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

// An image whose header has been read. Its bytes must outlive it.
class EncodedImage {
 public:
  virtual ~EncodedImage() = default;

  virtual ImageSize size() const = 0;
  // RGB, the same whatever the region. Call it once.
  virtual Pixels Decode(const Region& region, BufferPool& pool) = 0;
};

std::unique_ptr<EncodedImage> OpenImage(std::string_view bytes,
                                        const DecodeImageOptions& options);

struct Samples {
  Buffer floats;
  int64_t frames = 0;
  int64_t channels = 0;
};

Samples DecodeSamples(std::string_view bytes, const DecodeAudioOptions& options,
                      BufferPool& pool);

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_MEDIA_H_
