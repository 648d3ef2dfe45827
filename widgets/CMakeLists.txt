find_package(QCustomPlotQt6 REQUIRED)

mantissa_library(widgets .
    PUBLIC mantissa_decoding mantissa_editing mantissa_lessons Qt6::Widgets
    PRIVATE QCustomPlotQt6::QCustomPlotQt6 Qt6::PrintSupport)
set_source_files_properties(preview/pane_image.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
set_target_properties(mantissa_widgets PROPERTIES AUTOMOC ON)
qt_add_resources(mantissa_widgets style PREFIX / FILES style.qss)
target_precompile_headers(mantissa_widgets PRIVATE parts.h project_edit.h <QApplication> <QPainter> <QPushButton>)
set_source_files_properties(preview/pane_image.cpp train/step_plot.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
