#include "cli/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "cli/flags.h"
#include "cli/messages.h"

namespace pipeline::cli {
namespace {

constexpr int kMaxThreads = 4096;
constexpr int64_t kFallbackLength = 4096;
constexpr std::array<std::string_view, 8> kCodecs = {
    "auto", "none", "gzip", "zlib", "zstd", "xz", "bzip2", "lz4"};

auto Assign(std::string& value) {
  return [&value](std::string text) { value = std::move(text); };
}

auto Append(std::vector<std::string>& list) {
  return [&list](std::string text) { list.push_back(std::move(text)); };
}

// "[-1,3]", or nothing for a scalar.
std::optional<Shape> ParseShape(std::string_view text) {
  Shape shape;
  if (text.empty()) return shape;
  if (!text.ends_with(']')) return std::nullopt;
  while (text != "]") {
    text.remove_prefix(text.find_first_not_of(' ', 1));
    const size_t end = text.find_first_of(",]");
    const std::optional<int64_t> size =
        ParseNumber<int64_t>(text.substr(0, end));
    if (!size || *size < -1) return std::nullopt;
    shape.push_back(*size);
    text.remove_prefix(end);
  }
  return shape;
}

// "NAME=VALUE", split at the first equals sign.
std::pair<std::string, std::string> SplitAssignment(const std::string& flag,
                                                    const std::string& text) {
  const size_t at = text.find('=');
  if (at == 0 || at == std::string::npos) {
    throw UsageError(
        fmt::format("{}: '{}' must begin with a name and '='.", flag, text));
  }
  return {text.substr(0, at), text.substr(at + 1)};
}

// "tokens=int64[-1]".
std::pair<std::string, Feature> ParseFeature(const std::string& text) {
  constexpr std::array kTypes = {
      DType::kInt64, DType::kFloat32, DType::kFloat64, DType::kBool,
      DType::kText,  DType::kString,  DType::kJson};
  const auto [name, type] = SplitAssignment("--feature", text);
  const size_t open = std::min(type.find('['), type.size());
  const std::optional<Shape> shape = ParseShape(type.substr(open));
  for (const DType dtype : kTypes) {
    if (shape && DTypeName(dtype) == type.substr(0, open)) {
      return {name, {dtype, *shape}};
    }
  }
  throw UsageError(fmt::format(
      "--feature: '{}' is not int64, float32, float64, bool, str, bytes or "
      "json, with or without a shape such as [-1] or [2,3].",
      type));
}

[[noreturn]] void RefuseRepeat(const std::string& flag,
                               const std::string& name) {
  throw UsageError(flag + " is given twice for '" + name + "'.");
}

// Flags that are an error with a format that does not take the `option`.
Flags ForFormats(const Flags& flags, const std::string& heading,
                 InputOptions& input, const char* option) {
  return flags.Under(heading, [&input, option](const std::string& flag) {
    input.format_flags[flag] = option;
  });
}

void AddFields(const Flags& flags, InputOptions& input) {
  Flags named = ForFormats(flags, "Fields", input, "columns");
  named.List("--columns", "Only these columns, keys or extensions",
             Append(input.open.columns));
  named.Text("--default", "NAME=VALUE", "Stands in for a missing value",
             [&input](const std::string& text) {
               auto [name, value] = SplitAssignment("--default", text);
               if (!input.open.defaults.emplace(name, value).second) {
                 RefuseRepeat("--default", name);
               }
             });
  Flags typed = ForFormats(flags, "Fields", input, "features");
  typed.Text("--feature", "NAME=TYPE",
             "A CSV or JSON field's type, such as str or int64[-1]",
             [&input](const std::string& text) {
               auto feature = ParseFeature(text);
               for (const auto& [name, earlier] : input.open.features) {
                 if (name == feature.first) RefuseRepeat("--feature", name);
               }
               input.open.features.push_back(std::move(feature));
             });
  Flags text = ForFormats(flags, "Fields", input, "encoding");
  text.Text("--encoding", "NAME", "Of text that has no byte-order mark",
            Assign(input.open.encoding));
  Flags json = ForFormats(flags, "Fields", input, "key");
  json.Text("--key", "NAME", "Where a JSON file's object has the list",
            Assign(input.open.key));
}

void AddCsv(const Flags& flags, InputOptions& input) {
  Flags csv =
      ForFormats(flags, "CSV (each is detected if not given)", input, "csv");
  ReadCsvOptions& dialect = input.open.csv;
  csv.Character("--separator", "Between cells, or 'tab'", dialect.separator);
  csv.Switch("--header", "The first row has the names", dialect.header);
  csv.Switch("--no-header", "The first row is data", dialect.header, false);
  csv.List("--names", "The names of all columns", Append(dialect.names));
  csv.Count("--skip-lines", "Lines above the table", dialect.skip_lines, 0);
  csv.Switch("--skip-empty-rows", "Leave out rows that have only separators",
             dialect.skip_empty_rows);
  csv.Switch("--keep-empty-rows", "Take such rows for records of empty cells",
             dialect.skip_empty_rows, false);
  csv.Switch("--quoting", "Quotation marks enclose cells", dialect.quoting);
  csv.Switch("--no-quoting", "A quotation mark is a character like any other",
             dialect.quoting, false);
  csv.Switch("--trim", "Drop the spaces around text", dialect.trim);
  csv.Switch("--no-trim", "Keep them", dialect.trim, false);
  csv.Character("--decimal", "The decimal mark", dialect.decimal);
  csv.Character("--thousands", "The mark between thousands", dialect.thousands);
  csv.List("--missing", "Cells that count as empty",
           [&missing = dialect.missing](std::string cell) {
             if (!missing) missing.emplace();
             missing->push_back(std::move(cell));
           });
}

void AddFixedLength(const Flags& flags, InputOptions& input) {
  Flags fixed = ForFormats(flags, "Fixed-length records", input, "fixed");
  fixed.Size("--record-bytes", "Each record's size", input.open.record_bytes);
  fixed.Size("--header-bytes", "To leave out at a file's start",
             input.open.fixed.header_bytes, 0);
  fixed.Size("--footer-bytes", "To leave out at its end",
             input.open.fixed.footer_bytes, 0);
  fixed.Switch("--drop-remainder", "Drop last bytes that make no whole record",
               input.open.fixed.remainder, Remainder::kDrop);
}

void AddTokenFiles(const Flags& flags, InputOptions& input) {
  static constexpr std::array<std::string_view, 8> kIdTypes = {
      "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"};
  static constexpr std::array<std::string_view, 3> kTails = {"drop", "keep",
                                                             "error"};
  Flags files = ForFormats(flags, "Files of tokens", input, "tokens");
  ReadTokensOptions& tokens = input.open.tokens;
  files.Count("--length", "Windows of N tokens, in place of documents",
              tokens.length);
  files.Count("--overlap", "Tokens that a window shares with the next",
              tokens.overlap, 0);
  files.Choice(
      "--dtype", "Of ids that have no header", kIdTypes,
      [&tokens](size_t i) { tokens.dtype = ParseDType(kIdTypes.at(i)); });
  files.Choice("--tail", "For tokens that fill no window (default: keep)",
               kTails,
               [&tokens](size_t i) { tokens.tail = static_cast<Tail>(i); });
}

// After a command's own flags, so that its help begins with those.
void AddInput(Flags& flags, Request& request) {
  InputOptions& input = request.input;
  flags.Operands("FILES", "Paths, folders, URLs, globs, name@N or {000..127}",
                 input.files);
  flags.Switch("--json", "Print JSON, for scripts", request.json);
  Flags found = flags.Under("Input (each is detected if not given)");
  std::vector<std::string_view> formats;
  for (const FileFormat* format : FileFormats())
    formats.push_back(format->name);
  found.Choice("-f,--format", "The format", formats,
               [&input](size_t i) { input.format = FileFormats()[i]; });
  found.Choice("--compression", "The codec", kCodecs, [&input](size_t i) {
    input.compression = ParseCompression(kCodecs.at(i));
  });
  AddFields(flags, input);
  AddCsv(flags, input);
  AddFixedLength(flags, input);
  AddTokenFiles(flags, input);

  Flags limits = flags.Under("Limits");
  SourceOptions& source = input.open.source;
  limits.Size("--max-record-bytes", "A record (default: 2GiB)",
              source.max_record_bytes);
  limits.Size("--max-line-bytes", "A line, or a CSV row (default: 256MiB)",
              source.max_line_bytes);
  limits.Count("--max-json-depth", "Nesting in JSON (default: 512)",
               input.open.max_json_depth);
  limits.Size("--max-window-bytes", "The window of zstd or xz (default: 2GiB)",
              source.max_window_bytes);
  limits.Count("--max-shards", "Files in one spec (default: 10000000)",
               source.max_shards);
  limits.Switch("--no-split-files", "Read each file in one piece",
                source.split_files, false);
  limits.Switch("--no-sniff", "Read a file that looks like another kind",
                source.sniff, false);
}

void AddTokenizer(const Flags& flags, TokenizerOptions& tokenizer) {
  Flags text = flags.Under("Tokenising");
  text.Text("--tokenizer", "PATH", "A tokenizer.json, or its folder",
            Assign(tokenizer.path));
  text.Text("--text", "NAME", "The field to tokenise, if that is in doubt",
            Assign(tokenizer.text));
  text.Text("--append", "TOKEN", "To put after each text, such as its end",
            Append(tokenizer.append));
}

void AddDecoding(Flags& flags, DecodeOptions& decode) {
  flags.Switch("--raw", "Neither parse Examples nor decode images and audio",
               decode.raw);
  Flags limits = flags.Under("Limits");
  limits.Count("--max-pixels", "An image (default: 268435456)",
               decode.max_pixels);
  limits.Count("--max-samples",
               "Audio, over all channels (default: 2147483648)",
               decode.max_samples);
}

template <typename T>
void AddThreads(Flags& flags, T& threads) {
  flags.Count("-t,--threads",
              "Threads that work at once (default: this process's cores)",
              threads, 1, kMaxThreads);
}

void AddFollow(Flags flags, const char* help, std::vector<std::string>& fields,
               ReadFileOptions& options) {
  flags.List("--follow", help,
             [&fields](const std::string& field) { fields.push_back(field); });
  flags.Text("--root", "DIR", "The folder or URL that those paths are in",
             [&options](const std::string& root) { options.root = root; });
}

void AddInspect(Flags flags, Request& request, InspectOptions& options) {
  flags.Count("-n,--limit", "Stop after N records (default: read them all)",
              options.limit);
  AddFollow(flags, "Also describe the files whose paths these fields hold",
            options.follow, options.read_file);
  AddTokenizer(flags, request.input.tokenizer);
  AddInput(flags, request);
}

void AddVerify(Flags flags, Request& request, VerifyOptions& options) {
  flags.Count("--max-errors", "Stop after listing N (default: 100000)",
              options.max_errors);
  AddFollow(flags, "Also check the files whose paths these fields hold",
            options.follow, options.read_file);
  AddThreads(flags, options.threads);
  AddInput(flags, request);
  AddDecoding(flags, options.decode);
}

void AddBench(Flags flags, Request& request, BenchOptions& options) {
  flags.Count("-b,--batch-size", "Records per batch (default: 256)",
              options.batch_size, 1, INT32_MAX);
  flags.Count("-s,--shuffle", "Shuffle in windows of N records",
              options.shuffle, 0, INT32_MAX);
  flags.Switch("--shuffle-global", "Shuffle all records, through an index",
               options.shuffle_global);
  flags.Count("--crop", "The side that images are cropped to (default: 224)",
              options.crop, 1, 1 << 14);
  flags.Counts("-t,--threads",
               "Threads that work at once; several make a run each (default: "
               "this process's cores)",
               options.threads, kMaxThreads);
  flags.Switch("--sweep", "Run on 1, 2, 4 and so on, up to all those cores",
               options.sweep);
  flags.Switch("--cold", "Drop the files from the page cache before each pass",
               options.cold);
  flags.Size(
      "-m,--memory",
      "Limit on read-ahead (default: 32MiB a thread, and at least 256MiB)",
      options.memory);
  flags.Count("-p,--passes", "Passes over the files (default: 1)",
              options.timing.passes, 1, INT32_MAX);
  flags.Real("--step-ms", "Sleep after each batch, as a trainer would wait", 0,
             3.6e6, [&options](double ms) { options.timing.step_ms = ms; });
  flags.Count("--max-batches", "End each run after N batches",
              options.timing.max_batches);
  flags.Real("--max-seconds", "End each run this long after its first batch",
             0.001, 1e9,
             [&options](double max) { options.timing.max_seconds = max; });
  flags.Text("--trace", "FILE", "Write what each thread did, for Perfetto",
             Assign(options.trace));
  flags.Text("--report", "FILE", "Write the profile as a web page",
             Assign(options.report));
  AddTokenizer(flags, request.input.tokenizer);
  AddInput(flags, request);
  AddDecoding(flags, options.decode);
  flags.Under("Limits").Size("--max-batch-bytes",
                             "A padded batch (default: 8GiB)",
                             options.max_batch_bytes);
}

void AddConvert(Flags flags, Request& request, ConvertOptions& options) {
  flags.Text("-o,--output", "NAME",
             "Required: out/train, out/train@16 or out/train@16.ext",
             Assign(options.output));
  flags.Size("--shard-size",
             "Without @N, the most for a mean shard, uncompressed (default: "
             "256MiB)",
             options.shard_bytes);
  const auto codecs =
      std::span(kCodecs).subspan(1, 4);  // Those that can be written.
  flags.Choice("-z,--compress", "The shards' codec", codecs,
               [&options, codecs](size_t i) {
                 options.compression = ParseCompression(codecs[i]);
               });
  flags.Switch("--shuffle", "Shuffle all records", options.shuffle);
  flags.Count("--seed", "Of the shuffle (default: 0)", options.seed, 0);
  flags.Switch("--overwrite", "Replace all shards of that name",
               options.overwrite);
  flags.Switch("--round", "Let float32 change whole numbers, or overflow",
               options.round);
  flags.Count("--skip-errors", "Drop and list up to N damaged records",
              options.skip_errors, 0);
  Flags folders = ForFormats(flags, "Options", request.input, "label");
  folders.Text("--label", "NAME",
               "A feature for the number of each file's folder",
               Assign(request.input.open.label));
  folders.List("--classes", "The folders' names (default: all, sorted)",
               Append(request.input.open.classes));
  flags.Size("-m,--memory", "For records that wait (default: 256MiB)",
             options.memory);
  AddThreads(flags, options.threads);
  AddTokenizer(flags, request.input.tokenizer);
  AddInput(flags, request);
}

void AddIndex(Flags flags, Request& request, IndexingOptions& options) {
  AddThreads(flags, options.threads);
  AddInput(flags, request);
}

void AddGraph(Flags flags, Request& request, GraphOptions& options) {
  flags.Operand("FOLDER", "The dump's folder", options.folder);
  flags.Switch("--json", "Print JSON, for scripts", request.json);
  flags.Switch("--dot", "Print a drawing, for Graphviz", options.dot);
}

// The same for every spelling of a name, whether or not its file exists.
std::filesystem::path Resolved(const std::string& name) {
  std::error_code error;  // Writing the file reports it.
  const std::filesystem::path path = std::filesystem::weakly_canonical(
      std::filesystem::absolute(name, error), error);
  return error ? std::filesystem::path(name) : path;
}

void CheckCombinations(const Request& request) {
  const auto* graph = std::get_if<GraphOptions>(&request.options);
  if (graph != nullptr && graph->dot && request.json) {
    throw UsageError("--dot excludes --json.");
  }
  const auto* bench = std::get_if<BenchOptions>(&request.options);
  if (bench != nullptr && bench->sweep && !bench->threads.empty()) {
    throw UsageError("--sweep excludes --threads, which takes a list: 1,2,4.");
  }
  if (bench != nullptr && !bench->trace.empty() &&
      Resolved(bench->trace) == Resolved(bench->report)) {
    throw UsageError("--trace and --report need a file each.");
  }
  const TokenizerOptions& tokenizer = request.input.tokenizer;
  if (tokenizer.path.empty() &&
      !(tokenizer.text.empty() && tokenizer.append.empty())) {
    throw UsageError("--text and --append need --tokenizer.");
  }
  if (bench != nullptr && bench->decode.raw && !tokenizer.path.empty()) {
    throw UsageError("--raw excludes --tokenizer.");
  }
  const auto* convert = std::get_if<ConvertOptions>(&request.options);
  if (convert == nullptr) return;
  if (convert->output.empty()) throw UsageError("--output is required.");
  if (convert->seed != 0 && !convert->shuffle) {
    throw UsageError("--seed needs --shuffle.");
  }
}

}  // namespace

Request ParseArguments(const std::vector<std::string>& arguments) {
  Request request;
  Flags program("Look into training data, check it, convert it and time it.",
                "`infeed SUBCOMMAND --help` lists a subcommand's options.");
  const auto add = [&]<typename Options>(
                       void (*add_flags)(Flags, Request&, Options&),
                       const char* name, const char* summary,
                       const std::string& example) {
    const auto options = std::make_shared<Options>();
    const auto choose = [&request, options] { request.options = *options; };
    const std::string footer = "Example: infeed " + (name + (" " + example));
    add_flags(program.Subcommand(name, summary, footer, choose), request,
              *options);
  };
  add(AddInspect, "inspect", "Show the files' format, records and fields",
      "'data/*.jsonl.gz' --limit 10000");
  add(AddVerify, "verify", "Read everything, and list each damaged record",
      "'shards/{000..127}.tar'");
  add(AddBench, "bench", "Measure how fast the files become padded batches",
      "data/train@16 --shuffle 10000 --passes 3");
  add(AddConvert, "convert", "Write the records as even TFRecord shards",
      "'data/*.csv' -o out/train@16 --shuffle --compress zstd");
  add(AddIndex, "index", "Build the indexes that shuffle_global needs",
      "data/train@16");
  add(AddGraph, "graph", "List the ops in a tfdbg2 dump, ours or TensorFlow's",
      "dump --dot | dot -Tsvg > graph.svg");
  request.options = Help{program.Help()};
  if (const std::optional<std::string> text = program.Parse(arguments)) {
    request.options = Help{*text, true};
  }
  CheckCombinations(request);
  // So that every token is counted, checked or converted.
  FormatOptions& open = request.input.open;
  open.tokens.tail = open.tokens.tail.value_or(Tail::kKeep);
  if (!std::holds_alternative<ConvertOptions>(request.options))
    open.fallback_length = kFallbackLength;
  return request;
}

}  // namespace pipeline::cli
