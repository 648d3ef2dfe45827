find_package(CLI11 REQUIRED)

mantissa_library(lessons FOLDERS lessons PUBLIC mantissa_preview mantissa_runs)
mantissa_library(jobs FOLDERS jobs PUBLIC mantissa_generation mantissa_lessons
    PRIVATE mantissa_conformance mantissa_cpu mantissa_gpu mantissa_reference Qt6::Core ${CMAKE_DL_LIBS})
mantissa_library(reports FOLDERS reports PUBLIC mantissa_lessons PRIVATE mantissa_widgets)
qt_add_resources(mantissa_reports report PREFIX / BASE ../resources/styles FILES ../resources/styles/report.css)
mantissa_library(cli FOLDERS cli PUBLIC mantissa_jobs
    PRIVATE mantissa_conformance mantissa_reports mantissa_widgets CLI11::CLI11)
mantissa_library(window FOLDERS window PRECOMPILE <QWidget> <QLabel> <QTimer> <QAction>
    PUBLIC mantissa_jobs mantissa_reports mantissa_widgets)
qt_add_resources(mantissa_window licences PREFIX / BASE ${PROJECT_SOURCE_DIR}
    FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/docs/licences.md)
set_target_properties(mantissa_window PROPERTIES AUTOMOC ON)

add_executable(mantissa main.cpp)
target_link_libraries(mantissa PRIVATE mantissa_cli mantissa_window)
foreach(plug_in mantissa_cuda mantissa_mpi)
    if(TARGET ${plug_in})
        add_dependencies(mantissa ${plug_in})
    endif()
endforeach()
