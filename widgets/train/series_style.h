#pragma once

#include <QPen>
#include <QString>

#include "engine/numerics/format.h"

namespace mantissa {

/// How one run, or the twin, is drawn on every plot.
struct SeriesStyle {
    QString name;
    Format format = kFloat32;
    int repeat = 0;  // How many earlier series have the same format.
    bool isTwin = false;

    QColor color() const;
    /// The twin is broad and pale, so that it still shows where a run lies exactly on it.
    QPen pen() const;
    /// Returns the series' marker as a character, such as ● or ■, so that colour is not the only cue.
    QString symbol() const;
    /// Returns rich text: the coloured symbol, followed by `text`.
    QString label(const QString& text) const;

    enum class Mark { Disc, Square, Triangle, Diamond };
    Mark mark = Mark::Disc;
};

/// Appends a style whose shade and marker tell it from the earlier ones.
void addSeriesStyle(std::vector<SeriesStyle>& styles, const QString& name, Format format);

}  // namespace mantissa
