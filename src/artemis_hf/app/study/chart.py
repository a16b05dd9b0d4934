"""Where the lines of the dashboard's chart go. The template draws them."""

from collections.abc import Mapping, Sequence
from typing import Any

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 470, 10, 190


def balance_chart(points: Sequence[Mapping[str, float]]) -> dict[str, Any] | None:
    """The shares of positive and negative labels, from 0 to 100%, against the number of answers."""
    if len(points) < 2:
        return None

    def height(share: float) -> float:
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    across = [round(_LEFT + point["answers"] / points[-1]["answers"] * (_RIGHT - _LEFT), 1) for point in points]
    lines = {
        side: [f"{x},{height(point[side])}" for x, point in zip(across, points, strict=True)]
        for side in ("positive", "negative")
    }
    return {
        "lines": lines,
        "gap": lines["positive"] + lines["negative"][::-1],
        "ticks": {f"{share:.0%}": height(share) for share in (0, 0.25, 0.5, 0.75, 1)},
        "left": _LEFT,
        "right": _RIGHT,
        "bottom": _BOTTOM,
    }
