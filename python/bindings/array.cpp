#include "array.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <unordered_map>

#include "bindings.h"

#if defined(DLPACK_MAJOR_VERSION) && DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 3
#define OPGRAPH_HAS_DLPACK_EXCHANGE
#endif

namespace opgraph::python {
namespace {

// The tables in this file are never destroyed: they hold Python objects, and would outlive the interpreter.

py::handle interned(const char* text) { return PyUnicode_InternFromString(text); }

py::object take(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::object call_method(py::handle object, py::handle name) {
  return take(PyObject_CallMethodNoArgs(object.ptr(), name.ptr()));
}

template <class Integer>
int64_t forward_extent(std::span<const Integer> dims, const Integer* strides, int64_t element_size) {
  if (std::find(dims.begin(), dims.end(), 0) != dims.end()) return 0;
  int64_t extent = element_size;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    extent = strides ? extent + (dims[axis] - 1) * std::max<int64_t>(strides[axis], 0) : extent * dims[axis];
  }
  return extent;
}

/// Sets the type from a NumPy or PyTorch dtype. opgraph.datatypes is asked once about each.
void read_dtype(py::handle object, Array& array) {
  static const py::handle dtype_name = interned("dtype");
  static const py::handle known = py::dict().release();
  const py::object dtype = object.attr(dtype_name);
  py::handle entry = PyDict_GetItem(known.ptr(), dtype.ptr());
  if (!entry) {
    const py::module_ datatypes = py::module_::import("opgraph.datatypes");
    known[dtype] =
        py::make_tuple(py::int_(datatypes.attr("_element_type")(dtype)), datatypes.attr("_is_integral")(dtype));
    entry = PyDict_GetItem(known.ptr(), dtype.ptr());
  }
  array.type = static_cast<DataType>(PyLong_AsLong(PyTuple_GET_ITEM(entry.ptr(), 0)));
  array.is_integral = PyTuple_GET_ITEM(entry.ptr(), 1) == Py_True;
}

/// Asks for no format, since NumPy cannot give one for the types of ml_dtypes.
Array read_numpy(py::handle object, Layout* layout) {
  Array array{.owner = py::reinterpret_borrow<py::object>(object), .memory = Memory::HOST};
  read_dtype(object, array);
  Py_buffer view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_STRIDES) != 0) throw py::error_already_set();
  const std::span<const Py_ssize_t> dims(view.shape, view.ndim);
  array.address = view.buf;
  array.byte_size = forward_extent(dims, view.strides, view.itemsize);
  array.is_read_only = view.readonly != 0;
  const Py_ssize_t element_size = std::max<Py_ssize_t>(view.itemsize, 1);
  bool has_whole_strides = true;
  for (size_t axis = 0; layout && axis < dims.size(); ++axis) {
    layout->dims.push_back(dims[axis]);
    layout->strides.push_back(view.strides[axis] / element_size);
    has_whole_strides = has_whole_strides && (dims[axis] <= 1 || view.strides[axis] % element_size == 0);
  }
  PyBuffer_Release(&view);
  if (!has_whole_strides) throw py::value_error("this array's strides are not whole elements; pass a copy of it");
  return array;
}

std::vector<int64_t> integers(const py::tuple& tuple) {
  std::vector<int64_t> result(tuple.size());
  std::transform(tuple.begin(), tuple.end(), result.begin(), [](py::handle item) { return item.cast<int64_t>(); });
  return result;
}

/// Uses the tensor's own accessors, since its `__dlpack__` takes several microseconds and refuses `requires_grad`.
Array read_torch(py::handle tensor, Layout* layout) {
  static const py::handle data_ptr = interned("data_ptr"), is_cpu = interned("is_cpu"), is_cuda = interned("is_cuda"),
                          get_device = interned("get_device"), is_contiguous = interned("is_contiguous"),
                          nbytes = interned("nbytes"), shape = interned("shape"), stride = interned("stride"),
                          element_size = interned("element_size");
  Array array{.owner = py::reinterpret_borrow<py::object>(tensor), .memory = Memory::HOST};
  read_dtype(tensor, array);
  if (tensor.attr(is_cpu).ptr() != Py_True) {
    if (tensor.attr(is_cuda).ptr() != Py_True) return {};
    array.memory = Memory::CUDA;
    array.device_index = call_method(tensor, get_device).cast<int>();
  }
  array.address = PyLong_AsVoidPtr(call_method(tensor, data_ptr).ptr());
  if (!layout && call_method(tensor, is_contiguous).ptr() == Py_True) {
    array.byte_size = tensor.attr(nbytes).cast<int64_t>();
    return array;
  }
  Layout own{integers(tensor.attr(shape)), integers(call_method(tensor, stride))};
  array.byte_size =
      forward_extent<int64_t>(own.dims, own.strides.data(), 1) * call_method(tensor, element_size).cast<int64_t>();
  if (layout) *layout = std::move(own);
  return array;
}

// DLPack's type codes, which its older headers do not all have.
enum TypeCode : uint8_t {
  kSigned = 0,
  kUnsigned = 1,
  kFloat = 2,
  kBfloat = 4,
  kComplex = 5,
  kBool = 6,
  kE4m3 = 10,
  kE5m2 = 12,
  kE8m0 = 14,
  kE2m1 = 17,
};

DataType dlpack_type(DLDataType dtype) {
  struct Row {
    uint8_t code, bit_size;
    DataType type;
  };
  using enum DataType;
  static constexpr auto kRows = std::to_array<Row>({
      {kFloat, 32, FLOAT},
      {kFloat, 16, HALF},
      {kBfloat, 16, BFLOAT16},
      {kFloat, 64, DOUBLE},
      {kSigned, 8, INT8},
      {kSigned, 16, INT16},
      {kSigned, 32, INT32},
      {kSigned, 64, INT64},
      {kUnsigned, 8, UINT8},
      {kUnsigned, 16, UINT16},
      {kUnsigned, 32, UINT32},
      {kBool, 8, BOOLEAN},
      {kE4m3, 8, FP8_E4M3},
      {kE5m2, 8, FP8_E5M2},
      {kE8m0, 8, FP8_E8M0},
      {kE2m1, 4, FP4_E2M1},
      {kComplex, 64, COMPLEX_FP32},
      {kComplex, 128, COMPLEX_FP64},
  });
  for (const Row& row : kRows) {
    if (row.code == dtype.code && row.bit_size == dtype.bits) return row.type;
  }
  return NOT_SET;
}

Memory dlpack_memory(DLDeviceType device) {
  if (device == kDLCPU) return Memory::HOST;
  if (device == kDLCUDA) return Memory::CUDA;
  return device == kDLCUDAHost || device == kDLCUDAManaged ? Memory::SHARED : Memory::UNKNOWN;
}

Layout dlpack_layout(const DLTensor& tensor) {
  Layout layout{{tensor.shape, tensor.shape + tensor.ndim}, std::vector<int64_t>(tensor.ndim)};
  int64_t packed_stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    layout.strides[axis] = tensor.strides ? tensor.strides[axis] : packed_stride;
    packed_stride *= tensor.shape[axis];
  }
  return layout;
}

Array read_dltensor(const DLTensor& tensor, py::object owner, Layout* layout) {
  const DLDataType dtype = tensor.dtype;
  const int64_t element_size = forward_extent(std::span<const int64_t>(tensor.shape, tensor.ndim), tensor.strides, 1);
  if (layout) *layout = dlpack_layout(tensor);
  return {.owner = std::move(owner),
          .address = static_cast<char*>(tensor.data) + tensor.byte_offset,
          .memory = dlpack_memory(tensor.device.device_type),
          .device_index = tensor.device.device_id,
          .byte_size = (element_size * dtype.bits * dtype.lanes + 7) / 8,
          .type = dlpack_type(dtype),
          .is_integral = dtype.code == kSigned || dtype.code == kUnsigned || dtype.code == kBool};
}

/// The capsule is not consumed: it stays the owner, and frees the export when it goes.
Array read_dlpack(py::handle object, void* stream, Layout* layout) {
  constexpr intptr_t kDefaultStream = 1;  // as DLPack names it
  const py::object locate = py::getattr(object, "__dlpack_device__", py::none());
  const bool is_on_gpu = !locate.is_none() && py::int_(py::tuple(locate())[0]).cast<int>() == kDLCUDA;
  const py::object export_array = object.attr("__dlpack__");
  py::object capsule =
      is_on_gpu ? export_array(py::arg("stream") = stream ? reinterpret_cast<intptr_t>(stream) : kDefaultStream)
                : export_array();
  const auto* managed = static_cast<const DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw py::error_already_set();
  return read_dltensor(managed->dl_tensor, std::move(capsule), layout);
}

/// How the objects of one Python type are read.
struct Reader {
  enum Kind : int8_t { NONE, NUMPY, TORCH, DLPACK } kind = NONE;
  /// DLPack's C exchange function, where the type has one.
  int (*describe)(void* object, DLTensor* tensor) = nullptr;
};

/// Imports nothing: no object can be of a library that has not been loaded.
bool is_instance(py::handle object, const char* library, const char* class_name) {
  const py::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), library);
  return module && py::hasattr(module, class_name) && py::isinstance(object, module.attr(class_name));
}

Reader choose_reader(py::handle object) {
  if (is_instance(object, "numpy", "ndarray")) return {Reader::NUMPY};
  if (!is_instance(object, "torch", "Tensor"))
    return {py::hasattr(object, "__dlpack__") ? Reader::DLPACK : Reader::NONE};
#ifdef OPGRAPH_HAS_DLPACK_EXCHANGE
  const py::object capsule = py::getattr(object, "__dlpack_c_exchange_api__", py::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    const auto* api = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (api->header.version.major == DLPACK_MAJOR_VERSION) return {Reader::TORCH, api->dltensor_from_py_object_no_sync};
  }
#endif
  return {Reader::TORCH};
}

Reader reader_for(py::handle object) {
  static auto& readers = *new std::unordered_map<PyTypeObject*, Reader>;
  PyTypeObject* type = Py_TYPE(object.ptr());
  if (const auto found = readers.find(type); found != readers.end()) return found->second;
  const Reader reader = choose_reader(object);
  if (reader.kind == Reader::NUMPY || reader.kind == Reader::TORCH) {
    Py_INCREF(type);  // so that no other type can take its address
    readers.emplace(type, reader);
  }
  return reader;
}

/// PyTorch may put off a conjugation or a negation, and the memory then holds other numbers than the tensor.
void check_resolved(py::handle tensor) {
  static const py::handle is_conj = interned("is_conj"), is_neg = interned("is_neg");
  const auto refuse_if = [&](py::handle test, const char* remedy) {
    if (call_method(tensor, test).ptr() == Py_True)
      throw py::value_error(join("this tensor is a lazy view; pass its ", remedy));
  };
  refuse_if(is_conj, "resolve_conj()");
  refuse_if(is_neg, "resolve_neg()");
}

Array read_object(py::handle object, void* stream, Layout* layout) {
  const Reader reader = reader_for(object);
  if (layout && reader.kind == Reader::TORCH) check_resolved(object);
  if (reader.describe) {
    DLTensor tensor;
    if (reader.describe(object.ptr(), &tensor) == 0)
      return read_dltensor(tensor, py::reinterpret_borrow<py::object>(object), layout);
    PyErr_Clear();  // DLPack cannot describe it; the accessors can
  }
  if (reader.kind == Reader::TORCH) return read_torch(object, layout);
  if (reader.kind == Reader::NUMPY) return read_numpy(object, layout);
  return reader.kind == Reader::DLPACK ? read_dlpack(object, stream, layout) : Array{};
}

}  // namespace

std::optional<Array> read_array(py::handle object, void* stream, Layout* layout) {
  if (PyLong_Check(object.ptr()) && !PyBool_Check(object.ptr())) {
    void* address = PyLong_AsVoidPtr(object.ptr());
    if (PyErr_Occurred()) throw py::error_already_set();
    return Array{.owner = py::reinterpret_borrow<py::object>(object), .address = address};
  }
  Array array = read_object(object, stream, layout);
  if (array.memory == Memory::UNKNOWN) return std::nullopt;
  return array;
}

Array read_or_raise(py::handle object, Layout* layout) {
  std::optional<Array> array = read_array(object, nullptr, layout);
  if (!array)
    throw py::value_error(join("this ", Py_TYPE(object.ptr())->tp_name, " is not an array in host or CUDA memory"));
  return std::move(*array);
}

bool is_pinned(const Array& array) {
  return is_instance(array.owner, "torch", "Tensor") && array.owner.attr("is_pinned")().cast<bool>();
}

}  // namespace opgraph::python
