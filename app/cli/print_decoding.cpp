#include "app/cli/print_decoding.h"

#include <algorithm>
#include <iostream>

#include "app/cli/notices.h"
#include "app/cli/print_table.h"
#include "engine/data/text/corpus.h"
#include "engine/io/json.h"
#include "engine/io/unicode.h"

namespace mantissa::cli {
namespace {

void printOutputJson(const DecodeResult& result, const VariantOutput& output) {
    JsonFields fields{{"input", utf8(result.prompt)},
                      {"variant", output.name},
                      {"twin", &output == &result.twin},
                      {"text", utf8(result.textOf(output))},
                      {"finite", !output.decoded.hitNonFinite}};
    const auto configOf = [](const FirstMismatch::Choice& choice) {
        return Config{{"character", utf8({&choice.character, 1})},
                      {"probability", choice.underVariant},
                      {"twin_probability", choice.underTwin}};
    };
    if (const std::optional<FirstMismatch>& mismatch = output.firstMismatch) {
        fields.emplace_back("first_difference", Config{{"index", static_cast<int64_t>(mismatch->position)},
                                                       {"chosen", configOf(mismatch->variantChoice)},
                                                       {"twin_chosen", configOf(mismatch->twinChoice)}});
    }
    Config errors;
    for (const auto& [layer, byStep] : output.stateErrors) errors[layer] = Value::List(byStep.begin(), byStep.end());
    if (!errors.empty()) fields.emplace_back("state_error", errors);
    std::cout << jsonLine(fields) << '\n';
}

void printOutputText(const DecodeResult& result, const VariantOutput& output, size_t nameWidth) {
    std::u32string text = result.textOf(output);
    if (output.firstMismatch) {
        const size_t index = output.firstMismatch->position;
        text.replace(index, 1, U'[' + charactersOf(visibleForm(output.firstMismatch->variantChoice.character)) + U']');
    }
    const std::string indent(nameWidth + 4, ' ');
    std::cout << "  " << output.name << indent.substr(charactersOf(output.name).size() + 2);
    for (const char byte : utf8((result.isTranslation ? U"" : result.prompt) + text))
        std::cout << byte << (byte == '\n' ? indent : "");
    std::cout << '\n';
    if (output.firstMismatch) std::cout << indent << describe(*output.firstMismatch) << '\n';
    if (output.decoded.hitNonFinite) std::cout << indent << "It stops here, since its next scores are not finite.\n";
}

}  // namespace

void printDecoding(const DecodeResult& result, bool json) {
    if (!result.notice.empty()) std::cerr << "mantissa: " << result.notice << '\n';
    size_t nameWidth = result.twin.name.size();
    for (const VariantOutput& output : result.variants)
        nameWidth = std::max(nameWidth, charactersOf(output.name).size());
    if (!json) std::cout << utf8(result.prompt) << '\n';
    const auto printOne = [&](const VariantOutput& output) {
        json ? printOutputJson(result, output) : printOutputText(result, output, nameWidth);
    };
    std::ranges::for_each(result.variants, printOne);
    printOne(result.twin);
}

void printExactMatchScores(DecodeRequest request, const DataSpec& data, Backend& backend, bool json) {
    const Corpus corpus = readCorpus(data);
    printNotices(corpus.notices);
    const bool heldOut = corpus.validation.size() > 0;
    const std::vector<SentencePair>& pairs = (heldOut ? corpus.validation : corpus.training).pairs;
    request.variants.push_back(request.twin());
    std::vector<Row> rows{{"Variant", "Exactly right", heldOut ? "Of the held-out pairs" : "Of all pairs", "Share"}};
    for (const DecodeVariant& variant : request.variants) {
        const int64_t exact = countExactMatches(request.model, variant, pairs, backend);
        const double fraction = static_cast<double>(exact) / static_cast<double>(pairs.size());
        rows.push_back(
            {variant.name, std::to_string(exact), std::to_string(pairs.size()), fmt::format("{:.4f}", fraction)});
        if (json)
            std::cout << jsonLine({{"variant", variant.name},
                                   {"framework", kFrameworks.of(variant.policies.framework)},
                                   {"twin", &variant == &request.variants.back()},
                                   {"exact", exact},
                                   {"pairs", std::ssize(pairs)},
                                   {"held_out", heldOut},
                                   {"share", fraction}})
                      << '\n';
    }
    if (!json) printTable(rows);
}

}  // namespace mantissa::cli
