#pragma once

#include <QFont>

#include "app/lessons/work.h"

namespace mantissa {

/// Returns one web page with every step of the lesson, its answers and its outcome. `font` labels the preview images.
std::string lessonPage(const Lesson& lesson, const LessonWork& work, const QFont& font);

}  // namespace mantissa
