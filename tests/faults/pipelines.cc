#include "tests/faults/pipelines.h"

#include "tests/faults/drawing.h"
#include "tests/faults/media_pipelines.h"
#include "tests/faults/token_files.h"
#include "tests/faults/token_pipelines.h"

namespace pipeline::testing {
namespace {

DrawnPipeline DrawAnyKind(Drawing& drawing) {
  const int64_t kind = drawing.Below(8);
  if (BUILD_HAS_MEDIA && kind == 0) return {DrawImagePipeline(drawing)};
  if (BUILD_HAS_MEDIA && kind == 1) return {DrawSoundPipeline(drawing)};
  return DrawTokenPipeline(drawing);
}

}  // namespace

void WriteFilesOfPipelines(const std::string& folder) {
  WriteTokenFiles(folder);
  WriteMediaFiles(folder);
}

DrawnPipeline DrawPipeline(uint64_t seed,
                           const std::vector<std::string>& folders) {
  Drawing drawing(seed, folders);
  DrawnPipeline drawn = DrawAnyKind(drawing);
  if (drawing.Maybe(5, "steps")) drawn.steps = 1 + drawing.Below(20);
  drawn.text = drawing.text();
  return drawn;
}

}  // namespace pipeline::testing
