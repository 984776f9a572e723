cmake_minimum_required(VERSION 3.13)
project(client C)
find_package(outwards 0.1 REQUIRED)

add_executable(shared client.c)
target_link_libraries(shared outwards::outwards)

add_executable(static client.c)
target_link_libraries(static outwards::static)

add_link_options(-Wl,--as-needed,--gc-sections)

add_executable(silent-shared silent.c)
target_link_libraries(silent-shared outwards::outwards)

add_executable(silent-static silent.c)
target_link_libraries(silent-static outwards::static)

find_package(outwards-dwfl 0.1 REQUIRED)
add_executable(session session.c)
target_link_libraries(session outwards::dwfl ${CMAKE_DL_LIBS})

find_path(UNWIND_HEADERS libunwind.h REQUIRED)
find_library(UNWIND unwind REQUIRED)
find_library(UNWIND_GENERIC unwind-generic REQUIRED)
add_executable(unwinder unwinder.c)
target_include_directories(unwinder PRIVATE ${UNWIND_HEADERS})
target_link_libraries(unwinder ${UNWIND_GENERIC} ${UNWIND})
