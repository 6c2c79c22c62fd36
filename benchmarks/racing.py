"""A race: contestants take equal turns at one piece of work, and every answer is checked."""

from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

import pytest
from contestants import Absent, Local, Peer
from turns import wait_until_idle

US = "bayeslin"  # our own contestants' names start with this
BUDGET = 10  # seconds of timed calls, after which a contestant takes no more turns


@dataclass
class Rules:
    rounds: int
    seconds: float  # of warm-up in each turn, and again of timed calls
    only_ours: bool
    only_targets: bool


class Race:
    def __init__(self, rules, results):
        self._rules, self._results = rules, results

    def __call__(
        self,
        work,
        contestants,
        *,
        error,
        others=None,
        targets=None,
        tol=1e-8,
        peer_tol=1e-6,
        per=1,
        once=False,
        figures=lambda answer: {},
    ):
        """Time the contestants, check and record their answers, and return those by name.

        work         the heading in the report
        contestants  by name: a function, a `Local` or a `Peer`
        others       more of them, which `-m target` leaves out
        error        a function of an answer: at most `tol` for ours, and `peer_tol` for a peer's
        targets      how many times as fast as each named contestant bayeslin should be. A tuple of
                     names stands for the fastest of them
        per          the rows or calls in one run, to report the time of each
        once         a single call each, for work that is long or cannot be repeated
        figures      a function of an answer: more to report beside its time
        """
        field = contestants | ({} if self._rules.only_targets else others or {})
        field = {
            who: entry if isinstance(entry, Local | Peer) else Local(entry)
            for who, entry in field.items()
            if who.startswith(US) or not self._rules.only_ours
        }
        if not field:
            pytest.skip("no contestant is ours")
        times, answers, absent = self._run(field, error, tol, once)
        self._entries = {}
        for who, answer in answers.items():
            entry = field[who]
            measured = float((entry.error or error)(answer))
            limit = tol if who.startswith(US) else peer_tol
            assert measured <= limit, f"{who} is wrong by {measured:.1e}"
            self._entries[who] = {
                "best": min(times[who]),
                "median": median(times[who]),
                "calls": len(times[who]),
                "per": entry.per or per,
                "error": measured,
                "less_accurate": measured > tol,
                "figures": entry.notes | figures(answer),
            }
            if isinstance(entry, Peer):
                self._results["versions"] |= entry.version
        named = [([who] if isinstance(who, str) else who, x) for who, x in (targets or {}).items()]
        self._results["races"].append(
            {
                "work": work,
                "entries": self._entries,
                "absent": absent,
                "targets": [(names, x) for names, x in named if set(names) <= set(field)],
            }
        )
        return answers

    def note(self, who=US, **figures):
        """Record more figures of the last race. `flops` and `bytes` become shares of the peaks."""
        self._entries[who]["figures"] |= figures

    def _run(self, field, error, tol, once):
        turns, absent = {}, {}
        with ExitStack() as stack:
            for who, entry in field.items():
                try:
                    stack.enter_context(entry.entered(entry.error or error, tol))
                    turns[who] = []
                except Absent as reason:
                    absent[who] = str(reason)
            wait_until_idle()
            for number in range(1 if once else 1 + self._rules.rounds):
                names = [who for who in turns if sum(map(sum, turns[who])) < BUDGET]
                first = number % max(len(names), 1)
                for who in names[first:] + names[:first]:
                    try:
                        turns[who].append(field[who].turn(0 if once else self._rules.seconds))
                    except Absent as reason:
                        absent[who] = str(reason)
                        del turns[who]
            answers = {who: field[who].answer() for who in turns}
        # The first turn pays for imports and compilation, so it counts only if it is the only one.
        times = {who: [t for turn in each[1:] or each for t in turn] for who, each in turns.items()}
        return times, answers, absent
