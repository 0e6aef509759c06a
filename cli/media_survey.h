// What the images and clips in a field are like, from their headers.

#ifndef PIPELINE_CLI_MEDIA_SURVEY_H_
#define PIPELINE_CLI_MEDIA_SURVEY_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "cli/histogram.h"
#include "pipeline/sniff.h"

namespace pipeline::cli {

// How often each name occurs.
using Tally = std::map<std::string, int64_t>;

struct ImageSurvey {
  Tally formats;
  Tally modes;  // Such as "RGB", or "L uint16".
  Histogram heights;
  Histogram widths;
  int64_t rotated = 0;  // Or mirrored, by their EXIF orientation.

  int64_t count() const { return heights.count(); }
};

struct AudioSurvey {
  int64_t count = 0;
  Tally formats;
  Tally rates;
  Tally channels;
  // These leave out the clips whose headers give no length.
  Histogram milliseconds;
  double seconds = 0;
};

struct MediaSurvey {
  // `type` is what the bytes look like.
  void Add(std::string_view bytes, const FileType& type);

  void AddUnreadable(std::string_view cause);

  // Web pages alone are not media that failed.
  bool empty() const { return !has_media_; }

  ImageSurvey images;
  AudioSurvey audio;
  // By cause: formats that are not decoded, what stands in for a download, and
  // damaged headers.
  Tally unreadable;

 private:
  bool has_media_ = false;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_MEDIA_SURVEY_H_
