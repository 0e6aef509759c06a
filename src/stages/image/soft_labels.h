// Reads a batch's labels as a weight for each class.

#ifndef PIPELINE_STAGES_IMAGE_SOFT_LABELS_H_
#define PIPELINE_STAGES_IMAGE_SOFT_LABELS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/engine/transform.h"

namespace pipeline::internal {

class SoftLabels {
 public:
  // The labels are integers [B], or numbers from 0 to 1 [B, classes]. Throws
  // InvalidArgument if they are neither, or if a batch's rows of padding could
  // not be told from its records.
  SoftLabels(const std::string& name, std::optional<int64_t> classes,
             double smoothing, const TransformSetup& setup);

  size_t index() const { return index_; }
  // float32 [B, classes].
  const Field& field() const { return to_; }

  // Writes the labels of the batch in that row of the block, and lists in
  // `real` the rows that are neither padding nor kIgnoredLabel. The others get
  // zeros. Returns what it wrote, or throws InvalidArgument for a bad label.
  float* Write(const Block& block, size_t batch, ColumnBuilder& out,
               std::vector<int64_t>& real) const;
  int64_t Classes(const Block& block, size_t batch) const;

 private:
  void FindRowMask(const TransformSetup& setup);
  // These two write one row, unless it is to be ignored, and say if they did.
  bool FromIndex(const char* label, int64_t row, std::span<float> out) const;
  bool FromWeights(const char* label, int64_t row, std::span<float> out) const;

  size_t index_;
  Field from_;
  Field to_;
  double smoothing_;
  std::optional<size_t> row_mask_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_IMAGE_SOFT_LABELS_H_
