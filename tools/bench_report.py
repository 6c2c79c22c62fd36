"""Lay a benchmark run out as tables and a chart, or compare bayeslin's times in two runs.

bench_report.py FOLDER          writes results.md and results.png beside its results.json
bench_report.py BEFORE AFTER    prints how each of our times changed
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Record = dict[str, Any]
US = "bayeslin"
STATISTICS = ("best", "median")
PEAKS = {
    "flops": ("Peak arithmetic", "GFLOP/s"),
    "bytes": ("Peak bandwidth", "GB/s"),
}


def duration(seconds: float) -> str:
    size, unit = next(
        (pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0]),
        (1e-9, "ns"),
    )
    return f"{number(seconds / size)} {unit}"


def number(value: float) -> str:
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"


def table(heads: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in [heads, *rows]]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def each(entry: Record, statistic: str) -> float:
    return entry[statistic] / entry["per"]


def speed_ups(race: Record, names: list[str]) -> list[float]:
    """How many times as fast as the fastest of `names` we are, by the bests and by the medians."""
    entries = race["entries"]
    return [min(each(entries[who], s) for who in names) / each(entries[US], s) for s in STATISTICS]


def targets(results: Record) -> Iterator[tuple[str, str, float, list[float]]]:
    """Each target's work, peers, figure and measured ratios. An absent peer leaves no ratios."""
    for race in results["races"]:
        for names, target in race["targets"]:
            beside = names[0] if len(names) == 1 else "the faster of " + " and ".join(names)
            is_measured = set(names) <= set(race["entries"])
            yield race["work"], beside, target, speed_ups(race, names) if is_measured else []


def target_table(results: Record) -> str:
    rows = []
    for work, beside, target, ratios in targets(results):
        met = [s for s, ratio in zip(STATISTICS, ratios, strict=False) if ratio >= target]
        verdict = "yes" if len(met) == 2 else f"by the {met[0]} only" if met else "**no**"
        cells = (
            [*(f"{number(r)}×" for r in ratios), verdict] if ratios else ["", "", "not measured"]
        )
        rows.append([work, beside, f"{number(target)}×", *cells])
    return table(["Work", "Beside", "Target", "Best", "Median", "Met"], rows) if rows else ""


def peaks(results: Record) -> dict[str, tuple[float, str]]:
    """The highest rate of each kind that was measured, and what reached it."""
    return {
        kind: max((e["figures"][kind] / e["best"], who) for who, e in race["entries"].items())
        for race in results["races"]
        for kind, (work, _) in PEAKS.items()
        if race["work"] == work
    }


def figures(entry: Record, results: Record) -> str:
    noted, cores = dict(entry["figures"]), results["machine"]["threads"]
    share_of_cores = noted.pop("threads", cores) / cores
    found = [
        f"{noted[kind] / entry['best'] / (peak * share_of_cores):.0%} of {PEAKS[kind][0].lower()}"
        for kind, (peak, _) in peaks(results).items()
        if kind in noted
    ]
    found += [f"{name.replace('_', ' ')} {v:.4g}" for name, v in noted.items() if name not in PEAKS]
    return ", ".join(found)


def time_table(results: Record) -> str:
    rows = []
    for race in results["races"]:
        if US not in race["entries"]:
            continue
        for who, entry in race["entries"].items():
            ratios = [] if who == US else speed_ups(race, [who])
            unit = " each" if entry["per"] > 1 else ""
            rows.append(
                [
                    race["work"] if who == US else "",
                    who,
                    *(duration(each(entry, s)) + unit for s in STATISTICS),
                    f"{entry['error']:.0e}" + (", less accurate" if entry["less_accurate"] else ""),
                    "; ".join(f"{number(ratio)}×" for ratio in ratios),
                    figures(entry, results),
                ]
            )
    heads = [
        "Work",
        "Who",
        "Best",
        "Median",
        "Error",
        "bayeslin is (best; median)",
        "Other figures",
    ]
    return table(heads, rows) if rows else ""


def setting(results: Record) -> str:
    words = "{processor}, {threads} threads; bayeslin for {isa}, by {compiler}"
    return words.format(**results["machine"]) + (", at quick sizes" if results["quick"] else "")


def report(results: Record) -> str:
    notes = [
        f"{PEAKS[kind][0]}: {rate / 1e9:.0f} {PEAKS[kind][1]}, by {who}"
        for kind, (rate, who) in peaks(results).items()
    ]
    notes.append(f"BLAS: {results['machine']['blas']}")
    notes.append("Peers: " + ", ".join(map(" ".join, sorted(results["versions"].items()))))
    for race in results["races"]:
        notes += [f"Skipped {who} in {race['work']}: {why}" for who, why in race["absent"].items()]
    notes += [f"**Failed:** {test}" for test in results["failed"]]
    tables = {"Times": time_table(results), "Targets": target_table(results)}
    sections = [
        f"{name}, on {setting(results)}:\n\n{text}" for name, text in tables.items() if text
    ]
    return "\n\n".join(["\n".join(f"- {note}" for note in notes), *sections]) + "\n"


def comparison(before: Record, after: Record) -> str:
    old, new = (
        {
            race["work"] + who.removeprefix(US): entry
            for race in results["races"]
            for who, entry in race["entries"].items()
            if who.startswith(US)
        }
        for results in (before, after)
    )
    rows = [
        [
            work,
            *(duration(each(run[work], "median")) for run in (old, new)),
            *(f"{each(new[work], s) / each(old[work], s) - 1:+.0%}" for s in STATISTICS),
        ]
        for work in new
        if work in old
    ]
    heads = ["Work", "Median before", "Median after", "Change in best", "Change in median"]
    lines = [f"- Before: {setting(before)}", f"- After: {setting(after)}"]
    lines += [f"- In one run only: {work}" for work in sorted(old.keys() ^ new.keys())]
    return "\n".join([*lines, "", table(heads, rows)])


def chart(results: Record, path: Path) -> None:
    from matplotlib.figure import Figure

    bars = [
        (f"{work}: {beside}", target, *ratios)
        for work, beside, target, ratios in targets(results)
        if ratios and not beside.startswith(US)
    ]
    if not bars:
        return
    figure = Figure(figsize=(10, 1.3 + 0.2 * len(bars)), layout="constrained")
    ax = figure.subplots()
    labels, wanted, bests, medians = zip(*bars, strict=True)
    drawn = ax.barh(labels, [ratio - 1 for ratio in medians], left=1, label="by the medians")
    ax.bar_label(drawn, [number(ratio) for ratio in medians], padding=3, fontsize=7)
    ax.plot(bests, range(len(bars)), "C1.", label="by the bests")
    ax.plot(wanted, range(len(bars)), "k|", label="target")
    ax.set(xscale="log", xlabel="Times as fast as the peer", ylim=(len(bars), -1))
    ax.tick_params(axis="y", labelsize=7)
    ax.legend()
    figure.suptitle(setting(results), fontsize=9)
    figure.savefig(path, dpi=90)


def main() -> None:
    folders = [Path(name) for name in sys.argv[1:]]
    if len(folders) not in (1, 2):
        sys.exit(__doc__)
    runs = [json.loads((folder / "results.json").read_text("utf-8")) for folder in folders]
    if len(runs) == 2:
        print(comparison(*runs))
        return
    (folders[0] / "results.md").write_text(report(runs[0]), "utf-8")
    chart(runs[0], folders[0] / "results.png")
    print(f"The report is in {folders[0]}")


if __name__ == "__main__":
    main()
