"""Where in a part's pictures the evidence of a fault lies, on one scale for every part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import cv2
import numpy as np

from faultwise.members.interface import Member
from faultwise.members.network.outputs import MAPS, STRIPS, TILE, grid_of
from faultwise.sensors.prepared import PICTURES, Prepared

ODD = 0.5, 2.5  # the scores of a member that models good parts at which heat is 0 and 1
FAULTY = -2.0, 1.5  # likewise, the network's logits
BESIDE_NETWORK = 0.5  # of that member's heat. The network places the defects that it knows far better.


@dataclass(frozen=True)
class Heat:
    """0 or less is like good parts, and 1 or more is clearly faulty."""

    cells: np.ndarray  # windows × rows × columns
    side: float  # of a cell, in the pictures' pixels
    first: float  # the pixel in the middle of the first cell

    def pixels(self, shape: Sequence[int]) -> np.ndarray:
        """As windows × height × width."""
        return self._resampled(shape[-2:], 1, 0)

    def peak(self, box: Sequence[int]) -> tuple[float, float]:
        """The x and y of the first window's highest point, among the cells that overlap a box."""
        (left, top, width, height), cells = box, self.cells[0]
        rows, columns = self._within(top, height), self._within(left, width)
        inside = cells[rows, columns]
        row, column = divmod(int(inside.argmax()), inside.shape[1])
        x, y = columns.start + _vertex(inside[row], column), rows.start + _vertex(inside[:, column], row)
        return self.first + x * self.side, self.first + y * self.side

    def or_else(self, other: "Heat", weight: float) -> "Heat":
        """The greater of the two in each cell."""
        alike = other.cells.shape == self.cells.shape
        theirs = other.cells if alike else other._resampled(self.cells.shape[1:], self.side, self.first)
        return Heat(np.maximum(self.cells, weight * theirs), self.side, self.first)

    def _within(self, start: int, length: int) -> slice:
        first, last = (round((pixel - self.first) / self.side) for pixel in (start, start + length - 1))
        return slice(max(0, first), last + 1)

    def _resampled(self, shape: Sequence[int], side: float, first: float) -> np.ndarray:
        step, start = side / self.side, (first - self.first) / self.side
        matrix, flags = np.array([[step, 0, start], [0, step, start]]), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return np.array(
            [
                cv2.warpAffine(one, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
                for one in self.cells
            ]
        )


def heat_of(members: Sequence[Member], part: Prepared) -> Heat | None:
    """From the network's map, and the cheapest member that has places. None if there is neither."""
    if PICTURES not in part.arrays:
        return None
    (windows, *shape), odd = part.arrays[PICTURES].shape, None
    for member in sorted(members, key=lambda member: member.cost):
        if (scores := member.heat(part.arrays[member.reads])) is not None:
            cells = _scaled(scores, ODD).reshape(windows, -1)
            odd = Heat(cells[:, None], TILE, TILE / 2) if member.reads == STRIPS else _on_grid(cells, shape)
            break
    if MAPS not in part.arrays:
        return odd
    faulty = _on_grid(_scaled(part.arrays[MAPS], FAULTY).reshape(windows, -1), shape)
    return faulty.or_else(odd, BESIDE_NETWORK) if odd else faulty


def _scaled(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return ((values - ends[0]) / (ends[1] - ends[0])).astype(np.float32)


def _on_grid(patches: np.ndarray, shape: Sequence[int]) -> Heat:
    grid, side = _layout(patches.shape[1], *shape)
    # A padded convolution centres each cell on its first pixel.
    return Heat(patches.reshape(-1, *grid), side, 0)


@cache
def _layout(patches: int, channels: int, height: int, width: int) -> tuple[list[int], float]:
    """The grid, and a cell's side. A backbone pads pictures below and to the right, up to its stride."""
    for stride, side in product((16, 32, 14), (4, 8, 16, 32, 14)):
        rows, columns = ((length + -length % stride) // side for length in (height, width))
        if stride % side == 0 and rows * columns == patches:
            return [rows, columns], side
    grid = grid_of(patches, [channels, height, width])
    return grid, width / grid[1]


def _vertex(values: np.ndarray, highest: int) -> float:
    """Where the parabola through the highest value and its neighbours peaks."""
    if not 0 < highest < len(values) - 1:
        return highest
    before, top, after = values[highest - 1 : highest + 2].tolist()
    return highest + (after - before) / (2 * (2 * top - before - after) or 1)
