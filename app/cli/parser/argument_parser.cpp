#include "app/cli/parser/argument_parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <filesystem>

#include "engine/runs/exports/repeat_command.h"
#include "engine/support/error.h"

namespace mantissa::cli {
namespace {

/// Accepts decimal integers only: CLI11 itself would read 010 as octal.
CLI::Validator decimalInteger(int64_t min, int64_t max) {
    return {[=](std::string& given) -> std::string {
                int64_t number = 0;
                const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), number);
                if (error != std::errc() || end != given.data() + given.size() || number < min || number > max) {
                    return fmt::format("'{}' is not a whole number from {} to {}", given, min, max);
                }
                given = std::to_string(number);
                return "";
            },
            ""};
}

bool mayBeFileOrOption(const std::string& word) {
    std::error_code ignored;
    return word.find_first_of("./:") != std::string::npos || word.starts_with('-') ||
           std::filesystem::exists(word, ignored);
}

/// Arguments before the verb, as in `mantissa --store PATH runs`, are parsed as the program's. This passes an option on
/// to the command's option of the same name, and a positional argument to its first one, unless the command got its
/// own.
void forwardLeadingArguments(CLI::App& program, CLI::App& command) {
    const std::vector<CLI::Option*> options = command.get_options();
    for (const CLI::Option* leading : program.get_options()) {
        if (leading->count() == 0) continue;
        const auto match = std::ranges::find_if(options, [&](const CLI::Option* option) {
            return leading->get_positional() ? option->get_positional() : option->get_name() == leading->get_name();
        });
        if (match == options.end() || (*match)->count() > 0) continue;
        (*match)->add_result(leading->results())->run_callback();
    }
}

}  // namespace

Argument Argument::required() {
    option_->required();
    return *this;
}

Argument Argument::needs(const char* other) {
    option_->needs(command_->get_option(other));
    return *this;
}

Argument Argument::excludes(const char* other) {
    option_->excludes(command_->get_option(other));
    return *this;
}

Argument Argument::help(const char* text) {
    option_->description(text);
    return *this;
}

Argument Argument::hidden() {
    option_->group("");
    return *this;
}

ArgumentParser::ArgumentParser(CLI::App& command, std::string commandLine)
    : command_(command), commandLine_(std::move(commandLine)) {}

const std::string& ArgumentParser::commandName() const {
    return command_.get_name();
}

Argument ArgumentParser::option(const char* name, const char* metavar, Destination value, const char* help) {
    CLI::Option* const added = std::visit([&](auto* field) { return command_.add_option(name, *field, help); }, value);
    return {command_, *added->type_name(metavar)};
}

Argument ArgumentParser::repeated(const char* name, const char* metavar, std::vector<std::string>* values,
                                  const char* help) {
    CLI::Option* const added = command_.add_option(name, *values, help);
    added->type_name(metavar)->allow_extra_args(false)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    return {command_, *added};
}

Argument ArgumentParser::integer(const char* name, IntegerDestination value, int64_t min, int64_t max,
                                 const char* help) {
    CLI::Option* const added = std::visit([&](auto* field) { return command_.add_option(name, *field, help); }, value);
    return {command_, *added->type_name("N")->transform(decimalInteger(min, max))};
}

Argument ArgumentParser::flag(const char* name, bool* value, const char* help) {
    return {command_, *command_.add_flag(name, *value, help)};
}

Argument ArgumentParser::positional(const char* name, Destination value, const char* help) {
    return option(name, "", value, help);
}

Argument ArgumentParser::positionalList(const char* name, std::vector<std::string>* values, const char* help) {
    CLI::Option* const added = command_.add_option(name, *values, help);
    added->type_name("")->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    return {command_, *added};
}

void ArgumentParser::collectUnknown(std::vector<std::string>* values, const char* footer) {
    command_.allow_extras()->footer(footer);
    command_.callback([values, command = &command_] { *values = command->remaining(); });
}

Argument ArgumentParser::find(const char* name) {
    return {command_, *command_.get_option(name)};
}

const Command* parseCommandLine(int argc, const char* const* argv, std::span<const Command> commands,
                                const Command& fallback) {
    std::vector<std::string> words(argv, argv + argc);
    words.front() = fallback.name;
    const std::string commandLine = shellCommand(words);

    CLI::App program(fallback.summary, fallback.name);
    program.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    program.set_version_flag("--version", "Mantissa " MANTISSA_VERSION);
    program.require_subcommand(0, 1);
    std::vector<std::string> names;
    for (const Command& command : commands) {
        ArgumentParser parser(*program.add_subcommand(command.name, command.summary), commandLine);
        command.declare(parser);
        names.push_back(command.name);
    }

    const std::string first = argc > 1 ? argv[1] : "-";
    const bool startsWithCommand = std::ranges::count(names, first) > 0;
    if (!startsWithCommand) {
        if (!mayBeFileOrOption(first))
            refuse("'{}' is neither a file nor a command. The commands are: {}.", first, joined(names));
        ArgumentParser parser(program, commandLine);
        fallback.declare(parser);
    }
    try {
        program.parse(argc, argv);
    } catch (const CLI::Success& request) {
        program.exit(request);
        return nullptr;
    } catch (const CLI::ParseError& error) {
        refuse("{}. See `mantissa {}--help`.", error.what(), startsWithCommand ? first + " " : "");
    }
    if (program.get_subcommands().empty()) return &fallback;
    CLI::App& chosen = *program.get_subcommands().front();
    forwardLeadingArguments(program, chosen);
    return &*std::ranges::find(commands, chosen.get_name(), &Command::name);
}

}  // namespace mantissa::cli
