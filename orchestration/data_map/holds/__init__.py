"""Legal holds, and what keeps rules and erasures away from a held row."""
