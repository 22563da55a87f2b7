# linnet_add_schemas(TARGET FOLDER)
#
# Makes an interface library that offers NAME_generated.h for each NAME.fbs in FOLDER. flatc is
# looked up as a program, not through FlatBuffers' package, so a cross build finds the host's.
function(linnet_add_schemas target folder)
  find_program(LINNET_FLATC flatc REQUIRED)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(GLOB schemas CONFIGURE_DEPENDS ${folder}/*.fbs)
  set(headers "")
  foreach(schema IN LISTS schemas)
    cmake_path(GET schema STEM name)
    add_custom_command(
      OUTPUT ${generated}/${name}_generated.h
      COMMAND ${LINNET_FLATC} --cpp --scoped-enums -o ${generated} ${schema}
      DEPENDS ${schema}
      COMMENT "Generating ${name}_generated.h"
      VERBATIM)
    list(APPEND headers ${generated}/${name}_generated.h)
  endforeach()
  file(MAKE_DIRECTORY ${generated})
  add_library(${target} INTERFACE ${headers})
  target_include_directories(${target} SYSTEM INTERFACE ${generated})
endfunction()
