#pragma once

// A lesson, and the reader of .lesson files. docs/reference/lessons.md describes the format.

#include "engine/project/project.h"

namespace mantissa {

inline constexpr int64_t kLessonVersion = 1;
inline constexpr size_t kMaxLessonBytes = size_t{4} << 20U;
inline constexpr int64_t kMaxAdditions = 1'000'000, kMaxSweepSeeds = 100;

/// A part of the window that a step points at.
enum class WatchTarget {
    Bits,
    Ranges,
    Sum,
    Block,
    Graph,
    Preview,
    Loss,
    Divergence,
    Validation,
    Scale,
    Skips,
    LostUpdates,
    Events,
    Layers,
    Exponents,
    Cause,
    Verdict,
    Figures
};

inline constexpr Names<WatchTarget, 18> kWatchTargets{"part of the window",
                                                      {{{WatchTarget::Bits, "bits"},
                                                        {WatchTarget::Ranges, "ranges"},
                                                        {WatchTarget::Sum, "sum"},
                                                        {WatchTarget::Block, "block"},
                                                        {WatchTarget::Graph, "graph"},
                                                        {WatchTarget::Preview, "preview"},
                                                        {WatchTarget::Loss, "loss"},
                                                        {WatchTarget::Divergence, "divergence"},
                                                        {WatchTarget::Validation, "validation"},
                                                        {WatchTarget::Scale, "scale"},
                                                        {WatchTarget::Skips, "skips"},
                                                        {WatchTarget::LostUpdates, "lost-updates"},
                                                        {WatchTarget::Events, "events"},
                                                        {WatchTarget::Layers, "layers"},
                                                        {WatchTarget::Exponents, "exponents"},
                                                        {WatchTarget::Cause, "cause"},
                                                        {WatchTarget::Verdict, "verdict"},
                                                        {WatchTarget::Figures, "figures"}}}};

// The actions that a step's button can run. Numbers are kept as written, since the window shows them in text fields.

struct ShowNumber {
    std::string number;
};
struct ShowSum {
    Format format;
    std::string start, addend;
    int64_t times;
};
struct ShowBlock {
    std::string numbers;
    Recipe recipe;
};
struct ShowLayer {
    std::string layer, variant;
};
struct ShowPreview {
    std::string variant;
    bool narrowCoordinates;
};
struct TrainVariants {
    std::vector<std::string> variants;
};
struct SweepVariants {
    std::vector<std::string> variants;
    int64_t seeds;
    std::string variation;  // KEY=A,B as for --vary, or empty.
};
/// Fixes the first run with a curable overflow, among those that an earlier step trained.
struct FixOverflow {};

using LessonAction =
    std::variant<ShowNumber, ShowSum, ShowBlock, ShowLayer, ShowPreview, TrainVariants, SweepVariants, FixOverflow>;

struct Question {
    std::string text;
    std::vector<std::string> choices;  // If there are none, the learner writes an answer.
    std::string answer;                // One of the choices, or a sample answer. It may be empty.
};

/// An assertion about one measurement, which must hold for the step's `result` to be true.
struct Claim {
    enum class Kind { Is, Below, Above, Near };

    std::string measurement;  // Its name, such as "float16.accuracy".
    Kind kind;
    /// What to compare it with: a number, or the name of another measurement. For Is, a string is the expected text.
    Value other;
    double margin = 0;  // The absolute tolerance of Near.
};

struct LessonStep {
    std::string title{};
    std::vector<std::string> paragraphs{};
    std::optional<WatchTarget> watched{};
    std::optional<Question> question{};
    std::string button{};
    /// KEY=VALUE assignments as for --set, which are applied before the action.
    std::vector<std::string> settings{};
    std::optional<LessonAction> action{};
    /// The text to show after the action. Each {NAME} in it is replaced by that measurement.
    std::string result{};
    std::vector<Claim> claims{};

    /// Throws InputError.
    void applySettings(Project& project) const;
};

struct Lesson {
    std::string title{}, summary{};
    std::optional<Project> project{};
    std::vector<LessonStep> steps{};
};

/// Returns the project with only the named variants. Throws InputError.
Project withVariants(Project project, const std::vector<std::string>& names);
/// Returns a project for each experiment of the sweep. Throws InputError.
std::vector<Project> planLessonSweep(const SweepVariants& sweep, const Project& project);

bool isLessonFile(const Path& path);
/// Reads and validates a lesson. Throws an InputError that names the file and the key.
Lesson openLesson(const Path& path);

}  // namespace mantissa
