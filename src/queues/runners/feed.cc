#include "src/queues/runners/feed.h"

#include <algorithm>
#include <span>
#include <utility>

#include "src/base/access.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/queues/reader_resource.h"

namespace pipeline {
namespace internal {
namespace {

bool FoundClosed(const Request* answer) {
  return answer != nullptr && answer->result == Request::Result::kClosed;
}

class FromFunction : public Feed {
 public:
  explicit FromFunction(std::function<std::optional<Tuple>()> next)
      : next_(std::move(next)) {}

  Action Next(const QueueResource& output, Request* /*answer*/) override {
    std::optional<Tuple> element = next_();
    if (!element) return End{};
    return output.ElementRun(*std::move(element));
  }

 private:
  std::function<std::optional<Tuple>()> next_;
};

class FromReader : public Feed {
 public:
  FromReader(Reader reader, Queue filenames,
             std::function<Tuple(KeyValue)> convert)
      : reader_(std::move(reader)),
        filenames_(std::move(filenames)),
        convert_(std::move(convert)) {}

  std::shared_ptr<QueueResource> input() const override {
    return ResourceOf(filenames_);
  }

  Action Next(const QueueResource& output, Request* answer) override {
    ReaderResource& reader = *ResourceOf(reader_);
    QueueResource& filenames = *ResourceOf(filenames_);
    // Even after the close, since a shared reader may have had the last name.
    if (auto record = reader.TryRead(filenames, std::nullopt)) {
      return output.ElementRun(convert_ ? convert_(*std::move(record))
                                        : Tuple{record->key, record->value});
    }
    if (!FoundClosed(answer)) return reader.Watch(filenames);
    filenames.ThrowIfClosed(*answer);
    return End{};
  }

 private:
  Reader reader_;
  Queue filenames_;
  std::function<Tuple(KeyValue)> convert_;
};

class FromQueue : public Feed {
 public:
  FromQueue(Queue input, std::function<Tuple(Tuple)> convert)
      : input_(std::move(input)), convert_(std::move(convert)) {}

  std::shared_ptr<QueueResource> input() const override {
    return ResourceOf(input_);
  }

  Action Next(const QueueResource& output, Request* answer) override {
    QueueResource& input = *ResourceOf(input_);
    if (FoundClosed(answer)) {
      input.ThrowIfClosed(*answer);
      return End{};
    }
    std::optional<Run> run = answer != nullptr ? std::move(answer->runs[0])
                                               : input.core().TryDequeue();
    if (!run) return Request{.kind = Request::Kind::kDequeue};
    Tuple element = input.Single(*std::move(run));
    if (convert_) element = convert_(std::move(element));
    return output.ElementRun(std::move(element));
  }

 private:
  Queue input_;
  std::function<Tuple(Tuple)> convert_;
};

class FromNames : public Feed {
 public:
  FromNames(std::vector<std::string> names, const FilenameOptions& options)
      : names_(std::move(names)), options_(options) {}

  // Many names at a time: they enter as room appears, with no turn needed.
  Action Next(const QueueResource& output, Request* /*answer*/) override {
    constexpr size_t kNamesPerCall = 1024;
    if (given_ == order_.size()) {
      if (epoch_ == options_.epochs) return End{};
      StartEpoch();
    }
    const size_t count = std::min(kNamesPerCall, order_.size() - given_);
    const auto names = std::span(order_).subspan(given_, count);
    given_ += count;
    return output.StackRun({Tensor::OfStrings(names, {std::ssize(names)})});
  }

 private:
  void StartEpoch() {
    order_.assign(names_.begin(), names_.end());
    given_ = 0;
    const uint64_t key = Hash({options_.seed, static_cast<uint64_t>(epoch_++)});
    if (options_.shuffle) Permute(order_, key);
  }

  const std::vector<std::string> names_;
  const FilenameOptions options_;
  std::vector<std::string_view> order_;
  size_t given_ = 0;
  int64_t epoch_ = 0;  // The next to start.
};

}  // namespace

std::unique_ptr<Feed> FilenameFeed(std::vector<std::string> names,
                                   const FilenameOptions& options) {
  return std::make_unique<FromNames>(std::move(names), options);
}

}  // namespace internal

Producer::Producer(std::function<std::optional<Tuple>()> next) {
  if (!next) internal::FailArgument("A Producer's function is null.");
  make_feed_ = [next = std::move(next)] {
    return std::make_unique<internal::FromFunction>(next);
  };
}

Producer::Producer(Reader reader, Queue filenames,
                   std::function<Tuple(KeyValue)> convert)
    : make_feed_([reader = std::move(reader), filenames = std::move(filenames),
                  convert = std::move(convert)] {
        return std::make_unique<internal::FromReader>(reader, filenames,
                                                      convert);
      }) {}

Producer::Producer(Queue input, std::function<Tuple(Tuple)> convert)
    : make_feed_([input = std::move(input), convert = std::move(convert)] {
        return std::make_unique<internal::FromQueue>(input, convert);
      }) {}

}  // namespace pipeline
