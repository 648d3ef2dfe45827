#include "widgets/parts.h"

#include <QApplication>
#include <QHeaderView>
#include <QKeyEvent>
#include <QPainter>
#include <QRegularExpression>
#include <QTimer>
#include <QToolButton>
#include <clocale>
#include <cmath>

#include "engine/numerics/number.h"
#include "engine/support/error.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

class WheelGuard final : public QObject {
public:
    using QObject::QObject;

    bool eventFilter(QObject* watched, QEvent* event) override {
        if (event->type() != QEvent::Wheel || static_cast<QWidget*>(watched)->hasFocus()) return false;
        event->ignore();
        return true;
    }
};

class DoubleClickGuard final : public QObject {
public:
    using QObject::QObject;

    bool eventFilter(QObject*, QEvent* event) override { return event->type() == QEvent::MouseButtonDblClick; }
};

class UndoGuard final : public QObject {
public:
    using QObject::QObject;

    bool eventFilter(QObject*, QEvent* event) override {
        const auto* key = event->type() == QEvent::ShortcutOverride ? static_cast<QKeyEvent*>(event) : nullptr;
        return key != nullptr && (key->matches(QKeySequence::Undo) || key->matches(QKeySequence::Redo));
    }
};

/// Fires once its widget's new font has settled.
class TypeFollower final : public QTimer {
public:
    static constexpr const char* kName = "typeFollower";

    explicit TypeFollower(QWidget* widget) : QTimer(widget) {
        setObjectName(kName);
        setSingleShot(true);
        widget->installEventFilter(this);
    }

    bool eventFilter(QObject*, QEvent* event) override {
        if (event->type() == QEvent::FontChange) start();
        return false;
    }
};

/// Layouts ask a label for its size many times over, and each answer shapes all its text again.
class Paragraph final : public QLabel {
public:
    QSize minimumSizeHint() const override { return {1, fontMetrics().height()}; }

    QSize sizeHint() const override {
        constexpr qsizetype kUsualLetters = 40;
        const int width =
            fontMetrics().averageCharWidth() * static_cast<int>(std::min(text().size() + 1, kUsualLetters));
        return {width, heightForWidth(width)};
    }

    int heightForWidth(int width) const override {
        constexpr int kMostKept = 256;
        if (heights_.size() > kMostKept) heights_.clear();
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
protected:
    void paintEvent(QPaintEvent* event) override {
        if (width() >= sizeHint().width()) return QLabel::paintEvent(event);
        QPainter(this).drawText(rect(), Qt::AlignVCenter, fontMetrics().elidedText(text(), Qt::ElideRight, width()));
    }
};

QLabel* withPlainText(QLabel* label, const QString& words, const char* role) {
    label->setTextFormat(Qt::PlainText);
    label->setText(words);
    label->setProperty("role", role);
    return label;
}

}  // namespace

QLabel* makeLabel(const QString& words, const char* role) {
    return withPlainText(new QLabel, words, role);
}

QLabel* makeElidedLabel(const QString& words, const char* role) {
    return withPlainText(new ElidedLabel, words, role);
}

QLabel* makeParagraph(const QString& words, const char* role) {
    QLabel* label = withPlainText(new Paragraph, words, role);
    label->setWordWrap(true);
    label->setMinimumWidth(1);  // One long word must not widen the window.
    return label;
}

QString plainToolTip(const QString& words) {
    return words.isEmpty() ? words : "<qt>" + words.toHtmlEscaped() + "</qt>";
}

QPushButton* makeLink(const QString& words, const char* objectName) {
    auto* link = new QPushButton(words);
    link->setObjectName(objectName);
    link->setProperty("role", "link");
    return link;
}

void name(QWidget* widget, const char* objectName, const QString& accessibleName) {
    widget->setObjectName(objectName);
    widget->setAccessibleName(accessibleName);
}

QTableView* makeTable(QAbstractItemModel* model, const char* name, const QString& accessibleName) {
    auto* table = new QTableView;
    setUpTable(table, model, name, accessibleName);
    return table;
}

void setUpTable(QTableView* table, QAbstractItemModel* model, const char* name, const QString& accessibleName) {
    table->setModel(model);
    table->setObjectName(name);
    table->setAccessibleName(accessibleName);
    QFont plain = table->font();
    plain.setStyleStrategy(QFont::PreferNoShaping);  // Ligatures and kerning would take most of the time to paint.
    table->setFont(plain);
    followType(table, [table, line = table->fontMetrics().height()]() mutable {
        const int before = std::exchange(line, table->fontMetrics().height());
        if (line == before) return;
        QHeaderView* rows = table->verticalHeader();
        rows->setDefaultSectionSize(qRound(static_cast<double>(rows->defaultSectionSize()) * line / before));
        fitColumns(table);
    });
    table->setShowGrid(false);
    table->setWordWrap(false);
    table->setTabKeyNavigation(false);
    table->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
    table->verticalHeader()->hide();
    table->verticalHeader()->setDefaultSectionSize(table->fontMetrics().height() * 2);
    table->horizontalHeader()->setHighlightSections(false);
    table->horizontalHeader()->setResizeContentsPrecision(100);
}

void fitColumns(QTableView* table) {
    table->horizontalHeader()->setStretchLastSection(false);
    table->resizeColumnsToContents();
    table->horizontalHeader()->setStretchLastSection(true);
}

QVBoxLayout* makePageLayout(QWidget* page) {
    auto* layout = new QVBoxLayout(page);
    layout->setContentsMargins(16, 12, 16, 12);
    layout->setSpacing(10);
    return layout;
}

void setItems(QComboBox* box, const QStringList& items) {
    QStringList held;
    for (int i = 0; i < box->count(); ++i) held << box->itemText(i);
    if (held == items) return;
    box->clear();
    box->addItems(items);
}

void followType(QWidget* widget, std::function<void()> fit) {
    fit();
    auto* follower = widget->findChild<QTimer*>(TypeFollower::kName, Qt::FindDirectChildrenOnly);
    if (follower == nullptr) follower = new TypeFollower(widget);
    QObject::connect(follower, &QTimer::timeout, widget, std::move(fit));
}

void fixWidthInLines(QWidget* widget, double lines) {
    followType(widget, [=] { widget->setFixedWidth(widthOfLines(lines)); });
}

void ignoreWheelUnlessFocused(QWidget* editor) {
    editor->setFocusPolicy(Qt::StrongFocus);
    editor->installEventFilter(new WheelGuard(editor));
}

void takeDoubleClickAsOne(QAbstractButton* button) {
    button->installEventFilter(new DoubleClickGuard(button));
}

void leaveUndoToDocument(QWidget* editor) {
    editor->installEventFilter(new UndoGuard(editor));
}

void writeNumbersInEnglish() {
    std::setlocale(LC_NUMERIC, "C");
    QLocale english = QLocale::c();  // Unlike QLocale::English, it writes an exponent with a small e.
    english.setNumberOptions(QLocale::RejectGroupSeparator);  // A typed "2,5" must not become 25.
    QLocale::setDefault(english);
}

double readNumber(const QString& typed) {
    static const QRegularExpression thousands(R"(^\s*-?[1-9]\d{0,2},\d{3}\s*$)");
    if (typed.contains(thousands))
        refuse("'{}' could be read two ways. Write it without a comma.", typed.toStdString());
    if (typed.count(',') != 1 || typed.contains('.')) return parseNumber(typed.toStdString());
    return parseNumber(QString(typed).replace(',', '.').toStdString());
}

QString describeNumber(double value) {
    constexpr int kLongest = 7;
    const QString digits = qs(exactDigits(value));
    const bool isPower = std::isnormal(value) && value == std::ldexp(1.0, std::ilogb(value));
    return isPower && digits.size() > kLongest ? QString("2^%1").arg(std::ilogb(value)) : digits;
}

QString describeRange(const ValueRange& range) {
    if (range.notFinite > 0) return QObject::tr("%L1 not finite").arg(range.notFinite);
    const auto number = [](double value) {
        return QString::number(value, 'g', std::abs(value) < 1e3 || std::abs(value) > 999'999 ? 3 : 6)
            .replace('-', u'−');
    };
    const auto rounded = [](double value) { return std::abs(value) < 1e3 ? value + 0.0 : std::round(value); };
    return QObject::tr("%1 to %2").arg(number(rounded(range.lowest)), number(rounded(range.highest)));
}

QString superscript(int64_t number) {
    QString raised;
    for (const QChar digit : QString::number(number))
        raised += digit == '-' ? QChar(u'⁻') : QStringView(u"⁰¹²³⁴⁵⁶⁷⁸⁹")[digit.digitValue()];
    return raised;
}

QString asSentence(const std::string& message) {
    const QString words = qs(message);
    const bool startsWithName = words.section(' ', 0, 0).contains(QRegularExpression("[._/:]"));
    return startsWithName ? words : words.left(1).toUpper() + words.mid(1);
}

Card::Card(const QString& heading) {
    setProperty("role", "card");
    body_->setContentsMargins(12, 9, 12, 6);
    body_->setSpacing(4);
    body_->addLayout(header_);
    if (!heading.isEmpty()) header_->addWidget(makeElidedLabel(heading, "heading"));
}

OfferBar::OfferBar(const Answer& yes, const Answer& no) {
    setProperty("role", "notice");
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(12, 6, 8, 6);
    layout->addWidget(label_, 1);
    for (const auto& [answer, signal] : {std::pair{yes, &OfferBar::accepted}, {no, &OfferBar::declined}}) {
        auto* button = new QPushButton(answer.words);
        button->setObjectName(answer.name);
        layout->addWidget(button);
        connect(button, &QPushButton::clicked, this, signal);
    }
    hide();
}

void OfferBar::setOffer(const QString& offer) {
    label_->setText(offer);
    setHidden(offer.isEmpty());
}

ProblemBar::ProblemBar(bool dismissible) {
    setProperty("role", "problem");
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(12, 8, 8, 8);
    layout->addWidget(label_, 1);
    label_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    if (dismissible) {
        auto* dismiss = new QToolButton;
        dismiss->setText(tr("Dismiss"));
        layout->addWidget(dismiss);
        connect(dismiss, &QToolButton::clicked, this, [this] { setMessage({}); });
    }
    hide();
}

void ProblemBar::setMessage(const QString& message) {
    label_->setText(message);
    setHidden(message.isEmpty());
}

double wholeTickStep(double wanted) {
    wanted = std::max(1.0, wanted);
    const double decade = std::pow(10, std::floor(std::log10(wanted)));
    return decade * (wanted <= 1.3 * decade ? 1 : wanted <= 3 * decade ? 2 : wanted <= 7.5 * decade ? 5 : 10);
}

QFont smallFont() {
    QFont small = QApplication::font();
    small.setPointSizeF(small.pointSizeF() - 1);
    return small;
}

}  // namespace mantissa
