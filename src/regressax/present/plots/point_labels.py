"""Name some points of a plot, in places where the names cover nothing."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from regressax.arrays import Array

from .canvas import GREY, plain

_DISTANCES = (5, 12, 22, 36, 54)  # points
_DIRECTIONS = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
_CLEARANCE = 3  # points


def name_points(panel: Axes, points: Array, names: Mapping[int, object]) -> None:
    """Label the rows of `points` that `names` has. The figure's layout must be settled."""
    per_point = panel.figure.dpi / 72
    drawn = panel.transData.transform(points)
    lines = [line.get_transform().transform_path(line.get_path()) for line in panel.lines]
    taken: list[Bbox] = []

    def covers(box: Bbox) -> int:
        if not all(panel.bbox.contains(*corner) for corner in box.corners()):
            return len(points) + len(lines) + 1
        crossed = [line for line in lines if line.intersects_bbox(box, filled=False)]
        return int(box.count_contains(drawn)) + len(crossed) + 100 * int(box.count_overlaps(taken))

    for row, name in names.items():
        style = {"fontsize": "x-small", "ha": "center", "va": "center"}
        trial = panel.text(0, 0, plain(name, 24), style)
        half = np.array(trial.get_window_extent().size) / 2
        trial.remove()
        reach = half + _CLEARANCE * per_point
        offsets = [
            (distance, np.multiply(direction, half + distance * per_point))
            for distance in _DISTANCES
            for direction in _DIRECTIONS
        ]
        boxes = [
            Bbox([drawn[row] + step - reach, drawn[row] + step + reach]) for _, step in offsets
        ]
        best = int(np.argmin([covers(box) for box in boxes]))
        taken.append(boxes[best])
        distance, (right, up) = offsets[best]
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0}
        label = panel.annotate(
            plain(name, 24),
            tuple(points[row]),
            (right / per_point, up / per_point),
            textcoords="offset points",
            arrowprops=leader if distance > _DISTANCES[0] else None,
        )
        label.set(**style, in_layout=False)
