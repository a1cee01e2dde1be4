# Finds what the library builds against. Of CUDA and cuDNN only the headers are needed: they are opened at run time.
# So are NCCL and MPI, of which nothing is needed here.

include(${CMAKE_CURRENT_LIST_DIR}/fetch.cmake)

# What scripts/setup installed.
list(APPEND CMAKE_PREFIX_PATH $ENV{OPGRAPH_PREFIX} ${PROJECT_SOURCE_DIR}/.deps)

if(SKBUILD)
  include(${CMAKE_CURRENT_LIST_DIR}/wheel.cmake)
endif()

if(OPGRAPH_WITH_OPENMP)
  find_package(OpenMP REQUIRED)
endif()
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 QUIET)
if(NOT nlohmann_json_FOUND AND packaged_json_headers)
  add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
  target_include_directories(nlohmann_json::nlohmann_json INTERFACE ${packaged_json_headers})
elseif(NOT nlohmann_json_FOUND)
  set(JSON_SystemInclude ON CACHE BOOL "")
  opgraph_fetch(nlohmann_json nlohmann-json3-dev https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
                d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
endif()

if(OPGRAPH_WITH_CUDA)
  find_path(OPGRAPH_CUDA_INCLUDE_DIR nvrtc.h
    HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
    PATHS /usr/local/cuda
    PATH_SUFFIXES include)
  find_path(OPGRAPH_CUDNN_INCLUDE_DIR cudnn_graph.h
    HINTS ${CUDNN_PATH} ENV CUDNN_PATH ${OPGRAPH_CUDA_INCLUDE_DIR}
    PATH_SUFFIXES include)
endif()
if(OPGRAPH_WITH_ONEDNN)
  find_path(OPGRAPH_ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.h)
  find_library(OPGRAPH_ONEDNN_LIBRARY dnnl)
endif()
# A conda environment's oneDNN needs that environment's libstdc++, and any other Python will have loaded an older one.
if(SKBUILD AND OPGRAPH_ONEDNN_LIBRARY AND NOT is_onednn_bundled)
  get_filename_component(onednn_root ${OPGRAPH_ONEDNN_LIBRARY}/../.. ABSOLUTE)
  cmake_path(IS_PREFIX onednn_root "${Python_EXECUTABLE}" NORMALIZE is_same_environment)
  if(EXISTS ${onednn_root}/conda-meta AND NOT is_same_environment)
    set(OPGRAPH_ONEDNN_LIBRARY "")
  endif()
endif()

set(OPGRAPH_ENGINES reference simd mpi)
if(OPGRAPH_WITH_ONEDNN)
  if(OPGRAPH_ONEDNN_INCLUDE_DIR AND OPGRAPH_ONEDNN_LIBRARY)
    list(APPEND OPGRAPH_ENGINES onednn)
  else()
    message(STATUS "No usable oneDNN: the CPU will run opgraph's own kernels alone.")
  endif()
endif()
if(OPGRAPH_WITH_CUDA)
  if(NOT OPGRAPH_CUDA_INCLUDE_DIR)
    message(STATUS "No CUDA toolkit: building for the CPU alone. Set CUDAToolkit_ROOT to use one.")
  elseif(NOT OPGRAPH_CUDNN_INCLUDE_DIR)
    message(STATUS "No cuDNN 9: convolution and attention on the GPU will be slower. Set CUDNN_PATH to use it.")
    list(APPEND OPGRAPH_ENGINES nvrtc cublaslt nccl)
  else()
    list(APPEND OPGRAPH_ENGINES nvrtc cublaslt nccl cudnn)
  endif()
endif()
message(STATUS "opgraph engines: ${OPGRAPH_ENGINES}")
