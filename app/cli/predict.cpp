#include <iostream>

#include "app/cli/commands.h"
#include "app/jobs/backends.h"
#include "app/jobs/prediction.h"
#include "engine/io/json.h"

namespace mantissa::cli {

int predict(const Options& options) {
    if (options.out.empty()) return decode(options);
    const Project project = requestedProject(options);
    if (project.variants.size() > 1) refuse("predict runs one model. Choose one --variant.");
    within(options.model, [&] { lower(project.graph, project.variants.front().policies).requireDeclaredDtypes(); });
    const PredictionReport report = mantissa::predict({project,
                                                       options.out,
                                                       options.training ? Mode::InferAsInTraining : Mode::Infer,
                                                       {requestedStore(options)},
                                                       cancelledBySignals()},
                                                      *makeBackend({options.backend, options.threads}));
    printNotices(report.notices);
    warnIfUntrained(project, options);
    for (const auto& [name, shape] : report.outputs) {
        const JsonFields fields{
            {"output", name}, {"shape", Value::List(shape.begin(), shape.end())}, {"arithmetic", report.arithmetic}};
        std::cout << (options.json ? jsonLine(fields)
                                   : fmt::format("Wrote {} {} to {} ({}).", name, describe(shape), options.out,
                                                 report.arithmetic))
                  << '\n';
    }
    if (report.fault.empty()) return 0;
    std::cerr << "mantissa: " << report.fault << '\n';
    return 1;
}

}  // namespace mantissa::cli
