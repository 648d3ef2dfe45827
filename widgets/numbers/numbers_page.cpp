#include "widgets/numbers/numbers_page.h"

#include <QStyle>
#include <algorithm>

#include "engine/numerics/number_representation.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/number_text.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

NumbersPage::NumbersPage() {
    auto* oneNumber = new QWidget;
    tabs_->addTab(oneNumber, tr("One Number"));
    tabs_->addTab(block_, tr("A Block and Its Scale"));
    makePageLayout(this)->addWidget(tabs_);
    auto* layout = new QVBoxLayout(oneNumber);
    layout->setContentsMargins(0, 10, 0, 0);
    layout->setSpacing(10);
    auto* bits = new Card;
    bits->header()->addLayout(makeControls());
    bits->body()->addWidget(table_);
    layout->addWidget(bits);

    auto* ranges = new Card(tr("Ranges"));
    ranges->body()->addWidget(ranges_, 1);
    ranges_->setObjectName("ranges");
    auto* lower = new QHBoxLayout;
    for (QWidget* card : std::initializer_list<QWidget*>{ranges, sum_}) {
        card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        lower->addWidget(card, 1);
    }
    layout->addLayout(lower, 1);

    for (const QLineEdit* line : {number_, customFormat_})
        connect(line, &QLineEdit::textChanged, this, &NumbersPage::refresh);
    connect(rounding_, &QComboBox::currentIndexChanged, this, &NumbersPage::refresh);
    connect(sum_, &StepPlot::failed, status_, &QLabel::setText);
    refresh();
}

void NumbersPage::showNumber(const QString& number) {
    tabs_->setCurrentIndex(0);
    rounding_->setCurrentIndex(0);
    number_->setText(number);
}

void NumbersPage::showSum(Format format, const QString& start, const QString& addend, int times, bool plays) {
    tabs_->setCurrentIndex(0);
    if (!sum_->hasFormat(format)) customFormat_->setText(qs(format.name()));
    sum_->setSum(format, start, addend, times, plays);
}

void NumbersPage::showBlock(const QString& numbers, const Recipe& recipe) {
    tabs_->setCurrentWidget(block_);
    block_->showBlock(numbers, recipe);
}

QLayout* NumbersPage::makeControls() {
    auto* row = new QHBoxLayout;
    const auto add = [&](const QString& label, const char* role, QWidget* editor, const char* name, int lines) {
        editor->setObjectName(name);
        editor->setAccessibleName(label);
        fixWidthInLines(editor, lines);
        row->addWidget(makeLabel(label, role));
        row->addWidget(editor);
    };
    add(tr("Number"), "heading", number_, "number", 7);
    row->addWidget(status_, 1);
    add(tr("Rounding"), "faint", rounding_, "rounding", 8);
    add(tr("Your format"), "faint", customFormat_, "ownFormat", 5);
    number_->setToolTip(tr("Such as 0.1, 6e-8, 2^-14, 1/3, 0x1.8p3 or inf"));
    customFormat_->setToolTip(tr("Any eXmY, with X exponent bits and Y mantissa bits, or float64"));
    status_->setObjectName("reading");
    status_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    rounding_->addItems({tr("To nearest"), tr("Towards zero")});
    return row;
}

void NumbersPage::refresh() {
    QString status;
    bool invalid = false;
    try {
        std::vector<Format> formats{kFloat32, kTf32, kBfloat16, kFloat16, kFloat8E5m2, kFloat8E4m3};
        const double number = readNumber(number_->text());
        if (const QString own = customFormat_->text().trimmed(); !own.isEmpty()) {
            const Format format = Format::parse(own.toStdString());
            if (std::ranges::count(formats, format) == 0) formats.push_back(format);
        }
        const RoundingMode mode = rounding_->currentIndex() == 0 ? RoundingMode::Nearest : RoundingMode::TowardZero;
        table_->showNumber(number, formats, RoundingRule::standard(mode));
        ranges_->showNumber(number, formats);
        sum_->setFormats(formats);
        status = tr("in float64, %1").arg(QString::number(number, 'g', 21));
    } catch (const InputError& error) {
        status = asSentence(error.what());
        invalid = true;
    }
    table_->setEnabled(!invalid);
    status_->setText(status);
    status_->setToolTip(plainToolTip(status));
    status_->setProperty("role", invalid ? "wrong" : "faint");
    status_->style()->polish(status_);
}

}  // namespace mantissa
