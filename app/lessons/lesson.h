#pragma once

#include "engine/project/project.h"

namespace mantissa {

inline constexpr int64_t kLessonVersion = 1;
inline constexpr size_t kMaxLessonBytes = size_t{4} << 20U;
inline constexpr int64_t kMaxAdditions = 1'000'000, kMaxSweepSeeds = 100;

/// A part of the window that a step points at.
enum class Watched {
    Bits,
    Ranges,
    Sum,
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

inline constexpr Names<Watched, 17> kWatched{"part of the window",
                                             {{{Watched::Bits, "bits"},
                                               {Watched::Ranges, "ranges"},
                                               {Watched::Sum, "sum"},
                                               {Watched::Graph, "graph"},
                                               {Watched::Preview, "preview"},
                                               {Watched::Loss, "loss"},
                                               {Watched::Divergence, "divergence"},
                                               {Watched::Validation, "validation"},
                                               {Watched::Scale, "scale"},
                                               {Watched::Skips, "skips"},
                                               {Watched::LostUpdates, "lost-updates"},
                                               {Watched::Events, "events"},
                                               {Watched::Layers, "layers"},
                                               {Watched::Exponents, "exponents"},
                                               {Watched::Cause, "cause"},
                                               {Watched::Verdict, "verdict"},
                                               {Watched::Figures, "figures"}}}};

// What a step's button does. Numbers stay as they were written, since the window shows them in its fields.

struct ShowNumber {
    std::string number;
};
struct ShowSum {
    Format format;
    std::string start, addend;
    int64_t times;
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
    std::string variation;  // As --vary takes it. Empty for none.
};
/// Of the first run that an earlier step trained and that has an overflow to fix.
struct FixOverflow {};

using LessonAction =
    std::variant<ShowNumber, ShowSum, ShowLayer, ShowPreview, TrainVariants, SweepVariants, FixOverflow>;

struct Question {
    std::string words;
    std::vector<std::string> choices;  // Without any, the answer is written.
    std::string answer;                // One of the choices, or a model of what to write. It may be empty.
};

/// Something that a step's result takes for granted.
struct Claim {
    enum class Kind { Is, Below, Above, Near };

    std::string figure;
    Kind kind;
    /// A number, or the name of another figure. For Is, a number or the very words.
    Value other;
    double margin = 0;  // For Near.
};

struct LessonStep {
    std::string title{};
    std::vector<std::string> paragraphs{};
    std::optional<Watched> watched{};
    std::optional<Question> question{};
    std::string button{};
    /// As --set takes them. They are made ahead of the action.
    std::vector<std::string> settings{};
    std::optional<LessonAction> action{};
    /// Each {NAME} in it stands for a figure.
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

/// The project with only those variants. Throws InputError.
Project withVariants(Project project, const std::vector<std::string>& names);
/// Throws InputError.
std::vector<Project> experimentsOf(const SweepVariants& sweep, const Project& project);

bool isLessonFile(const Path& path);
/// Throws an InputError that names the file, and the place in it.
Lesson openLesson(const Path& path);

}  // namespace mantissa
