#include "widgets/numbers/format_table.h"

#include <QHeaderView>
#include <QPainter>
#include <QStyledItemDelegate>
#include <QVBoxLayout>
#include <cmath>

#include "engine/numerics/number_representation.h"
#include "engine/support/text.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

Format formatOf(const QModelIndex& index) {
    return Format::parse(index.data(Qt::UserRole).toString().toStdString());
}

/// Draws "SIGN EXPONENT MANTISSA" as cells, with every row's mantissa starting at the same place.
class BitsDelegate final : public QStyledItemDelegate {
public:
    BitsDelegate(const bool& isCompact, QObject* parent) : QStyledItemDelegate(parent), isCompact_(isCompact) {}

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        QStyledItemDelegate::paint(painter, option, index);
        const Format format = formatOf(index);
        const QStringList parts = index.data().toString().split(' ');
        const double width = cellWidth(option), height = option.fontMetrics.height() + 4;
        QRectF cell(option.rect.left() + kMargin, option.rect.center().y() - height / 2, width - 1, height);
        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        QFont small = option.font;
        small.setPointSizeF(small.pointSizeF() - 1);
        painter->setFont(small);
        for (qsizetype part = 0; part < parts.size(); ++part) {
            if (part == 1) cell.translate(width * std::max(0, kFloat32.exponentBits - format.exponentBits), 0);
            for (const QChar bit : parts[part]) {
                paintBit(*painter, cell, bit, part == 0 ? theme().faint : theme().colorOf(format), part == 2);
                cell.translate(width, 0);
            }
            cell.translate(kGap, 0);
        }
        painter->restore();
    }

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        const int cells = std::max(formatOf(index).bits(), kFloat32.bits());
        return {cells * cellWidth(option) + 2 * kGap + 2 * kMargin, 0};
    }

protected:
    void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
        QStyledItemDelegate::initStyleOption(option, index);
        option->text.clear();
    }

private:
    static constexpr int kGap = 6, kMargin = 10;

    int cellWidth(const QStyleOptionViewItem& option) const {
        return option.fontMetrics.horizontalAdvance('0') + (isCompact_ ? 1 : 4);
    }

    /// The mantissa is filled and the rest outlined, so that colour is not the only cue.
    static void paintBit(QPainter& painter, const QRectF& cell, QChar bit, const QColor& color, bool filled) {
        const bool set = bit == '1';
        QColor pale = color;
        pale.setAlpha(filled ? 36 : set ? 200 : 70);
        painter.setPen(filled ? QPen(Qt::NoPen) : QPen(pale, 1));
        painter.setBrush(!filled ? QBrush() : QBrush(set ? color : pale));
        painter.drawRoundedRect(filled ? cell : cell.adjusted(0.5, 0.5, -0.5, -0.5), 2.5, 2.5);
        painter.setPen(!set ? theme().faint : filled ? theme().card : theme().text);
        painter.drawText(cell, Qt::AlignCenter, bit);
    }

    const bool& isCompact_;
};

QString describeError(double number, double stored, Format format) {
    if (stored == number || std::isnan(number)) return FormatTable::tr("exact");
    if (!std::isfinite(stored))
        return std::isinf(number) ? FormatTable::tr("has no infinity") : FormatTable::tr("overflows");
    if (stored == 0) return FormatTable::tr("underflows");
    const QString error = QString::number((stored - number) / std::abs(number), 'e', 1);
    return std::abs(stored) < format.smallestNormal() ? FormatTable::tr("%1, subnormal").arg(error) : error;
}

}  // namespace

QString titleOf(Format format) {
    return format == kTf32 ? "tf32" : qs(format.name());
}

FormatTable::FormatTable() {
    rows_->setHorizontalHeaderLabels({tr("Format"), tr("Sign, exponent and mantissa"), tr("Stored as"),
                                      tr("Relative error"), tr("Next below"), tr("Next above")});
    table_->horizontalHeader()->setDefaultAlignment(Qt::AlignLeft);
    table_->verticalHeader()->setDefaultSectionSize(fontMetrics().height() * 7 / 4);
    followFontSize(table_, [this] {
        fitWidth();
        fitHeight();
    });
    table_->setItemDelegateForColumn(BitPattern, new BitsDelegate(isCompact_, this));
    table_->setEditTriggers(QAbstractItemView::NoEditTriggers);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->addWidget(table_);
}

void FormatTable::showNumber(double number, const std::vector<Format>& formats, const RoundingRule& rule) {
    rows_->setRowCount(static_cast<int>(formats.size()));
    stored_.clear();
    for (int row = 0; const Format format : formats) {
        const double stored = stored_.emplace_back(roundTo(number, format, rule));
        const Bits bits = bitsOf(stored, format);
        QStringList cells{titleOf(format),
                          qs(fmt::format("{} {} {}", bits.sign, bits.exponent, bits.mantissa)),
                          "",
                          describeError(number, stored, format),
                          "",
                          ""};
        if (std::isfinite(number)) {
            const Neighbours neighbours = neighboursOf(number, format);
            const auto briefly = [&](double value) {
                return std::isinf(value) ? tr("none") : QString::number(value, 'g', format == kFloat64 ? 17 : 9);
            };
            cells[Below] = briefly(neighbours.below);
            cells[Above] = briefly(neighbours.above);
        }
        for (int column = 0; column < cells.size(); ++column) {
            auto* item = new QStandardItem(cells[column]);
            item->setData(qs(format.name()), Qt::UserRole);
            rows_->setItem(row, column, item);
        }
        ++row;
    }
    fitWidth();
    fitHeight();
}

void FormatTable::resizeEvent(QResizeEvent*) {
    fitWidth();
}

// Uses a compact layout if the table is too wide. A clipped value would lose its exponent, and read as another number.
void FormatTable::fitWidth() {
    for (const bool isCompact : {false, true}) {
        isCompact_ = isCompact;
        for (int row = 0; const double stored : stored_) {
            const QString exact = qs(exactDigits(stored)), brief = "≈ " + QString::number(stored, 'g', 4);
            QStandardItem* item = rows_->item(row++, Stored);
            item->setText(isCompact && brief.size() < exact.size() ? brief : exact);
            item->setToolTip(exact);
        }
        fitColumns(table_);
        if (table_->horizontalHeader()->sectionPosition(Below) <= width()) return;
    }
}

void FormatTable::fitHeight() {
    const int scrollBar = fontMetrics().height() * 2 / 3;
    table_->setFixedHeight(table_->horizontalHeader()->sizeHint().height() + table_->verticalHeader()->length() +
                           scrollBar);
}

}  // namespace mantissa
