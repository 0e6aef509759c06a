#include <utility>

#include "src/stages/check_positive.h"
#include "src/stages/image_transform.h"

namespace pipeline {
namespace internal {
namespace {

class DecodeImageStep : public ImageStep {
 public:
  static constexpr bool kContinues = false;

  // Without the limit, so that a run that met it can go on with a higher one.
  static std::string Describe(const DecodeImageOptions& options) {
    RequireCodecs();
    CheckPositive("max_pixels", options.max_pixels);
    return options.exif ? ", exif" : "";
  }

  DecodeImageStep(const OpInfo& op, Schema fields, const std::string& name,
                  const DecodeImageOptions& options)
      : ImageStep(op, BytesFieldIndex(fields, name)), options_(options) {
    fields[index()] = {name, DType::kUInt8, {-1, -1, 3}};
    SetSchema(std::move(fields));
  }

  void Plan(Block& block, const StepContext& /*context*/,
            std::vector<ImagePlan>& plans) const override {
    plans.resize(block.rows());
    ForEachRow(block, [&](size_t row) {
      plans[row].encoded =
          OpenImage(block.columns[index()].cells[row].bytes(), options_);
    });
  }

 private:
  DecodeImageOptions options_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeImage(const std::string& field,
                             const DecodeImageOptions& options,
                             const Location& at) const {
  return internal::MakeImageTransform<internal::DecodeImageStep>(
      "DecodeImage", at, op_, field, options);
}

}  // namespace pipeline
