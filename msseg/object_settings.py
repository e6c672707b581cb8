"""What a user may say about the objects to be found."""

from dataclasses import dataclass

from msseg.errors import SettingError
from msseg.settings import require_positive, require_size
from msseg.units import Quantity


@dataclass(frozen=True, kw_only=True)
class ObjectSettings:
    diameter: float | str | None = None  # of a typical object; None to measure it
    dark: bool | None = None  # whether objects are darker than the ground; None to decide
    min_size: int | str | None = None  # smaller objects are discarded
    max_size: int | str | None = None  # and so are larger ones
    exclude_border: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.diameter, str):
            Quantity.parse("diameter", self.diameter, is_length=True)
        elif self.diameter is not None:
            require_positive("diameter", self.diameter)
        if self.dark not in (None, True, False):
            raise SettingError(f"dark must be True, False or None, not {self.dark!r}")
        if self.min_size is not None:
            require_size("min_size", self.min_size)
        if self.max_size is not None:
            require_size("max_size", self.max_size)
        if self.exclude_border not in (True, False):
            raise SettingError(f"exclude_border must be True or False, not {self.exclude_border!r}")
