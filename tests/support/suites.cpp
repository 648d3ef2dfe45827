#include "tests/support/suites.h"

#include <QCoreApplication>
#include <QFileInfo>
#include <QMap>
#include <iostream>

namespace mantissa::testing {
namespace {

QMap<QString, QList<RunTestClass>>& suites() {
    static QMap<QString, QList<RunTestClass>> byName;
    return byName;
}

}  // namespace

bool registerTestClass(const char* sourceFile, RunTestClass run) {
    suites()[QFileInfo(sourceFile).baseName().chopped(qstrlen("_test"))] << run;
    return true;
}

int runSuite() {
    QStringList arguments = QCoreApplication::arguments();
    if (!suites().contains(arguments.value(1))) {
        std::cerr << "Name a suite: " << qPrintable(suites().keys().join(", ")) << '\n';
        return 2;
    }
    int failures = 0;
    for (const RunTestClass run : suites().value(arguments.takeAt(1))) failures += run(arguments);
    return failures == 0 ? 0 : 1;
}

}  // namespace mantissa::testing
