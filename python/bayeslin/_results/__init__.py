"""What a fit gives back: moments, posteriors, summaries and traces."""
