#include <array>

#include "src/stages/image/image_options.h"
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
      arg("mode", options.mode, ShownIf(options.mode != ImageMode::kRgb));
      arg("max_pixels", options.max_pixels, Shown::kNever);
      arg("to", options.to);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    RequireCodecs();
    CheckPositive("max_pixels", args.options.max_pixels);
    DeclareResult(op, args.field, args.options.to);
    Role& role = op.roles.Reset(op.to.empty() ? args.field : op.to);
    role.length_axis = 0;
    role.image.layout = ImageLayout::kHWC;
    op.costly = true;
    if (args.options.mode == ImageMode::kUnchanged)
      op.infers = Declaration::Infers::kFields;
    op.upgrade.options = {"mode"};
  }

  DecodeImageTransform(const Arguments& args, TransformSetup& setup)
      : ImageTransform(
            EncodedFieldIndex(setup.fields, args.field, /*lists=*/true),
            args.options.to, setup),
        input_(setup.fields[index()]),
        options_(args.options) {
    if (setup.first_record)
      format_ = OpenImage(*setup.first_record, options_)->format();
    if (options_.mode == ImageMode::kGrey) format_.channels = 1;
    if (options_.mode == ImageMode::kRgba) format_.channels = 4;
    Field& field = setup.fields[result()];
    field.dtype = format_.dtype;
    field.shape.insert(field.shape.end(), {-1, -1, format_.channels});
    // A grey list keeps the axis, since [N, H, W] would pass for one image.
    if (format_.channels == 1 && input_.shape.empty()) field.shape.pop_back();
  }

  void Plan(Block& block, TransformContext& context,
            std::vector<ImagePlan>& plans) const override {
    plans.resize(block.rows());
    const ColumnView in(input_, block.columns[index()]);
    context.ForEachRow(block, [&](size_t row) {
      plans[row].channels = format_.channels;
      if (input_.shape.empty())
        return plans[row].frames.push_back(Open(in.bytes(row)));
      plans[row].frames = OpenList(in, row);
    });
  }

 private:
  FramePlan Open(std::string_view bytes) const {
    FramePlan frame{OpenImage(bytes, options_)};
    frame.size = frame.encoded->size();
    const PixelFormat format = frame.encoded->format();
    if (format == format_) return frame;
    // Not damage: the first image may be the odd one.
    Fail(Code::kFailedPrecondition,
         "The image is stored with {} channels of {}, but the first one with "
         "{} of {}. Give a mode that converts them all, such as 'RGB' or 'L'.",
         format.channels, DTypeName(format.dtype), format_.channels,
         DTypeName(format_.dtype));
  }

  std::vector<FramePlan> OpenList(const ColumnView& in, size_t row) const {
    const size_t count = in.size(row);
    if (count == 0 && options_.mode == ImageMode::kUnchanged)
      FailArgument(
          "The list is empty, so mode='unchanged' cannot give it a dtype.");
    std::vector<FramePlan> frames;
    int64_t room = options_.max_pixels;
    for (size_t i = 0; i < count; ++i) {
      try {
        frames.push_back(Open(in.value<std::string_view>(row, i)));
      } catch (const Error& error) {
        Fail(error.code(), "Image {} of the list: {}", i, error.message());
      }
      room -= frames[i].size.height * frames[i].size.width;
      if (room >= 0) continue;
      FailArgument(
          "The list's {} images together have more than the limit of {} "
          "pixels. "
          "The option {} of decode_image raises it.",
          count, options_.max_pixels, Option("max_pixels"));
    }
    return frames;
  }

  Field input_;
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
