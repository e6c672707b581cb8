"""The one way that a command is run: for one input, or for a batch with several at a time."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from msseg.errors import MssegError, OutputError, SettingError
from msseg.files.formats import CSV, GEOPACKAGE, JPEG, STREAMED, TIFF
from msseg.files.safety.staging import Drafts, writing
from msseg.files.write.outputs import Target, output_format
from msseg.image.source import Source
from msseg.jobs.commands import Command
from msseg.jobs.opening import Access, opened
from msseg.jobs.planning import Job
from msseg.jobs.report import Report
from msseg.stages.tile_size import TileCost
from msseg.stages.workplace import Workplace
from msseg.tiling.resources import Budget, SharedBudget
from msseg.tiling.workers import Workers

SMALL_PIXELS = 1_000_000


@dataclass
class Run:
    """One input on its way to its outputs. A command's task calls these methods in their order."""

    job: Job
    command: Command
    report: Report
    drafts: Drafts  # where the outputs are drafted
    memory: SharedBudget
    workers: Workers
    is_one_of_many: bool
    cleanup: contextlib.ExitStack  # closed before the outputs appear
    in_tiles: bool = False
    targets: list[Target] = field(default_factory=list)

    @property
    def access(self) -> Access:
        """What most commands need of their input."""
        command = self.command
        return Access(
            memory=self.memory,
            threads=1 if self.is_one_of_many else self.workers.count,
            settings=command.settings,
            can_tile=command.takes_batches,
            takes_stacks=command.takes_batches,
            bands=command.given_bands,
        )

    def open(self, access: Access | None = None, file: BinaryIO | None = None) -> Source:
        """The input image. `file` is the input, if it has been opened already."""
        opening = opened(self.job, self.command, access or self.access, self.drafts, file)
        image, self.in_tiles = self.cleanup.enter_context(opening)
        if self.is_one_of_many and math.prod(image.size) < SMALL_PIXELS:
            self.workers = Workers(report=self.workers.report)  # The other cores have other files.
        return image

    def draft(self, image: Source, smooth: float | None = None) -> list[Target]:
        """The outputs, if their formats can hold what is made of this image."""
        for output in self.job.outputs:
            form = output_format(output.kind, output.format, image)
            if form == GEOPACKAGE:
                from msseg.files.vectors.geopackage import require_room

                require_room(output.name, image.bands)
            draft = self.drafts.draft(output.name)
            self.targets.append(Target(output.kind, output.name, form, draft, output.cut, smooth))
        return self.targets

    def workplace(self, image: Source, cost: TileCost) -> Workplace:
        """In memory, in tiles or on a cluster."""
        place = Workplace.of(image, self.workers, self.memory.budget)
        if self.in_tiles or image.layout.frames:
            self._require_streaming(image)
            name = self.targets[0].name if self.targets else "-"
            place = replace(place, scratch=self.drafts.scratch(name))
            self.cleanup.enter_context(writing(name))  # The results wait on that output's disk.
        if self.in_tiles:
            place = place.in_tiles(cost, self.command.tile)
            self.report.tiles = len(place.blocks)
        if address := self.command.scheduler:
            from msseg.tiling.cluster import connected

            cluster = self.cleanup.enter_context(connected(address, self.workers.report))
            # --memory is then that of a worker, and says nothing of this machine.
            place = replace(place, executor=cluster, budget=Budget())
        return place

    def _require_streaming(self, image: Source) -> None:
        """Only some formats are written a part at a time."""
        need = math.prod(image.size) * (16 + 4 * image.bands * image.dtype.itemsize)
        for target in self.targets:
            is_whole = target.is_image and not target.is_montage(image)
            if is_whole and target.format not in STREAMED and not self.memory.budget.fits(need):
                raise OutputError(f"{target.name} would not fit in memory: name a .tif instead")

    def note_lost_georeferencing(self, image: Source) -> None:
        for target in self.targets if image.metadata.geotags else ():
            is_data = target.kind in ("filtered", "labels", "class_map")
            if is_data and target.format not in (TIFF, JPEG):
                note = "%s holds no georeferencing; .tif does"
                logging.getLogger("msseg").info(note, target.format.name)


def run_job(
    job: Job, command: Command, memory: SharedBudget, workers: Workers, is_one_of_many: bool = False
) -> Report:
    start = time.perf_counter()
    report = Report(input=job.input.file, outputs=[output.name for output in job.outputs])
    if command.templates and not job.outputs:
        report.skipped = True
    else:
        with Drafts(command.overwrite) as drafts, contextlib.ExitStack() as cleanup:
            run = Run(job, command, report, drafts, memory, workers, is_one_of_many, cleanup)
            command.perform(run)
    report.seconds = round(time.perf_counter() - start, 4)
    return report


def run_jobs(
    jobs: list[Job], command: Command, progress: Callable[[str, float], None]
) -> Generator[Report, None, None]:
    """A report for each job, in order. `progress` is told an input's name and the share done."""
    shared = [output for output in jobs[0].outputs if output.is_shared]
    with Drafts(command.overwrite) as drafts:
        # Each job writes its part of a shared table to the scratch folder, as a file of its own.
        parts = {
            (number, output): str(drafts.scratch(output.name) / f"part-{number}-{place}")
            for number in range(len(jobs))
            for place, output in enumerate(shared)
        }
        redirected = [
            replace(
                job, outputs=tuple(replace(o, name=parts.get((n, o), o.name)) for o in job.outputs)
            )
            for n, job in enumerate(jobs)
        ]
        done = []
        with contextlib.closing(_run_each(redirected, command, progress)) as reports:
            for number, report in enumerate(reports):
                if not report.error:
                    done.append(number)
                    report.outputs = [output.name for output in jobs[number].outputs]
                yield report
        for output in shared if done else ():
            from msseg.files.tables.regions import join_tables

            tables = [(jobs[number].input.file, Path(parts[number, output])) for number in done]
            with writing(output.name):
                join_tables(drafts.draft(output.name), output.format or CSV, tables)


def _run_each(
    jobs: list[Job], command: Command, progress: Callable[[str, float], None]
) -> Generator[Report, None, None]:
    memory = SharedBudget(Budget(command.memory_bytes))
    workers = Workers.of(command.threads)

    def attempt(job: Job) -> Report:
        start = time.perf_counter()
        own = replace(workers, report=lambda share: progress(job.input.file, share))
        try:
            return run_job(job, command, memory, own, is_one_of_many=len(jobs) > 4 * own.count)
        except MssegError as error:
            if isinstance(error, SettingError) and not command.takes_batches:
                raise  # The options do not suit its one input.
            reason = str(error)
        except MemoryError:
            reason = "not enough memory"
        except Exception as error:  # Our own fault on one file must not end a night's batch.
            reason = f"msseg failed unexpectedly: {error!r}"
        finally:
            own.report(1)
        seconds = round(time.perf_counter() - start, 4)
        return Report(input=job.input.file, outputs=[], error=reason, seconds=seconds)

    lanes = ThreadPoolExecutor(min(workers.count, len(jobs)))  # one for each file in flight
    try:
        yield from lanes.map(attempt, jobs)
    finally:
        lanes.shutdown(cancel_futures=True)
