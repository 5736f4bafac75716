# Set here, and not with -D, the launcher reaches try_compile too.
foreach(_rockbuild_language C CXX HIP CUDA)
  set(CMAKE_${_rockbuild_language}_COMPILER_LAUNCHER "${ROCKBUILD_LAUNCHER}")
  set(CMAKE_${_rockbuild_language}_LINKER_LAUNCHER "${ROCKBUILD_LAUNCHER}")
endforeach()
if(NOT ROCKBUILD_HAS_LINKER_LAUNCHER OR ((CMAKE_HIP_COMPILER OR CMAKE_CUDA_COMPILER) AND NOT ROCKBUILD_HAS_GPU_LINKER_LAUNCHER))
  set(ROCKBUILD_LINK_RULE "\"${ROCKBUILD_LAUNCHER}\"")
  set_property(GLOBAL PROPERTY RULE_LAUNCH_LINK "${ROCKBUILD_LINK_RULE}")
endif()

# An absolute build RPATH leaves its length and a different build id in the
# installed file. So the project's own libraries are named relative to $ORIGIN,
# and the dependencies' not at all: steps find those by LD_LIBRARY_PATH.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES ${ROCKBUILD_LIBRARY_DIRS})

# The rest runs once, and not in probes or in builds that the project starts.
get_property(_rockbuild_started GLOBAL PROPERTY ROCKBUILD_STARTED)
if(NOT ROCKBUILD_TOP_LEVEL OR _rockbuild_started)
  return()
endif()
set_property(GLOBAL PROPERTY ROCKBUILD_STARTED ON)
if(NOT ROCKBUILD_HAS_PROVIDER)
  include("${CMAKE_CURRENT_LIST_DIR}/_init.cmake")
endif()

# CMake does not detect a compiler whose description is in the build tree. These
# stand-ins fetch one when their language is enabled. A project that changes how
# CMake detects gets none.
set(_rockbuild_overrides "${CMAKE_SYSTEM_NAME}${CMAKE_USER_MAKE_RULES_OVERRIDE}")
foreach(_rockbuild_dir IN LISTS CMAKE_MODULE_PATH)
  file(GLOB _rockbuild_files "${_rockbuild_dir}/CMake*Compiler*" "${_rockbuild_dir}/CMake*Information*" "${_rockbuild_dir}/Compiler" "${_rockbuild_dir}/Platform")
  string(APPEND _rockbuild_overrides "${_rockbuild_files}")
endforeach()
foreach(_rockbuild_language C CXX HIP CUDA)
  set(_rockbuild_file "${CMAKE_PLATFORM_INFO_DIR}/CMake${_rockbuild_language}Compiler.cmake")
  if(CMAKE_${_rockbuild_language}_COMPILER AND NOT _rockbuild_overrides AND NOT CMAKE_USER_MAKE_RULES_OVERRIDE_${_rockbuild_language}
      AND NOT EXISTS "${_rockbuild_file}")
    file(WRITE "${_rockbuild_file}" "set(_rockbuild_language ${_rockbuild_language})\ninclude([==[${CMAKE_CURRENT_LIST_DIR}/_detect.cmake]==])\n")
  endif()
endforeach()
