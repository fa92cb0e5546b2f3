"""Distributed training: collectives on any array, a Trainer, and parameter servers."""

from gradwire._bag import EmbeddingBag
from gradwire._client import DenseTable, ParameterClient, SparseTable, serve
from gradwire._context import is_training, no_grad, set_seed, set_tf32, set_threads, synchronize, training_mode
from gradwire._data import Batch, ClickLog, DataSplits, Dataset, open_click_log, open_dataset, StoredDataset
from gradwire._errors import Cancelled, Error, InvalidArgument, IoError, Mismatch, OutOfMemory, PeerError, PeerLost, Timeout
from gradwire._init import GpuOptions, RdmaOptions, init
from gradwire._layers import AvgPool2d, Conv2d, Dropout, Flatten, Linear, MaxPool2d, ReLU, Sequential, Sigmoid, Tanh
from gradwire._models import make_model
from gradwire._module import Module, load_weights, save_weights
from gradwire._native import Communicator, Memory, Work, __version__
from gradwire._ops import accuracy, avg_pool2d, binary_cross_entropy_with_logits, cat, clamp, conv2d, cross_entropy, custom_op, dropout, exp, gather, leaky_relu, linear, log, log_softmax, max_pool2d, maximum, minimum, mse_loss, pairwise_dots, relu, sigmoid, softmax, sqrt, square, tanh, where
from gradwire._optimizers import FTRL, SGD, Adagrad, Adam, AdamW, Schedule, SparseOptions
from gradwire._results import EpochResult, Evaluation, FitResult, SparseCounts, StepResult, TrafficStats
from gradwire._spawn import spawn
from gradwire._tensor import Parameter, Tensor, from_dlpack, full, normal, uniform, zeros
from gradwire._trainer import Loss, Trainer

__all__ = [
    "Adagrad", "Adam", "AdamW", "AvgPool2d", "Batch", "Cancelled", "ClickLog", "Communicator", "Conv2d",
    "DataSplits", "Dataset", "DenseTable", "Dropout", "EmbeddingBag", "EpochResult", "Error", "Evaluation",
    "FTRL", "FitResult", "Flatten", "GpuOptions", "InvalidArgument", "IoError", "Linear", "Loss", "MaxPool2d",
    "Memory", "Mismatch", "Module", "OutOfMemory", "Parameter", "ParameterClient", "PeerError", "PeerLost",
    "RdmaOptions", "ReLU", "SGD", "Schedule", "Sequential", "Sigmoid", "SparseCounts", "SparseOptions",
    "SparseTable", "StepResult", "StoredDataset", "Tanh", "Tensor", "Timeout", "TrafficStats", "Trainer",
    "Work", "__version__", "accuracy", "avg_pool2d", "binary_cross_entropy_with_logits", "cat", "clamp",
    "conv2d", "cross_entropy", "custom_op", "dropout", "exp", "from_dlpack", "full", "gather", "init",
    "is_training", "leaky_relu", "linear", "load_weights", "log", "log_softmax", "make_model", "max_pool2d",
    "maximum", "minimum", "mse_loss", "no_grad", "normal", "open_click_log", "open_dataset", "pairwise_dots",
    "relu", "save_weights", "serve", "set_seed", "set_tf32", "set_threads", "sigmoid", "softmax", "spawn",
    "sqrt", "square", "synchronize", "tanh", "training_mode", "uniform", "where", "zeros",
]  # fmt: skip
