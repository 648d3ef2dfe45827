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

#ifdef __SANITIZE_THREAD__

#include <cstdarg>

// QProcess starts a child that shares our memory until it has run exec. The sanitizer's own clone() takes that for a
// fork of this process, and either ends it or stops watching it.
extern "C" int __clone(int (*)(void*), void*, int, void*, ...);

extern "C" int clone(int (*child)(void*), void* stack, int flags, void* argument, ...) noexcept {
    va_list rest;
    va_start(rest, argument);
    int* const handle = va_arg(rest, int*);
    va_end(rest);
    return __clone(child, stack, flags, argument, handle, nullptr, nullptr);
}

#endif
