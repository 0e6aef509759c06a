#include "cli/inspect.h"

#include <string_view>

#include "cli/progress.h"
#include "pipeline/filespec.h"
#include "pipeline/tfrecord.h"

namespace pipeline::cli {

Inspection Inspect(const InspectOptions& options) {
  const std::vector<FileInfo> files = ExpandFiles(options.files);
  double total_bytes = 0;
  for (const FileInfo& file : files) total_bytes += file.size;
  ProgressBar progress(total_bytes);

  Inspection result;
  Survey& survey = result.survey;
  int64_t bytes_done = 0;
  for (const FileInfo& info : files) {
    if (survey.records() == options.limit) {
      result.limited = true;
      break;
    }
    InspectedFile& file = result.files.emplace_back();
    file.name = info.name;
    file.bytes = info.size;
    try {
      file.compression = DetectCompression(file.name);
      ForEachRecord(file.name, [&](std::string_view record) {
        result.limited = survey.records() == options.limit;
        if (result.limited) return false;
        survey.Add(record);
        ++file.records;
        if (progress.Due()) progress.Draw(bytes_done, survey.records());
        return true;
      });
    } catch (const Error& error) {
      file.error = error;
    }
    bytes_done += file.bytes;
  }
  return result;
}

}  // namespace pipeline::cli
