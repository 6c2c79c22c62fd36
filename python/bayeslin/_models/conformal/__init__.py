"""Intervals that assume no distribution."""
