cmake_minimum_required(VERSION 3.16)
project(prefix-sum CXX)

find_package(hip REQUIRED)
find_package(rocprim REQUIRED)

add_executable(prefix-sum main.cpp)
target_compile_features(prefix-sum PRIVATE cxx_std_17)
target_link_libraries(prefix-sum PRIVATE roc::rocprim hip::device)
install(TARGETS prefix-sum)

enable_testing()
add_test(NAME totals COMMAND prefix-sum)
