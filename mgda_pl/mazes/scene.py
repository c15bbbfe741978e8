"""What a maze looks like from above, in either renderer."""

from mgda_pl.mazes.layout import Layout

SIDE = 64
IMAGE = [SIDE, SIDE, 3]
# In pixels. At true scale the ball would be one pixel wide in the Large maze.
BALL_RADIUS = 2.5
FLOOR, WALL, BALL = (225, 225, 225), (58, 63, 71), (230, 40, 20)


def framing(layout: Layout) -> tuple[tuple[float, float], float]:
    """The centre and the width of the smallest square that holds the whole maze."""
    counts = layout.walls.shape[::-1]
    x, y = (layout.origin[axis] + layout.pitch[axis] * (counts[axis] - 1) / 2 for axis in (0, 1))
    return (x, y), max(abs(layout.pitch[axis]) * counts[axis] for axis in (0, 1))
