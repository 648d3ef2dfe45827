#include "app/cli/notices.h"

#include <iostream>

namespace mantissa::cli {

void printNotices(const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) std::cerr << "mantissa: " << notice << '\n';
}

void printNotices(const Project& project) {
    printNotices(projectNotices(project));
}

}  // namespace mantissa::cli
