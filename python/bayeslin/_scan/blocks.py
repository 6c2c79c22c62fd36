"""Former names of what is in `chunks` and `statistics`, until their last users have switched."""

from bayeslin._columns.chunks import Chunk
from bayeslin._scan.statistics import Part, RunningSum

Block = Chunk


class Running(RunningSum[Part]):
    keep = RunningSum.add
