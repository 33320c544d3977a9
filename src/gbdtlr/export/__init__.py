"""A model as a shared library that needs no Python. Start at `writing.py`; `scoring.py` is what it runs."""

from gbdtlr.export.writing import Exported, export

__all__ = ["Exported", "export"]
