#pragma once

#include <QWidget>

#include "engine/generation/decode_result.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// A bar chart of the most probable characters or tokens at one decoding step, with a bar for each variant and the
/// twin.
class CandidateChart : public QWidget {
    Q_OBJECT

public:
    /// `styles` has one entry for each variant, and then one for the twin.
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
        QString label;
        std::vector<Bar> bars;
    };

    std::vector<Candidate> candidates_;
};

}  // namespace mantissa
