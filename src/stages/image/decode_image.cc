#include <array>
#include <utility>

#include "src/stages/common/first_record.h"
#include "src/stages/image/image_transform.h"

namespace pipeline {
namespace internal {
namespace {

class DecodeImageStep : public ImageStep {
 public:
  // Without the limit, so that a run that met it can go on with a higher one.
  static std::string Describe(const OpInfo& /*op*/, const std::string& name,
                              const DecodeImageOptions& options) {
    static constexpr std::array kModes = {"", ", mode=L", ", mode=RGBA",
                                          ", mode=unchanged"};
    RequireCodecs();
    CheckPositive("max_pixels", options.max_pixels);
    return Quote(name) + (options.exif ? ", exif" : "") +
           kModes.at(static_cast<size_t>(options.mode));
  }

  static Upgrade SinceVersion1() { return {.options = {"mode"}}; }

  static void UpdateRoles(Roles& roles, const std::string& name,
                          const DecodeImageOptions& /*options*/) {
    roles[name] = {.length_axis = 0, .image = {.layout = ImageLayout::kHWC}};
  }

  // `stored` is the first image's format, for ImageMode::kUnchanged.
  DecodeImageStep(const OpInfo& op, Schema fields, const std::string& name,
                  const DecodeImageOptions& options, PixelFormat stored = {})
      : ImageStep(op, BytesFieldIndex(fields, name)),
        options_(options),
        format_(stored) {
    if (options.mode == ImageMode::kGrey) format_.channels = 1;
    if (options.mode == ImageMode::kRgba) format_.channels = 4;
    fields[index()] = {name, format_.dtype, {-1, -1, format_.channels}};
    if (format_.channels == 1) fields[index()].shape.pop_back();
    SetSchema(std::move(fields));
  }

  void Plan(Block& block, const StepContext& /*context*/,
            std::vector<ImagePlan>& plans) const override {
    plans.resize(block.rows());
    ForEachRow(block, [&](size_t row) {
      plans[row].encoded = OpenImage(block.view(index()).bytes(row), options_);
      const PixelFormat format = plans[row].encoded->format();
      if (format == format_) return;
      // Not damage: the first image may be the odd one.
      Fail(
          Code::kFailedPrecondition,
          "The image is stored with {} channels of {}, but the first one with "
          "{} of {}. Give a mode that converts them all, such as 'RGB' or 'L'.",
          format.channels, DTypeName(format.dtype), format_.channels,
          DTypeName(format_.dtype));
    });
  }

 private:
  DecodeImageOptions options_;
  PixelFormat format_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeImage(const std::string& field,
                             const DecodeImageOptions& options,
                             const Location& at) const {
  using internal::DecodeImageStep;
  const auto spec = internal::SpecOf<DecodeImageStep>(field, options);
  if (options.mode != ImageMode::kUnchanged) {
    return internal::MakeDataset<internal::ImageTransform>(
        "DecodeImage", at, op_, field, false, spec);
  }
  const auto infer = [field, options](const internal::OpInfo& op,
                                      const internal::Schema& fields,
                                      std::optional<std::string_view> first) {
    return std::make_shared<const DecodeImageStep>(
        op, fields, field, options,
        first ? internal::OpenImage(*first, options)->format()
              : internal::PixelFormat());
  };
  return internal::MakeDataset<internal::FirstRecordOp>(
      "DecodeImage", at, op_, field, spec, infer, false);
}

}  // namespace pipeline
