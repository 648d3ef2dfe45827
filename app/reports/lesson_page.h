#pragma once

#include <QFont>

#include "app/lessons/claims.h"

namespace mantissa {

/// Returns one web page with every step of the lesson, its answers and its outcome. `font` labels the preview images.
std::string lessonPage(const Lesson& lesson, const LessonProgress& work, const QFont& font);

}  // namespace mantissa
