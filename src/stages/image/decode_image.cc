#include <array>

#include "src/stages/image/image_transform.h"

namespace pipeline {
namespace internal {

template <>
constexpr auto kChoices<ImageMode> =
    std::array{"RGB", "L", "RGBA", "unchanged"};

namespace {

class DecodeImageTransform final : public ImageTransform {
 public:
  static constexpr const char* kType = "DecodeImage";

  struct Arguments {
    std::string field;
    DecodeImageOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("exif", options.exif);
      arg("mode", options.mode,
          options.mode == ImageMode::kRgb ? Shown::kNever : Shown::kByName);
      arg("max_pixels", options.max_pixels, Shown::kNever);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    RequireCodecs();
    CheckPositive("max_pixels", args.options.max_pixels);
    op.roles[args.field] = {.length_axis = 0,
                            .image = {.layout = ImageLayout::kHWC}};
    op.costly = true;
    if (args.options.mode == ImageMode::kUnchanged)
      op.infers = Declaration::Infers::kFields;
    op.field = args.field;
    op.upgrade.options = {"mode"};
  }

  DecodeImageTransform(const Arguments& args, TransformSetup& setup)
      : ImageTransform(BytesFieldIndex(setup.fields, args.field)),
        options_(args.options) {
    if (setup.first_record)
      format_ = OpenImage(*setup.first_record, options_)->format();
    if (options_.mode == ImageMode::kGrey) format_.channels = 1;
    if (options_.mode == ImageMode::kRgba) format_.channels = 4;
    Field& field = setup.fields[index()];
    field = {args.field, format_.dtype, {-1, -1, format_.channels}};
    if (format_.channels == 1) field.shape.pop_back();
  }

  void Plan(Block& block, TransformContext& context,
            std::vector<ImagePlan>& plans) const override {
    plans.resize(block.rows());
    context.ForEachRow(block, [&](size_t row) {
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
  PixelFormat format_{};
};

const Factory kDecodeImageFactory("decode_image",
                                  TransformFromCall<DecodeImageTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeImage(const std::string& field,
                             const DecodeImageOptions& options,
                             const Location& at) const {
  return internal::MakeTransform<internal::DecodeImageTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
