#pragma once

/// Marks a symbol that the shared libraries export. All others are hidden.
#define GRADWIRE_API __attribute__((visibility("default")))
