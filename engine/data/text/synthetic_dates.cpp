#include "engine/data/text/synthetic_dates.h"

#include <QDate>
#include <QLocale>
#include <array>

#include "engine/data/batch_sampler.h"

namespace mantissa {

std::vector<SentencePair> generateDates() {
    constexpr int64_t kCount = 22'000;
    const std::array<QString, 4> spellings{"d MMMM yyyy", "MMM d, yyyy", "dd.MM.yyyy", "MM/dd/yyyy"};
    const QDate first(1950, 1, 1);
    BatchSampler days(first.daysTo(first.addYears(100)), {.batchSize = kCount});
    std::vector<SentencePair> pairs;
    for (const int64_t day : days.rowsOf(1)) {
        const QDate date = first.addDays(day);
        pairs.push_back({QLocale::c().toString(date, spellings[pairs.size() % spellings.size()]).toStdU32String(),
                         date.toString(Qt::ISODate).toStdU32String()});
    }
    return pairs;
}

}  // namespace mantissa
