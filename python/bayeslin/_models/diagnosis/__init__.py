"""Testing what the intervals assume."""
