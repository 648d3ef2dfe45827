find_package(CLI11 REQUIRED)

mantissa_library(jobs jobs PUBLIC mantissa_decoding mantissa_review
    PRIVATE mantissa_conformance mantissa_cpu mantissa_gpu mantissa_reference Qt6::Core)
mantissa_library(cli cli PUBLIC mantissa_jobs PRIVATE mantissa_analysis mantissa_conformance mantissa_widgets CLI11::CLI11)
mantissa_library(window window PUBLIC mantissa_jobs mantissa_widgets)
target_precompile_headers(mantissa_cli PRIVATE cli/commands.h)
target_precompile_headers(mantissa_window PRIVATE window/main_window.h)

file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/projects/*.mantissa)
qt_add_resources(mantissa_window examples PREFIX /examples BASE ${PROJECT_SOURCE_DIR}/projects FILES ${examples})
set_target_properties(mantissa_window PROPERTIES AUTOMOC ON)

add_executable(mantissa main.cpp)
target_link_libraries(mantissa PRIVATE mantissa_cli mantissa_window)
if(TARGET mantissa_cuda)
    add_dependencies(mantissa mantissa_cuda)
endif()
