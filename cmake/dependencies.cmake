# Finds what the library builds against. Of CUDA and cuDNN only the headers are needed: they are opened at run time.

find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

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

set(OPGRAPH_ENGINES reference simd)
if(OPGRAPH_WITH_ONEDNN AND OPGRAPH_ONEDNN_INCLUDE_DIR AND OPGRAPH_ONEDNN_LIBRARY)
  list(APPEND OPGRAPH_ENGINES onednn)
endif()
if(OPGRAPH_WITH_CUDA AND OPGRAPH_CUDA_INCLUDE_DIR)
  list(APPEND OPGRAPH_ENGINES nvrtc cublaslt)
  if(OPGRAPH_CUDNN_INCLUDE_DIR)
    list(APPEND OPGRAPH_ENGINES cudnn)
  endif()
endif()
message(STATUS "opgraph engines: ${OPGRAPH_ENGINES}")
