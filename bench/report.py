"""Turn the --json file of a side-by-side run into a Markdown table and a chart of speed-ups."""

from __future__ import annotations

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

Rows = dict[str, dict[str, Any]]

PEERS = ("cudnn", "cudnn-tuned", "eager", "compile", "compile-tuned")
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 230, 480, 15
TICKS = (0.5, 1, 2, 4, 8)


def speed_up(row: dict[str, Any], subject: str) -> float:
    best = min(row[peer]["us"] for peer in PEERS if "us" in row.get(peer, {}))
    return float(best / row[subject].get("us", math.inf))


def table(rows: Rows, subject: str) -> str:
    """Microseconds, the fastest of each row in bold."""
    first = next(iter(rows.values()))
    systems = list(dict.fromkeys(name for row in rows.values() for name in row if name != "floor_us"))
    floor = ["floor"] if "floor_us" in first else []
    lines = [["Workload", *floor, *systems, "Speed-up"], ["---", *["--:"] * (len(floor) + len(systems) + 1)]]
    for name, row in rows.items():
        times = [row.get(system, {}).get("us") for system in systems]
        best = min(time for time in times if time)
        cells = ["-" if not time else f"**{time:.1f}**" if time == best else f"{time:.1f}" for time in times]
        lines.append([name, *(f"{row['floor_us']:.1f}" for _ in floor), *cells, f"{speed_up(row, subject):.2f}"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(rows: Rows, subject: str) -> str:
    """An SVG with a bar for each workload, from 1 to its speed-up on a logarithmic axis."""

    def position(ratio: float) -> float:
        clamped = min(max(ratio, TICKS[0]), TICKS[-1])
        return LABEL_WIDTH + BAR_WIDTH * math.log(clamped / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])

    def text(x: float, y: float, anchor: str, words: str) -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    top, bottom, width = 3 * ROW_HEIGHT, (len(rows) + 3) * ROW_HEIGHT, LABEL_WIDTH + BAR_WIDTH + 40
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append(text(width / 2, ROW_HEIGHT, "middle", f"Speed-up of {subject} over the best peer"))
    for tick in TICKS:
        parts.append(f'<path d="M{position(tick):.0f} {top}V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        parts.append(text(position(tick), top - 4, "middle", f"{tick}x"))
    for index, (name, row) in enumerate(rows.items()):
        ratio, y = speed_up(row, subject), top + index * ROW_HEIGHT
        left, right = sorted([position(1), position(ratio)])
        colour = "#2a7ab0" if ratio >= 1 else "#c8553d"
        parts.append(f'<rect x="{left:.1f}" y="{y + 2}" width="{right - left:.1f}" height="11" fill="{colour}"/>')
        parts += [text(LABEL_WIDTH - 8, y + 11, "end", name), text(right + 4, y + 11, "start", f"{ratio:.2f}")]
    size = f'width="{width}" height="{bottom + 8}" font-family="sans-serif" font-size="11"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path, help="written by run.py --json")
    parser.add_argument("--subject", default="opgraph", help="the system whose speed-up is shown")
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    args = parser.parse_args()
    rows = json.loads(args.figures.read_text())
    print(table(rows, args.subject))
    if args.chart:
        args.chart.write_text(chart(rows, args.subject))


if __name__ == "__main__":
    main()
