from msnet.data.options import DataOptions

__all__ = ["DataOptions"]
