# Somebody else's project, which takes opgraph from an installation or, given OPGRAPH_SOURCE, from its source.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

if(OPGRAPH_SOURCE)
  add_subdirectory(${OPGRAPH_SOURCE} opgraph)
else()
  find_package(opgraph 0.1 REQUIRED)
endif()

add_executable(native native.cpp)
target_link_libraries(native PRIVATE opgraph::opgraph)

add_executable(ported ported.cpp)
target_link_libraries(ported PRIVATE opgraph::cudnn_frontend)
