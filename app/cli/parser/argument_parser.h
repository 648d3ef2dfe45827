#pragma once

// A thin interface to CLI11. CLI11 is slow to compile, so only argument_parser.cpp includes it. That file has a folder
// to itself because the build compiles the files of a folder together.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace mantissa::cli {

/// A declared option or positional argument, to which constraints can be added.
class Argument {
public:
    Argument(CLI::App& command, CLI::Option& option) : command_(&command), option_(&option) {}

    Argument required();
    /// `other` must be given too. It must have been declared already.
    Argument needs(const char* other);
    /// `other` must not be given too. It must have been declared already.
    Argument excludes(const char* other);
    /// Replaces the text that --help shows.
    Argument help(const char* text);
    /// Accepts the argument, but leaves it out of --help.
    Argument hidden();

private:
    CLI::App* command_;
    CLI::Option* option_;
};

/// Declares one command's arguments, like Python's argparse.ArgumentParser. --help lists them in the order of
/// declaration. Parsing writes each value to its destination, whose initial value is therefore the default. If an
/// option is given twice, the last value wins.
class ArgumentParser {
public:
    using Destination = std::variant<std::string*, std::optional<std::string>*, std::optional<double>*>;
    using IntegerDestination = std::variant<int*, int64_t*, std::optional<int64_t>*>;

    ArgumentParser(CLI::App& command, std::string commandLine);

    /// The name of the command, such as "train".
    const std::string& commandName() const;
    /// The whole command line, quoted for a shell.
    const std::string& commandLine() const { return commandLine_; }

    /// `metavar` stands for the value in --help, as in `--store PATH`.
    Argument option(const char* name, const char* metavar, Destination value, const char* help);
    /// An option that may be given several times, with one value each time.
    Argument repeated(const char* name, const char* metavar, std::vector<std::string>* values, const char* help);
    /// An option whose value is a decimal integer from `min` to `max`, inclusive.
    Argument integer(const char* name, IntegerDestination value, int64_t min, int64_t max, const char* help);
    Argument flag(const char* name, bool* value, const char* help);
    Argument positional(const char* name, Destination value, const char* help);
    /// A positional argument that takes any number of values.
    Argument positionalList(const char* name, std::vector<std::string>* values, const char* help);
    /// Collects the arguments that match no declaration, where they would otherwise be errors. `footer` ends --help.
    void collectUnknown(std::vector<std::string>* values, const char* footer);

    /// An argument that has been declared already, for a command that adjusts a shared group of options.
    Argument find(const char* name);

private:
    CLI::App& command_;
    std::string commandLine_;
};

/// One verb of the program, such as `train`.
struct Command {
    std::string name;
    std::string summary;
    std::function<void(ArgumentParser&)> declare;
    /// Runs after parsing. Returns the exit status, and throws InputError for bad arguments or input.
    std::function<int()> run;
};

/// Parses the command line, and returns the command that it names, or `fallback` if it names none. The name and summary
/// of `fallback` are the program's. Returns null after printing help or the version. Throws InputError.
const Command* parseCommandLine(int argc, const char* const* argv, std::span<const Command> commands,
                                const Command& fallback);

}  // namespace mantissa::cli
