// The table of formats. To add one, define its FileFormat in its own folder and
// name it here.

#ifndef PIPELINE_FORMATS_REGISTRY_REGISTRY_H_
#define PIPELINE_FORMATS_REGISTRY_REGISTRY_H_

#include <array>

#include "pipeline/file_format.h"

namespace pipeline::internal {

extern const FileFormat kTFRecordFiles, kTarFiles, kParquetFiles, kWholeFiles,
    kJsonlFiles, kJsonFiles, kCsvFiles, kLineFiles, kFixedLengthFiles;

// Where several fit a file equally well, the first wins.
inline constexpr std::array kFileFormats = {
    &kTFRecordFiles, &kTarFiles,   &kParquetFiles,
    &kWholeFiles,    &kJsonlFiles, &kJsonFiles,
    &kCsvFiles,      &kLineFiles,  &kFixedLengthFiles,
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_REGISTRY_REGISTRY_H_
