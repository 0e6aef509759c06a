#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/engine/transform_op.h"
#include "src/formats/example/feature_column.h"

namespace pipeline {
namespace internal {
namespace {

// As ==, but short keys cost no call.
bool IsSameKey(std::string_view a, std::string_view b) {
  const auto ends_match = [&]<size_t kBytes> {
    const size_t last = a.size() - kBytes;
    return std::memcmp(a.data(), b.data(), kBytes) == 0 &&
           std::memcmp(a.data() + last, b.data() + last, kBytes) == 0;
  };
  if (a.size() != b.size()) return false;
  if (a.size() > 16 || a.size() < 2) return a == b;
  if (a.size() >= 8) return ends_match.operator()<8>();
  return a.size() >= 4 ? ends_match.operator()<4>()
                       : ends_match.operator()<2>();
}

// The features that are wanted from one of a message's maps.
class WantedFeatures {
 public:
  WantedFeatures(uint32_t map, const Features& features) : map_(map) {
    for (const auto& [name, feature] : features)
      specs_.emplace_back(name, feature);
    for (const FeatureSpec& spec : specs_) {
      indices_.emplace(spec.field.name, indices_.size());
    }
  }
  WantedFeatures(const WantedFeatures&) =
      delete;  // `indices_` points into `specs_`.
  WantedFeatures& operator=(const WantedFeatures&) = delete;

  const std::vector<FeatureSpec>& specs() const { return specs_; }

  // What Find() keeps from one record of a block to the next.
  struct Search {
    struct Key {
      std::string_view text;
      size_t index;
    };

    std::vector<MapEntry> entries;  // One per spec.
    std::vector<Key> keys;  // Of the last record. The next mostly has the same.
  };

  void Find(std::string_view record, Search& search) const {
    search.entries.assign(specs_.size(), {});
    if (specs_.empty()) return;
    size_t place = 0;
    ForEachEntry(record, map_, [&](std::string_view key, MapEntry entry) {
      if (place == search.keys.size())
        search.keys.push_back({key, IndexOf(key)});
      Search::Key& known = search.keys[place++];
      if (!IsSameKey(known.text, key)) known = {key, IndexOf(key)};
      if (known.index == specs_.size()) return;
      // Member by member: one wide copy would stall on the narrow stores just
      // before it.
      MapEntry& found = search.entries[known.index];
      found.bytes = {entry.bytes.data(), entry.bytes.size()};
      found.kind = entry.kind;
      found.run = {entry.run.data(), entry.run.size()};
    });
  }

 private:
  size_t IndexOf(std::string_view key) const {
    constexpr size_t kFew = 8;
    if (specs_.size() > kFew) {
      const auto found = indices_.find(key);
      return found == indices_.end() ? specs_.size() : found->second;
    }
    size_t index = 0;
    while (index < specs_.size() && specs_[index].field.name != key) ++index;
    return index;
  }

  uint32_t map_;
  std::vector<FeatureSpec> specs_;
  std::unordered_map<std::string_view, size_t> indices_;
};

std::string DescribeSpec(const FeatureSpec& spec) {
  if (!spec.default_value) return FieldString(spec.field);
  return FieldString(spec.field) + DescribeDefault(*spec.default_value);
}

// The new fields are the context's, the sequences', then the step lengths.
class ParseExampleTransform : public Transform {
 public:
  static constexpr const char* kType = "ParseExample";

  struct Arguments {
    Features context;
    Features sequences;
    SequenceOptions options;

    void Visit(auto& arg) {
      arg("context", context);
      arg("sequences", sequences);
      arg("allow_missing", options.allow_missing);
      arg("step_lengths", options.step_lengths);
    }
  };

  static std::string Describe(const Arguments& args) {
    const Roles roles;
    TransformSetup setup = {{{"value"}}, roles};
    return ParseExampleTransform(args, setup).DescribeFeatures();
  }

  // A sequence's length is its steps, even if those vary in size.
  static void Declare(const Arguments& args, Declaration& op) {
    for (const auto& [name, feature] : args.sequences)
      op.roles[name].length_axis = 0;
  }

  ParseExampleTransform(const Arguments& args, TransformSetup& setup)
      : value_(BytesFieldIndex(setup.fields, "value")),
        context_(kFeaturesField, args.context),
        sequences_(kSequencesField, args.sequences),
        allow_missing_(args.options.allow_missing) {
    Schema& fields = setup.fields;
    if (args.context.empty() && args.sequences.empty()) {
      FailArgument("There are no features to parse.");
    }
    fields.erase(fields.begin() + static_cast<ptrdiff_t>(value_));
    for (const FeatureSpec& spec : context_.specs())
      fields.push_back(spec.field);
    auto unused = args.options.step_lengths;
    for (const FeatureSpec& spec : sequences_.specs()) {
      Shape& shape = fields.emplace_back(spec.field).shape;
      shape.insert(shape.begin(), -1);
      if (!spec.shape.variable()) continue;
      const auto name = unused.extract(spec.field.name);
      if (name.empty()) {
        FailArgument(
            "The steps of {} vary in size and will be padded. Name a field for "
            "their true sizes in step_lengths.",
            Quote(spec.field.name));
      }
      lengths_.emplace_back(name.mapped(), Feature{DType::kInt64, {-1}});
    }
    if (!unused.empty()) {
      FailArgument(
          "step_lengths names {}, which is no sequence whose steps vary.",
          Quote(unused.begin()->first));
    }
    for (const FeatureSpec& spec : lengths_) fields.push_back(spec.field);
  }

  void Apply(Block& block, TransformContext& context) const override {
    BufferPool& pool = context.pool();
    const Column values = std::move(block.columns[value_]);
    const ColumnView records((*block.schema)[value_], values);
    block.columns.erase(block.columns.begin() + static_cast<ptrdiff_t>(value_));
    std::vector<FeatureColumn> columns = MakeColumns(block, values, pool);
    WantedFeatures::Search in_context;
    WantedFeatures::Search in_sequences;
    FeatureView view;
    context.ForEachRow(block, [&](size_t row) {
      if (row + 4 < values.rows()) Prefetch(records.bytes(row + 4));
      const std::string_view record = records.bytes(row);
      context_.Find(record, in_context);
      FeatureColumn* column = columns.data();
      for (const MapEntry& entry : in_context.entries) {
        if (!column->TrySetNumber(row, entry)) {
          view.SetToEntry(entry);
          column->Set(row, view, record.size());
        }
        ++column;
      }
      if (sequences_.specs().empty()) return;
      sequences_.Find(record, in_sequences);
      SetSequences(row, in_sequences.entries, view,
                   std::span(columns).subspan(context_.specs().size()));
    });
    for (FeatureColumn& column : columns) {
      block.columns.push_back(column.Finish());
    }
  }

 private:
  std::string DescribeFeatures() const {
    std::string text = Join(context_.specs(), DescribeSpec);
    if (sequences_.specs().empty()) return text;
    return fmt::format(
        "{}; {}; {}{}", text, Join(sequences_.specs(), DescribeSpec),
        Join(lengths_, DescribeSpec), allow_missing_ ? "; allow_missing" : "");
  }

  // After a shuffle, records are scattered and the hardware cannot guess.
  static void Prefetch(std::string_view record) {
    constexpr int64_t kLine = 64;
    for (int64_t at = 0; at < 8 * kLine; at += kLine) {
      __builtin_prefetch(record.data() + std::min(at, std::ssize(record)));
    }
  }

  std::vector<FeatureColumn> MakeColumns(const Block& block,
                                         const Column& records,
                                         BufferPool& pool) const {
    const size_t first = block.columns.size();
    std::vector<FeatureColumn> columns;
    columns.reserve(fields().size() - first);
    for (const auto* specs :
         {&context_.specs(), &sequences_.specs(), &lengths_}) {
      for (const FeatureSpec& spec : *specs) {
        columns.emplace_back(spec, fields()[first + columns.size()], records,
                             pool);
      }
    }
    return columns;
  }

  void SetSequences(size_t row, const std::vector<MapEntry>& entries,
                    FeatureView& view, std::span<FeatureColumn> columns) const {
    size_t next_lengths = entries.size();
    for (size_t i = 0; i < entries.size(); ++i) {
      const FeatureSpec& spec = sequences_.specs()[i];
      if (entries[i].bytes.data() == nullptr && !allow_missing_) {
        FailArgument(
            "The sequence {} is missing. To allow that, set allow_missing.",
            Quote(spec.field.name));
      }
      columns[i].SetSequence(
          row, entries[i].bytes, view,
          spec.shape.variable() ? &columns[next_lengths++] : nullptr);
    }
  }

  size_t value_;
  WantedFeatures context_;
  WantedFeatures sequences_;
  std::vector<FeatureSpec> lengths_;
  bool allow_missing_;
};

struct ParseSequenceExampleTransform final : ParseExampleTransform {
  static constexpr const char* kType = "ParseSequenceExample";
  using ParseExampleTransform::ParseExampleTransform;
};

const Factory kParseExampleFactory("parse_example",
                                   TransformFromCall<ParseExampleTransform>);
const Factory kParseSequenceExampleFactory(
    "parse_sequence_example", TransformFromCall<ParseSequenceExampleTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::ParseExample(const Features& features,
                              const Location& at) const {
  return internal::MakeTransform<internal::ParseExampleTransform>(
      *this, {features, {}, {}}, at);
}

Dataset Dataset::ParseSequenceExample(const Features& context,
                                      const Features& sequences,
                                      const SequenceOptions& options,
                                      const Location& at) const {
  return internal::MakeTransform<internal::ParseSequenceExampleTransform>(
      *this, {context, sequences, options}, at);
}

}  // namespace pipeline
