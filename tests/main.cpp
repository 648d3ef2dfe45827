#include "tests/support/suites.h"

#ifdef QT_WIDGETS_LIB
#include <QApplication>
using Application = QApplication;
#else
#include <QCoreApplication>
using Application = QCoreApplication;
#endif

int main(int argc, char** argv) {
    const Application application(argc, argv);
    Application::setAttribute(Qt::AA_Use96Dpi, true);
    return mantissa::testing::runSuite();
}
