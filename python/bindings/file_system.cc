#include "pipeline/file_system.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
#include <tuple>
#include <utility>

#include "pipeline/filespec.h"
#include "pipeline/stores.h"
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

// Calls a function of infeed._s3_keys, which gives an expiry in Unix seconds.
S3Keys AskForKeys(nb::handle function, const auto&... arguments) {
  using Answer =
      std::tuple<std::string, std::string, std::string, std::optional<double>>;
  const auto [id, secret, token, seconds] = InPython([&] {
    return nb::cast<Answer>(Call(function, nb::make_tuple(arguments...)));
  });
  S3Keys keys = {id, secret, token};
  if (seconds) {
    using Clock = std::chrono::system_clock;
    const std::chrono::duration<double> since_1970(*seconds);
    keys.expires.emplace(std::chrono::floor<Clock::duration>(since_1970));
  }
  return keys;
}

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

void BindStores(nb::module_& module) {
  module.def(
      "s3_file_system",
      [](const std::vector<std::string>& text, bool anonymous,
         const HttpTuple& http, const std::optional<nb::callable>& keys) {
        const S3Options options = {text.at(0), text.at(1), text.at(2),
                                   text.at(3), text.at(4), text.at(5),
                                   anonymous,  text.at(6), ToHttpOptions(http)};
        if (!keys) return NativeFileSystem{S3FileSystem(options)};
        return NativeFileSystem{
            S3FileSystem(options, [function = KeepAlive(*keys)] {
              return AskForKeys(function.get());
            })};
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("set_s3_role_keys", [](nb::handle keys) {
    SetS3RoleKeys([function = KeepAlive(keys)](const S3Role& role) {
      return AskForKeys(function.get(), role.profile, role.credentials_file,
                        role.config_file);
    });
  });
  module.def("hub_file_system", [](const std::string& endpoint,
                                   const std::string& token, bool anonymous,
                                   const HttpTuple& http) {
    return NativeFileSystem{
        HubFileSystem({endpoint, token, anonymous, ToHttpOptions(http)})};
  });
  module.def("pin_revisions", &PinRevisions, ReleaseGil());
  module.def("set_fallback_file_system", [](const NativeFileSystem& system) {
    SetFallbackFileSystem(system.get);
  });
}

}  // namespace

void BindFileSystem(nb::module_& module) {
  SetInterruptCheck(CheckSignalsOnMainThread);
  BindNative(module);
  BindRandomAccess(module);
  BindStores(module);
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
