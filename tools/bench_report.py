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


# The chart and the short table: a label, the start of the work's name, and of the fastest peer's.
HEADLINES = [
    ("Linear regression", "Bayesian fit, 1,000,000 x 32", "intelex"),
    ("Logistic regression", "Logistic, 1,000,000 x 32", "intelex"),
    ("Poisson regression", "Poisson with categoricals", "glum"),
    ("Lasso path", "Lasso path, 500 x 10,000", "lars_path"),
    ("Splines", "Four splines of 20 knots, smoothness learned, 1,000,000", "mgcv"),
    ("Mixed model", "Varying intercept and slope, 1,000,000 x 5, 1,000 ", "mixedlm-rs"),
    ("Users by items", "Crossed, 1,000,000", "GPBoost"),
    ("Logistic mixed model", "Logistic with a varying intercept, 1,000,000 x 5, 1,000 ", "GPBoost"),
    ("A fit for each group", "Least squares in each group, 2,000,000 x 5, 1,000 ", "polars-ds"),
    ("Three fixed effects", "Absorbing workers, firms and years, easy", "fereg"),
    ("A stream, in a compiled loop", "Stream, default, d = 32", "numba"),
    ("A stream, a dict at a time", "predict_one and learn_one", "river"),
    ("Kalman filter", "Stream with drift, d = 8", "polars-online"),
]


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


def fastest(race: Record, names: list[str]) -> str:
    return min(names, key=lambda who: each(race["entries"][who], "median"))


def median_time(race: Record, who: str) -> str:
    entry = race["entries"][who]
    return duration(each(entry, "median")) + (" each" if entry["per"] > 1 else "")


def headlines(results: Record) -> Iterator[tuple[str, Record, str, float]]:
    """The label, the race, the peer at its best setting, and the ratio of the medians."""
    for label, work, peer in HEADLINES:
        for race in results["races"]:
            names = [who for who in race["entries"] if who.startswith(peer)]
            if race["work"].startswith(work) and names:
                yield label, race, fastest(race, names), speed_ups(race, names)[1]


def headline_table(results: Record) -> str:
    rows = [
        [race["work"], median_time(race, US), who, f"{number(ratio)}×"]
        for _, race, who, ratio in headlines(results)
    ]
    return table(["Work", "bayeslin", "Beside", "Times as fast"], rows) if rows else ""


def target_table(results: Record) -> str:
    rows = []
    for race in results["races"]:
        for names, target in race["targets"]:
            cells = ["", " or ".join(names), f"{number(target)}×", "", "", "not measured"]
            if set(names) <= set(race["entries"]):
                ratios = speed_ups(race, names)
                met = [s for s, ratio in zip(STATISTICS, ratios, strict=True) if ratio >= target]
                verdict = "yes" if len(met) == 2 else f"by the {met[0]} only" if met else "**no**"
                cells[:2] = median_time(race, US), fastest(race, names)
                cells[3:] = *(f"{number(ratio)}×" for ratio in ratios), verdict
            rows.append([race["work"], *cells])
    heads = ["Work", "bayeslin", "Beside", "Target", "Best", "Median", "Met"]
    return table(heads, rows) if rows else ""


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
    tables = {
        "Times": time_table(results),
        "Targets": target_table(results),
        "Headlines": headline_table(results),
    }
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

    bars = [(f"{label}, beside {who}", ratio) for label, _, who, ratio in headlines(results)]
    if not bars:
        return
    figure = Figure(figsize=(9, 1.2 + 0.3 * len(bars)), layout="constrained")
    ax = figure.subplots()
    labels, ratios = zip(*bars, strict=True)
    drawn = ax.barh(labels, [ratio - 1 for ratio in ratios], left=1)
    ax.bar_label(drawn, [f"{number(ratio)}×" for ratio in ratios], padding=3)
    ax.set(
        xscale="log",
        xlabel="Times as fast as the peer",
        xlim=(min(1, *ratios) / 2, 2 * max(ratios)),
    )
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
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
