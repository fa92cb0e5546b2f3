#pragma once

namespace gradwire {

/// Throws if the program has loaded another version of protobuf. The loader gives our calls to that one,
/// where they crash.
void refuse_other_protobuf();

}  // namespace gradwire
