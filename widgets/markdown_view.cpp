#include "widgets/markdown_view.h"

#include <QFileInfo>
#include <QRegularExpression>
#include <QTextBlock>
#include <QTextTable>

namespace mantissa {
namespace {

constexpr int kPageMargin = 16;

/// Returns a heading's anchor as GitHub names it, since the pages are read there too.
QString anchorOf(const QString& heading) {
    static const QRegularExpression punctuation("[^\\w -]");
    return heading.toLower().remove(punctuation).replace(' ', '-');
}

bool isManualPage(const QUrl& url) {
    const QString file = url.toLocalFile();
    return file.endsWith(".md") && QFileInfo::exists(file);
}

void styleTable(QTextTable& table) {
    QTextTableFormat plain = table.format();
    plain.setBorder(0);
    plain.setCellSpacing(0);
    plain.setCellPadding(4);
    table.setFormat(plain);
}

}  // namespace

MarkdownView::MarkdownView(const QUrl& page) {
    document()->setDocumentMargin(kPageMargin);
    connect(this, &QTextBrowser::sourceChanged, this, &MarkdownView::styleDocument);
    setSource(page, QTextDocument::MarkdownResource);
}

QSize MarkdownView::sizeHint() const {
    return {imageWidth() + 4 * kPageMargin, 36 * fontMetrics().height()};
}

QVariant MarkdownView::loadResource(int type, const QUrl& name) {
    QVariant bytes = QTextBrowser::loadResource(type, name);
    if (type != QTextDocument::ImageResource) return bytes;
    QImage image = QImage::fromData(bytes.toByteArray())
                       .scaledToWidth(qRound(imageWidth() * devicePixelRatio()), Qt::SmoothTransformation);
    image.setDevicePixelRatio(devicePixelRatio());
    return image;
}

int MarkdownView::imageWidth() const {
    return 52 * fontMetrics().height();
}

void MarkdownView::styleDocument(const QUrl& page) {
    for (QTextFrame* frame : document()->rootFrame()->childFrames()) {
        if (auto* table = qobject_cast<QTextTable*>(frame)) styleTable(*table);
    }
    // In a table's code spans, Qt keeps the backslash that escapes a vertical bar.
    for (QTextCursor bar = document()->find("\\|"); !bar.isNull(); bar = document()->find("\\|", bar))
        bar.insertText("|");
    for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) styleBlock(block, page);
    scrollToAnchor(page.fragment());
}

void MarkdownView::styleBlock(const QTextBlock& block, const QUrl& page) {
    const bool isHeading = block.blockFormat().headingLevel() > 0;
    QTextCursor cursor(block);
    QTextBlockFormat blockFormat = block.blockFormat();
    blockFormat.setNonBreakableLines(false);
    if (isHeading) {
        blockFormat.setTopMargin(fontMetrics().height());
        blockFormat.setBottomMargin(fontMetrics().height() / 2.0);
    }
    cursor.setBlockFormat(blockFormat);
    for (auto [start, length, format] : block.textFormats()) {
        if (isHeading) {
            format.setAnchor(true);
            format.setAnchorNames({anchorOf(block.text())});
        } else if (format.isAnchor() && !isManualPage(page.resolved(format.anchorHref()))) {
            format.setAnchor(false);
            format.clearProperty(QTextFormat::AnchorHref);
            format.clearForeground();
            format.setFontUnderline(false);
        } else {
            continue;
        }
        cursor.setPosition(block.position() + start);
        cursor.setPosition(block.position() + start + length, QTextCursor::KeepAnchor);
        cursor.setCharFormat(format);
    }
}

}  // namespace mantissa
