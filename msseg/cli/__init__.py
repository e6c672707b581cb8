"""The command line: the only code that prints. Heavy modules load inside the commands."""

from msseg.cli.process import main, run

__all__ = ["main", "run"]
