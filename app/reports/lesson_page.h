#pragma once

#include <QFont>

#include "app/lessons/work.h"

namespace mantissa {

/// One web page with every step, its answers and what it showed. `font` is for pictures.
std::string lessonPage(const Lesson& lesson, const LessonWork& work, const QFont& font);

}  // namespace mantissa
