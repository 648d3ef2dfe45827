#include "widgets/common/labels.h"

#include <QHash>
#include <QPainter>
#include <algorithm>

namespace mantissa {
namespace {

/// A word-wrapped label that caches its heights. Layouts ask a label for its size many times over, and QLabel shapes
/// all its text again for each answer.
class Paragraph final : public QLabel {
public:
    QSize minimumSizeHint() const override { return {1, fontMetrics().height()}; }

    QSize sizeHint() const override {
        constexpr qsizetype kTypicalLineLength = 40;
        const int width =
            fontMetrics().averageCharWidth() * static_cast<int>(std::min(text().size() + 1, kTypicalLineLength));
        return {width, heightForWidth(width)};
    }

    int heightForWidth(int width) const override {
        constexpr int kMaxCachedHeights = 256;
        if (heights_.size() > kMaxCachedHeights) heights_.clear();
        ensurePolished();
        int& height = heights_[{text(), width}];
        if (height == 0) height = QLabel::heightForWidth(width);
        return height;
    }

protected:
    void changeEvent(QEvent* event) override {
        heights_.clear();
        QLabel::changeEvent(event);
    }

private:
    mutable QHash<std::pair<QString, int>, int> heights_;
};

class ElidedLabel final : public QLabel {
public:
    explicit ElidedLabel(Qt::TextElideMode elision) : elision_(elision) {}

protected:
    void paintEvent(QPaintEvent* event) override {
        if (width() >= sizeHint().width()) return QLabel::paintEvent(event);
        QPainter(this).drawText(rect(), Qt::AlignVCenter, fontMetrics().elidedText(text(), elision_, width()));
    }

private:
    Qt::TextElideMode elision_;
};

QLabel* withPlainText(QLabel* label, const QString& text, const char* role) {
    label->setTextFormat(Qt::PlainText);
    label->setText(text);
    label->setProperty("role", role);
    return label;
}

}  // namespace

QLabel* makeLabel(const QString& text, const char* role) {
    return withPlainText(new QLabel, text, role);
}

QLabel* makeElidedLabel(const QString& text, const char* role, Qt::TextElideMode elision) {
    return withPlainText(new ElidedLabel(elision), text, role);
}

QLabel* makeParagraph(const QString& text, const char* role) {
    QLabel* label = withPlainText(new Paragraph, text, role);
    label->setWordWrap(true);
    label->setMinimumWidth(1);  // One long word must not widen the window.
    return label;
}

}  // namespace mantissa
