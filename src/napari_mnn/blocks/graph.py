"""A job as a dask graph: survey each problem, solve its blocks, and add up what they report."""

import itertools
import tempfile
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from napari_mnn.blocks import overview, survey
from napari_mnn.blocks.border import find_border
from napari_mnn.blocks.progress import Callback, Progress
from napari_mnn.blocks.reach import workers_reach
from napari_mnn.blocks.sink import StoreSink
from napari_mnn.blocks.solve import Job, solve_block
from napari_mnn.blocks.source import Source
from napari_mnn.blocks.spool import read_once
from napari_mnn.blocks.task import Survey
from napari_mnn.blocks.tiling import Position
from napari_mnn.blocks.workers import Cluster, Graph, Site, Threads, serially, threads
from napari_mnn.solver.sensor.instrument import Instrument
from napari_mnn.solver.tally import Tally, total
from napari_mnn.storage.layout import SCRATCH

Problem = tuple[int, ...]

FAN_IN = 8


class Builder:
    """Collects tasks, and returns references to them for later tasks' arguments."""

    def __init__(self, site: Site) -> None:
        self.graph: Graph = {}
        self._token = uuid4().hex
        self.site = self.data(site)

    def data(self, value: Any) -> Any:
        """What many tasks need, so that it is sent once to each worker."""
        from dask.task_spec import DataNode

        return self._node(DataNode(self._key("data"), value))

    def task(self, function: Callable[..., Any], *arguments: Any) -> Any:
        from dask.task_spec import Task

        return self._node(Task(self._key(function.__name__), serially, function, *arguments))

    def _key(self, name: str) -> tuple[str, int]:
        return f"{name.strip('_')}-{self._token}", len(self.graph)

    def _node(self, node: Any) -> Any:
        self.graph[node.key] = node
        return node.ref()


def execute(job: Job, client: Any, callback: Callback) -> tuple[Tally, dict[Problem, Instrument]]:
    """Fill the job's sink. Also returns what was measured of each problem, if the task asks."""
    problems = job.problems()
    positions = list(filter(job.own, np.ndindex(job.tiling.counts)))
    count = len(positions) * len(problems)
    progress = Progress(callback, count)
    progress.finish(None, 0)
    with ExitStack() as stack:
        sink = job.sink
        runner: Threads | Cluster | None = None
        if isinstance(sink, StoreSink):
            scratch = stack.enter_context(sink.open())
            if client is not None and workers_reach(client, job.source, sink.door):
                runner, site = Cluster(client, progress), Site(sink.check_open)
        else:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=SCRATCH)))
        if runner is None:
            runner = site = stack.enter_context(threads(progress, client))

        def each(function: Callable[..., Any], value: Any, items: Iterable[Any]) -> Any:
            plan = Builder(site)
            shared = plan.data(value)
            keys = [plan.task(function, plan.site, shared, item).key for item in items]
            return runner.run(plan.graph, keys)

        block = job.source.axes.shape_of(job.tiling.block)
        once = partial(read_once, block=block, scratch=scratch, each=each, here=runner is site)
        job = job if job.box else replace(job, source=job.source.mapped(once))
        if job.source.may_have_border:
            borders = zip(problems, each(find_border, job.source, problems), strict=True)
            known = {problem: border for problem, border in borders if border is not None}
            job = replace(job, source=replace(job.source, borders=known))

        def solve(job: Job, blocks: dict[Problem, Any], wide: bool) -> tuple[Tally, Any]:
            plan, keys, counted = build(job, site, blocks, wide)
            tally, *found = runner.run(plan, keys, counted)
            return tally, dict(zip(blocks, found, strict=False))

        tally, found = solve(job, dict.fromkeys(problems, positions), False)
        if tally.waiting:
            groups = itertools.groupby(sorted(tally.waiting), lambda block: block[0])
            waiting = {problem: [position for _, position in group] for problem, group in groups}
            if job.task.survey is not None:
                job = replace(
                    job, task=replace(job.task, survey=replace(job.task.survey, known=found))
                )
            tally = total(tally, solve(job, waiting, True)[0])
    progress.finish(None, count)
    if not (tally.observed or job.box):
        raise ValueError(overview.NOTHING_OBSERVED.format(""))
    return tally, found


def build(
    job: Job, site: Site, blocks: dict[Problem, Iterable[Position]], wide: bool
) -> tuple[Graph, list[Any], list[Any]]:
    """The graph for some blocks of each problem. With `wide` they get the coarse overview.

    Also returns the keys of the tally and of each problem's instrument, and those of the blocks.
    """
    plan, task, axes = Builder(site), job.task, job.source.axes
    source, shared = plan.data(job.source), plan.data(replace(job, task=replace(task, survey=None)))
    solved, instruments = [], []
    for problem, positions in blocks.items():
        found = coarse = None
        given = plan.site, source, problem
        if task.survey is not None:
            found = add_survey(plan, job.source, source, problem, task.survey)
            found = plan.task(survey.to_replace, found, task.survey.defects, task.stripes)
            instruments.append(found.key)
        if wide:
            cells = [plan.task(overview.cell_medians, *given, run) for run in overview.runs(axes)]
            coarse = plan.task(overview.inpainted, *given, *cells)
        runs = overview.runs(axes, task.stripes) if task.stripes else []
        lines = [plan.task(overview.line_fits, *given, run, task.stripes) for run in runs]
        starts = [run.start for run in runs]
        for position in positions:
            planes = job.tiling.span(position)[0]
            fits = lines[max(0, bisect(starts, planes.start) - 1) : bisect(starts, planes.stop - 1)]
            solved.append(
                plan.task(solve_block, plan.site, shared, problem, position, found, coarse, *fits)
            )
    sums = [plan.task(total, *few) for few in _few_at_a_time(solved)]
    while len(sums) > 1:
        sums = [plan.task(total, *few) for few in _few_at_a_time(sums)]
    return plan.graph, [sums[0].key, *instruments], [block.key for block in solved]


def add_survey(plan: Builder, source: Source, shared: Any, problem: Problem, wish: Survey) -> Any:
    """Add the tasks that measure one problem. `shared` refers to the source in the graph."""
    if wish.known is not None:
        return plan.data(wish.known[problem])
    given, parts = (plan.site, shared, problem), []
    for piece in survey.pieces(source.axes, wish.defects):
        sample = plan.task(survey.sample, *given, piece)
        if piece.first:
            figures = plan.task(survey.of_whole_planes, sample)
        suspects = plan.task(survey.search, plan.site, sample, piece, source.axes.extent[0])
        runs = survey.stretches(source.axes, piece)
        parts += [plan.task(survey.follow, *given, piece, suspects, run) for run in runs]
    return plan.task(survey.instrument, figures, *parts)


def measure(source: Source, callback: Callback) -> dict[Problem, Instrument]:
    """Only survey each problem."""
    problems = list(source.axes.problems())
    progress = Progress(callback, len(problems))
    with threads(progress) as site:

        def done(problem: Problem, found: Instrument) -> Instrument:
            site.tick(problem, 1)
            return found

        plan = Builder(site)
        shared = plan.data(source)
        found = {p: add_survey(plan, source, shared, p, Survey(defects=True)) for p in problems}
        keys = [plan.task(done, *item).key for item in found.items()]
        return dict(zip(problems, site.run(plan.graph, keys), strict=True))


def _few_at_a_time(items: list[Any]) -> Iterator[tuple[Any, ...]]:
    return itertools.batched(items, FAN_IN, strict=False)
