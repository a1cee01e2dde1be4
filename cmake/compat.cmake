# opgraph::cudnn_frontend: link it in place of NVIDIA's cudnn_frontend, and <cudnn_frontend.h> is opgraph.

add_library(cudnn_frontend INTERFACE)
add_library(opgraph::cudnn_frontend ALIAS cudnn_frontend)
target_link_libraries(cudnn_frontend INTERFACE opgraph)
target_include_directories(cudnn_frontend INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/graph/compat> $<INSTALL_INTERFACE:include/graph/compat>)

# The header brings in these libraries' headers wherever it finds them.
target_link_libraries(cudnn_frontend INTERFACE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
if("cudnn" IN_LIST OPGRAPH_ENGINES)
  target_include_directories(cudnn_frontend SYSTEM INTERFACE
    $<BUILD_INTERFACE:${OPGRAPH_CUDNN_INCLUDE_DIR}> $<BUILD_INTERFACE:${OPGRAPH_CUDA_INCLUDE_DIR}>)
  # Only for the samples and tests that make a cudnnHandle_t.
  find_library(OPGRAPH_CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${OPGRAPH_CUDNN_INCLUDE_DIR}/..
               PATH_SUFFIXES lib64 lib)
endif()
