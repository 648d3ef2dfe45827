#pragma once

#include <QTextBrowser>

namespace mantissa {

/// Shows a page of the manual. Links to its other pages and their headings work, and other links become plain text.
class MarkdownView : public QTextBrowser {
    Q_OBJECT

public:
    explicit MarkdownView(const QUrl& page);

    /// The hint is wide enough for an image.
    QSize sizeHint() const override;
    QVariant loadResource(int type, const QUrl& name) override;

private:
    void styleDocument(const QUrl& page);
    void styleBlock(const QTextBlock& block, const QUrl& page);
    int imageWidth() const;
};

}  // namespace mantissa
