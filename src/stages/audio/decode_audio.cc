#include <array>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/media/media.h"

namespace pipeline {
namespace internal {
namespace {

std::string DescribeAudioOption(const char* name,
                                std::optional<int64_t> value) {
  if (!value) return "";
  if (value == kAny) return fmt::format(", {}=any", name);
  return fmt::format(", {}={}", name, CheckPositive(name, *value));
}

class DecodeAudioTransform final : public Transform {
 public:
  static constexpr const char* kType = "DecodeAudio";

  struct Arguments {
    std::string field;
    DecodeAudioOptions options;

    void Visit(auto& arg) {
      arg("field", field);
      arg("rate", options.rate);
      arg("channels", options.channels);
      arg("max_samples", options.max_samples);
    }
  };

  // Without the limit, so that a run that met it can go on with a higher one.
  static std::string Describe(const Arguments& args) {
    return Quote(args.field) + DescribeAudioOption("rate", args.options.rate) +
           DescribeAudioOption("channels", args.options.channels);
  }

  static void Declare(const Arguments& args, Declaration& op) {
    const auto& [rate, channels, max_samples] = args.options;
    RequireCodecs();
    CheckPositive("max_samples", max_samples);
    op.roles[args.field] = {.length_axis = 0,
                            .audio = AudioRole{rate, channels}};
    op.costly = true;
    if (!rate || !channels) op.infers = Declaration::Infers::kSettings;
    op.field = args.field;
    op.upgrade.options = {"rate", "channels"};
  }

  DecodeAudioTransform(const Arguments& args, TransformSetup& setup)
      : index_(BytesFieldIndex(setup.fields, args.field)),
        options_(args.options) {
    if (setup.first_record)
      first_ = ReadAudioFormat(*setup.first_record, options_);
    setup.fields[index_] = {
        args.field, DType::kFloat32, {-1, options_.channels.value_or(-1)}};
  }

  void Apply(Block& block, TransformContext& context) const override {
    ColumnBuilder column(fields()[index_], block.rows());
    context.ForEachRow(block, [&](size_t row) {
      const Samples samples = DecodeSamples(block.view(index_).bytes(row),
                                            options_, context.pool());
      Check("rate", options_.rate, samples.format.rate, first_.rate);
      Check("channels", options_.channels, samples.format.channels,
            first_.channels);
      column.Adopt(row, samples.floats.data,
                   std::array{samples.frames, samples.format.channels},
                   samples.floats.owner);
    });
    block.columns[index_] = column.Finish();
  }

 private:
  // Not damage: the first clip may be the odd one.
  static void Check(const char* name, std::optional<int64_t> given,
                    int64_t value, int64_t first) {
    if (given || value == first) return;
    Fail(Code::kFailedPrecondition,
         "This clip has {0}={1}, but the first one had {0}={2}, and nothing is "
         "converted. Give {0}= to say which is right, or {0}='any' if a later "
         "function sees to it.",
         name, value, first);
  }

  size_t index_;
  DecodeAudioOptions options_;
  AudioFormat first_{};  // It stands in for what the options leave out.
};

const Factory kDecodeAudioFactory("decode_audio",
                                  TransformFromCall<DecodeAudioTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeAudio(const std::string& field,
                             const DecodeAudioOptions& options,
                             const Location& at) const {
  return internal::MakeTransform<internal::DecodeAudioTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
