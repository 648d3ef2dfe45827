set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build folder is laid out as an installation is, so the program finds its parts in one way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(MANTISSA_PLUG_IN_FOLDER ${PROJECT_BINARY_DIR}/lib/mantissa)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/mantissa ${PROJECT_BINARY_DIR}/share/doc/mantissa)
foreach(folder projects lessons)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/mantissa/${folder} SYMBOLIC)
endforeach()
foreach(part README.md CHANGELOG.md LICENSE docs)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${part} ${PROJECT_BINARY_DIR}/share/doc/mantissa/${part} SYMBOLIC)
endforeach()

# Most of a build would be spent on reading the same headers, so a library's files are compiled several at a time. The
# private names of one library must therefore differ from file to file.
option(CMAKE_UNITY_BUILD "Compile several files as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 15)

find_program(CCACHE ccache)
if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

add_library(mantissa_settings INTERFACE)
target_include_directories(mantissa_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(mantissa_settings INTERFACE MANTISSA_VERSION="${PROJECT_VERSION}" QT_NO_KEYWORDS)
target_compile_options(mantissa_settings INTERFACE
    -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Wfloat-conversion
    # GCC takes a file that is compiled with others for a header.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
    $<$<BOOL:${MANTISSA_WARNINGS_AS_ERRORS}>:-Werror>
    # A fused multiply-add would round where the plan does not. Never add -ffast-math: infinities are our data.
    -ffp-contract=off
    # These two change no value, and let loops with comparisons and square roots vectorise.
    -fno-trapping-math -fno-math-errno)

# Makes the target mantissa_NAME from every source file under FOLDER.
function(mantissa_library name folder)
    cmake_parse_arguments(PARSE_ARGV 2 LINK "" "" "PUBLIC;PRIVATE")
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
    add_library(mantissa_${name} STATIC ${sources})
    target_link_libraries(mantissa_${name} PUBLIC mantissa_settings ${LINK_PUBLIC} PRIVATE ${LINK_PRIVATE})
endfunction()
