// The batching suite's padded_batch and bucket cases. No public source gives
// tensors of any type and rank, so a source of the test's own feeds the stages.

#include <utility>

#include "pipeline/loader.h"
#include "src/engine/op.h"
#include "tests/conformance/replay/player.h"

namespace pipeline::conformance {
namespace {

namespace in = pipeline::internal;

// A block per element.
class GivenStage : public in::Stage {
 public:
  GivenStage(in::SchemaPtr schema, const std::vector<Tuple>& elements)
      : schema_(std::move(schema)), elements_(&elements) {}

  in::BlockPtr Next() override {
    if (done()) return nullptr;
    const Tuple& element = (*elements_)[next_++];
    auto block = std::make_shared<in::Block>(schema_);
    for (size_t i = 0; i < element.size(); ++i) {
      block->columns[i] = in::Column::Of((*schema_)[i], element[i]);
    }
    block->addresses.emplace_back();
    block->cursor = in::CursorAt({});
    return block;
  }
  bool done() const override { return next_ == elements_->size(); }

 private:
  in::SchemaPtr schema_;
  const std::vector<Tuple>* elements_;
  size_t next_ = 0;
};

class Given : public in::Op {
 public:
  Given(const in::OpInfo& info, const Json& step) : Op(info) {
    in::Schema schema;
    for (size_t i = 0; i < step.at("types").size(); ++i) {
      schema.push_back({std::to_string(i),
                        ParseDType(step.at("types").at(i).get<std::string>()),
                        Shape(step.at("ranks").at(i).get<size_t>(), -1)});
    }
    SetSchema(std::make_shared<const in::Schema>(std::move(schema)));
    for (const Json& element : step.at("elements")) {
      elements_.push_back(ToTuple(element));
    }
  }

  std::unique_ptr<in::Stage> Open(const in::OpenArgs& /*args*/) const override {
    return std::make_unique<GivenStage>(schema(), elements_);
  }
  std::string Arguments() const override { return ""; }

 private:
  std::vector<Tuple> elements_;
};

BatchOptions OptionsOf(const Json& step) {
  BatchOptions options = {.pad = int64_t{0}};
  options.drop_remainder = step.value("drop_remainder", false);
  for (size_t i = 0; i < step.at("types").size(); ++i) {
    if (step.contains("padded_shapes")) {
      options.shapes[std::to_string(i)] = step["padded_shapes"][i].get<Shape>();
    }
    if (step.contains("padding_values")) {
      options.pad_by_field[std::to_string(i)] =
          ToScalar(step["padding_values"][i]);
    }
  }
  return options;
}

class BatchingPlayer : public Player {
 public:
  Json Play(const Json& step) override {
    if (step.at("op") == "next") {
      const std::optional<Element> batch = loader_->Next();
      return Gives(batch ? std::optional(batch->tensors()) : std::nullopt);
    }
    const Dataset given =
        in::MakeDataset<Given>("Given", Location::Current(), step);
    // TensorFlow's no_padding differs only where it fails.
    loader_.emplace(
        step.at("op") == "padded_batch"
            ? given.Batch(step.at("batch_size"), OptionsOf(step))
            : given.Bucket({"0"}, step.at("bucket_boundaries").get<Shape>(),
                           step.at("bucket_batch_sizes").get<Shape>(),
                           {.pad_to_boundary =
                                step.value("pad_to_bucket_boundary", false),
                            .batch = OptionsOf(step),
                            .axis = 0}));
    loader_->StartPass();
    return Gives();
  }

 private:
  std::optional<Loader> loader_;
};

}  // namespace

std::unique_ptr<Player> MakeBatchingPlayer() {
  return std::make_unique<BatchingPlayer>();
}

}  // namespace pipeline::conformance
