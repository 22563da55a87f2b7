add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE Linnet::linnet)

if(TARGET Linnet::text)
  add_executable(chat chat.cpp)
  target_link_libraries(chat PRIVATE Linnet::text)
endif()

enable_language(C)
add_executable(classify_c classify.c)
target_link_libraries(classify_c PRIVATE Linnet::linnet)
