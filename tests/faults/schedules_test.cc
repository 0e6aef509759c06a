// A seed fixes a pipeline, an executor, what fails and when, and when the run
// is abandoned and restored. Whatever happens, the batches must be those of an
// undisturbed run. INFEED_SEEDS=FIRST..LAST, or one seed, chooses the seeds.

#include <execinfo.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <thread>

#include "src/base/random.h"
#include "tests/faults/drawing.h"
#include "tests/faults/injection.h"
#include "tests/faults/pipelines.h"
#include "tests/faults/servers.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

constexpr uint64_t kPipelines = 2500;  // Then they come round again.
constexpr unsigned kSecondsToHang = 120;
constexpr uint64_t kEndOfPass = 0;

uint64_t Digest(const std::optional<Element>& element) {
  if (!element) return kEndOfPass;
  uint64_t hash = 1;
  for (const Tensor& tensor : element->tensors()) {
    for (const uint64_t size : tensor.shape()) {
      hash = internal::Hash({hash, size});
    }
    hash = internal::HashBytes(
        {static_cast<const char*>(tensor.data()), tensor.byte_size()}, hash);
  }
  return hash;
}

// A file that a manifest names may be missing.
bool IsDamage(const Error& error) {
  return error.code() == Code::kDataLoss || error.code() == Code::kNotFound;
}

// Two passes, or as far as the first damage.
struct Reference {
  explicit Reference(const DrawnPipeline& drawn)
      : uses_libparquet(drawn.uses_libparquet) {
    Inject({});
    Loader loader(drawn.dataset, {.threads = 1,
                                  .steps = drawn.steps,
                                  .on_warning = [](const std::string&) {}});
    try {
      for (int pass = 0; pass < 2; ++pass) {
        loader.StartPass();
        while (digests.emplace_back(Digest(loader.Next())) != kEndOfPass) {
        }
      }
    } catch (const Error& error) {
      EXPECT_TRUE(IsDamage(error)) << drawn.text << error.what();
      damaged = true;
    }
    StopInjecting();
    for (int kind = 0; kind < kFailureKinds; ++kind) {
      chances.at(kind) = Chances(static_cast<Failure>(kind));
    }
  }

  std::vector<uint64_t> digests;
  bool damaged = false;
  bool uses_libparquet;
  std::array<int64_t, kFailureKinds> chances{};
};

class Schedule {
 public:
  Schedule(uint64_t seed, const Reference& reference,
           std::function<DrawnPipeline()> draw)
      : dice_(~seed), reference_(&reference), draw_(std::move(draw)) {}

  // What went wrong, or nothing.
  std::string Run() {
    if (!dice_.OneIn(8)) drawn_ = draw_();
    Arm();
    while (problem_.empty() && !finished_) {
      try {
        Step();
      } catch (const std::exception&) {
        StopInjecting();
        Recover();
      }
    }
    loader_.reset();
    StopInjecting();
    return problem_;
  }

 private:
  void Arm() {
    failure_ = static_cast<Failure>(std::max<int64_t>(dice_.Below(7) - 3, 0));
    if (failure_ == Failure::kAllocation && reference_->uses_libparquet)
      failure_ = Failure::kRead;
    const auto kind = static_cast<size_t>(failure_);
    before_.at(kind) = std::min(before_.at(kind), TimesInjected(failure_));
    const std::array<int64_t, 4> counts = {1, 1, 2 + dice_.Below(6), INT64_MAX};
    Inject({.failure = failure_,
            .after = rounds_-- > 0
                         ? dice_.Below(reference_->chances.at(kind) + 1)
                         : INT64_MAX,
            .count = counts.at(dice_.Below(counts.size())),
            .stutter_seed = dice_.OneIn(2) ? 0 : 1 + dice_.Below(1 << 30)});
  }

  LoaderOptions Options() {
    const Spared spared;
    LoaderOptions options = {.steps = drawn_->steps,
                             .on_warning = [](const std::string&) {}};
    const int threads = 1 + static_cast<int>(dice_.Below(4));
    if (dice_.OneIn(2)) {
      options.executor = SeededExecutor(dice_.Below(1 << 30));
    } else if (dice_.OneIn(2)) {
      options.executor = ThreadExecutor(threads);
    } else {
      options.threads = threads;
    }
    if (dice_.OneIn(3)) options.memory = 4 << 20;
    options.trace = dice_.OneIn(4);
    return options;
  }

  // `state_` is kept until a Loader has taken it.
  void Step() {
    if (!drawn_) drawn_ = draw_();
    if (!loader_) loader_.emplace(drawn_->dataset, Options());
    if (!state_.empty()) loader_->RestoreState(state_);
    state_.clear();
    if (dice_.OneIn(std::ssize(reference_->digests) + 2)) return Abandon();
    if (dice_.OneIn(3 * std::ssize(reference_->digests) + 2)) LookAhead();
    if (dice_.OneIn(4)) loader_->WaitFor({});
    const uint64_t digest = Digest(loader_->Next());
    if (given_ == reference_->digests.size() ||
        digest != reference_->digests[given_]) {
      const Spared spared;
      problem_ = fmt::format("Element {} differs.", given_);
    }
    ++given_;
    finished_ = given_ == reference_->digests.size() && !reference_->damaged;
    if (digest == kEndOfPass && !finished_) loader_->StartPass();
  }

  // Peek() and Count() read by themselves, and must move nothing.
  void LookAhead() {
    const auto next = reference_->digests.begin() + given_;
    const auto end = std::find(next, reference_->digests.end(), kEndOfPass);
    if (next == end) return;
    const bool peeks = end == reference_->digests.end() || dice_.OneIn(2);
    if (peeks ? Digest(loader_->Peek()) == *next
              : loader_->Count({.remaining = true}) == end - next) {
      return;
    }
    const Spared spared;
    problem_ = fmt::format("{} is wrong after {} elements.",
                           peeks ? "Peek()" : "Count()", given_);
  }

  void Abandon() {
    state_ = loader_->SaveState();
    if (dice_.OneIn(3)) {
      // From another thread, while this one waits. What it gets is thrown away.
      const std::jthread other = [this] {
        const Spared spared;
        return std::jthread([this] {
          const Spared here_too;
          loader_->SetEpoch(7);
        });
      }();
      try {
        loader_->Next();
      } catch (const Error& error) {
        if (!IsDamage(error) || !reference_->damaged) throw;
      }
    }
    if (dice_.OneIn(2)) loader_.reset();
  }

  bool Injected(Failure failure) const {
    return TimesInjected(failure) > before_.at(static_cast<size_t>(failure));
  }

  // In a handler.
  bool IsExpected() {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      return Injected(Failure::kAllocation);
    } catch (const Error& error) {
      const auto says = [&](Code code, const char* words) {
        return error.code() == code &&
               error.message().find(words) != std::string::npos;
      };
      finished_ = IsDamage(error) && reference_->damaged &&
                  given_ == reference_->digests.size();
      return finished_ ||
             (says(Code::kResourceExhausted, "Out of memory") &&
              (Injected(Failure::kAllocation) || Injected(Failure::kBuffer))) ||
             (says(Code::kUnavailable, "Input/output error") &&
              Injected(Failure::kRead)) ||
             (says(Code::kResourceExhausted, "Too many open files") &&
              Injected(Failure::kOpen));
    } catch (const std::exception&) {
      return false;
    }
  }

  // In a handler.
  void Recover() {
    try {
      if (!IsExpected() || rounds_ < -4) throw;
    } catch (const std::exception& error) {
      problem_ = fmt::format("After {} elements: {}", given_, error.what());
      return;
    }
    // To ask again must repeat the error or go on, and never skip.
    asked_again_ = !asked_again_ && dice_.OneIn(3);
    if (asked_again_) return;
    if (loader_ && state_.empty()) state_ = loader_->SaveState();
    if (dice_.OneIn(2)) loader_.reset();
    Arm();
  }

  Dice dice_;
  const Reference* reference_;
  std::function<DrawnPipeline()> draw_;
  std::optional<DrawnPipeline> drawn_;
  std::optional<Loader> loader_;
  std::string state_;
  size_t given_ = 0;
  int64_t rounds_ = 1 + dice_.Below(4);  // Of failure, that are yet to come.
  Failure failure_{};
  std::array<int64_t, kFailureKinds> before_ = {INT64_MAX, INT64_MAX, INT64_MAX,
                                                INT64_MAX};
  bool asked_again_ = false;
  bool finished_ = false;
  std::string problem_;
};

constinit std::array<char, 128> last_words{};

void SayLastWords(int signal) {
  const std::string_view words = last_words.data();
  std::ignore = write(STDERR_FILENO, words.data(), words.size());
  std::array<void*, 64> frames{};
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()),
                       STDERR_FILENO);
  std::ignore = std::signal(signal, SIG_DFL);
  std::ignore = std::raise(signal);
}

std::pair<uint64_t, uint64_t> ChosenSeeds() {
  const char* text = std::getenv("INFEED_SEEDS");
  if (text == nullptr) return {0, 299};
  char* rest = nullptr;
  const uint64_t first = std::strtoull(text, &rest, 10);
  return {first, *rest == '.' ? std::strtoull(rest + 2, nullptr, 10) : first};
}

TEST(Schedules, GiveTheBatchesOfAnUndisturbedRun) {
  const TempFolder folder;
  setenv("INFEED_INDEX_DIR", (folder / "indexes").c_str(), 1);
  setenv("no_proxy", "*", 1);
  WriteFilesOfPipelines(folder / "");
  const HttpServer server;
  std::vector<std::string> folders = {folder / "", "test://" + folder / ""};
  RegisterFileSystem("test://", TestFileSystem());
  try {
    RegisterFileSystem(server.url() + "/",
                       HttpFileSystem({.stall_seconds = 0.3}));
    folders.push_back(server.url() + folder / "");
  } catch (const Error&) {
    folders.push_back(folders[1]);  // This build has no HTTP.
  }
  for (const int signal : {SIGALRM, SIGABRT, SIGSEGV, SIGBUS}) {
    std::ignore = std::signal(signal, SayLastWords);
  }

  const auto [first, last] = ChosenSeeds();
  std::map<uint64_t, Reference> references;
  for (uint64_t seed = first; seed <= last; ++seed) {
    *fmt::format_to(last_words.data(), "INFEED_SEEDS={} hung or crashed.\n",
                    seed) = '\0';
    alarm(kSecondsToHang);
    const auto draw = [&] { return DrawPipeline(seed % kPipelines, folders); };
    SetDiskCache("");
    if (!references.contains(seed % kPipelines)) {
      references.emplace(seed % kPipelines, draw());
    }
    std::error_code ignored;  // An abandoned download may be writing.
    for (const char* kept : {"indexes", "cache"}) {
      std::filesystem::remove_all(folder / kept, ignored);
    }
    if (seed % 7 == 0) SetDiskCache(folder / "cache");
    std::string problem;
    // A thread's stack lies alike in every run, and so do its failures.
    std::thread([&] {
      problem = Schedule(seed, references.at(seed % kPipelines), draw).Run();
    }).join();
    EXPECT_EQ(problem, "") << "INFEED_SEEDS=" << seed << ": " << draw().text;
  }
  alarm(0);
  for (int kind = 0; kind < kFailureKinds && last - first >= 99; ++kind) {
    EXPECT_GT(TimesInjected(static_cast<Failure>(kind)), 0) << kind;
  }
}

}  // namespace
}  // namespace pipeline::testing
