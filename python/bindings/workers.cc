#include "python/bindings/workers.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "pipeline/internal/workers.h"
#include "python/bindings/call.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

using internal::JobRunner;
using internal::Workers;

struct WorkersHandle {
  std::shared_ptr<Workers> workers;
};

// Of a contiguous buffer, which must be kept alive.
std::string_view BytesOfBuffer(nb::handle object) {
  Py_buffer view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_SIMPLE) != 0)
    throw nb::python_error();
  const std::string_view bytes(static_cast<const char*>(view.buf), view.len);
  PyBuffer_Release(&view);
  return bytes;
}

// Memory for one message after another. Fresh memory would cost page faults.
class MessageBuffer {
 public:
  // An array that is still in use keeps its memory.
  Tensor Take(size_t size) {
    const auto wanted = static_cast<int64_t>(size);
    if (whole_.size() < wanted || whole_.owner().use_count() > 1)
      whole_ = Tensor(DType::kUInt8, {wanted + wanted / 4});
    return whole_.View(0, {wanted});
  }

 private:
  Tensor whole_ = Tensor(DType::kUInt8, {0});
};

// Workers that an infeed._actors.ActorPool reaches.
class RemoteWorkers final : public Workers {
 public:
  RemoteWorkers(nb::handle run, int count, size_t job_bytes)
      : run_(KeepAlive(run)), count_(count), job_bytes_(job_bytes) {}

  // A call with large arrays costs Ray about 10 ms of CPU time, so jobs are
  // large. Those on their way may take a quarter of the budget.
  Limits limits() const override {
    return {.count = count_,
            .job_time = std::chrono::milliseconds(200),
            .job_bytes = job_bytes_,
            .job_records = 4096,
            .default_memory = 4 * job_bytes_ * kJobsPerWorker * count_};
  }

  Answer Run(const Request& request, const std::stop_token& stop) override {
    thread_local MessageBuffer buffer;
    Tensor bytes = buffer.Take(request.size);
    request.write(static_cast<char*>(bytes.data()));
    const WithGil locked;
    nb::object answer;
    try {
      const auto stopped = [stop] { return stop.stop_requested(); };
      answer = Call(run_.get(), nb::make_tuple(ToPython(bytes), request.alone,
                                               nb::cpp_function(stopped)));
    } catch (const nb::python_error& error) {
      RethrowFromPython(error);
    }
    if (nb::isinstance<nb::str>(answer))
      return {.loss = nb::cast<std::string>(answer)};
    // Rows must not be views of it, or a window would fill Ray's store.
    return {internal::Message{BytesOfBuffer(answer), HoldUntilCopied(answer)}};
  }

 private:
  // Unlike KeepAlive(), it does not leave the object to the main thread, which
  // may be busy for long.
  static std::shared_ptr<const void> HoldUntilCopied(nb::handle object) {
    return {object.inc_ref().ptr(), [](PyObject* held) {
              const WithGil locked;
              GuardedFromExit([held] { Py_DECREF(held); });
            }};
  }

  std::shared_ptr<PyObject> run_;
  int count_;
  size_t job_bytes_;
};

nb::tuple ListChains(const Dataset& dataset, bool remote) {
  const internal::Chains all = internal::ChainsOf(dataset, remote);
  nb::list chains;
  for (const internal::Chain& chain : all.chains) {
    nb::list calls;
    for (const internal::Call* call : chain.calls)
      calls.append(DescribeCall(*call));
    chains.append(nb::make_tuple(chain.processes, ToBytes(chain.input), calls));
  }
  return nb::make_tuple(chains, all.left_behind);
}

WorkersHandle StartProcesses(int count, std::vector<std::string> command,
                             std::vector<std::string> environment,
                             const nb::list& setup,
                             std::optional<int64_t> memory) {
  internal::ProcessOptions options = {
      count, std::move(command), std::move(environment), {}, memory};
  for (const nb::handle part : setup)
    options.setup.push_back(BytesOfBuffer(part));
  return {Unlocked([&] { return internal::StartProcesses(options); })};
}

// A JobRunner, and the memory of its latest reply.
class PyJobRunner {
 public:
  // `pack_error` makes bytes of an exception.
  PyJobRunner(const std::vector<Dataset>& chains, const nb::bytes& setup_error,
              nb::handle pack_error)
      : runner_(
            chains, std::string(View(setup_error)),
            [pack = KeepAlive(pack_error)](const std::exception_ptr& error) {
              const WithGil locked;
              SetPythonError(error);
              const nb::python_error raised;
              return nb::cast<std::string>(
                  Call(pack.get(), nb::make_tuple(raised.value())));
            }) {}

  nb::object Run(nb::handle request) {
    Tensor reply;
    const auto allocate = [&](size_t size) {
      reply = buffer_.Take(size);
      return static_cast<char*>(reply.data());
    };
    const std::string_view bytes = BytesOfBuffer(request);
    Unlocked([&] { return runner_.Run(bytes, {.allocate = allocate}); });
    return ToPython(reply);
  }

  void Serve() { internal::ServeTrainer(runner_); }

 private:
  JobRunner runner_;
  MessageBuffer buffer_;
};

}  // namespace

void AttachWorkers(Loader& loader, const nb::dict& workers,
                   nb::handle unpack_error) {
  std::map<int, std::shared_ptr<Workers>> pools;
  for (const auto [processes, handle] : workers)
    pools[nb::cast<int>(processes)] = nb::cast<WorkersHandle&>(handle).workers;
  const auto unpack = [raise = KeepAlive(unpack_error)](
                          std::string_view packed, const std::string& where) {
    const WithGil locked;
    const UserCall call;
    try {
      Call(raise.get(), nb::make_tuple(ToBytes(packed), where));
    } catch (const nb::python_error& error) {
      return CarryCallbackException(error);
    }
    throw Error(Code::kInternal, "A worker's exception was not raised.");
  };
  const WithoutGil unlocked;
  internal::UseWorkers(loader, std::move(pools), unpack);
}

void BindWorkers(nb::module_& module) {
  const nb::class_<WorkersHandle> handle(module, "Workers");
  module.def("chains", &ListChains);
  module.def("start_processes", &StartProcesses, nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg().none());
  module.def("remote_workers", [](nb::handle run, int count, size_t bytes) {
    return WorkersHandle{std::make_shared<RemoteWorkers>(run, count, bytes)};
  });
  module.def("attach_to_trainer", &internal::AttachToTrainer);
  nb::class_<PyJobRunner>(module, "JobRunner")
      .def(
          nb::init<const std::vector<Dataset>&, const nb::bytes&, nb::handle>())
      .def("run", &PyJobRunner::Run)
      .def("serve", &PyJobRunner::Serve, ReleaseGil());
}

}  // namespace pipeline::python
