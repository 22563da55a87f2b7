add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE Linnet::linnet)

enable_language(C)
add_executable(classify_c classify.c)
target_link_libraries(classify_c PRIVATE Linnet::linnet)
