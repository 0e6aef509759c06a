#include <array>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/transform.h"
#include "src/media/media.h"
#include "src/stages/common/first_record.h"

namespace pipeline {
namespace internal {
namespace {

std::string DescribeAudioOption(const char* name,
                                std::optional<int64_t> value) {
  if (!value) return "";
  if (value == kAny) return fmt::format(", {}=any", name);
  return fmt::format(", {}={}", name, CheckPositive(name, *value));
}

class DecodeAudioStep : public Step {
 public:
  // Without the limit, so that a run that met it can go on with a higher one.
  static std::string Describe(const OpInfo& /*op*/, const std::string& name,
                              const DecodeAudioOptions& options) {
    RequireCodecs();
    CheckPositive("max_samples", options.max_samples);
    return Quote(name) + DescribeAudioOption("rate", options.rate) +
           DescribeAudioOption("channels", options.channels);
  }

  static Upgrade SinceVersion1() { return {.options = {"rate", "channels"}}; }

  static void UpdateRoles(Roles& roles, const std::string& name,
                          const DecodeAudioOptions& options) {
    roles[name] = {.length_axis = 0,
                   .audio = AudioRole{options.rate, options.channels}};
  }

  // `first` stands in for what the options leave out.
  DecodeAudioStep(const OpInfo& op, Schema fields, const std::string& name,
                  const DecodeAudioOptions& options, AudioFormat first = {})
      : Step(op),
        index_(BytesFieldIndex(fields, name)),
        options_(options),
        first_(first) {
    fields[index_] = {
        name, DType::kFloat32, {-1, options.channels.value_or(-1)}};
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& context) const override {
    ColumnBuilder column((*schema())[index_], block.rows());
    ForEachRow(block, [&](size_t row) {
      const Samples samples =
          DecodeSamples(block.view(index_).bytes(row), options_, context.pool);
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
  AudioFormat first_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeAudio(const std::string& field,
                             const DecodeAudioOptions& options,
                             const Location& at) const {
  using internal::DecodeAudioStep;
  if (options.rate && options.channels) {
    return internal::MakeTransform<DecodeAudioStep, internal::CostlyTransform>(
        "DecodeAudio", at, op_, field, options);
  }
  const auto infer = [field, options](const internal::OpInfo& op,
                                      const internal::Schema& fields,
                                      std::optional<std::string_view> first) {
    return std::make_shared<const DecodeAudioStep>(
        op, fields, field, options,
        first ? internal::ReadAudioFormat(*first, options)
              : internal::AudioFormat());
  };
  return internal::MakeDataset<internal::FirstRecordOp>(
      "DecodeAudio", at, op_, field,
      internal::SpecOf<DecodeAudioStep>(field, options), infer, true);
}

}  // namespace pipeline
