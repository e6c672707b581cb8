"""Help whose options are grouped by job."""

from collections.abc import Callable
from typing import Any

import click

from msseg.cli.options import Command, group

OTHER_OPTIONS = "Other options"
_TITLES: dict[click.Parameter, str] = {}


def section(title: str, *options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Add options to a `Sectioned` command, under a heading of its help."""

    def decorate(command: Command) -> Command:
        before = len(getattr(command, "__click_params__", []))
        command = group(*options)(command)
        _TITLES.update(dict.fromkeys(vars(command)["__click_params__"][before:], title))
        return command

    return decorate


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(_TITLES.get(option, OTHER_OPTIONS), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
