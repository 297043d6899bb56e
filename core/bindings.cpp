// The module `_core`, and the only file here that knows Python.
//
// A text takes a few microseconds, so arrays pass by the buffer protocol, which costs the least.

#include <nanobind/nanobind.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

#include "classifier.h"
#include "ranking.h"

namespace nb = nanobind;

namespace tfgcnn {
namespace {

nb::object owned(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

void set(nb::handle dict, nb::handle key, nb::handle value) {
  if (PyDict_SetItem(dict.ptr(), key.ptr(), value.ptr()) < 0) throw nb::python_error();
}

// Holds on to a contiguous array's memory.
class View {
 public:
  View(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, flags) < 0) throw nb::python_error();
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View() { PyBuffer_Release(&buffer_); }

  template <typename T>
  T* data() const {
    return static_cast<T*>(buffer_.buf);
  }

  // Needs the flags `kTyped`.
  Array array(const std::string& name) const {
    require(buffer_.ndim == 1 || buffer_.ndim == 2, name, "has the wrong shape");
    const auto rows = static_cast<size_t>(buffer_.shape[0]);
    const auto width = static_cast<size_t>(buffer_.ndim == 2 ? buffer_.shape[1] : 1);
    return {type(name), rows, width, data<const std::byte>()};
  }

  static constexpr int kTyped = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT;

 private:
  Type type(const std::string& name) const {
    std::string_view format = buffer_.format;
    format.remove_prefix(std::min(format.find_first_not_of("@=<"), format.size()));
    if (format == "f") return Type::kFloat32;
    if (format == "b") return Type::kInt8;
    if (format == "B") return Type::kUint8;
    if (format == "H") return Type::kUint16;
    require(format == "i" || format == "l" || format == "q", name, "has the wrong type");
    return buffer_.itemsize == sizeof(int64_t) ? Type::kInt64 : Type::kInt32;
  }

  Py_buffer buffer_{};
};

// Lets other threads run while it lasts.
//
// Python ends a daemon thread that asks for the GIL during shutdown, by unwinding its stack, which
// would abort the process. So such a thread sleeps instead, as it does from Python 3.14 on.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() noexcept(false) {  // NOLINT(bugprone-unsafe-to-allow-exceptions)
    Sleeper sleeper;
    PyEval_RestoreThread(state_);
    sleeper.is_ending = false;
  }

 private:
  struct Sleeper {
    bool is_ending = true;
    ~Sleeper() {
      while (is_ending) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  };

  PyThreadState* state_ = PyEval_SaveThread();
};

// The UTF-8 of some texts, which stays valid without the GIL, whatever happens to their list.
class Texts {
 public:
  // Returns false unless it is a list of only str, or with `are_bytes` of only bytes.
  bool read(nb::handle list, bool are_bytes) {
    if (!PyList_CheckExact(list.ptr())) return false;
    items_ = owned(PyList_AsTuple(list.ptr()));
    const Py_ssize_t size = PyTuple_GET_SIZE(items_.ptr());
    views_.reserve(size);
    for (Py_ssize_t i = 0; i < size; ++i) {
      PyObject* text = PyTuple_GET_ITEM(items_.ptr(), i);
      if (!(are_bytes ? PyBytes_Check(text) : PyUnicode_Check(text))) return false;
      if (!are_bytes && PyUnicode_IS_COMPACT_ASCII(text)) {
        views_.emplace_back(static_cast<char*>(PyUnicode_DATA(text)), PyUnicode_GET_LENGTH(text));
        continue;
      }
      if (!are_bytes) {  // PyUnicode_AsUTF8 would leave a copy in the caller's string.
        encoded_.push_back(owned(PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass")));
        text = encoded_.back().ptr();
      }
      views_.emplace_back(PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text));
    }
    return true;
  }

  size_t size() const { return views_.size(); }
  const std::string_view& operator[](size_t index) const { return views_[index]; }

 private:
  nb::object items_;
  std::vector<nb::object> encoded_;
  std::vector<std::string_view> views_;
};

// Makes the dicts of `tfgcnn/inference/results.py`.
class Ranked {
 public:
  // A `top_k` of 0 is for all labels.
  Ranked(const nb::tuple& labels, size_t top_k)
      : labels_(labels), size_(labels.size()), top_(top_k > 0 ? std::min(top_k, size_) : size_) {}

  // With `widen`, the probabilities are divided by their sum in float64.
  nb::object of(const float* probabilities, bool widen) {
    const uint32_t* order = ranking_.of(probabilities, size_, top_);
    const double total = widen ? std::accumulate(probabilities, probabilities + size_, 0.0) : 1;
    nb::object ranked = owned(PyDict_New());
    for (size_t i = 0; i < top_; ++i) {
      const nb::object chance = owned(PyFloat_FromDouble(probabilities[order[i]] / total));
      set(ranked, PyTuple_GET_ITEM(labels_.ptr(), order[i]), chance);
    }
    return ranked;
  }

 private:
  nb::handle labels_;
  size_t size_, top_;
  Ranking ranking_;
};

nb::list ranked(nb::handle probabilities, const nb::tuple& labels, size_t top_k, bool widen) {
  const View view(probabilities, View::kTyped);
  const Array rows = view.array("probabilities");
  require(rows.type == Type::kFloat32 && rows.width == labels.size() && rows.width > 0,
          "probabilities", "has the wrong shape");
  Ranked maker(labels, top_k);
  nb::list dicts;
  for (size_t row = 0; row < rows.rows; ++row) {
    dicts.append(maker.of(view.data<float>() + row * rows.width, widen));
  }
  return dicts;
}

class Model {
 public:
  Model(const nb::dict& settings, const nb::dict& arrays, const char* kernels, size_t threads)
      : threads_(threads) {
    Stored stored;
    for (const auto [name, value] : settings) {
      stored.settings[nb::cast<const char*>(name)] = nb::cast<double>(value);
    }
    for (const auto [key, array] : arrays) {
      const std::string name = nb::cast<const char*>(key);
      stored.arrays[name] = views_.emplace_back(new View(array, View::kTyped))->array(name);
    }
    for (size_t rank = 0; !classifier_; ++rank) {
      const Kernels* usable = usable_kernels(rank);
      require(usable != nullptr, kernels, "cannot run here");
      if (std::string_view(usable->name) == kernels) classifier_.emplace(stored, *usable);
    }
  }

  // Takes a list of bytes. Returns the fields of `Scores`.
  nb::tuple scores(nb::handle list, bool with_paths) const {
    Texts texts;
    if (!texts.read(list, true)) throw nb::type_error("scores takes a list of bytes");
    const nb::object values = new_values(texts.size()), truncated = empty_(texts.size(), "bool");
    nb::list paths;
    float* logits[] = {nullptr, nullptr};
    for (int path = 0; with_paths && path < (classifier_->has_linear_path() ? 2 : 1); ++path) {
      paths.append(new_values(texts.size()));
      logits[path] = data_of<float>(paths[path]);
    }
    predict(texts, {data_of<float>(values), data_of<bool>(truncated), logits[0], logits[1]});
    return nb::make_tuple(values, truncated, paths);
  }

  // This and the next return None unless they are given a list of str.
  nb::object values(nb::handle list) const {
    Texts texts;
    if (!texts.read(list, false)) return nb::none();
    nb::object values = new_values(texts.size());
    predict(texts, {data_of<float>(values), nullptr, nullptr, nullptr});
    return values;
  }

  // What `predict` returns for one label and no threshold.
  nb::object results(nb::handle list, const nb::tuple& labels, size_t top_k) const {
    const size_t outputs = classifier_->outputs();
    if (labels.size() != outputs) throw nb::value_error("there must be a label for each output");
    Texts texts;
    if (!texts.read(list, false)) return nb::none();
    std::vector<float> values(texts.size() * outputs);
    const auto truncated = std::make_unique<bool[]>(texts.size());
    predict(texts, {values.data(), truncated.get(), nullptr, nullptr});
    Ranked maker(labels, top_k);
    nb::list results;
    for (size_t i = 0; i < texts.size(); ++i) {
      const nb::object chances = maker.of(&values[i * outputs], true), result = owned(PyDict_New());
      Py_ssize_t place = 0;
      PyObject *label = nullptr, *chance = nullptr;
      PyDict_Next(chances.ptr(), &place, &label, &chance);
      set(result, label_, label);
      set(result, probability_, chance);
      set(result, probabilities_, chances);
      set(result, truncated_, truncated[i] ? Py_True : Py_False);
      results.append(result);
    }
    return results;
  }

 private:
  static nb::object interned(const char* name) { return owned(PyUnicode_InternFromString(name)); }

  // Valid while nobody else has the array.
  template <typename T>
  static T* data_of(nb::handle array) {
    return View(array, PyBUF_WRITABLE).data<T>();
  }

  nb::object new_values(size_t rows) const {
    return empty_(nb::make_tuple(rows, classifier_->outputs()), float32_);
  }

  // In parts, between which Ctrl-C can stop it.
  void predict(const Texts& texts, const Answers& answers) const {
    // For less, waiting to get the GIL back would take longer than the work.
    constexpr size_t kFewBytes = 512, kBytesInAPart = 1 << 23, kBytesForAnyText = 16;
    const size_t outputs = classifier_->outputs();
    for (size_t first = 0, end = 0; first < texts.size(); first = end) {
      if (first > 0 && PyErr_CheckSignals() < 0) throw nb::python_error();
      size_t bytes = 0;
      while (end < texts.size() && bytes < kBytesInAPart) {
        bytes += kBytesForAnyText + texts[end++].size();
      }
      const auto from = [&](auto* rows, size_t width) {
        return rows ? rows + first * width : rows;
      };
      const Answers part{from(answers.values, outputs), from(answers.truncated, 1),
                         from(answers.network, outputs), from(answers.linear, outputs)};
      if (bytes <= kFewBytes) return classifier_->predict(&texts[first], end - first, part, 1);
      const WithoutGil released;
      classifier_->predict(&texts[first], end - first, part, threads_);
    }
  }

  std::vector<std::unique_ptr<View>> views_;
  std::optional<Classifier> classifier_;
  size_t threads_;
  nb::object empty_ = nb::module_::import_("numpy").attr("empty");
  nb::object float32_ = nb::module_::import_("numpy").attr("dtype")("float32");
  nb::object label_ = interned("label"), probability_ = interned("probability");
  nb::object probabilities_ = interned("probabilities"), truncated_ = interned("truncated");
};

}  // namespace
}  // namespace tfgcnn

NB_MODULE(_core, module) {
  using tfgcnn::Model;
  nb::set_leak_warnings(false);  // A program may well hold a model until it ends.
  nb::list kernels;
  for (size_t rank = 0; const auto* usable = tfgcnn::usable_kernels(rank); ++rank) {
    kernels.append(usable->name);
  }
  module.attr("KERNELS") = nb::tuple(kernels);
  module.def("ranked", &tfgcnn::ranked);
  nb::class_<Model>(module, "Model")
      .def(nb::init<const nb::dict&, const nb::dict&, const char*, size_t>())
      .def("scores", &Model::scores)
      .def("values", &Model::values)
      .def("results", &Model::results);
}
