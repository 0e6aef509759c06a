#include "cli/subcommands.h"

#include "cli/interrupt.h"
#include "cli/reading.h"

namespace pipeline::cli {

IndexSummary Index(const Input& input, const IndexingOptions& options) {
  // So that a source which cannot be shuffled so is refused, with the reason.
  const Dataset shuffled = input.Read().ShuffleGlobal();
  const InterruptGuard guard;
  ProgressBar progress(1);
  const auto show = [&progress](int64_t done, int64_t total) {
    CheckInterrupt();
    progress.SetTotal(static_cast<double>(total));
    if (progress.Due()) progress.Draw(done);
  };
  return BuildIndex(shuffled,
                    {.threads = options.threads, .on_progress = show});
}

}  // namespace pipeline::cli
