add_executable(soak_member member.cpp network_scenes.cpp round.cpp training_scene.cpp)
set_target_properties(soak_member PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(soak_member PRIVATE -O0)
target_link_libraries(soak_member PRIVATE gradwire)
