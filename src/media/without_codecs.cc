// Stands in for the decoders when the Meson feature `media` is off.

#include "pipeline/media_info.h"
#include "src/base/fail.h"
#include "src/media/audio/audio_reader.h"
#include "src/media/media.h"

namespace pipeline {
namespace internal {
namespace {

[[noreturn]] void FailWithoutCodecs() {
  Fail(
      Code::kFailedPrecondition,
      "This build of infeed decodes no images or audio. Install libjpeg-turbo, "
      "libpng, libwebp, giflib, libtiff, dav1d, libogg, libmpg123 and "
      "libsndfile with their headers, and build it again with "
      "-Dmedia=enabled.");
}

}  // namespace

void RequireCodecs() { FailWithoutCodecs(); }

std::unique_ptr<EncodedImage> OpenImage(std::string_view /*bytes*/,
                                        const DecodeImageOptions& /*options*/) {
  FailWithoutCodecs();
}

std::unique_ptr<AudioReader> OpenAudio(std::string_view /*bytes*/,
                                       LazyBytes* /*lazy*/) {
  FailWithoutCodecs();
}

}  // namespace internal

ImageInfo InspectImage(std::string_view /*bytes*/) {
  internal::FailWithoutCodecs();
}

}  // namespace pipeline
