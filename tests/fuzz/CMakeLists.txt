# scripts/fuzz instruments the library through CMAKE_CXX_FLAGS. The mutator is left plain, so that it is fast and does
# not count as coverage.
add_library(fuzz_mutator OBJECT mutator.cpp)
target_compile_options(fuzz_mutator PRIVATE -fno-sanitize=all)
target_compile_features(fuzz_mutator PUBLIC cxx_std_20)
target_include_directories(fuzz_mutator PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_mutator PUBLIC opgraph nlohmann_json::nlohmann_json)

foreach(reader description plan)
  add_executable(fuzz_${reader} ${reader}.cpp)
  target_link_libraries(fuzz_${reader} PRIVATE fuzz_mutator)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
endforeach()
