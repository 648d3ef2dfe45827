#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mantissa::cli {

/// The command line, as it was typed.
struct Options {
    std::string verb;   // Empty for the window.
    std::string typed;  // The whole command, quoted for a shell.
    std::string model;
    std::vector<std::string> runs;

    std::optional<std::string> data;
    std::optional<std::string> target;
    std::optional<std::string> task;
    std::optional<std::string> decimal;
    std::optional<double> validationSplit;
    std::vector<std::string> variants;
    std::optional<std::string> policy;
    std::vector<std::string> layerPolicies;
    std::vector<std::string> settings;
    std::optional<std::string> lossScale;
    std::optional<std::string> update;
    std::vector<std::string> changes;
    std::optional<int64_t> replicas;
    std::optional<std::string> strategy;
    std::optional<std::string> transport;
    std::optional<std::string> stepsPerExecution;
    std::optional<int64_t> checkpointEvery;
    std::optional<int64_t> steps;
    std::optional<int64_t> epochs;
    std::optional<int64_t> batchSize;
    std::optional<int64_t> seed;
    bool reinit = false;
    bool noShuffle = false;
    bool noTwin = false;
    bool noProbes = false;
    std::optional<int64_t> probeEvery;
    bool training = false;
    std::vector<std::string> texts;
    std::optional<int64_t> length;

    std::optional<int64_t> step;
    bool fix = false;
    bool layers = false;
    std::string measure = "gradient_error";
    int64_t seeds = 3;
    std::vector<std::string> variations;
    std::optional<std::string> tolerance;
    std::optional<double> seconds;

    std::optional<std::string> code;

    bool chart = false;
    bool fullSize = false;
    bool narrowCoordinates = false;

    std::vector<std::string> numbers;
    std::string rounding = "nearest";
    bool saturate = false;
    bool flush = false;

    std::string backend;
    int threads = 0;
    std::optional<std::string> store;
    std::optional<std::string> save;
    std::string out;
    std::string format;
    std::string table = "steps";
    std::optional<std::string> words;
    bool onlyCheckpoints = false;
    bool json = false;
    bool check = false;
};

/// Empty if the arguments only asked for help or the version, which it has then printed. Throws InputError.
std::optional<Options> parseArguments(int argc, const char* const* argv);

}  // namespace mantissa::cli
