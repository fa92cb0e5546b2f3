# The tests spend their time in these two, so they are optimised.
add_library(gradwire_simulated_network STATIC network.cpp timeline.cpp)
target_include_directories(gradwire_simulated_network PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gradwire_simulated_network PUBLIC gradwire_internal)

add_library(gradwire_simulator STATIC audit.cpp rank.cpp reference.cpp regrouping.cpp setup.cpp trial.cpp)
target_link_libraries(gradwire_simulator
  PUBLIC gradwire_simulated_network gradwire_base gradwire_transport gradwire_cluster gradwire_collective)
foreach(library gradwire_simulated_network gradwire_simulator)
  target_compile_options(${library} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
endforeach()

gradwire_add_test(simulator SOURCES collectives_test.cpp council_test.cpp failover_test.cpp faults_test.cpp network_test.cpp LINK gradwire_simulator)
set_tests_properties(simulator PROPERTIES TIMEOUT 3600)  # for GW_TEST_LONG
if(GRADWIRE_SANITIZE MATCHES thread)  # it has only one
  set_tests_properties(simulator PROPERTIES DISABLED ON)
endif()

add_executable(simulate_scaling scaling.cpp)
set_target_properties(simulate_scaling PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(simulate_scaling PRIVATE gradwire_simulator)
