add_library(opgraph SHARED)
add_library(opgraph::opgraph ALIAS opgraph)
target_compile_features(opgraph PRIVATE cxx_std_20 INTERFACE cxx_std_17)
target_compile_options(opgraph PRIVATE -Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition
                                       -fvisibility-inlines-hidden)
target_link_options(opgraph PRIVATE -Wl,-Bsymbolic-functions)
# A thread of the library's may be waiting in it.
target_link_options(opgraph PRIVATE -Wl,-z,nodelete)
target_include_directories(opgraph
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opgraph PRIVATE Threads::Threads nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# By its flag and not its path, because the OpenMP runtime beside oneDNN is meant to replace the compiler's.
target_compile_options(opgraph PRIVATE ${OpenMP_CXX_FLAGS})
target_link_options(opgraph PRIVATE ${OpenMP_CXX_FLAGS})

set(folders core ir ops format passes fusion plan runtime inspect api legacy)
set(definitions OPGRAPH_VERSION="${PROJECT_VERSION}")
foreach(engine IN LISTS OPGRAPH_ENGINES)
  list(APPEND folders engines/${engine})
  string(TOUPPER ${engine} upper)
  list(APPEND definitions OPGRAPH_HAS_${upper})
endforeach()

set(vendor_roots "")
if("nvrtc" IN_LIST OPGRAPH_ENGINES)
  list(APPEND folders cuda)
  list(APPEND vendor_roots ${OPGRAPH_CUDA_INCLUDE_DIR}/..)
  target_include_directories(opgraph SYSTEM PRIVATE ${OPGRAPH_CUDA_INCLUDE_DIR})

  file(GLOB kernels CONFIGURE_DEPENDS engines/nvrtc/kernels/*.cuh ops/formulas.h ops/random.h)
  opgraph_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded_kernels.inc ${kernels})
  target_sources(opgraph PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_kernels.inc)
  target_include_directories(opgraph PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()
if("cudnn" IN_LIST OPGRAPH_ENGINES)
  list(PREPEND vendor_roots ${OPGRAPH_CUDNN_INCLUDE_DIR}/..)
  target_include_directories(opgraph SYSTEM PRIVATE ${OPGRAPH_CUDNN_INCLUDE_DIR})
endif()
if("onednn" IN_LIST OPGRAPH_ENGINES)
  file(GLOB onednn_sources CONFIGURE_DEPENDS engines/onednn/*.cpp)
  target_link_libraries(opgraph PRIVATE ${OPGRAPH_ONEDNN_LIBRARY})
  if(is_onednn_bundled)
    set(include_option -I)  # ahead of the headers of any oneDNN that is installed
  else()
    set(include_option -idirafter)
    # conda's oneDNN needs the newer C++ runtime that lies beside it, so whatever links opgraph must look there too.
    cmake_path(GET OPGRAPH_ONEDNN_LIBRARY PARENT_PATH onednn_folder)
    target_link_options(opgraph INTERFACE -L${onednn_folder} LINKER:-rpath,${onednn_folder})
    # INSTALL_RPATH_USE_LINK_PATH would leave out a folder within the project, such as .deps/.
    set_property(TARGET opgraph APPEND PROPERTY INSTALL_RPATH ${onednn_folder})
  endif()
  set_source_files_properties(${onednn_sources} PROPERTIES COMPILE_OPTIONS ${include_option}${OPGRAPH_ONEDNN_INCLUDE_DIR})
endif()

# The SIMD engine's inner loops are built once for each instruction set, and one build is chosen at run time.
set(isa_options -fwrapv -ffp-contract=off -fno-math-errno)
set_source_files_properties(engines/simd/isa/baseline.cpp PROPERTIES COMPILE_OPTIONS "${isa_options}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isa_options -mavx2 -mfma -mf16c)
  set_source_files_properties(engines/simd/isa/avx2.cpp PROPERTIES COMPILE_OPTIONS "${isa_options}")
  list(APPEND isa_options -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set_source_files_properties(engines/simd/isa/avx512.cpp PROPERTIES COMPILE_OPTIONS "${isa_options}")
endif()

list(TRANSFORM folders APPEND /*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folders})
if(NOT OPGRAPH_WITH_AVX)
  list(FILTER sources EXCLUDE REGEX "/isa/avx[^/]*$")
  target_compile_definitions(opgraph PRIVATE OPGRAPH_WITHOUT_AVX)
endif()
opgraph_add_sources(opgraph ${sources})

# What varies between builds reaches only the files that need it, so that the other objects can be cached.
list(JOIN vendor_roots "," vendor_roots)
set_source_files_properties(core/shared_library.cpp PROPERTIES COMPILE_DEFINITIONS OPGRAPH_VENDOR_ROOTS="${vendor_roots}")
set_source_files_properties(runtime/engines.cpp runtime/gpu.cpp PROPERTIES COMPILE_DEFINITIONS "${definitions}")
