#include "engine/io/project/data_json.h"

#include <algorithm>
#include <set>

#include "engine/io/unicode.h"

namespace mantissa {
namespace {

std::vector<std::string> readWords(const JsonPlace& place) {
    std::vector<std::string> words;
    for (const JsonPlace& word : place.items()) words.push_back(word.string());
    return words;
}

Value::List listOf(const std::vector<std::string>& words) {
    return {words.begin(), words.end()};
}

TableCoding readCoding(const JsonPlace& place) {
    place.allowOnly({"features", "target", "classes", "target_decimal"});
    TableCoding coding{{}, place["target"] ? place["target"].string() : "", readWords(place["classes"])};
    if (place["target_decimal"]) coding.targetDecimal = readName(place["target_decimal"], kDecimalMarks);
    for (const JsonPlace& item : place["features"].items()) {
        item.allowOnly({"name", "categories", "mean", "deviation", "decimal"});
        FeatureCoding& feature = coding.features.emplace_back(FeatureCoding{item["name"].string()});
        if (item["categories"]) feature.categories = readWords(item["categories"]);
        if (item["mean"]) feature.mean = item["mean"].number();
        if (item["deviation"]) feature.deviation = item["deviation"].number();
        if (item["decimal"]) feature.decimal = readName(item["decimal"], kDecimalMarks);
        if (!(feature.deviation > 0)) item["deviation"].refuseAsNot("a number above 0");
    }
    if (coding.features.empty()) place["features"].refuseAsNot("a list of at least one column");
    return coding;
}

Config writeCoding(const TableCoding& coding) {
    Value::List features;
    for (const auto& [name, categories, mean, deviation, decimal] : coding.features) {
        Config feature = categories ? Config{{"name", name}, {"categories", listOf(*categories)}}
                                    : Config{{"name", name}, {"mean", mean}, {"deviation", deviation}};
        if (decimal != DecimalMark::Auto) feature["decimal"] = kDecimalMarks.of(decimal);
        features.emplace_back(std::move(feature));
    }
    Config written{{"features", features}, {"target", coding.target}, {"classes", listOf(coding.classes)}};
    if (coding.targetDecimal != DecimalMark::Auto) written["target_decimal"] = kDecimalMarks.of(coding.targetDecimal);
    return written;
}

std::u32string readAlphabet(const JsonPlace& place) {
    std::u32string alphabet = charactersOf(place.string());
    if (alphabet.size() > kMaxAlphabet || std::set(alphabet.begin(), alphabet.end()).size() != alphabet.size())
        place.refuseAsNot(fmt::format("at most {} characters, none of them twice", kMaxAlphabet));
    if (!alphabet.starts_with(U'\0') && alphabet.find(U' ') == std::u32string::npos)
        place.refuseAsNot("an alphabet that has a space to pad with, or starts with \\u0000");
    return alphabet;
}

Vocabulary readVocabulary(const JsonPlace& place) {
    place.allowOnly({"source", "target", "source_length", "target_length"});
    Vocabulary vocabulary{.target = readAlphabet(place["target"]),
                          .targetLength = place["target_length"].integer(1, kMaxWindow)};
    if (!place["source"]) return vocabulary;
    vocabulary.source = readAlphabet(place["source"]);
    vocabulary.sourceLength = place["source_length"].integer(1, kMaxWindow);
    if (vocabulary.target.find(U'\t') == std::u32string::npos || vocabulary.target.find(U'\n') == std::u32string::npos)
        place["target"].refuseAsNot("an alphabet with a tab to start a sentence and a line break to end it");
    return vocabulary;
}

Config writeVocabulary(const Vocabulary& vocabulary) {
    Config written{{"target", utf8(vocabulary.target)}, {"target_length", vocabulary.targetLength}};
    if (!vocabulary.source.empty())
        written.insert({{"source", utf8(vocabulary.source)}, {"source_length", vocabulary.sourceLength}});
    return written;
}

}  // namespace

Path readPath(const JsonPlace& place, const Path& folder) {
    return place && !place.string().empty() ? std::filesystem::absolute(folder / place.string()).lexically_normal()
                                            : Path();
}

void writePath(Config& object, const char* key, const Path& path, const Path& folder) {
    if (path.empty()) return;
    const Path full = std::filesystem::absolute(path).lexically_normal();
    const Path base = folder.empty() ? folder : std::filesystem::absolute(folder).lexically_normal();
    const bool related = std::distance(base.begin(), std::ranges::mismatch(base, full).in1) > 1;
    object[key] = (related ? full.lexically_relative(base) : full).string();
}

DataSpec readData(const JsonPlace& place, const Path& folder) {
    place.allowOnly({"path", "generated", "validation_path", "validation_split", "target", "features", "task",
                     "standardize", "decimal", "coding", "window", "horizon", "pairs", "pad_left", "vocabulary",
                     "classes"});
    DataSpec data{readPath(place["path"], folder), readPath(place["validation_path"], folder),
                  place["validation_split"] ? place["validation_split"].number(0, 1) : 0};
    if (place["generated"]) data.generator = readName(place["generated"], kGenerators);
    if (data.generator && !data.path.empty()) refuse("data has both a path and a generated set. Keep one.");
    if (place["target"]) data.target = place["target"].string();
    if (place["features"]) data.features = readWords(place["features"]);
    if (place["task"]) data.task = readName(place["task"], kDataTasks);
    if (place["standardize"]) data.standardize = place["standardize"].flag();
    if (place["decimal"]) data.decimal = readName(place["decimal"], kDecimalMarks);
    if (place["coding"]) data.coding = readCoding(place["coding"]);
    if (place["window"]) data.window = place["window"].integer(0, kMaxWindow);
    if (place["horizon"]) data.horizon = place["horizon"].integer(1, kMaxWindow);
    if (place["pairs"]) data.pairs = place["pairs"].integer(0, INT32_MAX);
    if (place["pad_left"]) data.padLeft = place["pad_left"].flag();
    if (place["vocabulary"]) data.vocabulary = readVocabulary(place["vocabulary"]);
    data.classes = readWords(place["classes"]);
    return data;
}

Config writeData(const DataSpec& data, const Path& folder) {
    Config written;
    writePath(written, "path", data.path, folder);
    writePath(written, "validation_path", data.validationPath, folder);
    if (data.validationSplit != 0) written["validation_split"] = data.validationSplit;
    if (data.generator) written["generated"] = kGenerators.of(*data.generator);
    if (!data.target.empty()) written["target"] = data.target;
    if (data.features) written["features"] = listOf(*data.features);
    if (data.task != DataTask::Auto) written["task"] = kDataTasks.of(data.task);
    if (data.standardize) written["standardize"] = true;
    if (data.decimal != DecimalMark::Auto) written["decimal"] = kDecimalMarks.of(data.decimal);
    if (data.coding) written["coding"] = writeCoding(*data.coding);
    if (data.window != 0) written["window"] = data.window;
    if (data.horizon != 1) written["horizon"] = data.horizon;
    if (data.pairs != 0) written["pairs"] = data.pairs;
    if (data.padLeft) written["pad_left"] = true;
    if (data.vocabulary) written["vocabulary"] = writeVocabulary(*data.vocabulary);
    if (!data.classes.empty()) written["classes"] = listOf(data.classes);
    return written;
}

}  // namespace mantissa
