# What both programs share. Code that includes CLI11 runs once and is not optimised: that would take minutes.
add_library(gradwire_command STATIC command.cpp)
target_compile_definitions(gradwire_command PRIVATE GRADWIRE_VERSION="${PROJECT_VERSION}")
target_compile_options(gradwire_command PUBLIC -O0)
target_link_libraries(gradwire_command PUBLIC gradwire_internal CLI11::CLI11)

add_executable(gradwire_cli
  doctor_command.cpp
  doctor_text.cpp
  main.cpp
  run_command.cpp
  train_classifier.cpp
  train_clicks.cpp
  train_command.cpp
  train_job.cpp
  train_progress.cpp
  train_signals.cpp
)
set_target_properties(gradwire_cli PROPERTIES OUTPUT_NAME gradwire)
target_link_libraries(gradwire_cli PRIVATE gradwire_command gradwire_diagnose gradwire_launch gradwire)
