#pragma once

// All of gradwire, but for the opt-in cuda.hpp and eigen.hpp, and the headers for writing a transport.

#include <gradwire/arrays.hpp>
#include <gradwire/click_log.hpp>
#include <gradwire/communicator.hpp>
#include <gradwire/context.hpp>
#include <gradwire/csv.hpp>
#include <gradwire/data.hpp>
#include <gradwire/embedding_bag.hpp>
#include <gradwire/error.hpp>
#include <gradwire/evaluator.hpp>
#include <gradwire/layers.hpp>
#include <gradwire/log.hpp>
#include <gradwire/models.hpp>
#include <gradwire/module.hpp>
#include <gradwire/ops.hpp>
#include <gradwire/optimizer.hpp>
#include <gradwire/parameter_server.hpp>
#include <gradwire/pictures.hpp>
#include <gradwire/predictor.hpp>
#include <gradwire/pretrained.hpp>
#include <gradwire/sparse.hpp>
#include <gradwire/splits.hpp>
#include <gradwire/tensor.hpp>
#include <gradwire/text.hpp>
#include <gradwire/trainer.hpp>
#include <gradwire/version.hpp>
