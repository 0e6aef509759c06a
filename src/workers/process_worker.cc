// A worker process's end of its trainer.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <array>
#include <bit>
#include <csignal>
#include <deque>
#include <sstream>

#include "pipeline/internal/workers.h"
#include "src/base/fail.h"
#include "src/base/system/process.h"
#include "src/workers/process_protocol.h"
#include "src/workers/shared_memory.h"

namespace pipeline::internal {
namespace {

// What kWorkerVariable says.
struct Inheritance {
  Inheritance() {
    std::istringstream in(GetEnv(kWorkerVariable));
    in >> trainer >> setup >> arena >> arena_size;
    for (size_t i = 0; i < sockets.size(); ++i)
      in >> sockets[i] >> mailboxes[i];
    if (!in) Fail(Code::kFailedPrecondition, "Only a Loader starts a worker.");
  }

  pid_t trainer = 0;
  int setup = 0;
  int arena = 0;
  size_t arena_size = 0;
  std::array<int, Workers::kJobsPerWorker> sockets{};
  std::array<int, Workers::kJobsPerWorker> mailboxes{};
};

constinit std::atomic<pid_t> trainer_id = 0;

// The kernel also sends its signal when only the thread that started this
// process has ended.
void EndIfOrphaned(int /*signal*/) {
  if (getppid() != trainer_id) kill(0, SIGKILL);
}

Receipt RunOrder(const Order& order, JobRunner& runner, SharedFile& mailbox,
                 char* arena) {
  const SharedRange& area = order.reply_area;
  const size_t end = area.in_arena != 0
                         ? sizeof(MailboxHeader) + order.request_size
                         : area.offset + area.size;
  const std::shared_ptr<char> mapped = mailbox.Map(end);
  auto& header = *reinterpret_cast<MailboxHeader*>(mapped.get());
  Receipt receipt = area;
  const JobRunner::Hooks hooks = {
      .reply_area = {(area.in_arena != 0 ? arena : mapped.get()) + area.offset,
                     area.size},
      .proceed =
          [&](JobProgress progress) {
            header.progress.store(std::bit_cast<uint64_t>(progress),
                                  std::memory_order_relaxed);
            return !header.cancelled.load(std::memory_order_relaxed);
          },
      .allocate =
          [&](size_t size) {
            receipt = {ReplyOffsetAfter(end), size, 0};
            return mailbox.Map(receipt.offset + size).get() + receipt.offset;
          }};
  receipt.size =
      runner.Run({mapped.get() + sizeof header, order.request_size}, hooks)
          .size();
  header.progress = MailboxHeader::kNoCall;
  return receipt;
}

}  // namespace

// NOLINTBEGIN(cppcoreguidelines-pro-type-vararg): the system's functions.
int AttachToTrainer() {
  const Inheritance inherited;
  trainer_id = inherited.trainer;
  struct sigaction action {};
  action.sa_handler = EndIfOrphaned;  // NOLINT(*-union-access)
  action.sa_flags = SA_RESTART;
  const int signal = SIGRTMAX - 3;  // One that no function is likely to use.
  sigaction(signal, &action, nullptr);
  prctl(PR_SET_PDEATHSIG, signal);
  EndIfOrphaned(signal);
  // A function's own children get none of them.
  for (const int number : {inherited.setup, inherited.arena})
    fcntl(number, F_SETFD, FD_CLOEXEC);
  for (const auto& numbers : {inherited.sockets, inherited.mailboxes}) {
    for (const int number : numbers) fcntl(number, F_SETFD, FD_CLOEXEC);
  }
  return inherited.setup;
}
// NOLINTEND(cppcoreguidelines-pro-type-vararg)

void ServeTrainer(JobRunner& runner) {
  const Inheritance inherited;
  const std::shared_ptr<char> arena =
      SharedFile(inherited.arena).Map(inherited.arena_size);
  std::deque<SharedFile> mailboxes;
  std::vector<pollfd> sockets;
  for (size_t i = 0; i < inherited.sockets.size(); ++i) {
    mailboxes.emplace_back(inherited.mailboxes[i]);
    sockets.push_back({inherited.sockets[i], POLLIN, 0});
  }
  // The channels take turns, so jobs are done in the order in which they came.
  for (size_t next = 0;; next = (next + 1) % sockets.size()) {
    if (poll(sockets.data(), sockets.size(), -1) < 0) continue;
    while (sockets[next].revents == 0) next = (next + 1) % sockets.size();
    Order order;
    if (recv(sockets[next].fd, &order, sizeof order, 0) != sizeof order) return;
    const Receipt receipt =
        RunOrder(order, runner, mailboxes[next], arena.get());
    send(sockets[next].fd, &receipt, sizeof receipt, MSG_NOSIGNAL);
  }
}

}  // namespace pipeline::internal
