cmake_minimum_required(VERSION 3.21)
project(saxpy VERSION 1.0.0 LANGUAGES CXX)

option(SAXPY_CUDA "Build the kernel with CUDA, not HIP" OFF)
if(SAXPY_CUDA)
  set(language CUDA)
else()
  set(language HIP)
endif()
enable_language(${language})

add_library(saxpy SHARED saxpy.cpp)
set_source_files_properties(saxpy.cpp PROPERTIES LANGUAGE ${language})
target_include_directories(saxpy PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

enable_testing()
add_executable(saxpy_test saxpy_test.cpp)
target_link_libraries(saxpy_test PRIVATE saxpy)
add_test(NAME saxpy_numbers COMMAND saxpy_test)

install(TARGETS saxpy EXPORT saxpy)
install(TARGETS saxpy_test)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT saxpy NAMESPACE saxpy:: FILE saxpyConfig.cmake DESTINATION lib/cmake/saxpy)
