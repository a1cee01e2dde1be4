# The target opgraph_python leaves an importable package in <build>/python.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(pybind11 2.10 CONFIG REQUIRED HINTS ${pybind11_hint})
find_path(OPGRAPH_DLPACK_INCLUDE_DIR dlpack/dlpack.h PATHS ${packaged_dlpack_headers} REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/opgraph)

# Most of the time to compile goes on pybind11 itself, so the sources are one unit, and lightly optimised.
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
Python_add_library(opgraph_bindings MODULE WITH_SOABI ${sources})
target_compile_features(opgraph_bindings PRIVATE cxx_std_20)
target_compile_options(opgraph_bindings PRIVATE -Wall -Wextra -Wno-missing-field-initializers -O1)
target_include_directories(opgraph_bindings SYSTEM PRIVATE ${OPGRAPH_DLPACK_INCLUDE_DIR})
target_link_libraries(opgraph_bindings PRIVATE opgraph::opgraph pybind11::headers)
set_target_properties(opgraph_bindings PROPERTIES
  OUTPUT_NAME _compiled_module
  LIBRARY_OUTPUT_DIRECTORY ${package}
  CXX_VISIBILITY_PRESET hidden
  UNITY_BUILD ON)

# The module may be the first to load the C++ runtime, and must not pick an older one than conda's oneDNN or PyTorch
# needs. So it looks beside oneDNN, and (by DT_RPATH, which is inherited) wherever the interpreter does.
target_link_options(opgraph_bindings PRIVATE -Wl,--disable-new-dtags)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/opgraph
  opgraph/*.py opgraph/*.pyi opgraph/py.typed)
foreach(module IN LISTS modules)
  add_custom_command(OUTPUT ${package}/${module}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/opgraph/${module} ${package}/${module}
    DEPENDS opgraph/${module})
endforeach()
list(TRANSFORM modules PREPEND ${package}/)
add_custom_target(opgraph_python ALL DEPENDS opgraph_bindings ${modules})

# What an installer would write, by which torch.compile finds the back end.
set(metadata ${PROJECT_BINARY_DIR}/python/opgraph.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: opgraph\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nopgraph = opgraph.torch:backend\n")

# A wheel holds the library beside the module, and takes the Python files from the source tree.
if(SKBUILD)
  set_target_properties(opgraph opgraph_bindings PROPERTIES INSTALL_RPATH $ORIGIN)
  if(NOT is_onednn_bundled)
    set_target_properties(opgraph opgraph_bindings PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  install(TARGETS opgraph_bindings opgraph LIBRARY DESTINATION opgraph COMPONENT python)
  install(FILES ${PROJECT_SOURCE_DIR}/include/graph/c_api.h DESTINATION opgraph/include/graph COMPONENT python)
endif()
