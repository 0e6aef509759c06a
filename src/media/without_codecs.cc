// Stands in for the decoders when the Meson feature `media` is off.

#include "pipeline/media_info.h"
#include "src/base/fail.h"
#include "src/media/media.h"

namespace pipeline {
namespace internal {
namespace {

[[noreturn]] void FailWithoutCodecs() {
  Fail(
      Code::kFailedPrecondition,
      "This build of infeed decodes no images or audio. Install libjpeg-turbo, "
      "libpng, libwebp, giflib, libtiff, dav1d, libogg and libsndfile with "
      "their headers, and build it "
      "again with -Dmedia=enabled.");
}

}  // namespace

void RequireCodecs() { FailWithoutCodecs(); }

std::unique_ptr<EncodedImage> OpenImage(std::string_view /*bytes*/,
                                        const DecodeImageOptions& /*options*/) {
  FailWithoutCodecs();
}

AudioFormat ReadAudioFormat(std::string_view /*bytes*/,
                            const DecodeAudioOptions& /*options*/) {
  FailWithoutCodecs();
}

Samples DecodeSamples(std::string_view /*bytes*/,
                      const DecodeAudioOptions& /*options*/,
                      BufferPool& /*pool*/) {
  FailWithoutCodecs();
}

}  // namespace internal

ImageInfo InspectImage(std::string_view /*bytes*/) {
  internal::FailWithoutCodecs();
}

}  // namespace pipeline
