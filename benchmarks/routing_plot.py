"""The plot of accuracy against rewards, as SVG."""

import math

_WIDTH, _HEIGHT = 640, 360
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 610, 50, 305
_COLOURS = ("#1f6feb", "#c2410c")


def plot(curves: dict[str, dict[int, float]]) -> str:
    counts = sorted({count for curve in curves.values() for count in curve})
    percents = [100 * share for curve in curves.values() for share in curve.values()]
    low, high = math.floor(min(percents)), math.floor(max(percents)) + 1

    def x(count: int) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * count / counts[-1])

    def y(percent: float) -> int:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (percent - low) / (high - low))

    parts = [
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        _text(_LEFT, 28, "Right capability, in scope", "start"),
        _text((_LEFT + _RIGHT) // 2, _BOTTOM + 42, "Rewards"),
        *(_text(x(count), _BOTTOM + 20, f"{count:,}") for count in counts),
    ]
    for percent in range(low, high + 1, math.ceil((high - low) / 10)):
        parts.append(f'<path d="M{_LEFT} {y(percent)}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y(percent) + 4, f"{percent}%", "end"))
    for number, ((name, curve), colour) in enumerate(zip(curves.items(), _COLOURS, strict=False)):
        points = [(x(count), y(100 * share)) for count, share in curve.items()]
        line = " ".join(f"{a},{b}" for a, b in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{a}" cy="{b}" r="4" fill="{colour}"/>' for a, b in points]
        parts.append(_text(_RIGHT, _BOTTOM - 30 + 18 * number, name, "end", colour))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
            ' font-family="sans-serif" font-size="13">',
            *parts,
            "</svg>\n",
        ]
    )


def _text(x: int, y: int, text: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{text}</text>'
