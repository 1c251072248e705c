"""Outrider beside its baselines and peers, against one real broker. Run it with scripts/bench."""
