"""Write the planes of a stack as an animated GIF, WebP or PNG."""

import io
from typing import Any

import numpy as np
from PIL import Image

from msseg.arrays import ALL
from msseg.files.formats import GIF, WEBP, Format
from msseg.image.source import Animation, Source
from msseg.image.stacks import plane_of

USUAL_MILLISECONDS = 100  # for each frame of a stack that was no animation


def encode_animation(source: Source, form: Format) -> bytes:
    """Pillow holds all frames at once, and joins equal ones that follow each other."""
    count = source.layout.planes
    animation = source.metadata.animation or Animation((USUAL_MILLISECONDS,) * count, plays=0)
    planes = (plane_of(source, number).window(ALL, ALL).samples for number in range(count))
    first, *others = (
        Image.fromarray(np.ascontiguousarray(plane[..., 0] if plane.shape[2] == 1 else plane))
        for plane in planes
    )
    durations = list(animation.milliseconds)
    options: dict[str, Any] = {"loop": animation.plays}
    if source.metadata.profile:
        options["icc_profile"] = source.metadata.profile
    if form == WEBP:
        durations = [round(duration) for duration in durations]
        options |= {"lossless": True, "exact": True, "method": 1, "quality": 25}
    elif form == GIF:
        options = {} if animation.plays == 1 else {"loop": max(animation.plays - 1, 0)}
        if first.has_transparency_data:
            options["disposal"] = 2  # Each frame is whole, so the last must not show through.
    file = io.BytesIO()
    duration = durations if others else durations[0]
    first.save(file, form.name, save_all=True, append_images=others, duration=duration, **options)
    return file.getvalue()
