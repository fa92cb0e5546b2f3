#pragma once

#include <sys/wait.h>

#include <span>
#include <vector>

namespace gradwire::launch {

/// From now on, a descendant whose parent ends becomes this process's child.
void adopt_orphans();

/// Whether a child, running or ended, matches. The arguments are those of waitid.
bool has_child(idtype_t kind, pid_t id);

/// This process's children, running or ended.
std::vector<pid_t> list_children();

/// Kills and reaps every child but `spared`. After `adopt_orphans` that means every descendant.
void kill_children(std::span<const pid_t> spared = {});

}  // namespace gradwire::launch
