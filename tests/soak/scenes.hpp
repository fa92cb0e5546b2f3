#pragma once

// What the workers of a round do until they are told to end. Each checks its results as it goes.

#include "round.hpp"

/// Collectives and messages on duplicates and parts. In an elastic job it shrinks and grows too.
void play_collectives(Round& round, gw::Communicator& world);

/// Parameter clients, with dense and sparse tables.
void play_tables(Round& round, gw::Communicator& world);

/// A Trainer that a Predictor follows, and then those who read its folder.
void play_training(Round& round, gw::Communicator& world);
