
#include "diagnosis/train/outcome.h"
#include "report/json/parts.h"

namespace ddpdoctor {
namespace {

Json ranks_json(const Roster& roster, const TrainRun& run) {
  const auto members = members_by_rank(roster);
  Json ranks = Json::array();
  for (const auto& pace : run.paces) {
    ranks.push_back({{"rank", ranks.size()},
                     {"node", roster[members[ranks.size()]].node},
                     {"threads", pace.threads},
                     {"compute_seconds", seconds(pace.compute)},
                     {"wait_seconds", seconds(pace.wait)}});
  }
  return ranks;
}

Json run_json(const Roster& roster, const TrainRun& run) {
  const auto& training = *roster.front().launch.training;
  const auto outcome = outcome_of(roster, run);
  Json stragglers = Json::array();
  for (const auto& each : outcome.stragglers) stragglers.push_back(each.rank);
  Json curve = Json::array();
  for (const auto& point : run.curve) curve.push_back({point.step, point.loss});
  return {{"model", name_of(training.model)},
          {"engine", name_of(run.engine)},
          {"steps", run.progress.steps},
          {"loss_first", save_json(run.first_loss)},
          {"loss_last", save_json(run.progress.loss)},
          {"accuracy", save_json(outcome.accuracy)},
          {"images_per_second", save_json(outcome.images_per_second)},
          {"replicas_identical", save_json(outcome.replicas_identical)},
          {"accuracy_bar", outcome.accuracy_bar},
          {"gradient_error", save_json(outcome.gradient_error)},
          {"gradient_tolerance", GroupAudit::tolerance},
          {"parameters", run.parameters},
          {"data", name_of(outcome.data.kind)},
          {"batch_size", training.batch_size},
          {"learning_rate", peak_learning_rate(training, total_ranks(roster))},
          {"compute_device", name_of(run.engine == Engine::torch ? run.tensors : Tensors::cpu)},
          {"backend", name_of(run.backend)},
          {"device", name_of(run.tensors)},
          {"scaling_efficiency", save_json(outcome.scaling_efficiency)},
          {"stragglers", stragglers},
          {"ranks", ranks_json(roster, run)},
          {"loss_curve", curve}};
}

}  // namespace

Json training_json(const RunFacts& facts) {
  Json runs = Json::array();
  for (const auto& run : facts.training) runs.push_back(run_json(facts.roster, run));
  if (runs.empty()) return nullptr;
  Json first = runs.front();
  first["runs"] = std::move(runs);
  return first;
}

}  // namespace ddpdoctor
