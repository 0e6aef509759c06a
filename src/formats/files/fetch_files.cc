#include "src/formats/files/fetch_files.h"

#include <fcntl.h>
#include <simdjson.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/data/lazy_bytes.h"
#include "src/formats/files/whole_file.h"
#include "src/io/descriptor.h"
#include "src/io/file.h"
#include "src/io/file_systems.h"
#include "src/io/remote_file.h"

namespace pipeline::internal {
namespace {

// Without O_NONBLOCK, opening a pipe would wait for a writer.
constexpr int kFetchFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
constexpr int64_t kMinLazyBytes = int64_t{1} << 20;

[[noreturn]] void FailResized(const std::string& name, int64_t size,
                              const char* now) {
  Fail(Code::kFailedPrecondition,
       "{} had {} bytes when it was opened, but reading it gave {}.",
       Quote(name), size, now);
}

// It is opened again when it is needed, so that read-ahead holds no
// descriptors.
UnreadFile LeaveUnread(const std::string& name, int64_t size,
                       Context& context) {
  const auto reopen = [name, size, &context]() -> UnreadFile::Read {
    const auto file =
        std::make_shared<Descriptor>(open(name.c_str(), kFetchFlags));
    if (file->get() < 0) FailErrno("open", name);
    return [name, size, file, &context](int64_t offset, std::span<char> out) {
      errno = 0;
      if (!file->ReadAll(offset, out)) {
        if (errno == 0 || errno == EINTR) FailResized(name, size, "fewer");
        FailErrno("read", name);
      }
      context.counters().bytes_read += std::ssize(out);
    };
  };
  return {reopen, static_cast<size_t>(size)};
}

class FileFetcher {
 public:
  FileFetcher(const FetchJob& job, const Block& input)
      : job_(&job),
        input_(&input),
        paths_(input.view(job.fields.paths)),
        column_((*job.fields.schema)[job.fields.contents], 0,
                &job.context.pool()) {}

  // Adds the contents of the input's row. False if there is no room.
  bool FetchRow(size_t row) {
    record_ = &input_->addresses[row];
    row_bytes_ = 0;
    contents_.clear();
    ListPaths(row);
    for (const std::string_view path : listed_) {
      path_ = path;
      job_->resolver.Resolve(path_, *record_, manifest_, name_);
      const std::optional<std::string_view> bytes =
          job_->resolver.IsUrl(path_) ? Download() : ReadLocal();
      if (!bytes) return false;
      if (const std::optional<std::string> what = DescribePlaceholder(*bytes)) {
        throw BadPath(Code::kDataLoss,
                      fmt::format("{}: {}", Quote(name_), *what));
      }
      contents_.push_back(*bytes);
    }
    if (paths_.field().shape.empty() && !is_json()) {
      column_.SetBytes(column_.AddRow(), contents_[0]);
      return true;
    }
    const size_t list_bytes = contents_.size() * sizeof(std::string_view);
    auto* list =
        reinterpret_cast<std::string_view*>(column_.Reserve(list_bytes));
    column_.Commit(list_bytes);
    std::ranges::copy(contents_, list);
    column_.SetView(
        column_.AddRow(), list,
        is_json() ? Shape{std::ssize(contents_)} : paths_.shape(row));
    return true;
  }

  void AddFailedRow() { column_.AddRow(); }

  size_t bytes() const { return total_bytes_; }
  Column Finish() {
    Column contents = column_.Finish();
    if (unread_.empty()) return contents;
    const Field& field = (*job_->fields.schema)[job_->fields.contents];
    const size_t rows = contents.rows();
    unread_.resize(rows);
    for (size_t row = 0; row < rows; ++row)
      unread_[row].contents = ColumnView(field, contents).bytes(row);
    const auto files =
        std::make_shared<std::vector<UnreadFile>>(std::move(unread_));
    ColumnBuilder handles(field, rows);
    handles.SetHandles(Column::Kind::kUnreadFiles, files->data(),
                       sizeof(UnreadFile), rows,
                       MergeOwners({files, contents.shared_values()}),
                       contents.value_bytes() + rows * sizeof(UnreadFile));
    return handles.Finish();
  }

 private:
  bool is_json() const { return paths_.field().dtype == DType::kJson; }

  void ListPaths(size_t row) {
    listed_.clear();
    if (is_json()) return ParseList(paths_.bytes(row));
    if (paths_.field().shape.empty())
      return listed_.push_back(paths_.bytes(row));
    for (size_t i = 0; i < paths_.size(row); ++i)
      listed_.push_back(paths_.value<std::string_view>(row, i));
  }

  void ParseList(std::string_view json) {
    if (json.starts_with('"')) {
      FailArgument(
          "The field {} is json, which is taken for a list of paths, but it "
          "holds a single one. If some of its values are null, give the source "
          "Feature(\"str\") for it.",
          Quote(paths_.field().name));
    }
    simdjson::dom::array list;
    simdjson::error_code status =
        parser_.parse(json.data(), json.size()).get(list);
    if (status == simdjson::MEMALLOC) throw std::bad_alloc();
    if (status == simdjson::SUCCESS) {
      for (const simdjson::dom::element item : list) {
        if (status == simdjson::SUCCESS)
          status = item.get(listed_.emplace_back());
      }
    }
    if (status == simdjson::SUCCESS) return;
    throw BadPath(
        Code::kInvalidArgument,
        fmt::format("The field {} is {}.", Quote(paths_.field().name),
                    json.empty() || json == "null" ? "null or missing"
                                                   : "no list of strings"));
  }

  void CheckSize(int64_t size) const {
    if (size > job_->max_record_bytes - static_cast<int64_t>(row_bytes_)) {
      Fail(Code::kResourceExhausted,
           "{} has {} bytes, which takes the record over {}={}.", Quote(name_),
           size, Option("max_record_bytes"), job_->max_record_bytes);
    }
  }

  // Room for the file and one more byte, or null.
  char* Allocate(int64_t size) {
    CheckSize(size);
    if (!job_->has_room(total_bytes_ + size, row_bytes_ + size)) return nullptr;
    total_bytes_ += size;
    row_bytes_ += size;
    char* room = column_.Reserve(size + 1);
    column_.Commit(size + 1);
    return room;
  }

  std::optional<std::string_view> ReadLocal() {
    const Descriptor file(open(name_.c_str(), kFetchFlags));
    if (file.get() < 0) FailToOpen();
    struct stat info {};
    if (fstat(file.get(), &info) != 0) FailErrno("examine", name_);
    if (!S_ISREG(info.st_mode)) FailIrregular(S_ISDIR(info.st_mode));
    if (job_->lazy && info.st_size >= kMinLazyBytes) {
      CheckSize(info.st_size);
      unread_.resize(column_.rows());
      unread_.push_back(LeaveUnread(name_, info.st_size, job_->context));
      return "";
    }
    char* room = Allocate(info.st_size);
    if (room == nullptr) return std::nullopt;
    // Asking for one byte more shows a file that has grown, at no cost.
    constexpr int64_t kMaxRead = int64_t{8} << 20;
    int64_t done = 0;
    for (bool more = true; more;) {
      ThrowIfStopped();
      const int64_t wanted = std::min(info.st_size + 1 - done, kMaxRead);
      const ssize_t count = pread(file.get(), room + done, wanted, done);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) FailErrno("read", name_);
      done += count;
      more = count > 0 && done < info.st_size;
    }
    if (done != info.st_size)
      FailResized(name_, info.st_size, done < info.st_size ? "fewer" : "more");
    return std::string_view(room, done);
  }

  std::optional<std::string_view> Download() {
    ThrowIfStopped();
    const std::optional<FileInfo> info = StatUrl(name_);
    if (!info) job_->resolver.FailMissing(path_, name_, *record_);
    char* room = Allocate(info->size);
    if (room == nullptr) return std::nullopt;
    RemoteFile file(*info, job_->downloads);
    file.Prefetch(0, info->size);
    const std::span<char> out(room, info->size);
    for (size_t done = 0; done < out.size();)
      done += file.ReadAt(static_cast<int64_t>(done), out.subspan(done));
    return std::string_view(room, out.size());
  }

  [[noreturn]] void FailToOpen() const {
    switch (errno) {
      case ENOENT:
      case ENOTDIR:
      case ENAMETOOLONG:
      case ELOOP:
        job_->resolver.FailMissing(path_, name_, *record_);
      case ENXIO:  // A socket.
        FailIrregular(false);
      default:
        FailErrno("open", name_);
    }
  }

  [[noreturn]] void FailIrregular(bool is_folder) const {
    throw BadPath(
        Code::kInvalidArgument,
        fmt::format("{} is {}, not a file.", Quote(name_),
                    is_folder ? "a folder" : "a pipe, socket or device"));
  }

  void ThrowIfStopped() const {
    if (job_->context.stopped())
      Fail(Code::kCancelled, "The pass was abandoned.");
  }

  const FetchJob* job_;
  const Block* input_;
  ColumnView paths_;
  ColumnBuilder column_;
  std::vector<UnreadFile> unread_;  // By row, as far as the last such file.
  size_t total_bytes_ = 0;
  PathResolver::Manifest manifest_;
  simdjson::dom::parser parser_;
  // The rest is about the current row, and its current file.
  const Address* record_ = nullptr;
  size_t row_bytes_ = 0;
  std::vector<std::string_view> listed_;
  std::vector<std::string_view> contents_;
  std::string_view path_;
  std::string name_;
};

}  // namespace

bool MayHaveUrl(const PathResolver& resolver, const ColumnView& paths,
                size_t row) {
  if (paths.field().dtype == DType::kJson) {
    // JSON may escape a URL's slashes.
    return resolver.has_root()
               ? resolver.IsUrl("")
               : paths.bytes(row).find(':') != std::string::npos;
  }
  if (paths.field().shape.empty()) return resolver.IsUrl(paths.bytes(row));
  for (size_t i = 0; i < paths.size(row); ++i) {
    if (resolver.IsUrl(paths.value<std::string_view>(row, i))) return true;
  }
  return false;
}

Block FetchFiles(const FetchJob& job, const Block& input, size_t begin,
                 size_t end) {
  FileFetcher fetcher(job, input);
  std::vector<Fault> faults;
  size_t row = begin;
  for (; row < end && !job.context.stopped(); ++row) {
    if (const Fault* fault = input.FaultAt(row)) {
      faults.emplace_back(*fault).row -= begin;
      fetcher.AddFailedRow();
      continue;
    }
    try {
      if (!fetcher.FetchRow(row)) break;
    } catch (const std::exception& error) {
      RethrowFailedAllocation();
      if (job.context.stopped()) break;
      fetcher.AddFailedRow();
      faults.push_back(
          {.row = row - begin,
           .error = job.op.AnnotateCurrent(input.addresses[row]),
           .damage = dynamic_cast<const BadPath*>(&error) != nullptr});
    }
  }
  job.context.counters().bytes_read += static_cast<int64_t>(fetcher.bytes());
  if (row == begin) return Block(NoFields());
  Block block = Slice(input, begin, row);
  block.schema = job.fields.schema;
  block.columns.resize(block.schema->size());
  block.columns[job.fields.contents] = fetcher.Finish();
  block.faults = std::move(faults);
  return block;
}

}  // namespace pipeline::internal
