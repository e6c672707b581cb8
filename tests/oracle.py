"""Slow, obvious versions of the algorithms, in float64. This imports nothing from msseg."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist

MERGE_DISTANCE = 0.07
# How far rounding can move a distance, in bandwidths. The tests' images have colours of some ten
# bandwidths, where float32 numbers lie 1e-6 apart.
FLOAT32_ROUNDING = 3e-6
FLOAT64_ROUNDING = 1e-9


def profile(kernel, squared):
    weights = {
        "epanechnikov": lambda: (squared < 1) * 1,
        "biweight": lambda: (squared < 1) * (1 - squared),
        "gaussian": lambda: np.exp(-squared / 2) * (squared < 9),
    }
    return weights[kernel]()


def step(centres, points, weights, kernel, spatial):
    """The shifts and the windows' weights, for points in units of their bandwidths."""
    g = weights * profile(kernel, cdist(centres[:, :spatial], points[:, :spatial], "sqeuclidean"))
    if spatial < points.shape[1]:
        g *= profile(kernel, cdist(centres[:, spatial:], points[:, spatial:], "sqeuclidean"))
    return g @ points / g.sum(1, keepdims=True) - centres, g.sum(1)


def pixel_points(features, valid, hs, hr):
    return np.column_stack([np.argwhere(valid) / hs, features[valid] / hr])


def near_a_rim(centres, points, kernel, spatial, rounding):
    """For each window, whether an error of `rounding` could move a point across its rim."""
    if kernel == "biweight":  # Its weights fall to 0 at the rim, so the side does not matter.
        return np.zeros(len(centres), bool)
    radius = 3 if kernel == "gaussian" else 1
    in_space = cdist(centres[:, :spatial], points[:, :spatial])
    in_colour = cdist(centres[:, spatial:], points[:, spatial:])
    return (abs(np.maximum(in_space, in_colour) - radius) < rounding).any(axis=1)


def climb(points, weights, kernel, spatial, rounding, tol=0.01, max_iter=100):
    """Each search's end, its steps, and whether an error of `rounding` could change its course."""
    ends = points.copy()
    steps = np.zeros(len(points), int)
    in_doubt = np.zeros(len(points), bool)
    moving = np.arange(len(points))
    for _ in range(max_iter):
        shifts, _ = step(ends[moving], points, weights, kernel, spatial)
        lengths = np.linalg.norm(shifts, axis=1)
        in_doubt[moving] |= near_a_rim(ends[moving], points, kernel, spatial, rounding)
        in_doubt[moving] |= abs(lengths - tol) < rounding
        ends[moving] += shifts
        steps[moving] += 1
        moving = moving[lengths > tol]
    return ends, steps, in_doubt


class Round(NamedTuple):
    positions: np.ndarray  # of every original point
    mean_step: float
    longest_step: float
    clumps: int  # points that do not coincide
    in_doubt: bool  # rounding could have changed a decision, in this round or an earlier one


def dynamic_rounds(points, weights, solver, kernel, spatial, cell, rounding, beta=None):
    """The rounds, without end. `cell` is the size of a sorting cell.

    The points move each other, so one decision in doubt puts all of them in doubt.
    """
    owners = np.arange(len(points))
    in_doubt = False

    def sort():
        nonlocal points, weights, owners
        order = np.lexsort(np.floor(points[:, :2] / cell).T[::-1])
        points = points[order]
        weights = weights[order]
        owners = order.argsort()[owners]

    sort()
    while True:
        in_doubt |= near_a_rim(points, points, kernel, spatial, rounding).any()
        shifts, densities = step(points, points, weights, kernel, spatial)
        lengths = np.linalg.norm(shifts, axis=1)
        mean_step = np.average(lengths, weights=weights)
        if solver == "or-fdms" and beta is None and spatial < points.shape[1]:
            shifts *= np.where(np.arange(points.shape[1]) < spatial, 1.5, 1.2)
        elif solver == "or-fdms":
            shrinkage = np.ptp(points, axis=0) / np.ptp(points + shifts, axis=0)
            gradients = densities * lengths
            excess = gradients - np.average(gradients, weights=weights)
            is_borderline = abs(excess) < rounding * densities
            in_doubt |= (is_borderline & (lengths > rounding)).any()
            shifts[excess > 0] *= beta or np.clip(shrinkage.mean() / shrinkage, 1, 2)
        points = points + shifts
        sort()
        clumps = clump_numbers(points, cell)
        if solver != "dms":
            in_doubt |= merges_are_in_doubt(points, cell, rounding)
            sums = np.column_stack([np.bincount(clumps, weights * axis) for axis in points.T])
            weights = np.bincount(clumps, weights)
            points = sums / weights[:, None]
            owners = clumps[owners]
        yield Round(points[owners], mean_step, lengths.max(), clumps.max() + 1, in_doubt)


def clump_numbers(points, cell):
    """Each point follows the first leader near it in its strip, or else leads."""
    strips = np.floor(points[:, 0] / cell[0])
    leaders = []
    clumps = []
    for i, point in enumerate(points):
        near = np.linalg.norm(points[leaders] - point, axis=1) < MERGE_DISTANCE
        near &= strips[leaders] == strips[i]
        if near.any():
            clumps.append(near.argmax())
        else:
            clumps.append(len(leaders))
            leaders.append(i)
    return np.array(clumps)


def merges_are_in_doubt(points, cell, rounding):
    """Whether a pair is barely close enough, or one of a close pair is on a cell's edge."""
    if (abs(pdist(points) - MERGE_DISTANCE) < rounding).any():
        return True
    plane = points[:, :2]
    on_an_edge = (abs(plane - np.round(plane / cell) * cell) < rounding).any(axis=1)
    return ((cdist(points[on_an_edge], points) < MERGE_DISTANCE).sum(axis=1) > 1).any()


def rounds_until_converged(rounds, count, tol):
    """How many `rounds` run on `count` points, and the reason for stopping."""
    clumps_before = count
    for number, now in enumerate(rounds, 1):
        assert not now.in_doubt
        if now.longest_step < tol:
            return number, "still"
        if now.clumps <= count / 2 or number >= 12:
            if now.mean_step < tol:
                return number, "mostly still"
            if now.clumps >= clumps_before and now.longest_step < 0.25:
                return number, "creeping"
        clumps_before = now.clumps
    raise AssertionError("the rounds have no end")


def group(colours, positions, valid, hs, hr, grouping, min_size):
    labels = np.arange(valid.size).reshape(valid.shape)
    pairs = [
        (pixel, other)
        for pixel in np.ndindex(valid.shape)
        for other in map(tuple, pixel - np.eye(valid.ndim, dtype=int)[::-1])
        if min(other) >= 0 and valid[pixel] and valid[other]
    ]

    def difference(pair):
        return np.linalg.norm(colours[pair[0]] - colours[pair[1]])

    def gap(first, second):
        return np.linalg.norm(colours[labels == first].mean(0) - colours[labels == second].mean(0))

    def area(label):
        return (labels == label).sum()

    def borders():
        """The steps along each border, with a pixel on each side. In the order of the labels."""
        steps = {}
        for pair in pairs:
            if labels[pair[0]] != labels[pair[1]]:
                key = tuple(sorted(np.unravel_index(labels[pixel], valid.shape) for pixel in pair))
                steps.setdefault(key, []).append(difference(pair))
        return dict(sorted(steps.items()))

    def join(a, b):
        labels[(labels == labels[a]) | (labels == labels[b])] = min(labels[a], labels[b])

    for a, b in pairs:
        if grouping == "modes":
            is_linked = np.linalg.norm(positions[a] - positions[b]) < hs and difference((a, b)) < hr
        else:
            same_cube = (np.rint(colours[a] / hr) == np.rint(colours[b] / hr)).all()
            is_linked = same_cube and difference((a, b)) < hr / 2
        if is_linked:
            join(a, b)
    size = min(min_size, 20)
    for a, b in sorted(pairs, key=difference):
        if min(area(labels[a]), area(labels[b])) < size:
            join(a, b)

    soft = {
        pair: [round(step / hr * 256) * hr / 256 for step in steps if step < hr / 2]
        for pair, steps in borders().items()
        if grouping == "colour" and min(steps) < hr / 2
    }
    for a, b in sorted(soft, key=lambda pair: round(np.mean(soft[pair]), 9)):
        depth = min(area(labels[a]), area(labels[b])) / len(soft[a, b]) * np.mean(soft[a, b])
        if gap(labels[a], labels[b]) < hr + max(hr - depth, 0):
            join(a, b)

    while size < min_size:
        size = min(2 * size, min_size)
        for a, b in sorted(borders(), key=lambda pair: gap(labels[pair[0]], labels[pair[1]])):
            if min(area(labels[a]), area(labels[b])) < size:
                join(a, b)
    numbers = {label: n for n, label in enumerate(dict.fromkeys(labels[valid].tolist()), 1)}
    return np.where(valid, np.vectorize(lambda label: numbers.get(label, 0))(labels), 0)


def ward_merges(labels, features, count):
    """The labels after `count` merges of the adjacent pair that adds least variance."""
    labels = labels.copy()
    for _ in range(count):
        pairs = {*zip(labels[1:].flat, labels[:-1].flat, strict=True)}
        pairs |= {*zip(labels[:, 1:].flat, labels[:, :-1].flat, strict=True)}
        members = {label: features[labels == label] for label in np.unique(labels)}
        costs = {
            (a, b): ((members[a].mean(0) - members[b].mean(0)) ** 2).sum()
            / (1 / len(members[a]) + 1 / len(members[b]))
            for a, b in pairs
            if a != b
        }
        a, b = min(costs, key=costs.get)
        labels[labels == a] = b
    return labels


def pools(features, valid, cell, radius):
    """Rows of position, colour and weight, for a picture or a volume. `radius` is fixed.

    Within a cell, pixels are taken plane by plane, in patches of 4 × 4.
    """
    places = np.argwhere(valid)
    within = places % cell
    order = np.column_stack([places // cell, within[:, :-2], within[:, -2:] // 4, within[:, -2:]])
    places = places[np.lexsort(order.T[::-1])]
    rows = []
    while len(places):
        colours = features[*places.T]
        joins = (places // cell == places[0] // cell).all(axis=1)
        joins &= np.linalg.norm(colours - colours[0], axis=1) < radius
        rows.append([*places[joins].mean(axis=0), *colours[joins].mean(axis=0), joins.sum()])
        places = places[~joins]
    return np.array(rows)


def follow(place, colour, pools, modes, cell, hr):
    """A pixel's mode, from the pools' `modes`."""
    closeness = np.maximum(1 - abs(pools[:, : len(place)] - place) / cell, 0).prod(axis=1)
    unlike = ((pools[:, len(place) : -1] - colour) ** 2).sum(axis=1) - (hr / 4) ** 2 * closeness
    nearest = np.where(closeness > 0, unlike, np.inf).argmin()
    is_like = np.linalg.norm(modes - modes[nearest], axis=1) < 0.35 * hr
    return np.average(modes, axis=0, weights=closeness * is_like)
