"""Placing points and ticks on a chart. The page's template draws them as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

LEFT, RIGHT, TOP, BOTTOM = 62, 346, 10, 200


class Series(NamedTuple):
    """`style` is a class of the style sheet. A point is x, y and perhaps a radius."""

    name: str
    style: str
    points: Sequence[Sequence[float]]


class Chart(NamedTuple):
    """Everything is in pixels, with y downwards."""

    title: str
    x_name: str
    y_name: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]


def chart(title: str, x_name: str, y_name: str, series: Sequence[Series]) -> Chart:
    finite = [
        line._replace(points=[point for point in line.points if all(map(math.isfinite, point))])
        for line in series
    ]
    xs, ys = (_ticks([point[axis] for line in finite for point in line.points]) for axis in (0, 1))

    def placed(x: float, y: float, radius: float = 3) -> tuple[float, float, float]:
        return _scaled(x, xs, LEFT, RIGHT), _scaled(y, ys, BOTTOM, TOP), round(radius, 1)

    return Chart(
        title,
        x_name,
        y_name,
        [(placed(x, ys[0])[0], name) for x, name in zip(xs, _names(xs), strict=True)],
        [(placed(xs[0], y)[1], name) for y, name in zip(ys, _names(ys), strict=True)],
        [line._replace(points=[placed(*x) for x in line.points]) for line in finite if line.points],
    )


def _ticks(values: Sequence[float]) -> list[float]:
    """Up to seven round numbers that span the values."""
    low, high = min(values, default=0), max(values, default=1)
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * size for size in (1, 2, 5, 10) if power * size * 5.001 >= high - low)
    first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
    return [step * number for number in range(first, last + 1)]


def _names(ticks: Sequence[float]) -> list[str]:
    """As short as still tells them apart."""
    unit, suffix = (1000, "k") if 1e4 <= ticks[1] - ticks[0] < 1e6 else (1, "")
    tries = ([f"{tick / unit:,.{digits}g}" for tick in ticks] for digits in range(5, 18))
    names = next(names for names in tries if len(set(names)) == len(ticks))
    return [name if name == "0" else name + suffix for name in names]


def _scaled(value: float, ticks: Sequence[float], start: float, end: float) -> float:
    return round(start + (value - ticks[0]) / (ticks[-1] - ticks[0]) * (end - start), 1)
