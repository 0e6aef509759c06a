// Steps that parse Examples. The records are written to a file, parsed and
// batched; sparse outputs are rebuilt from padded values and their lengths.

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "pipeline/dataset.h"
#include "pipeline/loader.h"
#include "pipeline/tfrecord.h"
#include "tests/conformance/replay/player.h"

namespace pipeline::conformance {
namespace {

std::string KeyOf(const Json& spec) { return spec.at("key"); }
std::string LengthsOf(const Json& spec) { return KeyOf(spec) + " lengths"; }
std::string StepLengthsOf(const Json& spec) { return KeyOf(spec) + " steps"; }
bool IsSparse(const Json& spec) { return spec.at("kind") == "var_len"; }

struct Pipeline {
  Features context;
  Features sequences;
  SequenceOptions sequence_options = {.allow_missing = true};
  BatchOptions batch_options = {.pad = int64_t{0}};

  void AddFeature(const Json& spec) {
    Feature feature = FeatureOf(spec);
    if (spec.at("kind") == "fixed_len_sequence") {
      feature.shape.insert(feature.shape.begin(), -1);
      if (spec.contains("default")) {
        batch_options.pad_by_field[KeyOf(spec)] = ToScalar(spec.at("default"));
      }
    } else if (spec.contains("default")) {
      feature.default_value = ToTensor(spec.at("default"));
    }
    if (IsSparse(spec)) batch_options.lengths[KeyOf(spec)] = LengthsOf(spec);
    context.emplace_back(KeyOf(spec), feature);
  }

  void AddSequence(const Json& spec) {
    sequences.emplace_back(KeyOf(spec), FeatureOf(spec));
    if (IsSparse(spec)) {
      sequence_options.step_lengths[KeyOf(spec)] = StepLengthsOf(spec);
    } else {
      batch_options.lengths[KeyOf(spec)] = LengthsOf(spec);
      sequence_options.allow_missing &= spec.at("allow_missing").get<bool>();
    }
  }

  static Feature FeatureOf(const Json& spec) {
    return {ParseDType(spec.at("dtype").get<std::string>()),
            spec.value("shape", Shape{-1})};
  }
};

// Indices, values and dense shape. `lengths` has the axes of `padded` but the
// last.
Json Sparse(const Json& padded, const Json& lengths) {
  const Shape shape = padded.at("shape");
  const int64_t rank = std::ssize(shape);
  std::vector<int64_t> indices;
  Json values = Json::array();
  for (int64_t at = 0; at < std::ssize(padded.at("values")); ++at) {
    const int64_t length = lengths.at("values").at(at / shape.back());
    if (at % shape.back() >= length) continue;
    Shape index(rank);
    for (int64_t axis = rank - 1, rest = at; axis >= 0; --axis) {
      index[axis] = rest % shape[axis];
      rest /= shape[axis];
    }
    indices.insert(indices.end(), index.begin(), index.end());
    values.push_back(padded.at("values").at(at));
  }
  const int64_t count = std::ssize(values);
  return {ToJson(Tensor::Of(indices, {count, rank})),
          {{"dtype", padded.at("dtype")},
           {"shape", Shape{count}},
           {"values", values}},
          ToJson(Tensor::Of(shape))};
}

class ExamplePlayer : public Player {
 public:
  explicit ExamplePlayer(const std::filesystem::path& scratch)
      : path_(scratch / "records") {}

  Json Play(const Json& step) override {
    const bool plain = step.at("op") == "parse_example";
    const Json& features = step.at(plain ? "features" : "context_features");
    const Json sequences = step.value("sequence_features", Json::array());
    Pipeline pipeline;
    for (const Json& spec : features) pipeline.AddFeature(spec);
    for (const Json& spec : sequences) pipeline.AddSequence(spec);

    const Tensor serialized = ToTensor(step.at("serialized"));
    const std::optional<Element> batch = Run(serialized, pipeline, plain);
    if (!batch) return Gives(std::nullopt);

    const auto field = [&](const std::string& name) {
      const Json stack = ToJson((*batch)[name]);
      return serialized.rank() == 0 ? Row(stack, 0) : stack;
    };
    Json outputs = Json::array();
    const auto add = [&](const Json& spec, const std::string& lengths) {
      const Json values = field(KeyOf(spec));
      const Json parts = IsSparse(spec) ? Sparse(values, field(lengths))
                                        : Json::array({values});
      outputs.insert(outputs.end(), parts.begin(), parts.end());
    };
    for (const Json& spec : features) add(spec, LengthsOf(spec));
    for (const Json& spec : sequences) add(spec, StepLengthsOf(spec));
    for (const Json& spec : sequences) {
      if (!IsSparse(spec)) outputs.push_back(field(LengthsOf(spec)));
    }
    return {{"outputs", outputs}};
  }

 private:
  std::optional<Element> Run(const Tensor& serialized, const Pipeline& pipeline,
                             bool plain) const {
    RecordWriter writer(path_);
    for (const auto record : serialized.flat<std::string_view>()) {
      writer.Write(record);
    }
    writer.Close();
    const Dataset records = ReadTFRecord(path_);
    const Dataset parsed = plain ? records.ParseExample(pipeline.context)
                                 : records.ParseSequenceExample(
                                       pipeline.context, pipeline.sequences,
                                       pipeline.sequence_options);
    Loader loader(parsed.Batch(std::max<int64_t>(serialized.size(), 1),
                               pipeline.batch_options));
    loader.StartPass();
    std::optional<Element> batch = loader.Next();
    // A bad record throws after a short batch of those before it.
    if (batch && loader.Next()) throw std::logic_error("A second batch");
    return batch;
  }

  std::string path_;
};

}  // namespace

std::unique_ptr<Player> MakeExamplePlayer(
    const std::filesystem::path& scratch) {
  return std::make_unique<ExamplePlayer>(scratch);
}

}  // namespace pipeline::conformance
