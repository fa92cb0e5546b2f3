#include "cli/train_flags.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "models/folders/config.hpp"

namespace gradwire::cli {

void check_flags_for(std::string_view model, const TrainArguments& arguments) {
  const bool is_gpt = folders::is_gpt(model);
  const bool is_resnet = folders::is_resnet(model);
  const bool is_tabular = folders::is_tabular(model);
  const bool takes_clicks = std::ranges::count(click_model_names(), model) > 0;
  const auto only_if = [&](bool suits, std::initializer_list<const char*> flags, std::string_view why) {
    if (!suits) refuse_flags(arguments, flags, why);
  };
  only_if(is_gpt, {"--length", "--layers", "--heads", "--vocabulary"}, "applies to gpt and gpt2 alone");
  only_if(is_gpt || is_tabular, {"--dropout"}, "applies to gpt, gpt2 and tabular alone");
  const std::string not_csv =
      fmt::format("applies to CSV files alone, whose model is tabular and not {}", model);
  only_if(is_tabular, {"--label", "--text", "--numbers", "--ignored", "--hidden"}, not_csv);
  only_if(is_tabular, csv_format_flags, not_csv);
  // Some would mean the last one, as with any other flag, and some would mean all.
  only_if(!is_tabular || !arguments.repeats_data, {"--data"},
          "is given more than once. Name all CSV files after one --data");
  if (!is_tabular && arguments.data_paths.size() > 1)
    fail("--data has {} paths, and {} takes one, which may be a folder", arguments.data_paths.size(), model);
  only_if(is_gpt || takes_clicks, {"--width"}, "applies to gpt, gpt2 and dlrm alone");
  only_if(is_gpt || is_resnet, {"--recompute"}, "applies to the ResNets and GPTs alone");
  only_if(is_resnet, {"--sync-batch-norm"}, "applies to the ResNets alone");
  only_if(!is_gpt && !is_tabular && !takes_clicks, picture_flags, "applies to pictures alone");
  only_if(!takes_clicks, {"--init"}, "does not apply to lr and dlrm, which go on with --resume");
  only_if(!takes_clicks || arguments.validation.fraction == 0, {"--val"},
          "must be a path for lr and dlrm: a click log's length is not known beforehand");
  only_if(arguments.init.empty(), {"--width", "--layers", "--heads", "--vocabulary", "--hidden"},
          "does not apply with --init, whose model has its size already");
  only_if(arguments.init.empty(), {"--text", "--numbers", "--ignored"},
          "does not apply with --init, whose model has its columns already");

  const std::string rule = arguments.optimizer.value_or("adamw");
  if (!takes_clicks && rule != "adamw" && rule != "sgd")
    fail("--optimizer {} is for lr and dlrm; {} takes adamw or sgd", rule, model);
}

}  // namespace gradwire::cli
