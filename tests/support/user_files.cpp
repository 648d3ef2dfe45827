#include "tests/support/user_files.h"

#include "engine/io/disk.h"

namespace mantissa::testing {

std::string animalTable(int rows, uint64_t seed, const std::vector<std::string>& classes) {
    const Array noise = randomArray({rows, 2}, seed);
    std::string table = "mass,size,label\n";
    for (int row = 0; row < rows; ++row) {
        const std::string& name = classes[row % classes.size()];
        table += fmt::format("{},{},{}\n", 100 * (name[0] - 'a' + 1) + 10 * noise.at(2 * row),
                             5 + noise.at(2 * row + 1), name);
    }
    return table;
}

std::string priceTable() {
    std::string table = "area,price\n";
    for (int row = 0; row < 100; ++row) table += fmt::format("{},{}\n", 50 + row, 200'000 + 3000 * row);
    return table;
}

void writeImages(const Path& folder, int each, const std::vector<std::string>& colours) {
    constexpr int64_t kValues = 8 * 8 * 3;
    for (const std::string& colour : colours) {
        std::filesystem::create_directories(folder / colour);
        const int channel = colour == "red" ? 0 : colour == "green" ? 1 : 2;
        for (int i = 0; i < each; ++i) {
            const Array noise = randomArray({kValues}, 100 * channel + i, 0, 50);
            std::string bytes = "P6 8 8 255\n";
            for (int64_t k = 0; k < kValues; ++k)
                bytes += static_cast<char>(static_cast<int>(noise.at(k)) + (k % 3 == channel ? 200 : 0));
            saveFile(folder / colour / fmt::format("{}.ppm", i), bytes);
        }
    }
}

std::vector<QStringList> readTableCells(const Path& table, char separator) {
    std::vector<QStringList> rows;
    for (const QString& line : QString::fromStdString(contentsOf(table)).split('\n', Qt::SkipEmptyParts))
        rows.push_back(line.split(separator));
    return rows;
}

}  // namespace mantissa::testing
