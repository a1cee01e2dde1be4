file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(legacy_samples ${sources})
set_target_properties(legacy_samples PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(legacy_samples PRIVATE opgraph::cudnn_frontend sample_utils)

# With cuDNN, the samples make a cudnnHandle_t as a real program does. Without, they pass a null one.
if("cudnn" IN_LIST OPGRAPH_ENGINES AND OPGRAPH_CUDNN_LIBRARY)
  target_compile_definitions(legacy_samples PRIVATE SAMPLES_LINK_CUDNN)
  target_link_libraries(legacy_samples PRIVATE ${OPGRAPH_CUDNN_LIBRARY})
endif()
