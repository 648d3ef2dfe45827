#include "engine/io/pytorch/upcast_readers.h"

#include <QRegularExpression>
#include <algorithm>

namespace mantissa {

void UpcastReaders::add(const ExportedOperation& cast) {
    static const QRegularExpression assignment(
        R"(^\s*\w+\s*=.*\.(float\(\)|(to|type)\([^()]*torch\.float(32)?\b[^()]*\))\s*(#.*)?\s*$)");
    upcasts_[cast.results.front()] = {cast.arguments.at("self").as<std::string>(), cast.stack, cast.sourceLine,
                                      assignment.match(QString::fromStdString(cast.sourceLine)).hasMatch()};
}

std::string UpcastReaders::redirected(std::string value, const ExportedOperation& reader,
                                      std::set<std::string>& read) const {
    for (size_t steps = 0; steps < upcasts_.size() && upcasts_.contains(value); ++steps) {
        const Upcast& upcast = upcasts_.at(value);
        const bool isInCall = std::ranges::mismatch(upcast.stack, reader.stack).in1 == upcast.stack.end();
        const bool isOnLine = reader.stack == upcast.stack && reader.sourceLine == upcast.line;
        // A cast that its own module never reads is that module's result, or a submodule's argument.
        if (!upcast.hasBeenRead || isOnLine || (upcast.isAssigned && isInCall)) {
            if (reader.stack == upcast.stack) read.insert(value);
            break;
        }
        value = upcast.source;
    }
    return value;
}

void UpcastReaders::redirect(ExportedOperation& reader) {
    std::set<std::string> read;
    for (auto& [name, argument] : reader.arguments) {
        if (reader.name == "type_as" && name == "other" && isTensorReference(argument)) {
            argument = redirectedOutput(argument.as<std::string>());
        } else {
            replaceTensorsIn(argument, [&](const std::string& value) { return redirected(value, reader, read); });
        }
    }
    for (const std::string& value : read) upcasts_.at(value).hasBeenRead = true;
}

std::string UpcastReaders::redirectedOutput(std::string value) const {
    for (size_t steps = 0; steps < upcasts_.size() && upcasts_.contains(value) && upcasts_.at(value).hasBeenRead;
         ++steps)
        value = upcasts_.at(value).source;
    return value;
}

}  // namespace mantissa
