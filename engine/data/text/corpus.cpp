#include "engine/data/text/corpus.h"

#include <algorithm>
#include <set>

#include "engine/data/tables/cell_values.h"
#include "engine/data/tables/csv_records.h"
#include "engine/data/text/synthetic_dates.h"
#include "engine/data/text_file.h"
#include "engine/data/validation_split.h"
#include "engine/io/file_formats.h"
#include "engine/io/unicode.h"

namespace mantissa {
namespace {

/// Removes the text up to and including the next separator from `rest`, and returns it without the separator.
std::string_view takeUntil(char separator, std::string_view& rest) {
    const std::string_view part = rest.substr(0, rest.find(separator));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    return part;
}

bool isNumber(std::string_view cell) {
    return parseCellNumber(trimmed(cell)).isNumber();
}

/// Whether `rest` may follow a sentence pair on its line. Tatoeba's pairs end with an attribution, but a number, a date
/// or a single word is a table's third column.
bool mayFollowAPair(std::string_view rest) {
    constexpr int64_t kMinWords = 3;
    return rest.empty() || (rest.find('\t') == std::string_view::npos && !isNumber(rest) &&
                            std::ranges::count(rest, ' ') + 1 >= kMinWords);
}

/// Whether the lines have two columns of text, and the second does not repeat as class labels would.
bool looksLikePairs(const std::vector<std::string_view>& lines) {
    size_t fitting = 0;
    std::set<std::string_view> targets;
    for (std::string_view line : lines) {
        const std::string_view source = takeUntil('\t', line), target = takeUntil('\t', line);
        if (target.empty() || isNumber(source) || isNumber(target) || !mayFollowAPair(trimmed(line))) continue;
        ++fitting;
        targets.insert(target);
    }
    // Several sentences may share a translation, but far more rows share a class.
    constexpr size_t kManyTargets = 10;
    return 10 * fitting >= 8 * lines.size() && (targets.size() < kManyTargets ? 2 : 5) * targets.size() > fitting;
}

/// Whether the lines are mostly letters, with no separator that occurs equally often in most of them.
bool looksLikeProse(const std::vector<std::string_view>& lines) {
    int64_t letters = 0, digits = 0;
    for (const std::string_view line : lines) {
        letters += std::ranges::count_if(line, [](unsigned char byte) { return byte >= 'A'; });
        digits += std::ranges::count_if(line, [](char byte) { return byte >= '0' && byte <= '9'; });
    }
    const auto separates = [&](char separator) {
        std::map<int64_t, size_t> counts;
        for (const std::string_view line : lines) ++counts[std::ranges::count(line, separator)];
        return std::ranges::any_of(counts, [&](const auto& entry) {
            return entry.first > 0 && entry.second > 1 && 10 * entry.second >= 7 * lines.size();
        });
    };
    return letters > 4 * digits && std::ranges::none_of(std::string_view("\t,;|"), separates);
}

/// Removes CSV quoting: the quotes around a cell, and the doubling of those inside. Returns nullopt for a cell with
/// quotes anywhere else.
std::optional<std::string> unquoted(std::string_view cell) {
    if (cell.find('"') == std::string_view::npos) return std::string(cell);
    if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return std::nullopt;
    std::string inner;
    for (size_t i = 1; i + 1 < cell.size(); ++i) {
        if (cell[i] == '"') {
            ++i;
            if (cell[i] != '"' || i + 1 == cell.size()) return std::nullopt;
        }
        inner += cell[i];
    }
    return inner;
}

struct PairLine {
    int64_t number;
    std::string_view source, target;
};

std::vector<PairLine> linesOfPairs(std::string_view content) {
    std::vector<PairLine> lines;
    for (int64_t number = 1; !content.empty(); ++number) {
        std::string_view line = takeUntil('\n', content);
        if (trimmed(line).empty()) continue;
        if (line.find('\t') == std::string_view::npos)
            refuse("line {} has no tab. Each line needs a sentence, a tab and its translation.", number);
        const std::string_view source = takeUntil('\t', line);
        lines.push_back({number, trimmed(source), trimmed(takeUntil('\t', line))});
    }
    return lines;
}

std::vector<SentencePair> readPairs(std::string_view content, int64_t maxPairs, std::vector<std::string>& notices) {
    const std::vector<PairLine> lines = linesOfPairs(content);
    const bool isQuoted =
        std::ranges::all_of(lines, [](const PairLine& line) { return unquoted(line.source) && unquoted(line.target); });
    const auto read = [&](std::string_view cell) {
        return isQuoted ? composedCharactersOf(trimmed(unquoted(cell).value_or(""))) : composedCharactersOf(cell);
    };
    std::vector<SentencePair> pairs;
    std::vector<std::string> incomplete, overlong;
    for (const PairLine& line : lines) {
        if (maxPairs > 0 && std::ssize(pairs) == maxPairs) break;
        SentencePair pair{read(line.source), read(line.target)};
        if (pair.source.empty() || pair.target.empty()) {
            incomplete.push_back(std::to_string(line.number));
        } else if (std::max(std::ssize(pair.source), std::ssize(pair.target)) > kMaxSentenceLength) {
            overlong.push_back(std::to_string(line.number));
        } else {
            pairs.push_back(std::move(pair));
        }
    }
    const auto report = [&](const std::vector<std::string>& numbers, const std::string& reason) {
        if (numbers.empty()) return;
        notices.push_back(fmt::format("Left out for {}{}{}.", reason, numbers.size() == 1 ? ": line " : ": lines ",
                                      shortList(numbers)));
    };
    report(incomplete, "an empty sentence");
    report(overlong, fmt::format("a sentence past the limit of {} characters", kMaxSentenceLength));
    if (pairs.empty()) refuse("it has no sentence pairs.{}", notices.empty() ? "" : " " + notices.back());
    return pairs;
}

CorpusPart readCorpusPart(const Path& path, DataTask task, int64_t maxPairs, std::vector<std::string>& notices) {
    return within(path.string(), [&]() -> CorpusPart {
        const std::string content = readText(path, kMaxTextBytes, "Save it with that encoding.");
        if (task == DataTask::Translation) return {.pairs = readPairs(content, maxPairs, notices)};
        // Trailing white space is dropped, since editors differ in what they leave there.
        const size_t last = content.find_last_not_of(" \n");
        if (last == std::string::npos) refuse("it has no text.");
        return {.prose = composedCharactersOf(std::string_view(content).substr(0, last + 1))};
    });
}

void holdOutFrom(int64_t first, Corpus& corpus) {
    auto& [pairs, prose] = corpus.training;
    if (corpus.task == DataTask::Translation) {
        corpus.validation.pairs.assign(pairs.begin() + first, pairs.end());
        pairs.resize(first);
    } else {
        corpus.validation.prose = prose.substr(first);
        prose.resize(first);
    }
}

}  // namespace

DataTask textTaskOf(const DataSpec& spec) {
    if (spec.generator) return spec.generator == Generator::Dates ? DataTask::Translation : DataTask::Auto;
    if (isForText(spec.task)) return spec.task;
    if (spec.task != DataTask::Auto || !spec.target.empty() || spec.features) return DataTask::Auto;
    const Path name = withoutGzipExtension(spec.path);
    const bool isPlainText = hasExtensionOf(FileKind::PlainText, name);
    if (!isPlainText && !hasExtensionOf(FileKind::TabSeparated, name)) return DataTask::Auto;

    const std::string head = peekText(spec.path, size_t{1} << 16U);
    std::vector<std::string_view> lines;
    for (std::string_view rest = head; !rest.empty();) {
        if (const std::string_view line = takeUntil('\n', rest); !trimmed(line).empty()) lines.push_back(line);
    }
    if (looksLikePairs(lines)) return DataTask::Translation;
    return isPlainText && looksLikeProse(lines) ? DataTask::NextCharacter : DataTask::Auto;
}

DataSpec withTextSettings(const DataSpec& source, const DataSpec& own) {
    DataSpec spec = own;
    std::tie(spec.path, spec.generator, spec.validationPath) =
        std::tie(source.path, source.generator, source.validationPath);
    if (spec.validationSplit == 0) spec.validationSplit = source.validationSplit;
    if (own.generator && !isForText(own.task)) spec.task = DataTask::Translation;
    return spec;
}

Corpus readCorpus(const DataSpec& spec) {
    Corpus corpus{textTaskOf(spec)};
    if (spec.generator) {
        if (spec.task != DataTask::Auto && spec.task != DataTask::Translation)
            refuse("{}: these are sentence pairs, so their task is translation.", spec.source());
        corpus.training.pairs = generateDates();
        if (spec.pairs > 0 && spec.pairs < corpus.training.size()) corpus.training.pairs.resize(spec.pairs);
    } else {
        corpus.training = readCorpusPart(spec.path, corpus.task, spec.pairs, corpus.notices);
    }
    const int64_t size = corpus.training.size();
    if (spec.validationSplit > 0) {
        holdOutFrom(within(spec.source(), [&] { return trainingRowCount(size, spec.validationSplit); }), corpus);
    } else if (!spec.validationPath.empty()) {
        std::vector<std::string> own;
        corpus.validation = readCorpusPart(spec.validationPath, corpus.task, spec.pairs, own);
        for (const std::string& notice : own)
            corpus.notices.push_back(fmt::format("{}: {}", spec.validationPath.filename().string(), notice));
    } else if (spec.generator) {
        holdOutFrom(size - size / kDatesForEachHeldOut, corpus);
    }
    return corpus;
}

}  // namespace mantissa
