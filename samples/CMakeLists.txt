# What these samples share with those of the v0.x builders.
file(GLOB sources CONFIGURE_DEPENDS cpp/utils/*.cpp)
add_library(sample_utils OBJECT ${sources})
set_target_properties(sample_utils PROPERTIES UNITY_BUILD ON)
target_compile_features(sample_utils PUBLIC cxx_std_20)
target_compile_options(sample_utils PUBLIC -O0 -Wall -Wextra -Wno-missing-field-initializers)
target_include_directories(sample_utils PUBLIC cpp)
target_link_libraries(sample_utils PUBLIC opgraph::opgraph opgraph_catch)

add_executable(samples)
target_link_libraries(samples PRIVATE sample_utils Threads::Threads)

# The samples about CUDA graphs call the CUDA runtime. Linked statically, it lets the program start with no GPU.
if("nvrtc" IN_LIST OPGRAPH_ENGINES)
  find_library(OPGRAPH_CUDA_RUNTIME cudart_static HINTS ${OPGRAPH_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
endif()
if(OPGRAPH_CUDA_RUNTIME)
  target_include_directories(samples SYSTEM PRIVATE ${OPGRAPH_CUDA_INCLUDE_DIR})
  target_link_libraries(samples PRIVATE ${OPGRAPH_CUDA_RUNTIME} ${CMAKE_DL_LIBS} rt)
endif()

# Each folder is compiled as one file.
set_target_properties(samples PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(folder sdpa convolution matmul norm misc)
  file(GLOB sources CONFIGURE_DEPENDS cpp/${folder}/*.cpp)
  if(NOT OPGRAPH_CUDA_RUNTIME)
    list(FILTER sources EXCLUDE REGEX "/cuda_graph[^/]*$")
  endif()
  target_sources(samples PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()

# A program of its own, which mpirun starts.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX QUIET)
if(MPI_CXX_FOUND)
  add_executable(sync_batch_norm cpp/ranks/sync_batch_norm.cpp)
  target_compile_options(sync_batch_norm PRIVATE -O0 -Wall -Wextra)
  target_link_libraries(sync_batch_norm PRIVATE opgraph::opgraph MPI::MPI_CXX)
endif()
