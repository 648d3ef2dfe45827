#include "app/cli/options/data_options.h"

#include "engine/support/error.h"

namespace mantissa::cli {

void DataOptions::declare(ArgumentParser& parser) {
    parser.option("--data", "PATH", &path,
                  "A .csv, .tsv, .txt, .npz, .safetensors, .npy or IDX file, a folder of images or of IDX files, or "
                  "generated:NAME (spirals, wide-range, dates or shapes)");
    parser.option("--target", "COLUMN", &target, "The column or array to predict");
    parser.option("--task", "TASK", &task,
                  "classification, regression, reconstruction, forecast, translation or next-character. Default: as "
                  "the data suggests");
    parser.option("--decimal", "MARK", &decimal, "A table's decimal mark, where it is in doubt: point or comma");
}

DataSpec DataOptions::source() const {
    return within("--data", [&] { return DataSpec::at(path.value_or("")); });
}

void DataOptions::applyTo(DataSpec& data) const {
    if (target) data.target = *target;
    if (task) data.task = within("--task", [&] { return kDataTasks.parse(*task); });
    if (decimal) data.decimal = within("--decimal", [&] { return kDecimalMarks.parse(*decimal); });
}

void SplitOptions::declare(ArgumentParser& parser) {
    parser.option("--validation-split", "SHARE", &validationSplit, "Hold out this share of the rows");
    parser.flag("--no-shuffle", &noShuffle, "Take batches in file order");
}

void SplitOptions::applyTo(DataSpec& data) const {
    if (!validationSplit) return;
    const double fraction = *validationSplit;
    if (!(fraction >= 0 && fraction < 1))
        refuse("--validation-split is {:g}, but must be at least 0 and below 1.", fraction);
    data.validationSplit = fraction;
}

void SplitOptions::applyTo(TrainingConfig& training) const {
    if (noShuffle) training.shuffle = false;
}

}  // namespace mantissa::cli
