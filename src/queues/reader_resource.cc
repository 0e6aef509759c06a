#include "src/queues/reader_resource.h"

#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/io/io_threads.h"

namespace pipeline::internal {
namespace {

constexpr size_t kReaderBlockBytes = size_t{128} << 10;
constexpr size_t kReaderSpareBytes = size_t{16} << 20;
// After this many it returns, so that the caller can check its timeout.
constexpr int kMaxFilesPerTry = 64;

}  // namespace

struct ReaderResource::Records {
  std::vector<std::string> keys;
  std::vector<std::string_view> values;
  std::vector<Owner> owners;
};

std::shared_ptr<ReaderResource> ReaderResource::Get(
    std::shared_ptr<const Format> format, Compression compression,
    const ReaderAttrs& attrs, const Location& at) {
  const OpInfo info = OpInfo::Create(
      (format ? format->Name() : "Identity") + "Reader", at, attrs.name);
  const std::string& chosen =
      attrs.shared_name.empty() ? attrs.name : attrs.shared_name;
  info.Annotating([&] { CheckResourceNames(attrs.container, chosen); });
  auto fresh =
      std::make_shared<ReaderResource>(std::move(format), compression, info);
  ResourceKey key = {attrs.container, chosen.empty() ? info.name : chosen,
                     ResourceKey::Family::kReader};
  if (chosen.empty()) {
    OfferResource(std::move(key), fresh);
    return fresh;
  }
  auto reader = std::static_pointer_cast<ReaderResource>(
      ShareResource(std::move(key), fresh));
  const auto describe = [](const ReaderResource& r) {
    return fmt::format("{} with compression '{}'", r.Describe(),
                       CompressionName(r.compression_));
  };
  if (describe(*reader) != describe(*fresh)) {
    throw SharingConflict(chosen, describe(*reader), reader->info(),
                          describe(*fresh), info);
  }
  return reader;
}

ReaderResource::ReaderResource(std::shared_ptr<const Format> format,
                               Compression compression, OpInfo info)
    : format_(std::move(format)),
      compression_(compression),
      info_(std::move(info)),
      pool_(std::make_shared<BufferPool>(kReaderSpareBytes)) {
  if (!format_) return;
  // A whole file gets a buffer of its own, which can then be handed on.
  // As in TensorFlow, there is no limit on a record.
  const ReadOptions options = {
      compression_,
      {.max_record_bytes = INT64_MAX, .max_line_bytes = INT64_MAX}};
  scanner_.emplace(*format_, options, *pool_,
                   format_->IsWholeFile() ? 0 : kReaderBlockBytes);
}

std::string ReaderResource::Describe() const {
  return fmt::format("{}({})", info_.type, format_ ? format_->Settings() : "");
}

std::optional<KeyValue> ReaderResource::TryRead(QueueResource& filenames,
                                                std::optional<int64_t> n) {
  const auto max_count = static_cast<size_t>(n.value_or(1));
  const std::lock_guard lock(mutex_);
  if (held_error_ && max_count > 0) {
    state_before_error_.reset();
    std::rethrow_exception(std::exchange(held_error_, nullptr));
  }
  Records records;
  for (int files = 0; records.keys.size() < max_count;) {
    if (!state_.in_progress) {
      if (!records.keys.empty()) break;
      if (++files > kMaxFilesPerTry || !TakeWork(filenames))
        return std::nullopt;
    }
    const uint64_t abandoned = AbandonedWaits();
    try {
      ReadRecord(filenames, records);
    } catch (const std::exception&) {
      if (!records.keys.empty()) state_before_error_ = state_;
      scanner_->Close();
      // An interrupt is no fault of the file, and the next call goes on in it.
      state_.in_progress = AbandonedWaits() != abandoned;
      if (records.keys.empty()) throw;
      held_error_ = std::current_exception();
    }
  }
  const Shape shape(n.has_value() ? 1 : 0, std::ssize(records.keys));
  return KeyValue{Tensor::Of(records.keys, shape), Values(records, shape)};
}

// A view pins its whole buffer, so this copies unless that would free little.
Tensor ReaderResource::Values(Records& records, const Shape& shape) const {
  if (records.values.size() != 1 || !scanner_ ||
      records.owners[0] != scanner_->buffer().owner ||
      records.values[0].size() < scanner_->buffer().capacity / 2) {
    return CopyToTensor(DType::kString, shape, records.values.data(),
                        pool_.get());
  }
  auto view = std::make_shared<std::pair<std::string_view, Owner>>(
      records.values[0], std::move(records.owners[0]));
  void* data = &view->first;
  return {DType::kString, shape, data, std::move(view)};
}

Request ReaderResource::Watch(QueueResource& filenames) const {
  const std::lock_guard lock(mutex_);
  Request watch = {.kind = Request::Kind::kWatch};
  if (!state_.in_progress && !held_error_) {
    watch.dequeues = filenames.core().dequeues();
  }
  return watch;
}

bool ReaderResource::TakeWork(QueueResource& filenames) {
  std::optional<Run> run = filenames.core().TryDequeue();
  if (!run) return false;
  const Tuple element = filenames.Single(*std::move(run));
  if (element.size() != 1 || !IsString(element[0].dtype()) ||
      element[0].size() != 1) {
    const auto describe = [](const Tensor& tensor) {
      return std::string(DTypeName(tensor.dtype())) +
             ShapeString(tensor.shape());
    };
    throw info_.Annotate(
        Error(Code::kInvalidArgument,
              fmt::format("A reader needs a queue of single strings, but {} "
                          "gave ({}).",
                          filenames.info().name, Join(element, describe))));
  }
  state_.work = element[0].scalar<std::string_view>();
  state_.in_progress = true;
  state_.next = {};
  state_.file_size.reset();
  return true;
}

// Adds the current work's next record, if it has one.
void ReaderResource::ReadRecord(QueueResource& filenames, Records& records) {
  const size_t before = records.keys.size();
  if (format_) {
    try {
      Scan(records);
    } catch (const Error& error) {
      const Bookmark& at = scanner_->bookmark();
      throw info_.Annotate(error,
                           RecordPlace{state_.work, at.record, at.offset});
    }
  } else {
    records.keys.push_back(state_.work);
    records.values.emplace_back(state_.work);
  }
  if (records.keys.size() > before) ++state_.records_produced;
  state_.in_progress = format_ && scanner_->is_open();
  if (state_.in_progress) return;
  ++state_.work_completed;
  if (state_.next.record == 0 && records.keys.empty() &&
      filenames.empty_files()) {
    info_.Annotating(
        [&] { filenames.empty_files()->NoteNoRecords(state_.work); });
  }
}

void ReaderResource::Scan(Records& records) {
  if (!scanner_->is_open()) {
    scanner_->Open(state_.work, state_.next, state_.file_size);
    state_.file_size = scanner_->file_size();
    shown_name_ = RedactUrl(state_.work);
  }
  const Bookmark at = scanner_->bookmark();
  const std::optional<std::string_view> value = scanner_->Next();
  if (!value) return;
  state_.next = scanner_->bookmark();
  const Owner& owner = scanner_->buffer().owner;
  if (records.owners.empty() || records.owners.back() != owner) {
    records.owners.push_back(owner);
  }
  records.keys.push_back(format_->Key(shown_name_, at.record, at.offset));
  records.values.push_back(*value);
}

int64_t ReaderResource::records_produced() const {
  const std::lock_guard lock(mutex_);
  return state_.records_produced;
}

int64_t ReaderResource::work_completed() const {
  const std::lock_guard lock(mutex_);
  return state_.work_completed;
}

void ReaderResource::ResetLocked() {
  if (scanner_) scanner_->Close();
  state_ = {};
  held_error_ = nullptr;
  state_before_error_.reset();
}

void ReaderResource::Reset() {
  const std::lock_guard lock(mutex_);
  ResetLocked();
}

std::string ReaderResource::SerializeState() const {
  const std::lock_guard lock(mutex_);
  return state_before_error_.value_or(state_).Serialize(Describe());
}

void ReaderResource::RestoreState(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  ResetLocked();
  state_ =
      info_.Annotating([&] { return ReaderState::Parse(bytes, Describe()); });
}

}  // namespace pipeline::internal
