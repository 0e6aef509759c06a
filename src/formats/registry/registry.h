// The table of formats. To add one, define its FileFormat in its own folder and
// name it here.

#ifndef PIPELINE_FORMATS_REGISTRY_REGISTRY_H_
#define PIPELINE_FORMATS_REGISTRY_REGISTRY_H_

#include <array>
#include <string_view>

#include "pipeline/file_format.h"

namespace pipeline::internal {

extern const FileFormat kTFRecordFiles, kTarFiles, kParquetFiles, kWholeFiles,
    kJsonlFiles, kJsonFiles, kCsvFiles, kLineFiles, kTokenFiles,
    kFixedLengthFiles;

// Where several fit a file equally well, the first wins.
inline constexpr std::array kFileFormats = {
    &kTFRecordFiles, &kTarFiles,         &kParquetFiles, &kWholeFiles,
    &kJsonlFiles,    &kJsonFiles,        &kCsvFiles,     &kLineFiles,
    &kTokenFiles,    &kFixedLengthFiles,
};

// The first format of text, or else the first binary one, for which `head`
// passes the `test`: has_signature or resembles. Null if there is none.
inline const FileFormat* FindFormat(auto FileFormat::*test,
                                    std::string_view head, bool is_text) {
  for (const FileFormat* format : kFileFormats) {
    if (format->type.is_text() == is_text && format->*test != nullptr &&
        (format->*test)(head))
      return format;
  }
  return nullptr;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_REGISTRY_REGISTRY_H_
