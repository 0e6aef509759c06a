// One libFuzzer program for all targets. Its first argument is one of these:
//
//   --list           Prints the targets' names.
//   --replay         Runs every target on its seeds.
//   --target=NAME    Leaves the other arguments to libFuzzer. If the next is
//                    --seeds=FOLDER, it first writes the seeds there.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <iostream>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "tests/fuzz/harness.h"

// NOLINTBEGIN(readability-identifier-naming): from a header that only clang
// has.
extern "C" size_t __sanitizer_get_allocated_size(const volatile void* block);
extern "C" int __sanitizer_get_ownership(const volatile void* block);
extern "C" int __sanitizer_install_malloc_and_free_hooks(
    void (*)(const volatile void*, size_t), void (*)(const volatile void*));
// NOLINTEND(readability-identifier-naming)

namespace pipeline::fuzz {
namespace {

const Target* chosen_target = nullptr;
std::atomic<int64_t> live_bytes = 0;
std::atomic<int64_t> peak_bytes = 0;

void WatchMemory() {
  __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void* /*block*/, size_t size) {
        const int64_t now = live_bytes += size;
        if (now > peak_bytes) peak_bytes = now;
      },
      [](const volatile void* block) {
        if (__sanitizer_get_ownership(block) != 0)
          live_bytes -= __sanitizer_get_allocated_size(block);
      });
}

void RunInput(const Target& target, std::string_view bytes, bool timed) {
  // Targets set the limits on records, pixels and so on well below the first.
  constexpr int64_t kFreeBytes = int64_t{64} << 20;
  constexpr int64_t kBytesPerByte = 256;
  constexpr double kFreeSeconds = 4;
  constexpr double kSecondsPerByte = 30e-6;

  Input input(bytes);
  const int64_t before = peak_bytes = live_bytes.load();
  const std::clock_t start = std::clock();
  Attempt([&] { target.run(input); });
  const double seconds =
      static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  const int64_t size = std::ssize(input.body());
  if (peak_bytes - before > kFreeBytes + kBytesPerByte * size) {
    Broken("memory is bounded by the input's size",
           fmt::format("{} bytes took {}.", size, peak_bytes - before));
  }
  if (timed &&
      seconds > kFreeSeconds + kSecondsPerByte * static_cast<double>(size)) {
    Broken("time is bounded by the input's size",
           fmt::format("{} bytes took {} s of CPU.", size, seconds));
  }
}

// Each sample with the plainest options, and with some others.
Strings SeedsOf(const Target& target) {
  constexpr size_t kVariants = 6;
  Strings seeds;
  for (const std::string& sample : target.samples()) {
    for (size_t variant = 0; variant < kVariants; ++variant) {
      std::string options(Input::kOptionBytes, 0);
      for (size_t i = 0; variant > 0 && i < options.size(); ++i) {
        options[i] =
            static_cast<char>(internal::RandomBelow(seeds.size(), i, 256));
      }
      seeds.push_back(options + sample);
    }
  }
  return seeds;
}

void Replay() {
  for (const Target& target : Registration::All()) {
    const Strings seeds = SeedsOf(target);
    std::cout << target.name << ": " << seeds.size() << " seeds" << std::endl;
    for (const std::string& seed : seeds) RunInput(target, seed, false);
  }
}

void WriteSeeds(const Target& target, std::string_view folder) {
  int number = 0;
  for (const std::string& seed : SeedsOf(target)) {
    std::ofstream(fmt::format("{}/seed-{}", folder, number++), std::ios::binary)
        << seed;
  }
}

void Begin(std::string_view first, std::string_view second) {
  // No setting of the user's may name a file or a host.
  for (char** entry = environ; *entry != nullptr;) {
    const std::string name(Split(*entry, '=')[0]);
    const bool theirs = name.starts_with("AWS_") ||
                        (name.starts_with("INFEED_") && name != "INFEED_SIMD");
    entry = theirs && unsetenv(name.c_str()) == 0 ? environ : entry + 1;
  }
  setenv("INFEED_INDEX_DIR", Scratch("indexes").c_str(), 1);
  WatchMemory();
  if (first == "--replay") Replay();
  for (const Target& target : Registration::All()) {
    if (first == "--list") std::cout << target.name << "\n";
    if (first == fmt::format("--target={}", target.name))
      chosen_target = &target;
  }
  if (first == "--replay" || first == "--list") std::exit(0);
  if (chosen_target == nullptr) {
    std::cerr << "Give --list, --replay, or --target= and a listed name.\n";
    std::exit(2);
  }
  constexpr std::string_view kSeeds = "--seeds=";
  if (second.starts_with(kSeeds))
    WriteSeeds(*chosen_target, second.substr(kSeeds.size()));
}

}  // namespace
}  // namespace pipeline::fuzz

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const auto at = [&](int i) { return i < *count ? (*arguments)[i] : ""; };
  pipeline::fuzz::Begin(at(1), at(2));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pipeline::fuzz::RunInput(*pipeline::fuzz::chosen_target,
                           {reinterpret_cast<const char*>(data), size}, true);
  return 0;
}
