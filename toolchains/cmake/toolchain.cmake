# Set here, and not with -D, the launcher reaches try_compile too.
foreach(_rockbuild_language C CXX HIP CUDA)
  set(CMAKE_${_rockbuild_language}_COMPILER_LAUNCHER "${ROCKBUILD_LAUNCHER}")
  set(CMAKE_${_rockbuild_language}_LINKER_LAUNCHER "${ROCKBUILD_LAUNCHER}")
endforeach()

# An absolute build RPATH leaves its length and a different build id in the
# installed file. So the project's own libraries are named relative to $ORIGIN,
# and the dependencies' not at all: steps find those by LD_LIBRARY_PATH.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES ${ROCKBUILD_LIBRARY_DIRS})
