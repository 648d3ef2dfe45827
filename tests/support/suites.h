#pragma once

// A test program holds many suites, and runs the one that its first argument names: `engine_tests store [FUNCTION...]`.
// A suite is the QtTest classes of one file, and is named after it: store_test.cpp gives the suite "store".

#include <QTest>

namespace mantissa::testing {

using RunTestClass = int (*)(const QStringList& arguments);

bool registerTestClass(const char* sourceFile, RunTestClass run);

/// Returns the exit status. Call it once there is an application object.
int runSuite();

}  // namespace mantissa::testing

#define REGISTER_TEST_CLASS(Class)                                                        \
    [[maybe_unused]] static const bool kRegistered##Class =                               \
        mantissa::testing::registerTestClass(__FILE__, [](const QStringList& arguments) { \
            Class tests;                                                                  \
            return QTest::qExec(&tests, arguments);                                       \
        });
