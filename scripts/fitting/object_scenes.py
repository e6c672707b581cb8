"""Drawn scenes of objects with their labels, which teach the networks what nuclei alone cannot.

They have volumes, sharp and hollow objects, crowds, uneven light, dust and empty fields.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.stats import special_ortho_group


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def draw_labels(rng: np.random.Generator, shape: tuple[int, ...], radius: float) -> np.ndarray:
    """Ellipsoids that may press against each other."""
    dimensions = len(shape)
    labels = np.zeros(shape, np.int32)
    nearest = np.ones(shape, np.float32)  # each pixel's distance from its object's centre, in radii
    variety = rng.uniform(0.03, 0.3)
    stretch = rng.uniform(0, 0.3)
    bend = rng.uniform(0, 0.3)
    closeness = rng.uniform(0.85, 1.1)
    flatness = [rng.uniform(0.55, 1.2), 1, 1][-dimensions:]
    is_layer = dimensions == 3 and rng.random() < 0.5
    bumps = 1 + rng.uniform(0, 0.1) * smooth_noise(rng, shape, radius / 2)
    centres = np.empty((0, dimensions))
    sizes = np.empty(0)
    for _ in range(
        int(np.prod(shape) / (2 * radius) ** dimensions * rng.uniform(0.15, 1.3) ** 2) + 3
    ):
        centre = rng.uniform(0, shape)
        if is_layer:
            centre[0] = rng.normal(shape[0] / 2, radius / 5)
        size = radius * np.exp(np.clip(rng.normal(0, variety), -0.7, 0.7))
        if (
            np.linalg.norm((centres - centre) / flatness, axis=1) < closeness * (sizes + size)
        ).any():
            continue
        centres = np.vstack([centres, centre])
        sizes = np.append(sizes, size)
        box = tuple(slice(max(int(c - 2 * size), 0), int(c + 2 * size) + 1) for c in centre)
        offsets = (
            np.moveaxis(np.indices(labels[box].shape), 0, -1) + [s.start for s in box] - centre
        )
        turned = offsets / flatness @ special_ortho_group.rvs(dimensions, random_state=rng)
        semi_axes = size * np.exp(rng.normal(0, stretch, dimensions).clip(-0.4, 0.4))
        turned /= semi_axes
        turned[..., semi_axes.argmin()] += (
            rng.normal(0, bend) * turned[..., semi_axes.argmax()] ** 2
        )
        distance = np.linalg.norm(turned, axis=-1) * bumps[box]
        labels[box][distance < nearest[box]] = len(sizes)
        nearest[box] = np.minimum(nearest[box], distance)
    return labels


def draw_objects(
    rng: np.random.Generator, labels: np.ndarray, radius: float, has_faint: bool
) -> np.ndarray:
    """Each has its own brightness, with grain, patches, dark nucleoli, and a dark or bright rim."""
    levels = np.exp(rng.normal(0, rng.uniform(0, 0.6), labels.max() + 1))
    levels[(rng.random(len(levels)) < 0.25) & has_faint] *= rng.uniform(0.02, 0.2)
    levels[0] = 0
    image = levels[labels]
    for strongest, widths in (0.4, (0.05, 0.2)), (0.3, (0.25, 0.6)):
        texture = smooth_noise(rng, labels.shape, radius * rng.uniform(*widths))
        image *= np.exp(rng.uniform(0, strongest) * texture)
    is_rim = ndimage.maximum_filter(labels, 3) != ndimage.minimum_filter(labels, 3)
    is_nucleolus = ~is_rim & (smooth_noise(rng, labels.shape, radius / 5) > rng.uniform(0.8, 3))
    image[is_nucleolus] *= rng.uniform(0.3, 0.8)
    rims = ndimage.gaussian_filter(is_rim.astype(float), radius / 10)
    return image * (1 + rng.uniform(-0.5, 0.8) * rims)


def draw_pits(rng: np.random.Generator, labels: np.ndarray, radius: float) -> np.ndarray:
    """Some patches that are darker than the ground, and lie between the objects."""
    pits = draw_labels(rng, labels.shape, radius * rng.uniform(0.4, 1.2))
    depths = rng.uniform(0.2, 1.2, pits.max() + 1) * (rng.random(pits.max() + 1) < 0.3)
    depths[pits[labels > 0]] = 0
    depths[0] = 0
    return depths[pits]


def draw_plain(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sharp, even discs that overlap, so that only their outline tells them apart."""
    rng = np.random.default_rng(seed)
    radius = rng.uniform(3, 12)
    side = int(24 * radius)
    centres = []
    for centre in rng.uniform(0, side, (rng.integers(15, 60), 2)):
        angle = rng.uniform(0, 2 * np.pi)
        partner = centre + rng.uniform(1.5, 2) * radius * np.array([np.cos(angle), np.sin(angle)])
        for each in centre, partner:
            if all(np.linalg.norm(each - other) > 1.5 * radius for other in centres):
                centres.append(each)
    distances, owners = KDTree(centres).query(np.moveaxis(np.indices((side, side)), 0, -1))
    labels = (owners + 1) * (distances < radius)
    image = (labels > 0) - draw_pits(rng, labels, radius) * (seed % 3 == 0)
    image = ndimage.gaussian_filter(image, radius * rng.uniform(0, 0.15))
    image += np.exp(rng.uniform(-6, -2)) * rng.standard_normal(image.shape)
    return image.astype(np.float32), labels


def draw_scene(seed: int, dimensions: int, is_empty: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """An image and its labels."""
    rng = np.random.default_rng([seed, dimensions])
    radius = rng.uniform(4, 14) if dimensions == 2 else rng.uniform(6, 9)
    shape = (int(22 * radius),) * 2
    if dimensions == 3:
        shape = (int(rng.uniform(2, 6) * radius), int(11 * radius), int(11 * radius))
    labels = draw_labels(rng, shape, radius) * (not is_empty)
    has_faint = seed % 5 == 1
    unrest = 0.03 if has_faint else 1  # Faint objects show only on a calm ground.

    image = draw_objects(rng, labels, radius, has_faint)
    debris = (smooth_noise(rng, shape, radius / 7) > rng.uniform(2.8, 5)) * (not is_empty)
    image += unrest * rng.uniform(0.2, 1) * debris
    if seed % 6 == 2 and dimensions == 2 and not is_empty:
        image -= draw_pits(rng, labels, radius)
    blur = radius * rng.uniform(0.1, 0.45) ** 2 * np.array([rng.uniform(1, 2.5), 1, 1])
    blur = blur[-dimensions:]
    haze = rng.uniform(0, 0.8) ** 2 * ndimage.gaussian_filter(image, 3 * blur + radius / 3)
    image = ndimage.gaussian_filter(image, blur) + unrest * haze

    places = np.indices(shape)[-2:] / shape[-1] - rng.uniform(0, 1, (2, *[1] * dimensions))
    light = np.exp(-(places**2).sum(axis=0) / rng.uniform(0.2, 1) ** 2)
    image *= 1 - rng.uniform(0, 0.6) * (1 - light)
    image += (unrest * rng.uniform(0, 1.5) ** 2 + 2 * is_empty) * light
    mottling = sum(width * smooth_noise(rng, shape, radius * width) for width in (0.2, 0.6, 2))
    image += unrest * rng.uniform(0, 0.35) ** 2 * mottling * (not is_empty)
    grain = smooth_noise(rng, shape, rng.uniform(0, 0.7))
    image += unrest * np.exp(rng.uniform(-5.5, -1.2)) * grain
    dust = rng.integers(image.size, size=rng.integers(8) * (seed % 3 == 0))
    image.flat[dust] += rng.uniform(1, 10, len(dust))
    return image.astype(np.float32), labels
