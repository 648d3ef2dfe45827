#include "engine/io/json.h"

#include <QStringDecoder>
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/support/error.h"
#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// A SAX handler that builds Values as the parser goes, so it refuses deep nesting and repeated keys before they use
/// memory.
class ValueBuilder final : public nlohmann::json_sax<nlohmann::json> {
public:
    Value result;

    bool null() override { return add(nullptr); }
    bool boolean(bool flag) override { return add(flag); }
    bool number_integer(int64_t number) override { return add(number); }
    bool number_unsigned(uint64_t number) override {
        return number > INT64_MAX ? add(static_cast<double>(number)) : add(static_cast<int64_t>(number));
    }
    bool number_float(double number, const std::string&) override { return add(number); }
    bool string(std::string& text) override { return add(std::move(text)); }
    bool binary(binary_t&) override { return false; }
    bool start_object(size_t) override { return open(true); }
    bool start_array(size_t) override { return open(false); }
    bool end_object() override { return close(std::move(open_.back().members)); }
    bool end_array() override { return close(std::move(open_.back().items)); }

    bool key(std::string& name) override {
        if (open_.back().members.contains(name)) refuse("the key '{}' appears twice in one object. Remove one.", name);
        open_.back().key = std::move(name);
        return true;
    }

    bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
        const std::string_view message = error.what();
        const std::string_view reason = message.substr(message.find(' ') + 1);
        refuse("this is not valid JSON, or is cut off ({}).", reason.substr(0, reason.find("; last read")));
    }

private:
    struct Container {
        bool isObject;
        std::string key{};
        Config members{};
        Value::List items{};
    };

    bool open(bool isObject) {
        if (std::ssize(open_) == kMaxJsonDepth) refuse("it is nested past the limit of {} levels.", kMaxJsonDepth);
        open_.push_back({isObject});
        return true;
    }

    bool close(Value whole) {
        open_.pop_back();
        return add(std::move(whole));
    }

    bool add(Value value) {
        if (open_.empty()) {
            result = std::move(value);
        } else if (open_.back().isObject) {
            open_.back().members.emplace(std::move(open_.back().key), std::move(value));
        } else {
            open_.back().items.push_back(std::move(value));
        }
        return true;
    }

    std::vector<Container> open_;
};

OrderedJson toOrderedJson(const Value& value, std::span<const std::string_view> leadingKeys) {
    return std::visit(Overloaded{
                          [](const auto& plain) { return OrderedJson(plain); },
                          [](double number) {
                              if (std::isnan(number)) return OrderedJson("nan");
                              return std::isinf(number) ? OrderedJson(number > 0 ? "inf" : "-inf")
                                                        : OrderedJson(number);
                          },
                          [&](const Value::List& items) {
                              OrderedJson list = OrderedJson::array();
                              for (const Value& item : items) list.push_back(toOrderedJson(item, leadingKeys));
                              return list;
                          },
                          [&](const Config& members) {
                              OrderedJson object = OrderedJson::object();
                              for (const std::string_view key : leadingKeys) {
                                  if (members.contains(std::string(key))) object[std::string(key)] = nullptr;
                              }
                              for (const auto& [key, member] : members)
                                  object[key] = toOrderedJson(member, leadingKeys);
                              return object;
                          },
                      },
                      value.held());
}

std::string dump(const OrderedJson& document, int indent) {
    return document.dump(indent, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace

Value parseJson(std::string_view bytes) {
    const QByteArrayView view(bytes);
    QStringDecoder decoder(QStringConverter::encodingForData(view).value_or(QStringConverter::Utf8));
    const QString decoded = decoder(view);
    if (decoder.hasError()) refuse("this is not JSON in UTF-8. If it is text, save it as UTF-8.");
    ValueBuilder builder;
    nlohmann::json::sax_parse(decoded.toStdString(), &builder);
    return std::move(builder.result);
}

std::string writeJson(const Value& value, std::span<const std::string_view> leadingKeys) {
    return dump(toOrderedJson(value, leadingKeys), 2) + '\n';
}

std::string jsonLine(const JsonFields& fields) {
    // Plain keys and whole numbers bypass dump(), whose set-up would take most of the time of a training step's line.
    const auto isPlain = [](char letter) { return (letter >= 'a' && letter <= 'z') || letter == '_'; };
    std::string line = "{";
    for (const auto& [key, value] : fields) {
        const bool whole =
            value.is<double>() && std::abs(value.number()) < 0x1p53 && std::trunc(value.number()) == value.number();
        if (line.size() > 1) line += ", ";
        std::ranges::all_of(key, isPlain) ? line.append(1, '"').append(key).append(1, '"') : line += dump(key, -1);
        line += ": ";
        line += whole ? std::to_string(static_cast<int64_t>(value.number())) : dump(toOrderedJson(value, {}), -1);
    }
    return line + '}';
}

void JsonCursor::refuseAsNot(const std::string& wanted) const {
    const std::string subject = path_.empty() ? "the document" : path_;
    if (value_->isNull()) refuse("{} is missing. It must be {}.", subject, wanted);
    refuse("{} is {}, but must be {}.", subject, value_->describe(), wanted);
}

JsonCursor JsonCursor::operator[](const std::string& key) const {
    static const Value missing;
    const std::string path = path_.empty() ? key : path_ + "." + key;
    if (value_->isNull()) return JsonCursor(missing, path);
    if (!value_->is<Config>()) refuseAsNot("an object");
    const auto found = value_->as<Config>().find(key);
    return JsonCursor(found == value_->as<Config>().end() ? missing : found->second, path);
}

std::vector<JsonCursor> JsonCursor::items() const {
    if (value_->isNull()) return {};
    if (!value_->is<Value::List>()) refuseAsNot("a list");
    std::vector<JsonCursor> children;
    for (const Value& item : value_->as<Value::List>())
        children.emplace_back(item, fmt::format("{}.{}", path_, children.size()));
    return children;
}

std::vector<std::pair<std::string, JsonCursor>> JsonCursor::members() const {
    if (value_->isNull()) return {};
    if (!value_->is<Config>()) refuseAsNot("an object");
    std::vector<std::pair<std::string, JsonCursor>> children;
    for (const auto& member : value_->as<Config>()) children.emplace_back(member.first, (*this)[member.first]);
    return children;
}

Config JsonCursor::config() const {
    return members().empty() ? Config{} : value_->as<Config>();
}

void JsonCursor::allowOnly(const std::vector<std::string>& keys) const {
    for (const auto& [key, member] : members()) {
        if (std::ranges::count(keys, key) == 0) refuse("unknown key {}. Use one of: {}.", member.path_, joined(keys));
    }
}

std::string JsonCursor::string() const {
    if (!value_->is<std::string>()) refuseAsNot("text");
    return value_->as<std::string>();
}

bool JsonCursor::flag() const {
    if (!value_->is<bool>()) refuseAsNot("true or false");
    return value_->as<bool>();
}

double JsonCursor::number() const {
    if (!value_->isNumber()) refuseAsNot("a number");
    return value_->number();
}

double JsonCursor::number(double min, double max) const {
    if (!value_->isNumber() || number() < min || number() > max)
        refuseAsNot(fmt::format("a number from {:g} to {:g}", min, max));
    return number();
}

int64_t JsonCursor::integer(int64_t min, int64_t max) const {
    const bool whole = value_->isNumber() && std::trunc(number()) == number();
    if (!whole || number() < static_cast<double>(min) || number() > static_cast<double>(max)) {
        refuseAsNot(fmt::format("a whole number from {} to {}", min, max));
    }
    return static_cast<int64_t>(number());
}

}  // namespace mantissa
