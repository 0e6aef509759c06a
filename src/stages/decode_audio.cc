#include <array>
#include <utility>

#include "src/core/fail.h"
#include "src/media/media.h"
#include "src/runtime/transform.h"
#include "src/stages/check_positive.h"
#include "src/stages/decoded_column.h"

namespace pipeline {
namespace internal {
namespace {

class DecodeAudioStep : public Step {
 public:
  // Without the limit, so that a run that met it can go on with a higher one.
  static std::string Describe(const OpInfo& /*op*/, const std::string& name,
                              const DecodeAudioOptions& options) {
    RequireCodecs();
    CheckPositive("max_samples", options.max_samples);
    std::string text = Quote(name);
    if (options.rate)
      text += fmt::format(", rate={}", CheckPositive("rate", *options.rate));
    if (options.channels) {
      text += fmt::format(", channels={}",
                          CheckPositive("channels", *options.channels));
    }
    return text;
  }

  DecodeAudioStep(const OpInfo& op, Schema fields, const std::string& name,
                  const DecodeAudioOptions& options)
      : Step(op), index_(BytesFieldIndex(fields, name)), options_(options) {
    fields[index_] = {
        name, DType::kFloat32, {-1, options.channels.value_or(-1)}};
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& context) const override {
    DecodedColumn column((*schema())[index_]);
    ForEachRow(block, [&](size_t row) {
      Samples samples = DecodeSamples(block.columns[index_].cells[row].bytes(),
                                      options_, context.pool);
      column.Set(row, samples.floats.data,
                 std::array{samples.frames, samples.channels},
                 std::move(samples.floats.owner));
    });
    column.Replace(block, index_);
  }

 private:
  size_t index_;
  DecodeAudioOptions options_;
};

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeAudio(const std::string& field,
                             const DecodeAudioOptions& options,
                             const Location& at) const {
  return internal::MakeTransform<internal::DecodeAudioStep,
                                 internal::CostlyTransform>(
      "DecodeAudio", at, op_, field, options);
}

}  // namespace pipeline
