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

bool isPage(const QUrl& url) {
    const QString file = url.toLocalFile();
    return file.endsWith(".md") && QFileInfo::exists(file);
}

void dressTable(QTextTable& table) {
    QTextTableFormat plain = table.format();
    plain.setBorder(0);
    plain.setCellSpacing(0);
    plain.setCellPadding(4);
    table.setFormat(plain);
}

}  // namespace

MarkdownView::MarkdownView(const QUrl& page) {
    document()->setDocumentMargin(kPageMargin);
    connect(this, &QTextBrowser::sourceChanged, this, &MarkdownView::dress);
    setSource(page, QTextDocument::MarkdownResource);
}

QSize MarkdownView::sizeHint() const {
    return {pictureWidth() + 4 * kPageMargin, 36 * fontMetrics().height()};
}

QVariant MarkdownView::loadResource(int type, const QUrl& name) {
    QVariant bytes = QTextBrowser::loadResource(type, name);
    if (type != QTextDocument::ImageResource) return bytes;
    QImage picture = QImage::fromData(bytes.toByteArray())
                         .scaledToWidth(qRound(pictureWidth() * devicePixelRatio()), Qt::SmoothTransformation);
    picture.setDevicePixelRatio(devicePixelRatio());
    return picture;
}

int MarkdownView::pictureWidth() const {
    return 52 * fontMetrics().height();
}

void MarkdownView::dress(const QUrl& page) {
    for (QTextFrame* frame : document()->rootFrame()->childFrames()) {
        if (auto* table = qobject_cast<QTextTable*>(frame)) dressTable(*table);
    }
    // In a table's code spans, Qt keeps the backslash that escapes a vertical bar.
    for (QTextCursor bar = document()->find("\\|"); !bar.isNull(); bar = document()->find("\\|", bar))
        bar.insertText("|");
    for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) dressBlock(block, page);
    scrollToAnchor(page.fragment());
}

void MarkdownView::dressBlock(const QTextBlock& block, const QUrl& page) {
    const bool isHeading = block.blockFormat().headingLevel() > 0;
    QTextCursor cursor(block);
    QTextBlockFormat shape = block.blockFormat();
    shape.setNonBreakableLines(false);
    if (isHeading) {
        shape.setTopMargin(fontMetrics().height());
        shape.setBottomMargin(fontMetrics().height() / 2.0);
    }
    cursor.setBlockFormat(shape);
    for (auto [start, length, format] : block.textFormats()) {
        if (isHeading) {
            format.setAnchor(true);
            format.setAnchorNames({anchorOf(block.text())});
        } else if (format.isAnchor() && !isPage(page.resolved(format.anchorHref()))) {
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
