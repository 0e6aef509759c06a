// Pipelines that read the images or the sounds of a manifest, and those files.

#ifndef PIPELINE_TESTS_FAULTS_MEDIA_PIPELINES_H_
#define PIPELINE_TESTS_FAULTS_MEDIA_PIPELINES_H_

#include <string>

#include "pipeline/dataset.h"
#include "tests/faults/drawing.h"

namespace pipeline::testing {

// `folder` ends in a slash.
void WriteMediaFiles(const std::string& folder);

Dataset DrawImagePipeline(Drawing& drawing);
Dataset DrawSoundPipeline(Drawing& drawing);

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_MEDIA_PIPELINES_H_
