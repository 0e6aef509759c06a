#include "cli/media_survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "pipeline/error.h"
#include "pipeline/media_info.h"

namespace pipeline::cli {
namespace {

// Names beyond the first few count together, which bounds the memory.
void CountName(Tally& tally, std::string_view name) {
  constexpr size_t kMaxTallied = 32;
  const std::string key(name);
  ++tally[tally.size() < kMaxTallied || tally.contains(key) ? key : "other"];
}

void AddImage(const ImageInfo& image, ImageSurvey& survey) {
  CountName(survey.formats, image.format);
  CountName(survey.modes,
            image.dtype == DType::kUInt8
                ? std::string(image.mode)
                : fmt::format("{} {}", image.mode, DTypeName(image.dtype)));
  survey.heights.Add(image.size.height);
  survey.widths.Add(image.size.width);
  if (image.orientation != 1) ++survey.rotated;
}

void AddClip(const AudioInfo& clip, AudioSurvey& survey) {
  constexpr double kMaxMilliseconds = 1e10;  // A header may claim any length.
  ++survey.count;
  CountName(survey.formats, clip.format);
  CountName(survey.rates, std::to_string(clip.rate));
  CountName(survey.channels, std::to_string(clip.channels));
  if (!clip.frames) return;
  const double seconds =
      static_cast<double>(*clip.frames) / static_cast<double>(clip.rate);
  survey.seconds += seconds;
  survey.milliseconds.Add(
      std::llround(std::min(1000 * seconds, kMaxMilliseconds)));
}

}  // namespace

void MediaSurvey::Add(std::string_view bytes, const FileType& type) {
  const bool is_media =
      type.kind == FileKind::kImage || type.kind == FileKind::kAudio;
  const bool stands_in =
      type.kind == FileKind::kWebPage || type.kind == FileKind::kPlaceholder;
  if (!is_media && !stands_in) return;
  has_media_ |= is_media && type.sure;
  if (!type.decodable) {
    if (type.sure) AddUnreadable(fmt::format("It is {}.", type.title));
    return;
  }
  try {
    type.kind == FileKind::kImage ? AddImage(InspectImage(bytes), images)
                                  : AddClip(InspectAudio(bytes), audio);
    has_media_ = true;
  } catch (const Error& error) {
    if (type.sure) AddUnreadable(error.message());
  }
}

void MediaSurvey::AddUnreadable(std::string_view cause) {
  CountName(unreadable, cause);
}

}  // namespace pipeline::cli
