"""Failures that the user can mend. Each message names the cause and the fix; the CLI prints it as it is."""


class MSNetError(Exception):
    """Base of every error that MSNet raises on purpose."""


class DataError(MSNetError, ValueError):
    """An image, a label file or a data folder cannot be used."""


class SettingsError(MSNetError, ValueError):
    """An option is unknown, out of range, or at odds with another."""


class RunError(MSNetError):
    """A run folder cannot be read or written."""


class WeightsError(MSNetError):
    """Pretrained weights cannot be fetched or do not fit."""


class ExportError(MSNetError):
    """An exported model cannot be made, or failed its own check."""
