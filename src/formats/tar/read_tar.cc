// The source frames whole samples, and a step then points a field at each
// member. So whatever can be done with a file of records can be done with a
// tar.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "pipeline/tar.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/content_hash.h"
#include "src/engine/transform_op.h"
#include "src/formats/registry/registry.h"
#include "src/formats/tar/parse_text.h"
#include "src/formats/tar/tar_samples.h"
#include "src/readers/scanner.h"
#include "src/readers/source.h"

namespace pipeline {
namespace internal {
namespace {

// These decide the inferred fields, and so belong to the state format.
constexpr int kTarSamplesToInfer = 100;
constexpr size_t kTarBytesToInfer = size_t{32} << 20;

struct MemberField {
  std::string name;
  std::vector<std::string> extensions;  // In lower case, the preferred first.
  std::optional<std::string> default_value{};
};

struct TarLayout {
  std::vector<MemberField> fields;
  bool inferred = false;

  BareMembers bare() const {
    return inferred ? BareMembers::kKeep : BareMembers::kSkip;
  }
};
using TarLayoutPtr = std::shared_ptr<const TarLayout>;

MemberField ParseMemberField(const std::string& spec) {
  MemberField field = {spec.substr(0, spec.find(';')), {}};
  for (size_t begin = 0, end = 0; begin <= spec.size(); begin = end + 1) {
    end = std::min(spec.find(';', begin), spec.size());
    if (begin == end || spec[begin] == '.') {
      FailArgument(
          "The field {} must be an extension without its dot, such as 'jpg', "
          "or several, such as 'jpg;png'.",
          Quote(spec));
    }
    field.extensions.push_back(Lowered(spec.substr(begin, end - begin)));
  }
  return field;
}

// The commonest set of extensions, so that a stray file does not become a
// field.
std::set<std::string> InferExtensions(const SourceOp& source) {
  const auto pool = std::make_shared<BufferPool>(0);
  Scanner scanner(source.format(), source.options(), *pool, size_t{256} << 10);
  std::map<std::set<std::string>, int> counts;
  std::optional<Error> damage;
  int samples = 0;
  size_t bytes = 0;
  const auto wanted = [&] {
    return samples < kTarSamplesToInfer && bytes < kTarBytesToInfer;
  };
  for (int64_t file = 0; file < std::ssize(*source.files()) && wanted();
       ++file) {
    try {
      source.OpenFile(scanner, file);
      for (std::optional<std::string_view> sample;
           wanted() && (sample = scanner.Next()); ++samples) {
        std::set<std::string> extensions;
        ForEachTarMember(*sample, BareMembers::kSkip,
                         [&](const TarMember& member, std::string_view) {
                           extensions.insert(Lowered(member.extension()));
                         });
        if (!extensions.empty()) ++counts[extensions];
        bytes += sample->size();
        // From a server, ask at once for what the others will take if they are
        // like the first. Reading on would cost a round trip for each doubling.
        if (samples == 0 && scanner.is_open() && !scanner.compressed()) {
          const size_t expected = bytes * kTarSamplesToInfer * 3 / 2;
          scanner.Prefetch(0, static_cast<int64_t>(std::min(
                                  expected, kTarBytesToInfer + bytes)));
        }
      }
    } catch (const Error& error) {
      const Bookmark& at = scanner.bookmark();
      const Error annotated = source.info().Annotate(
          error, RecordPlace{source.FileName(file), at.record, at.offset});
      // Damage is reported in its turn, where it can be skipped.
      if (error.code() != Code::kDataLoss) throw Error(annotated);
      if (!damage) damage = annotated;
      ++samples;
    }
  }
  if (counts.empty()) {
    throw damage.value_or(source.info().Annotate(
        Error(Code::kInvalidArgument,
              fmt::format("No member with an extension was found in {}, so the "
                          "fields cannot be inferred. Give them as {}.",
                          source.DataName(), Option("`fields`")))));
  }
  return std::ranges::max_element(counts, {},
                                  [](const auto& each) {
                                    return std::pair(each.second,
                                                     each.first.size());
                                  })
      ->first;
}

TarLayout MakeTarLayout(const ReadTarOptions& options,
                        const std::set<std::string>& inferred) {
  TarLayout layout = {{}, options.fields.empty()};
  for (const std::string& spec : options.fields) {
    layout.fields.push_back(ParseMemberField(spec));
  }
  for (const std::string& name : inferred)
    layout.fields.push_back({name, {name}});
  for (const auto& entry : options.defaults) {
    auto field =
        std::ranges::find(layout.fields, entry.first, &MemberField::name);
    if (field == layout.fields.end()) {
      if (!layout.inferred) {
        FailArgument("There is a default for {}, which is not among {}.",
                     Quote(entry.first), Option("`fields`"));
      }
      field = layout.fields.insert(field, ParseMemberField(entry.first));
    }
    field->default_value = entry.second;
  }
  return layout;
}

class TarFieldsTransform final : public Transform {
 public:
  static constexpr const char* kType = "TarFields";

  using Arguments = TarLayoutPtr;

  static std::string Describe(const TarLayoutPtr& layout) {
    return Join(layout->fields,
                [](const MemberField& field) {
                  std::string text = Quote(field.name) + " from " +
                                     Join(field.extensions, Quote);
                  if (!field.default_value) return text;
                  return fmt::format("{} or {:016x}", text,
                                     HashBytes(*field.default_value));
                }) +
           (layout->inferred ? ", inferred" : "");
  }

  TarFieldsTransform(TarLayoutPtr layout, TransformSetup& setup)
      : layout_(std::move(layout)) {
    setup.fields = {{"__key__", DType::kText}};
    for (const MemberField& field : layout_->fields)
      setup.fields.push_back({field.name, DType::kString});
  }

  void Apply(Block& block, TransformContext& context) const override {
    const ColumnView samples = block.view(0);
    std::vector<ColumnBuilder> columns;
    columns.reserve(fields().size());
    for (const Field& field : *schema())
      columns.emplace_back(field, block.rows(), &context.pool());
    std::vector<Match> matches(layout_->fields.size());
    context.ForEachRow(block, [&](size_t row) {
      const std::string_view sample = samples.bytes(row);
      std::ranges::fill(matches, Match());
      std::string_view key;
      ForEachTarMember(sample, layout_->bare(),
                       [&](const TarMember& member, std::string_view contents) {
                         if (key.data() == nullptr)
                           key = columns[0].Store(member.key());
                         Assign(member, contents, matches);
                       });
      columns[0].SetBytes(row, key);
      for (size_t i = 0; i < matches.size(); ++i) {
        const MemberField& field = layout_->fields[i];
        if (matches[i].rank != Match::kNone) {
          columns[i + 1].SetBytes(row, matches[i].contents);
          columns[i + 1].Keep(samples.column());
        } else if (field.default_value) {
          columns[i + 1].SetBytes(row, *field.default_value);
          columns[i + 1].Keep(layout_);
        } else {
          FailLacking(sample, key, field);
        }
      }
    });
    block.columns.clear();
    for (ColumnBuilder& column : columns)
      block.columns.push_back(column.Finish());
  }

 private:
  struct Match {
    static constexpr size_t kNone = SIZE_MAX;

    size_t rank = kNone;  // Among the field's extensions.
    std::string_view contents;
  };

  static constexpr const char* kAdjacent =
      "A sample's members must be adjacent, as `tar --sort=name` puts them.";

  void Assign(const TarMember& member, std::string_view contents,
              std::vector<Match>& matches) const {
    bool known = false;
    for (size_t i = 0; i < matches.size(); ++i) {
      const std::vector<std::string>& extensions =
          layout_->fields[i].extensions;
      for (size_t rank = 0; rank < extensions.size(); ++rank) {
        if (!EqualsLowered(member.extension(), extensions[rank])) continue;
        known = true;
        if (rank == matches[i].rank) {
          FailArgument("The sample has {} twice.", Quote(member.name()));
        }
        if (rank > matches[i].rank) continue;
        if (member.kind() != TarMember::Kind::kFile) FailNotStored(member);
        matches[i] = {rank, contents};
      }
    }
    if (known || !layout_->inferred) return;
    FailArgument(
        "The member {} fits none of the fields that the first samples have: "
        "{}. Name those to read in {}, where 'jpg;png' takes either, and give "
        "{} for any that may be missing. {}",
        Quote(member.name()),
        Join(layout_->fields,
             [](const MemberField& field) { return Quote(field.name); }),
        Option("`fields`"), Option("`defaults`"), kAdjacent);
  }

  [[noreturn]] static void FailNotStored(const TarMember& member) {
    FailArgument("The member {} is {}.", Quote(member.name()),
                 member.kind() == TarMember::Kind::kLink
                     ? "a link, and has no contents. Make the archive with "
                       "`tar --dereference --hard-dereference`"
                     : "stored in parts. Make the archive without `--sparse` "
                       "and `--multi-volume`");
  }

  [[noreturn]] void FailLacking(std::string_view sample, std::string_view key,
                                const MemberField& field) const {
    std::vector<std::string> found;
    ForEachTarMember(sample, layout_->bare(),
                     [&](const TarMember& member, std::string_view) {
                       found.push_back(Lowered(member.extension()));
                     });
    FailArgument(
        "The sample {} has no field {}, only {}. Give it a value in {}, or "
        "drop such samples with {}. {}",
        Quote(key), Quote(field.name), Join(found, Quote), Option("`defaults`"),
        Option("skip_errors"), kAdjacent);
  }

  TarLayoutPtr layout_;
};

class TarSource : public SourceOp {
 public:
  using SourceOp::SourceOp;

  // Of its members' contents, in any order. Headers hold names and times.
  uint64_t HashContent(const Block& block, size_t row) const override {
    uint64_t sum = 0;
    ForEachTarMember(block.view(0).bytes(row), BareMembers::kSkip,
                     [&](const TarMember&, std::string_view contents) {
                       sum += HashContents(contents);
                     });
    return sum;
  }
};

const Factory kReadTarFactory("read_tar", [](CallReader& call) {
  auto options = call.SourceOptions<ReadTarOptions>();
  call.Read("fields", options.fields);
  call.Read("defaults", options.defaults);
  call.Read("dtypes", options.dtypes);
  return ReadTar(call.files(), options, call.at());
});

}  // namespace

constinit const FileFormat kTarFiles = {
    .name = "tar",
    .title = "tar",
    .type = {FileKind::kTar, "a tar archive", "Read it with read_tar."},
    .extensions = "tar tgz txz tbz2",
    .has_signature = HasTarMagic,
    .records = RecordKind::kMembers,
    .options = "columns defaults",
    .open = [](const Files& files, const FormatOptions& options,
               const Location& at) {
      return ReadTar(files,
                     {.fields = options.columns,
                      .defaults = options.defaults,
                      .compression = options.compression,
                      .source = options.source},
                     at);
    }};

}  // namespace internal

Dataset ReadTar(const Files& files, const ReadTarOptions& options,
                const Location& at) {
  const bool infer = options.fields.empty();
  const std::shared_ptr<const Format> format = internal::TarFormat(
      infer ? internal::BareMembers::kKeep : internal::BareMembers::kSkip);
  const Dataset samples = internal::MakeDataset<internal::TarSource>(
      "Read" + format->Name(), at, files, format,
      ReadOptions{options.compression, options.source});
  const auto& source =
      static_cast<const internal::SourceOp&>(*internal::OpOf(samples));
  const std::set<std::string> inferred =
      infer ? internal::InferExtensions(source) : std::set<std::string>();
  const auto layout = source.info().Annotating([&] {
    return std::make_shared<const internal::TarLayout>(
        internal::MakeTarLayout(options, inferred));
  });
  Dataset fields = internal::MakeTransform<internal::TarFieldsTransform>(
      samples, layout, source.info().location);
  for (const auto& [name, dtype] : options.dtypes) {
    fields = internal::ParseText(fields, name, dtype, source.info().location);
  }
  return fields;
}

}  // namespace pipeline
