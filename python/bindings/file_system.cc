#include "pipeline/file_system.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <mutex>
#include <tuple>
#include <utility>

#include "pipeline/filespec.h"
#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"

namespace nanobind::detail {

// As (name, size, version).
template <>
struct type_caster<pipeline::FileInfo> {
  NB_TYPE_CASTER(pipeline::FileInfo, const_name("tuple[str, int, str]"))

  bool from_python(handle source, uint32_t /*flags*/,
                   cleanup_list* /*cleanup*/) noexcept {
    return UnpackTuple(source, value.name, value.size, value.version);
  }

  static handle from_cpp(const pipeline::FileInfo& file, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return Py_BuildValue("(NLN)", pipeline::python::NewStr(file.name),
                         file.size, pipeline::python::NewStr(file.version));
  }
};

}  // namespace nanobind::detail

namespace pipeline::python {
namespace {

using HttpTuple =
    std::tuple<std::map<std::string, std::string>, std::string, double, double>;

HttpOptions ToHttpOptions(const HttpTuple& http) {
  const auto& [headers, ca_file, retry_seconds, stall_seconds] = http;
  return {headers, ca_file, retry_seconds, stall_seconds};
}

// Calls infeed._file_system._Adapter, whose methods check what the user's give.
class PythonFileSystem : public FileSystem {
 public:
  explicit PythonFileSystem(nb::handle adapter)
      : adapter_(KeepAlive(adapter)) {}

  std::optional<FileInfo> Stat(const std::string& url,
                               const std::stop_token& /*stop*/) override {
    return Ask<std::optional<FileInfo>>("stat", url);
  }

  std::vector<FileInfo> List(const std::string& prefix, bool recursive,
                             const std::stop_token& /*stop*/) override {
    return Ask<std::vector<FileInfo>>("list", prefix, recursive);
  }

  size_t Read(const FileInfo& file, int64_t offset, std::span<char> out,
              const std::stop_token& /*stop*/) override {
    const WithGil locked;  // Also to free the bytes.
    const auto bytes = Ask<nb::bytes>("read", file, offset, out.size());
    View(bytes).copy(out.data(), out.size());
    return bytes.size();
  }

 private:
  template <typename Result>
  Result Ask(const char* method, const auto&... arguments) const {
    return InPython([&] {
      return nb::cast<Result>(Call(nb::getattr(adapter_.get(), method),
                                   nb::make_tuple(arguments...)));
    });
  }

  std::shared_ptr<PyObject> adapter_;
};

// Plain C++ ownership, so that any thread may drop it without the GIL.
struct NativeFileSystem {
  std::shared_ptr<FileSystem> get;
};

void CheckSignalsOnMainThread() {
  if (gettid() != getpid() || IsFinalizing()) return;
  const WithGil locked;
  if (PyErr_CheckSignals() != 0) {
    std::rethrow_exception(CarryException(nb::python_error().value()));
  }
}

// `read` runs without the GIL, and returns how much of `size` it has filled.
template <typename Read>
nb::object ReadBytes(size_t size, const Read& read) {
  nb::object bytes =
      Own(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  const std::span out(PyBytes_AsString(bytes.ptr()), size);
  size = Unlocked([&] { return read(out); });
  return size == out.size() ? bytes : ToBytes({out.data(), size});
}

// Python's threads may share it.
struct LockedFile {
  LockedFile(const FileInfo& info, int64_t read_ahead)
      : file(info, read_ahead) {}

  RandomAccessFile file;
  std::mutex mutex;
};

void BindRandomAccess(nb::module_& module) {
  nb::class_<LockedFile>(module, "RandomAccessFile")
      .def(nb::init<FileInfo, int64_t>())
      .def(
          "prefetch",
          [](LockedFile& self, int64_t begin, int64_t end) {
            const std::lock_guard lock(self.mutex);
            self.file.Prefetch(begin, end);
          },
          ReleaseGil())
      .def("read", [](LockedFile& self, int64_t offset, size_t size) {
        return ReadBytes(size, [&](std::span<char> out) {
          const std::lock_guard lock(self.mutex);
          return self.file.Read(offset, out);
        });
      });
}

void BindNative(nb::module_& module) {
  nb::class_<NativeFileSystem>(module, "FileSystem")
      .def(
          "stat",
          [](const NativeFileSystem& self, const std::string& url) {
            return self.get->Stat(url, {});
          },
          ReleaseGil())
      .def(
          "list",
          [](const NativeFileSystem& self, const std::string& prefix,
             bool recursive) { return self.get->List(prefix, recursive, {}); },
          ReleaseGil())
      .def("read", [](const NativeFileSystem& self, const FileInfo& file,
                      int64_t offset, size_t size) {
        return ReadBytes(size, [&](std::span<char> out) {
          return self.get->Read(file, offset, out, {});
        });
      });
}

}  // namespace

void BindFileSystem(nb::module_& module) {
  SetInterruptCheck(CheckSignalsOnMainThread);
  BindNative(module);
  BindRandomAccess(module);
  module.def(
      "expand_files",
      [](const std::vector<std::string>& specs, int64_t max_shards) {
        return ExpandFiles(specs, max_shards);
      },
      ReleaseGil());
  module.def("python_file_system", [](nb::handle adapter) {
    return NativeFileSystem{std::make_shared<PythonFileSystem>(adapter)};
  });
  module.def("http_file_system", [](const HttpTuple& http) {
    return NativeFileSystem{HttpFileSystem(ToHttpOptions(http))};
  });
  module.def("s3_file_system", [](const std::vector<std::string>& text,
                                  bool anonymous, const HttpTuple& http) {
    return NativeFileSystem{S3FileSystem(
        {text.at(0), text.at(1), text.at(2), text.at(3), text.at(4), text.at(5),
         anonymous, text.at(6), ToHttpOptions(http)})};
  });
  module.def("register_file_system",
             [](const std::string& prefix, const NativeFileSystem& system) {
               RegisterFileSystem(prefix, system.get);
             });
  module.def("unregister_file_system", [](const std::string& prefix) {
    RegisterFileSystem(prefix, nullptr);
  });
  module.def("set_disk_cache", &SetDiskCache);
}

}  // namespace pipeline::python
