find_package(QCustomPlotQt6 REQUIRED)

mantissa_library(widgets .
    PUBLIC mantissa_decoding mantissa_editing mantissa_lessons Qt6::Widgets
    PRIVATE QCustomPlotQt6::QCustomPlotQt6 Qt6::PrintSupport)
set_source_files_properties(preview/pane_image.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
set_target_properties(mantissa_widgets PROPERTIES AUTOMOC ON)
qt_add_resources(mantissa_widgets style PREFIX / FILES style.qss)
set_source_files_properties(train/step_plot.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
