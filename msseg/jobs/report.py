"""What a job has to tell."""

from types import SimpleNamespace


class Report(SimpleNamespace):
    """The facts of one input's run. `vars(report)` is the command's `--json` line.

    A job that was skipped, or that failed in a batch, has none of the settings.
    """

    input: str
    outputs: list[str]
    seconds: float
    skipped: bool = False  # whether all its outputs existed
    error: str | None = None  # in a batch; the functions on one file raise instead

    axes: str  # as msseg read them, such as "yxc" or "tzyx"
    shape: list[int]  # along those
    spacing: list[float] | None  # the step along each spatial axis, if it is known
    unit: str | None  # of the spacing
    band_names: dict[str, str]  # of those that the file names, by their numbers in the columns

    # Only after filtering or segmenting:
    solver: str
    search: str  # exact or pooled
    kernel: str
    beta: float | None
    tol: float
    max_iter: int
    hs: float  # in pixels along X
    hr: float
    space: str
    range: list[list[float]]  # the low and the high level of each band
    iterations: float  # steps for each valid pixel, or a dynamic solver's rounds
    tiles: int | None = None

    # Only after segmenting:
    min_size: int
    grouping: str
    regions: int | list[int] | None = None  # in all frames; a list if there are several cuts
    classes: int | list[int] | None = None  # likewise

    # Only after finding objects:
    objects: int | None = None  # in all frames
    objects_by_frame: list[int] | None = None
    diameter: float  # of a typical object, in pixels along X
    dark: bool

    labels: str | None = None  # the file whose `regions` were measured

    # Only from the commands `cluster` and `compare`:
    bandwidth: float
    columns: list[str]  # of a point
    modes: list[list[float]]
    hex: list[str] | None = None  # an image's palette
    clusters: int
    sizes: list[float]
    bin_seeding: bool
    visits: int
    solvers: list[dict[str, str | float]]  # what each one took and found
