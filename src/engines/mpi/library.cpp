#include "engines/mpi/library.h"

#include <array>
#include <sstream>

#include "core/error.h"

namespace opgraph::mpi {
namespace {

/// Room for any library's MPI_MAX_LIBRARY_VERSION_STRING and MPI_MAX_ERROR_STRING.
using Text = std::array<char, 8192>;

/// Also that of Intel MPI, MVAPICH and Cray MPICH.
Abi mpich_abi(const SharedLibrary& /*library*/) {
  return {.handle_byte_size = sizeof(int),
          .null_communicator = 0x04000000,
          .sum = 0x58000003,
          .product = 0x58000004,
          .min = 0x58000002,
          .max = 0x58000001,
          .uint8 = 0x4c00013b,
          .uint16 = 0x4c00023c,
          .int32 = 0x4c000439,
          .int64 = 0x4c00083a,
          .float32 = 0x4c00040a,
          .float64 = 0x4c00080b};
}

/// The one that MPI 5.0 defines.
Abi standard_abi(const SharedLibrary& /*library*/) {
  return {.handle_byte_size = sizeof(void*),
          .null_communicator = 0x100,
          .sum = 0x21,
          .product = 0x24,
          .min = 0x22,
          .max = 0x23,
          .uint8 = 0x241,
          .uint16 = 0x249,
          .int32 = 0x250,
          .int64 = 0x258,
          .float32 = 0x210,
          .float64 = 0x214};
}

/// Its handles are the addresses of objects.
Abi open_mpi_abi(const SharedLibrary& library) {
  const auto address = [&](const char* name) { return reinterpret_cast<Handle>(library.object(name)); };
  return {.handle_byte_size = sizeof(void*),
          .null_communicator = address("ompi_mpi_comm_null"),
          .sum = address("ompi_mpi_op_sum"),
          .product = address("ompi_mpi_op_prod"),
          .min = address("ompi_mpi_op_min"),
          .max = address("ompi_mpi_op_max"),
          .uint8 = address("ompi_mpi_uint8_t"),
          .uint16 = address("ompi_mpi_uint16_t"),
          .int32 = address("ompi_mpi_int32_t"),
          .int64 = address("ompi_mpi_int64_t"),
          .float32 = address("ompi_mpi_float"),
          .float64 = address("ompi_mpi_double")};
}

struct KnownLibrary {
  const char* name;
  Abi (*abi)(const SharedLibrary&);
};

constexpr std::array kKnownLibraries = {
    KnownLibrary{"libmpi.so.12", mpich_abi},       KnownLibrary{"libmpich.so.12", mpich_abi},
    KnownLibrary{"libmpi_cray.so.12", mpich_abi},  KnownLibrary{"libmpi.so.40", open_mpi_abi},
    KnownLibrary{"libmpi_abi.so.1", standard_abi},
};

}  // namespace

void Library::check(int result, const char* action) const {
  if (result == 0) return;
  Text text{};
  int length = 0;
  call("MPI_Error_string", result, text.data(), &length);
  fail(ErrorCode::GRAPH_EXECUTION_FAILED, "MPI could not ", action, ": ", text.data());
}

bool Library::is_running() const {
  int has_started = 0;
  int has_ended = 0;
  call("MPI_Initialized", &has_started);
  call("MPI_Finalized", &has_ended);
  return has_started != 0 && has_ended == 0;
}

std::string Library::version() const {
  Text text{};
  int length = 0;
  check(call("MPI_Get_library_version", text.data(), &length), "give its version");
  const std::string all = text.data();
  std::istringstream first_line(all.substr(0, all.find_first_of(",\n")));
  std::vector<std::string> words;
  for (std::string word; first_line >> word;) words.push_back(word);
  return join(words, " ");
}

std::vector<Library> loaded_libraries() {
  std::vector<Library> libraries;
  for (const auto& [name, abi] : kKnownLibraries) {
    if (const auto shared = SharedLibrary::find_loaded(name)) libraries.push_back({*shared, abi(*shared)});
  }
  return libraries;
}

}  // namespace opgraph::mpi
