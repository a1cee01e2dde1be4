# Two C++17 programs that know opgraph by the cuDNN frontend's names: bin/frontend_bare, and with cuDNN bin/frontend.

add_executable(frontend_bare bare/main.cpp)
set_target_properties(frontend_bare PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_options(frontend_bare PRIVATE -O0 -Wall -Wextra -Wpedantic -Wshadow -Werror -fno-exceptions -fno-rtti)
target_compile_definitions(frontend_bare PRIVATE NV_CUDNN_DISABLE_EXCEPTION CUDNN_FRONTEND_SKIP_JSON_LIB)
target_include_directories(frontend_bare PRIVATE ${PROJECT_SOURCE_DIR}/include/graph/compat)
target_link_libraries(frontend_bare PRIVATE opgraph::opgraph)
add_test(NAME frontend_bare COMMAND frontend_bare)

find_library(OPGRAPH_CUDA_RUNTIME cudart_static HINTS ${OPGRAPH_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
find_program(OPGRAPH_NVCC nvcc HINTS ${OPGRAPH_CUDA_INCLUDE_DIR}/../bin)
if(NOT "cudnn" IN_LIST OPGRAPH_ENGINES OR NOT OPGRAPH_CUDA_RUNTIME OR NOT OPGRAPH_CUDNN_LIBRARY)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(frontend ${sources})
set_target_properties(frontend PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF UNITY_BUILD ON)
target_compile_options(frontend PRIVATE -O0 -Wall -Wextra -Werror)
target_link_libraries(frontend PRIVATE opgraph::cudnn_frontend ${OPGRAPH_CUDNN_LIBRARY} ${OPGRAPH_CUDA_RUNTIME}
                                       Threads::Threads ${CMAKE_DL_LIBS} rt)
add_test(NAME frontend COMMAND frontend)

# The same source must pass through nvcc.
if(OPGRAPH_NVCC)
  list(TRANSFORM sources REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE includes)
  list(JOIN includes "" includes)
  file(CONFIGURE OUTPUT frontend.cu CONTENT "${includes}")
  file(GLOB_RECURSE headers *.h ${PROJECT_SOURCE_DIR}/include/*.h)
  add_custom_command(
    OUTPUT frontend.cu.o
    COMMAND ${OPGRAPH_NVCC} -std=c++17 -Werror all-warnings -ccbin ${CMAKE_CXX_COMPILER} -c frontend.cu -o frontend.cu.o
            "-I$<JOIN:$<TARGET_PROPERTY:frontend,INCLUDE_DIRECTORIES>,;-I>"
    DEPENDS ${sources} ${headers}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(frontend_nvcc ALL DEPENDS frontend.cu.o)
endif()
