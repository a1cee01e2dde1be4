#include "inspect/npy.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

#include "core/error.h"
#include "ops/complex.h"

namespace opgraph::inspect {
namespace {

DataType numpy_type(DataType type) {
  if (is_boolean(type)) return DataType::BOOLEAN;
  if (type == DataType::INT4) return DataType::INT8;
  const bool is_known = type == DataType::HALF || bit_size(type) >= 32 || is_integral(type);
  return is_known ? type : DataType::FLOAT;
}

char numpy_kind(DataType type) {
  if (ops::is_complex(type)) return 'c';
  if (type == DataType::BOOLEAN) return 'b';
  if (!is_integral(type)) return 'f';
  return round_to(type, -1) < 0 ? 'i' : 'u';
}

/// Version 1.0: a magic string, the length of the rest, and a Python literal that is padded to align the data.
std::string npy_header(DataType type, const Dims& dims) {
  using namespace std::string_view_literals;
  constexpr std::string_view kMagic = "\x93NUMPY\x01\x00"sv;
  constexpr int64_t kAlignment = 64;
  std::string fields =
      concat("{'descr': '<", numpy_kind(type), byte_size(type), "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : dims) fields += concat(size, ", ");
  fields += ")}";
  const int64_t prefix_size = std::ssize(kMagic) + 2;
  const int64_t size = round_up(prefix_size + std::ssize(fields) + 1, kAlignment) - prefix_size;
  fields.resize(size - 1, ' ');
  return concat(kMagic, static_cast<char>(size & 0xFF), static_cast<char>(size >> 8), fields, '\n');
}

}  // namespace

void write_npy(const std::filesystem::path& path, const HostCopy& tensor, const Dims& dims) {
  const DataType type = numpy_type(tensor.type());
  const int64_t element_byte_size = byte_size(type);
  std::string elements(volume(dims) * element_byte_size, '\0');
  int64_t position = 0;
  tensor.for_each([&](int64_t element_off) {
    if (type == tensor.type()) {
      const char* from_ptr = static_cast<const char*>(tensor.data()) + element_off * element_byte_size;
      std::memcpy(&elements[position++ * element_byte_size], from_ptr, element_byte_size);
    } else {
      store_bits(type, elements.data(), position++, encode(type, tensor.number_at(element_off)));
    }
  });

  std::ofstream file(path, std::ios::binary);
  file << npy_header(type, dims) << elements << std::flush;
  if (!file.good()) {
    const std::string reason = std::generic_category().message(errno);
    fail(ErrorCode::INVALID_VALUE, quote(path.string()), " could not be written: ", reason);
  }
}

}  // namespace opgraph::inspect
