# Gives Linnet::linnet (static), Linnet::shared and Linnet::mnn.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/LinnetTargets.cmake)
