// Seeded damage to a tokenizer.json. Each must work or be refused, soon and within bounds of memory.

#include "engine/data/tokenizer/tokenizer.h"
#include "tests/fuzz/mutations.h"
#include "tests/support/language_models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class TokenizerMutationTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void damagedTokenizers() {
        const Value recorded = recordedJson("tokenizers.json.gz");
        const auto samples = JsonCursor(recorded)["tokenizers"].members();
        tryDamage(300, [&](Random& random) {
            Config document = parseJson(samples[random() % samples.size()].second["json"].string()).as<Config>();
            // By section, as the vocabulary would otherwise take nearly all the damage.
            Value& section = std::next(document.begin(), static_cast<int64_t>(random() % document.size()))->second;
            section = mutated(section, random);
            const Tokenizer tokenizer(writeJson(document));
            const TokenIds ids = tokenizer.encode(" the cat's\t<mask> <r> 12 ﬁ 猫🙂</s>\n");
            tokenizer.decode(ids);
            for (const int32_t id : ids) tokenizer.label(id);
        });
    }
};

REGISTER_TEST_CLASS(TokenizerMutationTest)
#include "tokenizer_mutation_test.moc"
