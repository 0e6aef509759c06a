// The default thread count and the usable memory, on made-up /proc and cgroup
// trees.

#include "src/base/system/cores.h"

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "src/base/system/cgroups.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

// A host of 64 CPUs, where process 1 started 10, which started this one.
class DefaultThreadsTest : public ::testing::Test {
 protected:
  using Variables = std::map<std::string, std::string>;

  DefaultThreadsTest() {
    Process("1", 0, "0-63", "10");
    Process("10", 1, "0-63", "20 21 22 23 24 25 26 27");
    Process("self", 10, "0-63", "");
  }

  void Put(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ / path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << '\n';
  }

  void Process(const std::string& id, int parent, const std::string& cpus,
               const std::string& children) const {
    Put("proc/" + id + "/status",
        "Name:\tPPid: 7\nPPid:\t" + std::to_string(parent) +
            "\nCpus_allowed:\tff\nCpus_allowed_list:\t" + cpus);
    Put("proc/" + id + "/task/" + id + "/children", children);
  }

  void Version2(const std::string& group, const std::string& top = "/") const {
    Put("proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 " +
                                   top + " /cg rw shared:4 - cgroup2 none rw");
    Put("proc/self/cgroup", "0::" + group);
  }

  int Threads(int affinity, const Variables& variables = {}) const {
    const auto variable = [&](const char* name) {
      const auto found = variables.find(name);
      return std::string(found == variables.end() ? "" : found->second);
    };
    return internal::ThreadsIn({affinity, variable, root_ / "."});
  }

  int64_t Memory() const { return internal::UsableMemory(root_ / "."); }

 private:
  TempFolder root_;
};

TEST_F(DefaultThreadsTest, IsTheAffinityWithinWhatAnExecutorTakes) {
  EXPECT_EQ(Threads(3), 3);
  EXPECT_EQ(Threads(1920), 1920);
  EXPECT_EQ(Threads(8192), 4096);
  EXPECT_EQ(Threads(0), 1);
}

TEST_F(DefaultThreadsTest, TakesTheLeastOfNestedQuotasRoundedUp) {
  Version2("/a/b:c/d");
  Put("cg/a/b:c/d/cpu.max", "max 100000");
  EXPECT_EQ(Threads(64), 64);
  Put("cg/a/b:c/cpu.max", "800000 100000");
  EXPECT_EQ(Threads(64), 8);
  Put("cg/a/cpu.max", "125000 50000");
  EXPECT_EQ(Threads(64), 3);
  EXPECT_EQ(Threads(2), 2);
  Put("cg/cpu.max", "1000 100000");
  EXPECT_EQ(Threads(64), 1);
}

TEST_F(DefaultThreadsTest, FindsAContainersQuota) {
  Put("cg/cpu.max", "400000 100000");
  Version2("/");  // With a cgroup namespace.
  EXPECT_EQ(Threads(64), 4);
  Version2("/pods/x", "/pods/x");  // Without.
  EXPECT_EQ(Threads(64), 4);
  Version2("/pods/xy", "/pods/x");  // Another's.
  EXPECT_EQ(Threads(64), 64);
  Version2("/../y");
  EXPECT_EQ(Threads(64), 64);
}

TEST_F(DefaultThreadsTest, ReadsVersion1BesideOtherControllers) {
  Put("proc/self/mountinfo",
      "1 0 0:7 / /set rw - cgroup cgroup rw,cpuset\n"
      "2 0 0:8 /my\\040job /c\\040pu rw - cgroup cgroup rw,cpu,cpuacct\n"
      "3 0 0:9 / /unified rw - cgroup2 cgroup2 rw");
  Put("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/my job/step\n0::/");
  Put("c pu/step/cpu.cfs_quota_us", "-1");
  Put("c pu/step/cpu.cfs_period_us", "100000");
  EXPECT_EQ(Threads(64), 64);
  Put("c pu/cpu.cfs_quota_us", "600000");
  Put("c pu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(Threads(64), 6);
}

TEST_F(DefaultThreadsTest, UsableMemoryIsTheLeastLimit) {
  const int64_t physical = Memory();
  EXPECT_GT(physical, 100'000'000);
  Version2("/a/b");
  Put("cg/a/b/memory.max", "max");
  EXPECT_EQ(Memory(), physical);
  Put("cg/a/memory.max", "5000000");
  EXPECT_EQ(Memory(), 5'000'000);

  Put("proc/self/mountinfo", "1 0 0:7 / /mem rw - cgroup cgroup rw,memory");
  Put("proc/self/cgroup", "3:memory:/job");
  Put("mem/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(Memory(), physical);
  Put("mem/job/memory.limit_in_bytes", "7000000");
  EXPECT_EQ(Memory(), 7'000'000);
}

TEST_F(DefaultThreadsTest, IgnoresWhatMakesNoSense) {
  Version2("/");
  for (const char* text : {"", "5", "x y", "100 0", "1 2 3"}) {
    Put("cg/cpu.max", text);
    EXPECT_EQ(Threads(64), 64) << text;
  }
  Version2("no/slash");
  EXPECT_EQ(Threads(64), 64);
  Put("proc/self/mountinfo", " - cgroup\n1 2 - cgroup2");
  for (const char* text : {"", "0", "-2", "many", "99999999999999999999"}) {
    EXPECT_EQ(Threads(64, {{"LOCAL_WORLD_SIZE", text}}), 64) << text;
  }
}

TEST_F(DefaultThreadsTest, SharesTheHostAmongItsRanks) {
  for (const char* name :
       {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
        "MV2_COMM_WORLD_LOCAL_SIZE", "PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE",
        "HOROVOD_LOCAL_SIZE"}) {
    EXPECT_EQ(Threads(64, {{name, "8"}}), 8) << name;
  }
  EXPECT_EQ(Threads(64, {{"LOCAL_WORLD_SIZE", "100"}}), 1);
  EXPECT_EQ(Threads(64, {{"LOCAL_SIZE", "8"}}), 64);
  EXPECT_EQ(Threads(64, {{"LOCAL_SIZE", "8"}, {"CROSS_SIZE", "2"}}), 8);
  const auto meeting_at = [&](const char* master, const char* local_rank) {
    return Threads(64, {{"WORLD_SIZE", "8"},
                        {"MASTER_ADDR", master},
                        {"LOCAL_RANK", local_rank}});
  };
  EXPECT_EQ(meeting_at("node0", "0"), 64);
  EXPECT_EQ(meeting_at("127.0.0.1", "0"), 8);
  EXPECT_EQ(meeting_at("localhost", ""), 64);
  EXPECT_EQ(Threads(64, {{"LOCAL_WORLD_SIZE", "8"}, {"MPI_LOCALNRANKS", "1"}}),
            8);
}

TEST_F(DefaultThreadsTest, DoesNotDivideWhatIsAlreadyARanksOwn) {
  const Variables eight = {{"LOCAL_WORLD_SIZE", "8"}};
  EXPECT_EQ(Threads(8, eight), 8);
  EXPECT_EQ(Threads(1, eight), 1);
  EXPECT_EQ(Threads(32, eight), 8);  // Four ranks are bound to each socket.
  // Behind a wrapper that is pinned too.
  Process("20", 10, "0-7", "30");
  Process("self", 20, "0-7", "");
  EXPECT_EQ(Threads(8, eight), 8);
  // Before the other ranks have started.
  Process("10", 1, "0-63", "20");
  EXPECT_EQ(Threads(8, eight), 8);
}

TEST_F(DefaultThreadsTest, DividesWhatTheLauncherItselfWasPinnedTo) {
  Process("10", 1, "0-3,32,33,40-41", "20 21 22 23");
  EXPECT_EQ(Threads(8, {{"LOCAL_WORLD_SIZE", "4"}}), 2);
}

TEST_F(DefaultThreadsTest, DividesOnlyAQuotaThatRanksShare) {
  const Variables eight = {{"LOCAL_WORLD_SIZE", "8"}};
  Version2("/job/rank0");
  Put("proc/10/cgroup", "0::/job");
  Put("cg/job/rank0/cpu.max", "400000 100000");
  EXPECT_EQ(Threads(64, eight), 4);
  Put("cg/job/cpu.max", "1600000 100000");
  EXPECT_EQ(Threads(64, eight), 2);
}

TEST_F(DefaultThreadsTest, FollowsSlurmsSteps) {
  Variables step = {{"SLURM_PROCID", "0"},
                    {"SLURM_TASKS_PER_NODE", "4(x2),2"},
                    {"SLURM_CPUS_ON_NODE", "16"}};
  EXPECT_EQ(Threads(16, step), 16);  // sbatch's script.
  step["SLURM_STEP_TASKS_PER_NODE"] = "4(x2),2";
  step["SLURM_NODEID"] = "1";
  EXPECT_EQ(Threads(16, step), 4);
  EXPECT_EQ(Threads(4, step), 4);
  step["SLURM_NODEID"] = "2";
  EXPECT_EQ(Threads(16, step), 8);
}

}  // namespace
}  // namespace pipeline::testing
