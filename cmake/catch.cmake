# opgraph_catch: Catch2 with its main function and "catch_shim.h", for the tests and the samples.

find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  opgraph_fetch(Catch2 catch2 https://github.com/catchorg/Catch2/archive/refs/tags/v3.7.1.tar.gz
                c991b247a1a0d7bb9c39aa35faf0fe9e19764213f28ffba3109388e62ee0269c)
endif()

add_library(opgraph_catch INTERFACE)
target_include_directories(opgraph_catch INTERFACE ${PROJECT_SOURCE_DIR}/tests)
if(Catch2_FOUND AND Catch2_VERSION VERSION_LESS 3)
  set(main ${PROJECT_BINARY_DIR}/catch_main.cpp)
  file(CONFIGURE OUTPUT ${main} CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(opgraph_catch_main STATIC ${main})
  target_compile_options(opgraph_catch_main PRIVATE -O0)
  target_link_libraries(opgraph_catch_main PUBLIC Catch2::Catch2)
  target_link_libraries(opgraph_catch INTERFACE opgraph_catch_main)
  target_compile_definitions(opgraph_catch INTERFACE OPGRAPH_CATCH2_V2)
else()
  target_link_libraries(opgraph_catch INTERFACE Catch2::Catch2WithMain)
  # conda's Catch2 needs the newer C++ runtime that lies beside it.
  if(Catch2_FOUND)
    target_link_options(opgraph_catch INTERFACE -L$<TARGET_FILE_DIR:Catch2::Catch2>)
  endif()
endif()
