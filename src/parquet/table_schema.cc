// One schema for files that were written at different times, or from different
// DataFrames.

#include <algorithm>
#include <map>

#include "pipeline/internal/parquet_table.h"
#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/parquet/columns.h"
#include "src/parquet/file_names.h"

namespace pipeline {
namespace internal {
namespace {

// What pandas and Dask call an index without a name. They store one only if it
// is no plain range.
bool IsUnnamedIndex(std::string_view name) {
  constexpr std::string_view kStart = "__index_level_";
  if (!name.starts_with(kStart)) return name == "__null_dask_index__";
  name.remove_prefix(kStart.size());
  return name.ends_with("__") && IsAllDigits(name.substr(0, name.size() - 2));
}

// month=01 is one, but zip=01067 is a code.
bool IsFolderNumber(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  return IsAllDigits(text) &&
         (text.size() <= 2 || (text[0] != '0' && text.size() <= 18));
}

// Folders hold integers if all of a column's do.
NamedFields PartitionFields(const std::vector<TableFile>& files) {
  NamedFields fields;
  for (const TableFile& file : files) {
    for (const auto& [name, value] : file.partition) {
      if (value && !value->empty() && !IsFolderNumber(*value)) {
        fields.Set({"u", name});
      } else if (fields.Find(name) == nullptr) {
        fields.Set({"l", name});
      }
    }
  }
  return fields;
}

// Text that is equal only for equal fields.
void AppendFieldKey(const std::vector<ArrowNode>& fields, std::string& key) {
  const auto append = [&](const std::string& text) {
    key.append(std::to_string(text.size())).append(":").append(text);
  };
  key += '(';
  for (const ArrowNode& field : fields) {
    append(field.format);
    append(field.name);
    append(std::to_string(field.flags));
    for (const auto& [name, value] : field.metadata) {
      append(name);
      append(value);
    }
    AppendFieldKey(field.children, key);
    AppendFieldKey(field.dictionary, key);
  }
  key += ')';
}

bool HoldsOnlyNulls(const ParquetFooter& footer, const std::string& name) {
  const std::vector<std::string> paths = footer.LeafPaths();
  const auto groups = std::ssize(footer.Groups());
  bool any = false;
  for (int leaf = 0; leaf < std::ssize(paths); ++leaf) {
    for (int group = 0; paths[leaf] == name && group < groups; ++group) {
      if (!footer.IsAllNull(group, leaf)) return false;
      any = true;
    }
  }
  return any;
}

// In the order of `columns`, or else of `fields`.
std::vector<std::string> WantedColumns(
    const std::string& file, const NamedFields& fields,
    const std::vector<std::string>& columns) {
  std::vector<std::string> wanted;
  if (columns.empty()) {
    for (const ArrowNode& field : fields.all()) {
      if (!IsUnnamedIndex(field.name)) wanted.push_back(field.name);
    }
  }
  std::set<std::string> seen;
  for (const std::string& path : columns) {
    const std::vector<std::string> route = fields.RouteTo(path);
    if (route.empty()) {
      FailArgument("{} has no column {}. It has: {}.", ShownFile(file),
                   Quote(path), Join(fields.all(), [](const ArrowNode& field) {
                     return Quote(field.name);
                   }));
    }
    if (seen.insert(route[0]).second) wanted.push_back(route[0]);
  }
  return wanted;
}

void CheckNoTwins(const std::string& file, const ArrowNode& stored,
                  const std::set<std::string>& wanted) {
  std::set<std::string_view> seen;
  for (const ArrowNode& field : stored.children) {
    if (!seen.insert(field.name).second && wanted.contains(field.name)) {
      FailArgument("{} has two columns named {}.", ShownFile(file),
                   Quote(field.name));
    }
  }
}

class TableSchemaBuilder {
 public:
  TableSchemaBuilder(const std::vector<TableFile>& files,
                     const FooterOf& footer_of, const MergeFields& merge)
      : files_(files), footer_of_(footer_of), merge_(merge) {
    const NamedFields partitions = PartitionFields(files);
    // By whether they have rows, and by their columns.
    std::map<std::pair<bool, std::string>, size_t> places;
    for (size_t file = 0; file < files.size(); ++file) {
      const std::shared_ptr<ParquetFooter> footer = footer_of(file);
      ArrowNode stored = footer->Stored();
      from_pandas_ = from_pandas_ || footer->Pandas();
      has_new_fields_ |= files[file].has_new_columns;
      const bool has_rows = footer->Rows() > 0;
      std::string key;
      AppendFieldKey(stored.children, key);
      const auto [place, is_new] =
          places.try_emplace({has_rows, key}, layouts_.size());
      if (is_new) AddLayout(std::move(stored), has_rows, partitions, file);
      layouts_[place->second].files.push_back(file);
    }
    // What a file without rows says of its columns is often a guess.
    if (std::ranges::none_of(layouts_, &Layout::has_rows)) return;
    for (const auto& place : places)
      has_new_fields_ |= !places.contains({true, place.first.second});
    std::erase_if(layouts_, [](const Layout& each) { return !each.has_rows; });
  }

  ArrowNode Finish(const std::vector<std::string>& columns,
                   const std::vector<std::string>& defaults) {
    NamedFields fields;
    for (const Layout& layout : layouts_) {
      for (const ArrowNode& field : layout.fields.all()) fields.Set(field);
    }
    const size_t first = layouts_.at(0).files[0];
    for (const std::string& name : columns) {
      if (fields.Find(name) == nullptr &&
          RangeIndexes(*footer_of_(first)).contains(name)) {
        fields.Set({"l", name});
      }
    }
    const std::vector<std::string> listed =
        WantedColumns(NameOf(first), fields, columns);
    const std::set<std::string> wanted(listed.begin(), listed.end());
    has_new_fields_ |= columns.empty() && wanted.size() < fields.all().size();
    std::set<std::string> needed = wanted;
    for (const std::string& path : defaults) {
      if (const auto route = fields.RouteTo(path); !route.empty())
        needed.erase(route[0]);
    }
    std::set<std::string> indexes;
    for (const Layout& layout : layouts_) {
      CheckNoTwins(NameOf(layout.files[0]), layout.stored, wanted);
      indexes.merge(CheckHas(layout, needed));
    }
    ArrowNode schema = {.format = "+s", .flags = 0};
    for (const ArrowNode& field : fields.all()) {
      if (!wanted.contains(field.name)) continue;
      schema.children.push_back(
          Unified(field.name, indexes.contains(field.name)));
    }
    if (from_pandas_) schema.metadata.emplace_back("pandas", "");
    if (has_new_fields_) schema.metadata.emplace_back("infeed:new_fields", "");
    return schema;
  }

 private:
  // The columns of some files.
  struct Layout {
    ArrowNode stored;
    NamedFields fields;  // With those of folders, and tensors as lists.
    bool has_rows;
    std::vector<size_t> files{};
  };

  const std::string& NameOf(size_t file) const {
    return files_[file].info.name;
  }

  void AddLayout(ArrowNode stored, bool has_rows, const NamedFields& partitions,
                 size_t file) {
    NamedFields fields;
    for (const ArrowNode& field : stored.children) {
      if (!IsUtf8(field.name)) {
        Fail(Code::kDataLoss,
             "The columns of {} cannot be read: the name {} is not UTF-8.",
             ShownFile(NameOf(file)), Quote(field.name));
      }
      try {
        const std::optional<ArrowNode> lists = WithTensorsAsLists(field);
        has_new_fields_ |= lists.has_value();
        fields.Set(lists ? *lists : field);
      } catch (const Error& error) {
        FailInFile(NameOf(file), error);
      }
    }
    for (const ArrowNode& field : partitions.all()) {
      if (fields.Find(field.name) == nullptr) fields.Set(field);
    }
    layouts_.push_back({std::move(stored), std::move(fields), has_rows});
  }

  // Returns the columns that are range indexes in its files.
  std::set<std::string> CheckHas(const Layout& layout,
                                 const std::set<std::string>& needed) const {
    std::set<std::string> lacking;
    for (const std::string& name : needed) {
      if (layout.fields.Find(name) == nullptr) lacking.insert(name);
    }
    if (lacking.empty()) return lacking;
    for (const size_t file : layout.files) {
      const auto ranges = RangeIndexes(*footer_of_(file));
      for (const std::string& name : lacking) {
        if (ranges.contains(name)) continue;
        const auto other = std::ranges::find_if(layouts_, [&](const Layout& o) {
          return o.fields.Find(name) != nullptr;
        });
        FailArgument(
            "Only one of {} and {} has the column {}. Give a value to stand in "
            "for it in {}, or name those that all files have in {}.",
            ShownFile(
                NameOf((other == layouts_.end() ? layout : *other).files[0])),
            ShownFile(NameOf(file)), Quote(name), Option("`defaults`"),
            Option("`columns`"));
      }
    }
    return lacking;
  }

  ArrowNode Unified(const std::string& name, bool is_index) const {
    std::vector<ArrowNode> fields;
    for (const Layout& layout : layouts_) {
      if (const ArrowNode* field = layout.fields.Find(name))
        fields.push_back(*field);
    }
    if (is_index || fields.empty()) fields.push_back({"l", name});
    if (auto widest = WidestField(std::move(fields), merge_).first)
      return std::move(*widest);
    // pandas makes floats of a column that has no values, whatever it has in
    // other files.
    ArrowNode so_far = {"n", name};
    for (const Layout& layout : layouts_) {
      const ArrowNode* field = layout.fields.Find(name);
      if (field == nullptr) continue;
      const auto file = std::ranges::find_if(layout.files, [&](size_t each) {
        return !HoldsOnlyNulls(*footer_of_(each), name);
      });
      if (file == layout.files.end()) continue;
      auto [widest, why] = WidestField({so_far, *field}, merge_);
      if (!widest) {
        FailArgument(
            "The columns of {} disagree with those of the files before it: {}.",
            ShownFile(NameOf(*file)), why);
      }
      so_far = std::move(*widest);
    }
    return so_far;
  }

  const std::vector<TableFile>& files_;
  const FooterOf& footer_of_;
  const MergeFields& merge_;
  std::vector<Layout> layouts_;
  bool from_pandas_ = false;
  bool has_new_fields_ = false;
};

}  // namespace
}  // namespace internal

MergedField WidestField(std::vector<ArrowNode> fields,
                        const MergeFields& merge) {
  if (fields.size() == 1) return {std::move(fields[0]), ""};
  // A column may be categorical in only some of the files.
  for (ArrowNode& field : fields) {
    if (field.dictionary.empty()) continue;
    ArrowNode values = std::move(field.dictionary[0]);
    values.name = field.name;
    values.flags = field.flags & ArrowNode{}.flags;
    field = std::move(values);
  }
  return merge({"+s", "", std::move(fields)});
}

ArrowNode TableSchema(const std::vector<TableFile>& files,
                      const FooterOf& footer_of, const MergeFields& merge,
                      const std::vector<std::string>& columns,
                      const std::vector<std::string>& defaults) {
  return internal::TableSchemaBuilder(files, footer_of, merge)
      .Finish(columns, defaults);
}

std::vector<std::string> TopColumns(const std::string& file,
                                    const ArrowNode& stored,
                                    const std::vector<std::string>& columns) {
  std::vector<std::string> wanted = internal::WantedColumns(
      file, internal::NamedFields(stored.children), columns);
  internal::CheckNoTwins(file, stored, {wanted.begin(), wanted.end()});
  return wanted;
}

}  // namespace pipeline
