"""Lay a benchmark run out as one table and one chart: `bench_report.py FOLDER`.

The folder has pytest-benchmark's results.json, and pytest's results.xml for what was skipped.
"""

import json
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from matplotlib.figure import Figure

Entry = dict[str, Any]
SCALING = "a tenth of the rows"  # bayeslin beside itself, so no peer for the chart
BOOKKEEPING = {
    "who",
    "per",
    "target",
    "error",
    "flops",
    "bytes",
    "threads",
    "config",
    "seconds",
    "beside",
}


def duration(seconds: float) -> str:
    size, unit = next(
        (pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0]),
        (1e-9, "ns"),
    )
    return f"{seconds / size:.3g} {unit}"


def ratio(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def read_groups(results: Entry) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    for benchmark in results["benchmarks"]:
        entry = benchmark["extra_info"] | {"seconds": benchmark["stats"]["min"]}
        groups.setdefault(benchmark["group"], []).append(entry)
    return groups


def speed_up(entry: Entry, group: list[Entry]) -> float | None:
    """Against the rounds that bayeslin took in turns with this peer, if there were any."""
    ours = next((other for other in group if other["who"] == "bayeslin"), entry)
    beside = entry.get("beside", ours["seconds"] / ours["per"])
    return None if ours is entry else entry["seconds"] / entry["per"] / beside


def figures(entry: Entry, peaks: Entry) -> str:
    found = [
        f"{name.replace('_', ' ')} {value:.4g}"
        if isinstance(value, float)
        else f"{name.replace('_', ' ')} {value}"
        for name, value in entry.items()
        if name not in BOOKKEEPING
    ]
    cores = entry.get("threads", peaks["threads"]) / peaks["threads"]
    for kind, words in (("flops", "arithmetic"), ("bytes", "bandwidth")):
        if kind in entry and kind in peaks:
            found.append(
                f"{entry[kind] / entry['seconds'] / (peaks[kind] * cores):.0%} of peak {words}"
            )
    return ", ".join(found)


def table(groups: dict[str, list[Entry]], peaks: Entry) -> list[str]:
    lines = [
        "| Work | Who | Time | Error | bayeslin is | Target | Other figures |",
        "|---" * 7 + "|",
    ]
    for work, group in groups.items():
        for entry in group:
            times, target = speed_up(entry, group), entry["target"]
            cells = [
                work if entry is group[0] else "",
                entry["who"],
                duration(entry["seconds"] / entry["per"]) + (" each" if entry["per"] > 1 else ""),
                f"{entry['error']:.0e}" if "error" in entry else "",
                f"{ratio(times)}×" if times else "",
                f"{ratio(target)}×" + (" **missed**" if times < target else "")
                if times and target
                else "",
                figures(entry, peaks),
            ]
            lines.append("| " + " | ".join(cells) + " |")
    return lines


def chart(groups: dict[str, list[Entry]], path: Path) -> None:
    bars = [
        (f"{work}: {entry['who']}", times, entry["target"])
        for work, group in groups.items()
        for entry in group
        if (times := speed_up(entry, group)) and entry["target"] and entry["who"] != SCALING
    ]
    figure = Figure(figsize=(9, 1 + 0.2 * len(bars)), layout="constrained")
    ax = figure.subplots()
    labels, times_each, targets = zip(*bars, strict=True)
    drawn = ax.barh(labels, [times - 1 for times in times_each], left=1)
    ax.bar_label(drawn, [ratio(times) for times in times_each], padding=3, fontsize=7)
    ax.plot(targets, range(len(bars)), "k|", label="target")
    ax.set(xscale="log", xlabel="Times as fast as the peer", ylim=(len(bars), -1))
    ax.tick_params(axis="y", labelsize=7)
    ax.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    folder = Path(sys.argv[1])
    results = json.loads((folder / "results.json").read_text("utf-8"))
    groups = read_groups(results)
    peaks: Entry = {"threads": 1}
    lines = [results["machine_info"]["cpu"].get("brand_raw", "Unknown processor")]
    for work, kind, unit in (
        ("Peak arithmetic", "flops", "GFLOP/s"),
        ("Peak bandwidth", "bytes", "GB/s"),
    ):
        for entry in groups.pop(work, []):
            peaks |= {kind: entry[kind] / entry["seconds"]} | entry.get("config", {})
            lines.append(f"{work.lower()} {peaks[kind] / 1e9:.0f} {unit}")
    lines += [f"{name} {peaks[name]}" for name in ("threads", "isa", "compiler") if name in peaks]
    lines = [", ".join(lines) + ".", "", *table(groups, peaks), ""]
    skips = ElementTree.parse(folder / "results.xml").iter("skipped")
    lines += [
        f"- Skipped: {reason}" for reason in sorted({skip.get("message", "") for skip in skips})
    ]
    (folder / "results.md").write_text("\n".join(lines).strip() + "\n", "utf-8")
    chart(groups, folder / "results.png")
    print("\n".join(lines))
    print(f"Written to {folder / 'results.md'} and {folder / 'results.png'}")


if __name__ == "__main__":
    main()
