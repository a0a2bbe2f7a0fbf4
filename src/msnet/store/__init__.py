"""The run folder and its format."""

from msnet.store.config import CONFIG, FORMAT_VERSION, RunConfig, parse_config, read_config, write_config
from msnet.store.records import CRF_TUNING, LOG, SOURCE, SPLITS, SeenImage, read_log, read_splits, write_split
from msnet.store.saved_model import WEIGHTS, find_run, load_model, save_model
from msnet.store.weights_file import read_tensors, write_tensors

__all__ = [
    "CONFIG",
    "CRF_TUNING",
    "FORMAT_VERSION",
    "LOG",
    "SOURCE",
    "SPLITS",
    "WEIGHTS",
    "RunConfig",
    "SeenImage",
    "find_run",
    "load_model",
    "parse_config",
    "read_config",
    "read_log",
    "read_splits",
    "read_tensors",
    "save_model",
    "write_config",
    "write_split",
    "write_tensors",
]
