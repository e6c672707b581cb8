"""Frozen dataclasses that cost nothing to define.

`@dataclass(frozen=True)` compiles six methods for each class, on every import. For all our classes
that would be a third of a short run, so a `Record` inherits those methods instead.
"""

from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Record:
    """The annotated names of a subclass are its fields. `dataclasses.replace` works on it."""

    _fields: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__()
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would take its time to write one
        dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
        cls._fields = {each.name: each for each in fields(cls)}  # type: ignore[arg-type]

    def __init__(self, *in_order: Any, **by_name: Any) -> None:
        names = self.__match_args__[: len(in_order)]  # type: ignore[attr-defined]
        given = dict(**dict(zip(names, in_order, strict=True)), **by_name)
        for name, each in self._fields.items():
            self.__dict__[name] = given.pop(name) if name in given else _default(each)
        if given:
            raise TypeError(f"{type(self).__name__} has no field {', '.join(given)}")
        self.__post_init__()

    def __post_init__(self) -> None:
        """A subclass checks its values here."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to {name}")

    def _values(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self._fields)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        values = (f"{name}={getattr(self, name)!r}" for name in self._fields)
        return f"{type(self).__name__}({', '.join(values)})"


def _default(each: Field[Any]) -> Any:
    if each.default_factory is not MISSING:
        return each.default_factory()
    if each.default is MISSING:
        raise TypeError(f"the field {each.name} needs a value")
    return each.default
