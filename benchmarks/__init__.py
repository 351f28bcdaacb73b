"""Speed and memory, each measured beside its yardstick. Run ``python -m benchmarks``."""
