// The trainer's end of its worker processes. It never needs a binding's lock.

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <bit>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <utility>

#include "pipeline/internal/workers.h"
#include "src/base/fail.h"
#include "src/base/system/process.h"
#include "src/engine/budget.h"
#include "src/io/file.h"
#include "src/workers/process_protocol.h"
#include "src/workers/shared_memory.h"

namespace pipeline::internal {
namespace {

using PoolClock = std::chrono::steady_clock;

// A waiting thread looks this often at the process and at its stop token.
constexpr int kTickMilliseconds = 50;
// A worker that is this long on a call that nobody waits for is replaced.
constexpr std::chrono::seconds kMaxAbandonedCall(5);

std::array<int, 2> MakeSockets() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    FailErrno("make a socket for", "a worker");
  return {AboveStandardStreams(ends[0]), AboveStandardStreams(ends[1])};
}

// Whoever has taken it may use all but `taken`, which the pool's lock guards.
struct Channel {
  explicit Channel(std::array<int, 2> ends = MakeSockets())
      : socket(ends[0]), workers_socket(std::in_place, ends[1]) {
    header().progress = MailboxHeader::kNoCall;
  }

  MailboxHeader& header() const {
    return *reinterpret_cast<MailboxHeader*>(first_page.get());
  }

  Descriptor socket;
  std::optional<Descriptor> workers_socket;  // Until the worker has it.
  SharedFile mailbox;
  const std::shared_ptr<char> first_page = mailbox.Map(sizeof(MailboxHeader));
  // The latest order's, which the worker may write to until its receipt.
  std::shared_ptr<const ReplyArena::Part> lent;
  // If the latest order's receipt was not waited for: since when. Else zero.
  std::atomic<PoolClock::time_point> abandoned_at = PoolClock::time_point();
  bool taken = false;
};

std::vector<char*> NullEnded(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

class WorkerProcess {
 public:
  WorkerProcess(ProcessOptions options, const SharedFile& setup,
                const ReplyArena& arena) {
    std::vector<int> inherited = {setup.file().get(), arena.file().get()};
    std::string variable =
        fmt::format("{}={} {} {} {}", kWorkerVariable, getpid(), inherited[0],
                    inherited[1], arena.size());
    for (const Channel& channel : channels_) {
      for (const int number :
           {channel.workers_socket->get(), channel.mailbox.file().get()}) {
        inherited.push_back(number);
        variable += fmt::format(" {}", number);
      }
    }
    options.environment.insert(options.environment.begin(), variable);
    Spawn(options, inherited);
    for (Channel& channel : channels_) channel.workers_socket.reset();
  }
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() {
    if (generation_ == ForkGeneration()) End();
  }

  std::span<Channel> channels() { return channels_; }
  bool ended() const { return ended_; }
  void Kill() const {
    if (!ended_ && generation_ == ForkGeneration()) kill(-id_, SIGKILL);
  }

  // Whether it has died, though its sockets may live on in its own children.
  bool HasDied() {
    const std::lock_guard lock(mutex_);
    siginfo_t info{};
    return ended_ ||
           waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;  // NOLINT(cppcoreguidelines-pro-type-union-access)
  }

  // Kills it and its children, if need be. Returns how it ended.
  std::string End() {
    const std::lock_guard lock(mutex_);
    if (ended_) return ending_;
    Kill();
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's is safe.
    const char* name = strsignal(signal);
    ending_ =
        signal == 0
            ? fmt::format("It exited with status {}.", WEXITSTATUS(status))
            : fmt::format("It got signal {} ({}){}.", signal, name,
                          signal == SIGKILL ? ", as when memory runs out" : "");
    ended_ = true;
    return ending_;
  }

 private:
  // It leads a process group of its own, so that Ctrl-C reaches only the
  // trainer, and its children can be ended with it.
  void Spawn(ProcessOptions& options, const std::vector<int>& inherited) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int number : inherited)
      posix_spawn_file_actions_adddup2(&actions, number, number);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    const ScopedUnbind unbound;
    const int error =
        posix_spawn(&id_, options.command.at(0).c_str(), &actions, &attributes,
                    NullEnded(options.command).data(),
                    NullEnded(options.environment).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    if (error != 0) FailErrno("start a worker with", options.command[0]);
  }

  const uint32_t generation_ = ForkGeneration();
  std::array<Channel, Workers::kJobsPerWorker> channels_{Channel(), Channel()};
  pid_t id_ = 0;
  std::mutex mutex_;
  std::atomic<bool> ended_ = false;
  std::string ending_;
};

class ProcessPool final : public Workers {
 public:
  explicit ProcessPool(ProcessOptions options)
      : options_(std::move(options)),
        arena_(std::make_shared<ReplyArena>(
            std::min<size_t>(Budget(options_.memory).limit(), kMaxArena))) {
    int64_t offset = 0;
    for (const std::string_view part : std::exchange(options_.setup, {})) {
      if (!setup_.file().WriteAll(offset, part))
        FailErrno("write", "the workers' copy of the functions");
      offset += std::ssize(part);
    }
    while (std::ssize(processes_) < options_.count)
      processes_.push_back(Start());
  }
  ProcessPool(const ProcessPool&) = delete;
  ProcessPool& operator=(const ProcessPool&) = delete;
  ~ProcessPool() override {
    for (const auto& process : processes_) process->Kill();  // All at once.
  }

  Limits limits() const override {
    return {.count = options_.count,
            .job_time = std::chrono::milliseconds(8),
            .job_bytes = size_t{4} << 20,
            .tracks_progress = true};
  }

  Answer Run(const Request& request, const std::stop_token& stop) override {
    const std::shared_ptr<Turn> turn = TakeTurn(stop);
    Channel& channel = turn->channel;
    if (channel.abandoned_at.load() != PoolClock::time_point() &&
        !AwaitReceipt(*turn, stop))
      return Lost(*turn, /*was_sent=*/false);

    const Order order = Post(request, channel);
    std::optional<Receipt> receipt;
    if (send(channel.socket.get(), &order, sizeof order, MSG_NOSIGNAL) > 0)
      receipt = AwaitReceipt(*turn, stop);
    if (!receipt) return Lost(*turn, /*was_sent=*/true);
    unexplained_deaths_ = 0;
    auto lent = std::move(channel.lent);
    if (receipt->in_arena != 0) {
      return {Message{{arena_->data() + receipt->offset, receipt->size},
                      std::move(lent),
                      /*lasts=*/true}};
    }
    const char* mailbox =
        channel.mailbox.Map(receipt->offset + receipt->size).get();
    return {Message{{mailbox + receipt->offset, receipt->size}, turn}};
  }

 private:
  static constexpr size_t kMaxArena = size_t{16} << 30;
  static constexpr size_t kMaxSpareMailbox = size_t{16} << 20;

  // The use of a channel.
  struct Turn {
    std::shared_ptr<WorkerProcess> process;
    Channel& channel;
  };

  std::shared_ptr<WorkerProcess> Start() const {
    return std::make_shared<WorkerProcess>(options_, setup_, *arena_);
  }

  // Waits for a channel, of the process that has the fewest jobs.
  std::shared_ptr<Turn> TakeTurn(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    std::optional<Turn> best;
    const auto choose = [&] {
      int64_t fewest = kJobsPerWorker;
      for (std::shared_ptr<WorkerProcess>& process : processes_) {
        if (process->ended()) process = Start();
        const std::span<Channel> channels = process->channels();
        const int64_t jobs =
            std::ranges::count(channels, true, &Channel::taken);
        if (jobs >= fewest) continue;
        fewest = jobs;
        best.emplace(Turn{
            process, *std::ranges::find(channels, false, &Channel::taken)});
      }
      return best.has_value();
    };
    if (!freed_.wait(lock, stop, choose) || !best)
      Fail(Code::kCancelled, "The pass was abandoned.");
    best->channel.taken = true;
    lock.unlock();
    return {new Turn(*best), [this](const Turn* turn) {
              const std::unique_ptr<const Turn> owned(turn);
              const std::lock_guard relock(mutex_);
              turn->channel.taken = false;
              freed_.notify_all();
            }};
  }

  // Puts the request in the mailbox, and chooses where the reply is to go.
  Order Post(const Request& request, Channel& channel) const {
    // Smaller replies are cheap to copy, and would only scatter the arena.
    constexpr size_t kMinForArena = size_t{256} << 10;
    const size_t expected = request.expected_reply_size;
    const size_t room = expected + expected / 8 + kMinForArena / 2;
    const size_t end = sizeof(MailboxHeader) + request.size;
    request.write(channel.mailbox.Map(end).get() + sizeof(MailboxHeader));
    // One huge reply must not keep its memory for good.
    channel.mailbox.FreeFrom(2 * (end + room) + kMaxSpareMailbox);
    channel.header().cancelled = false;
    channel.lent = expected >= kMinForArena ? arena_->Lend(room) : nullptr;
    if (!channel.lent) return {request.size, {ReplyOffsetAfter(end), room, 0}};
    return {request.size, {channel.lent->offset, channel.lent->size, 1}};
  }

  // Nothing if the process has died.
  static std::optional<Receipt> AwaitReceipt(const Turn& turn,
                                             const std::stop_token& stop) {
    Channel& channel = turn.channel;
    pollfd socket = {channel.socket.get(), POLLIN, 0};
    while (poll(&socket, 1, kTickMilliseconds) <= 0) {
      if (stop.stop_requested()) {
        channel.header().cancelled = true;
        channel.abandoned_at = PoolClock::now();
        Fail(Code::kCancelled, "The pass was abandoned.");
      }
      if (turn.process->HasDied() || IsStuck(*turn.process))
        return std::nullopt;
    }
    Receipt receipt;
    if (recv(socket.fd, &receipt, sizeof receipt, 0) != sizeof receipt)
      return std::nullopt;
    channel.abandoned_at = PoolClock::time_point();
    return receipt;
  }

  static bool IsStuck(WorkerProcess& process) {
    return std::ranges::any_of(process.channels(), [](const Channel& channel) {
      const PoolClock::time_point since = channel.abandoned_at;
      return since != PoolClock::time_point() &&
             channel.header().progress != MailboxHeader::kNoCall &&
             PoolClock::now() - since > kMaxAbandonedCall;
    });
  }

  Answer Lost(const Turn& turn, bool was_sent) {
    const bool is_news = !turn.process->ended();
    Answer answer = {.loss = turn.process->End()};
    const auto in_call = [](const Channel& channel) {
      return channel.header().progress != MailboxHeader::kNoCall;
    };
    if (was_sent && in_call(turn.channel)) {
      answer.progress =
          std::bit_cast<JobProgress>(turn.channel.header().progress.load());
    }
    // All may have been killed while they were idle, but not again and again.
    if (is_news && std::ranges::none_of(turn.process->channels(), in_call) &&
        ++unexplained_deaths_ > options_.count + 4) {
      Fail(Code::kAborted,
           "One worker process after another has died outside of any call, as "
           "while it started or loaded the functions. {}",
           answer.loss);
    }
    return answer;
  }

  ProcessOptions options_;
  SharedFile setup_;
  std::shared_ptr<ReplyArena> arena_;
  std::atomic<int> unexplained_deaths_ = 0;  // Since the latest reply.

  std::mutex mutex_;
  std::condition_variable_any freed_;
  std::vector<std::shared_ptr<WorkerProcess>> processes_;
};

}  // namespace

std::shared_ptr<Workers> StartProcesses(const ProcessOptions& options) {
  return std::make_shared<ProcessPool>(options);
}

}  // namespace pipeline::internal
