#include "tests/faults/token_pipelines.h"

#include <functional>
#include <memory>

#include "pipeline/pipeline.h"
#include "tests/faults/token_files.h"
#include "tests/faults/token_sources.h"

namespace pipeline::testing {
namespace {

// A native stage of the user's, which gives each record up to twice.
class Echo : public Transform {
 public:
  TransformInfo Info() const override {
    return {.type = "Echo",
            .writes = {"tokens"},
            .rows = OutputRows::kAny,
            .seed = 0};
  }
  void Apply(RowBlock& rows) const override {
    const ColumnReader in = rows.Read("tokens");
    const ColumnWriter out = rows.Write("tokens");
    rows.ForEachRow([&](size_t row) {
      for (uint64_t left = rows.Random(row).Below(3); left > 0; --left) {
        out.Set(rows.AddOutput(row), in.flat<int64_t>(row), {in.dim(row, 0)});
      }
    });
  }
};

class TokenDrawer {
 public:
  explicit TokenDrawer(Drawing& drawing) : drawing_(drawing) {}

  DrawnPipeline Draw() {
    const bool combined = drawing_.OneIn(4);
    const bool as_rows = drawing_.OneIn(3);
    with_id_ = !combined && !as_rows;
    Dataset data = Branch();
    if (combined) data = Combine(data, Branch());
    if (drawing_.Maybe(3, "Shuffle"))
      data = data.Shuffle(1 + drawing_.Below(40));
    if (drawing_.Maybe(8, "Skip"))
      data = data.Skip(drawing_.Below(9), {.allow_shuffled = true});
    if (drawing_.Maybe(10, "Repeat")) data = data.Repeat(2);
    if (drawing_.Maybe(10, "Take")) data = data.Take(60);
    if (drawing_.OneIn(4)) data = Callback(data);
    if (as_rows) data = Rows(data);
    return {.dataset = Batch(data, as_rows),
            .uses_libparquet = uses_libparquet_};
  }

 private:
  Dataset Branch() {
    if (drawing_.Maybe(16, "FromIterable")) {
      const Dataset numbers = FromIterable([] {
        return [id = 0]() mutable -> std::optional<Element> {
          if (id == 50) return std::nullopt;
          return Element{{"tokens", Tensor::Of(NumberedTokens(id++))}};
        };
      });
      return numbers.Shard(0, 1);
    }
    const TokenSource source = DrawTokenSource(drawing_, with_id_);
    uses_libparquet_ |= source.uses_libparquet;
    Dataset data = source.dataset;
    if (!source.in_row_groups && drawing_.Maybe(4, "ShuffleGlobal"))
      data = data.ShuffleGlobal();
    if (sharded_) {
      drawing_.Note("Shard");
      data = data.Shard(1, 2);
    }
    if (drawing_.OneIn(6)) data = Split(data, !source.in_row_groups);
    if (drawing_.OneIn(4)) data = Callback(data);
    if (drawing_.Maybe(3, "Shuffle"))
      data = data.Shuffle(1 + drawing_.Below(40));
    if (source.damaged && !drawing_.OneIn(6)) {
      drawing_.Note("SkipErrors");
      data = data.SkipErrors(10);
    }
    if (drawing_.Maybe(8, "FilterLength"))
      data = data.FilterLength("tokens", {5});
    return data;
  }

  Dataset Split(const Dataset& data, bool has_content) {
    drawing_.Note("Split");
    SplitOptions options;
    if (!has_content || drawing_.Maybe(2, "by position"))
      options.by = kPosition;
    return data.Split({3, 1}, options)[0];
  }

  Dataset Combine(const Dataset& first, const Dataset& second) {
    if (drawing_.Maybe(4, "Concatenate")) return Concatenate({first, second});
    drawing_.Note("Mix");
    MixOptions options = {
        .until = drawing_.OneOf({Until::kAllSeen, Until::kAll, Until::kFirst})};
    if (drawing_.Maybe(2, "by tokens")) options.by = "tokens";
    if (drawing_.Maybe(3, "named")) options.names = {"one", "two"};
    return Mix({first, second}, {1, 2}, options);
  }

  // Rows for a language model.
  Dataset Rows(const Dataset& data) {
    const Dataset rows =
        drawing_.Maybe(5, "Segment")
            ? Windows(data).Segment("tokens", 1, {.positions = "positions"})
            : Pack(data);
    return drawing_.Maybe(2, "NextToken") ? rows.NextToken("tokens") : rows;
  }

  // Of one length, as ReadTokens() gives them.
  static Dataset Windows(const Dataset& data) {
    return data.FilterLength("tokens", {4})
        .Truncate({"tokens"}, 4)
        .Map(std::identity(), {.fields = {{{"tokens", DType::kInt64, {4}}}}});
  }

  Dataset Pack(const Dataset& data) {
    drawing_.Note("Pack");
    PackOptions options = {.segments = "segments", .window = 25};
    if (drawing_.Maybe(3, "cumulative")) options.cumulative_lengths = "ends";
    if (drawing_.Maybe(3, "splitting"))
      return data.Pack({"tokens"}, 32, PackSplit::kYes, options);
    if (!drawing_.Maybe(2, "too_long"))
      return data.Pack({"tokens"}, 32, PackSplit::kNo, options);
    options.too_long = drawing_.OneOf(
        {PackTooLong::kTruncate, PackTooLong::kSplit, PackTooLong::kDrop});
    return data.Pack({"tokens"}, 12, PackSplit::kNo, options);
  }

  Dataset Callback(const Dataset& data) {
    if (drawing_.Maybe(5, "Apply")) return data.Apply(std::make_shared<Echo>());
    CallbackOptions options = {.concurrency = drawing_.OneIn(2) ? 1 : 3};
    if (drawing_.OneIn(2)) options.fields = data.fields();
    if (drawing_.Maybe(5, "Filter")) {
      return data.Filter(
          [](const Element& record) { return record["tokens"].size() != 3; });
    }
    if (drawing_.Maybe(4, "FlatMap")) {
      return data.FlatMap(
          [](const Element& record) {
            return std::vector((record["tokens"].size() + 1) % 4, record);
          },
          options);
    }
    if (drawing_.Maybe(3, "MapMany")) {
      return data.MapMany(
          [](const std::vector<Element>& group) {
            return std::vector(group.rbegin(), group.rend());
          },
          7, options);
    }
    drawing_.Note("RandomMap");
    return data.RandomMap(
        [](Element record, uint64_t random) {
          static_cast<int64_t*>(record["tokens"].data())[0] +=
              static_cast<int64_t>(random % 1000) * 1000;
          return record;
        },
        {.callback = options});
  }

  Dataset Batch(const Dataset& data, bool as_rows) {
    BatchOptions options;
    if (!as_rows) options.pad = int64_t{0};
    if (drawing_.Maybe(8, "records")) return data;
    if (!as_rows && drawing_.OneIn(2)) options.masks = {{"tokens", "mask"}};
    if (!as_rows && drawing_.Maybe(3, "Bucket")) {
      return data.Bucket({"tokens"}, {5, 10}, {6, 4, 3},
                         {.max_wait = 30, .batch = options});
    }
    if (!as_rows && drawing_.Maybe(2, "BatchByLength")) {
      return data.BatchByLength({"tokens"}, 60,
                                {.window = 25, .batch = options});
    }
    drawing_.Note("Batch");
    options.drop_remainder = drawing_.OneIn(4);
    return data.Batch(2 + drawing_.Below(as_rows ? 3 : 14), options);
  }

  Drawing& drawing_;
  const bool sharded_ = drawing_.OneIn(4);
  bool with_id_ = false;
  bool uses_libparquet_ = false;
};

}  // namespace

DrawnPipeline DrawTokenPipeline(Drawing& drawing) {
  return TokenDrawer(drawing).Draw();
}

}  // namespace pipeline::testing
