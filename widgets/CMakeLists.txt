find_package(QCustomPlotQt6 REQUIRED)

mantissa_library(widgets FOLDERS . PRECOMPILE <QBoxLayout> <QLabel> <QPainter> <QPushButton>
    PUBLIC mantissa_editing mantissa_generation mantissa_preview mantissa_runs Qt6::Widgets
    PRIVATE QCustomPlotQt6::QCustomPlotQt6 Qt6::PrintSupport)
set_source_files_properties(preview/pane_image.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
set_target_properties(mantissa_widgets PROPERTIES AUTOMOC ON)
qt_add_resources(mantissa_widgets style PREFIX / BASE ../resources/styles FILES ../resources/styles/style.qss)
set_source_files_properties(train/step_plot.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
