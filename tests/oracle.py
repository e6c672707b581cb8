"""Slow, obvious versions of the algorithms, in float64. This imports nothing from msseg."""

import numpy as np
from scipy.spatial.distance import cdist


def profile(kernel, squared):
    if kernel == "gaussian":
        return np.exp(-squared / 2) * (squared < 9)
    return (squared < 1) * (1 - squared if kernel == "biweight" else 1)


def step(centres, points, weights, kernel, spatial):
    """The shifts and the windows' weights, for points in units of their bandwidths."""
    g = weights * profile(kernel, cdist(centres[:, :spatial], points[:, :spatial], "sqeuclidean"))
    if spatial < points.shape[1]:
        g *= profile(kernel, cdist(centres[:, spatial:], points[:, spatial:], "sqeuclidean"))
    return g @ points / g.sum(1, keepdims=True) - centres, g.sum(1)


def pixel_points(features, valid, hs, hr):
    return np.column_stack([np.argwhere(valid) / hs, features[valid] / hr])


def climb(points, weights, kernel, spatial, tol=0.01, max_iter=100):
    ends, moving = points.copy(), np.arange(len(points))
    for _ in range(max_iter):
        shifts, _ = step(ends[moving], points, weights, kernel, spatial)
        ends[moving] += shifts
        moving = moving[np.linalg.norm(shifts, axis=1) > tol]
    return ends


def dynamic_rounds(points, weights, solver, kernel, spatial, cell, beta=None):
    """Where every original point is after each round. `cell` is the size of a sorting cell."""
    owners = np.arange(len(points))

    def sort():
        nonlocal points, weights, owners
        order = np.lexsort(np.floor(points[:, :2] / cell).T[::-1])
        points, weights, owners = points[order], weights[order], order.argsort()[owners]

    sort()
    while True:
        shifts, densities = step(points, points, weights, kernel, spatial)
        if solver == "or-fdms":
            before, after = np.ptp(points, axis=0), np.ptp(points + shifts, axis=0)
            shrinkage = before / after
            gradients = densities * np.linalg.norm(shifts, axis=1)
            border = gradients > np.average(gradients, weights=weights)
            shifts[border] *= beta or np.clip(shrinkage.mean() / shrinkage, 1, 2)
        points = points + shifts
        sort()
        if solver != "dms":
            strips, leaders, follows = np.floor(points[:, 0] / cell[0]), [], []
            for i, point in enumerate(points):
                near = np.linalg.norm(points[leaders] - point, axis=1) < 0.07
                near &= strips[leaders] == strips[i]
                follows.append(near.argmax() if near.any() else len(leaders))
                leaders += [i] * (not near.any())
            sums = np.column_stack([np.bincount(follows, weights * axis) for axis in points.T])
            weights, owners = np.bincount(follows, weights), np.array(follows)[owners]
            points = sums / weights[:, None]
        yield points[owners]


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
