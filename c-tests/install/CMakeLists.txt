cmake_minimum_required(VERSION 3.13)
project(client C)
find_package(outwards 0.1 REQUIRED)

add_executable(shared client.c)
target_link_libraries(shared outwards::outwards)

add_executable(static client.c)
target_link_libraries(static outwards::static)
