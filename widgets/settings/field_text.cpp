#include "widgets/settings/field_text.h"

#include <QRegularExpression>
#include <QStringList>
#include <cmath>

#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

/// Formats a number briefly. Keras saves 0.02 as the nearest float32, with seventeen digits, and this gives back
/// "0.02".
QString shortNumber(double number) {
    constexpr int kMaxDigits = 12;
    const QString exact = describeNumber(number), brief = QString::number(number, 'g', 6);
    return exact.size() > kMaxDigits && brief.toFloat() == number ? brief : exact;
}

Value integerIfWhole(double number) {
    return number == std::floor(number) && std::abs(number) < 0x1p53 ? Value(static_cast<int64_t>(number)) : number;
}

Value::List parseList(const QString& typed, bool ofSizes) {
    static const QRegularExpression betweenNumbers(R"([,;\s()\[\]]+)"), betweenSizes(R"([,;\s()\[\]x×]+)");
    Value::List items;
    for (const QString& item : typed.split(ofSizes ? betweenSizes : betweenNumbers, Qt::SkipEmptyParts)) {
        if (!ofSizes) {
            items.emplace_back(readNumber(item));
        } else {
            items.push_back(QStringList{"none", "null"}.contains(item.toLower()) ? Value()
                                                                                 : integerIfWhole(readNumber(item)));
        }
    }
    return items;
}

/// Parses a number, or lists of numbers nested in round or square brackets.
Value parseNestedList(const QString& typed) {
    static const QRegularExpression token(R"([()\[\]]|[^,;\s()\[\]]+)");
    std::vector<Value::List> open(1);
    for (const QRegularExpressionMatch& match : token.globalMatch(typed)) {
        const QString piece = match.captured();
        if (piece == "(" || piece == "[") {
            if (open.size() > kMaxRank) refuse("its brackets are past the limit of {} deep.", kMaxRank);
            open.emplace_back();
        } else if (piece == ")" || piece == "]") {
            if (open.size() == 1) refuse("a bracket is closed that was never opened.");
            open[open.size() - 2].emplace_back(open.back());
            open.pop_back();
        } else {
            open.back().push_back(integerIfWhole(readNumber(piece)));
        }
    }
    if (open.size() > 1) refuse("a bracket is left open.");
    return open[0].size() == 1 ? open[0][0] : open[0];
}

Value parseUnchecked(const Field& field, const QString& typed) {
    switch (field.kind) {
        case FieldKind::Text: return typed.toStdString();
        case FieldKind::Texts: {
            Value::List items;
            for (const QString& item : typed.split(',')) {
                if (!item.trimmed().isEmpty()) items.emplace_back(item.trimmed().toStdString());
            }
            return items;
        }
        case FieldKind::Integer: return integerIfWhole(readNumber(typed));
        case FieldKind::Reals: return parseList(typed, false);
        case FieldKind::Interval:
        case FieldKind::NumberArray: return parseNestedList(typed);
        case FieldKind::Sizes: return parseList(typed, true);
        case FieldKind::Pair: {
            const Value::List both = parseList(typed, true);
            return both.size() == 1 && both[0].isNumber() ? both[0] : both;
        }
        default: return readNumber(typed);
    }
}

}  // namespace

QString fieldText(const Value& value) {
    if (value.is<std::string>()) return qs(value.as<std::string>());
    if (value.is<int64_t>()) return QString::number(value.as<int64_t>());
    if (value.isNumber()) return shortNumber(value.number());
    if (!value.is<Value::List>()) return value.isNull() ? "" : qs(value.describe());
    QStringList items;
    for (const Value& item : value.as<Value::List>())
        items << (item.isNull() ? "None" : item.is<Value::List>() ? '(' + fieldText(item) + ')' : fieldText(item));
    return items.join(", ");
}

Value fieldValue(const Field& field, const QString& typed) {
    if (typed.trimmed().isEmpty()) return field.required ? field.initial : nullptr;
    Value value = parseUnchecked(field, typed.trimmed());
    std::ignore = Settings({field}, {{field.key, value}});
    return value;
}

QString fieldLabel(const std::string& key) {
    const QString text = qs(key).section('.', -1).replace('_', ' ');
    return QString(4 * qs(key).count('.'), ' ') + asSentence(text.toStdString());
}

}  // namespace mantissa
