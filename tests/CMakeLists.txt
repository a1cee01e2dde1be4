file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cpp/*.cpp)

# A folder that tests an engine's own code is left out where the build lacks that engine.
set(folders_of_nvrtc nvrtc loops matmul attention)
set(folders_of_cublaslt cublaslt)
set(folders_of_cudnn cudnn)
set(folders_of_onednn onednn)
foreach(engine nvrtc cublaslt cudnn onednn)
  if(NOT engine IN_LIST OPGRAPH_ENGINES)
    list(JOIN folders_of_${engine} "|" folders)
    list(FILTER sources EXCLUDE REGEX "^cpp/(${folders})/")
  endif()
endforeach()

set(OPGRAPH_TEST_FOLDERS ".*" CACHE STRING "A regular expression for the folders of tests/cpp to build")
list(FILTER sources INCLUDE REGEX "^cpp/(${OPGRAPH_TEST_FOLDERS})/")

add_executable(tests)
opgraph_add_sources(tests ${sources})
target_compile_features(tests PRIVATE cxx_std_20)
target_compile_options(tests PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
target_include_directories(tests PRIVATE cpp ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tests PRIVATE opgraph opgraph_catch nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
if("nvrtc" IN_LIST OPGRAPH_ENGINES)
  target_include_directories(tests SYSTEM PRIVATE ${OPGRAPH_CUDA_INCLUDE_DIR})

  file(GLOB host_kernels CONFIGURE_DEPENDS cpp/loops/host/*)
  opgraph_embed(${CMAKE_CURRENT_BINARY_DIR}/host_kernels.inc ${host_kernels})
  target_sources(tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/host_kernels.inc)
  target_include_directories(tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()
if("cudnn" IN_LIST OPGRAPH_ENGINES)
  target_include_directories(tests SYSTEM PRIVATE ${OPGRAPH_CUDNN_INCLUDE_DIR})
endif()

add_test(NAME tests COMMAND tests)

add_subdirectory(frontend)
