"""A stream's settings, its features and the core's stream, which must always agree."""

from bayeslin import _core
from bayeslin._base.errors import not_fitted
from bayeslin._columns.schema import FeatureSet, unnamed
from bayeslin._columns.text.notation import Notation
from bayeslin._models.online.settings import Settings
from bayeslin._persist.state import State, require_intact


class StreamState:
    """A model replaces this whole when its columns change. Only the core's stream changes in place.

    In a bank, `stream` is the one that each new key starts as.
    """

    __slots__ = ("direct", "encoder", "features", "settings", "stream")

    def __init__(
        self, settings: Settings, stream: _core.Stream | None, features: FeatureSet | None
    ) -> None:
        self.settings = settings
        self.stream = stream  # None until the number of features is known
        self.features = features  # None until rows that Python has read say what the columns are
        is_encoded = features and (features.design or features.preparation.changes_numbers)
        # The same stream, if it may be handed a vector or a dict that Python has not looked at.
        self.direct = None if settings.formula or is_encoded else stream
        encoder = features.encoder if features else None
        self.encoder = encoder.sparse() if encoder and settings.grows else encoder

    @property
    def known(self) -> FeatureSet | None:
        """The features, once any rows have fixed them. Rows handed to `direct` have no names."""
        if self.features is None and self.stream is not None and self.stream.rows() > 0:
            return unnamed(self.stream.features())
        return self.features

    @property
    def started(self) -> _core.Stream:
        if self.stream is None:
            raise not_fitted("this stream has had no rows, and was not given n_features")
        return self.stream

    @property
    def columns(self) -> FeatureSet:
        """The features, or before any rows as many unnamed ones as the settings imply."""
        return self.features or unnamed(self.started.features())

    def ready_for(
        self, features: FeatureSet, firsts: list[int] | None = None, *, keeps_rows: bool = True
    ) -> tuple["StreamState", _core.Growth | None]:
        """Return the state after rows with these features, and how its stream must grow to them.

        `firsts` is the row that first names each feature, or -1 for one that is not new.
        """
        if features is self.features:
            return self, None
        settings, stream = self.settings, self.stream
        if stream is None or (settings.is_labelled and not self.known):
            if firsts:  # it starts with what the first row names
                start = min(firsts)
                firsts = [-1 if row == start else row for row in firsts]
            settings = settings.ordered_by(features)
            size = firsts.count(-1) if firsts else features.width
            stream = settings.new_stream(size, keeps_rows=keeps_rows)
        growth = None
        if firsts and max(firsts) >= 0:
            growth = _core.Growth(firsts, settings.beliefs(features.width))
        return StreamState(settings, stream, features), growth

    def with_stream(self, stream: _core.Stream | None) -> "StreamState":
        return StreamState(self.settings, stream, self.known)

    def with_notation(self, notation: Notation) -> "StreamState":
        """Return a state that remembers how the file of its rows wrote numbers, dates and gaps."""
        if (
            not self.features
            or (joined := notation.joined(self.features.notation)) == self.features.notation
        ):
            return self
        features = self.features.prepared(self.features.preparation._replace(notation=joined))
        return StreamState(self.settings, self.stream, features)

    def state(self) -> State:
        features = self.features
        return {
            "options": self.settings.values,
            "stream": self.stream and self.stream.state(),
            "encoding": features.state() if features and features.width else None,
        }

    @classmethod
    def from_state(cls, state: State) -> "StreamState":
        stream = None if state["stream"] is None else _core.Stream.from_state(state["stream"])
        settings = Settings.from_state(state["options"])
        # The options are checked by making a stream, which must be no larger than the saved one.
        size = stream.features() if stream else 1
        require_intact(set(settings.sizes()) <= {stream and size}, "the stream's prior")
        settings.new_stream(size, keeps_rows=False)
        require_intact(not stream or stream.is_like(settings.options()), "the stream's options")
        features = None if state["encoding"] is None else FeatureSet.from_state(state["encoding"])
        require_intact(not features or (stream and size == features.width), "the stream")
        return cls(settings, stream, features)
