#pragma once

#include <QWidget>

#include "engine/generation/decode_comparison.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// The likeliest characters at one step, with a bar for each variant and the twin.
class CandidateChart : public QWidget {
    Q_OBJECT

public:
    /// The styles are the variants' and then the twin's.
    void showStep(const DecodeResult& decodeResult, const std::vector<SeriesStyle>& styles, size_t step);
    void clear();

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    struct Bar {
        SeriesStyle style;
        double probability;
    };
    struct Candidate {
        QString character;
        std::vector<Bar> bars;
    };

    std::vector<Candidate> candidates_;
};

}  // namespace mantissa
