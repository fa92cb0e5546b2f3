#include "harness.hpp"

int main(int /*argc*/, char** argv) { examples.at(argv[1])(); }
