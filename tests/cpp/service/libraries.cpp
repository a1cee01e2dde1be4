// tests/python/test_faults.py shows what the engines make of these faults.
#include "catch_shim.h"
#include "core/shared_library.h"
#include "service/sandbox.h"

namespace opgraph::testing {

TEST_CASE("A library that is missing is told from one that is broken", "[service]") {
  const Folder folder;
  const Variable root("CUDA_HOME", folder.path());
  const std::vector<std::string> names = {"libopgraph_test.so.2", "libopgraph_test.so.1"};
  CHECK_THROWS_WITH(SharedLibrary(names), "libopgraph_test.so.2 or libopgraph_test.so.1 was not found");

  std::filesystem::create_directory(folder / "lib");
  overwrite(folder / "lib/libopgraph_test.so.1", "junk");
  CHECK_THROWS_WITH(SharedLibrary(names), "libopgraph_test.so.2 or libopgraph_test.so.1 could not be loaded: " +
                                              folder / "lib/libopgraph_test.so.1" + ": file too short");
}

}  // namespace opgraph::testing
