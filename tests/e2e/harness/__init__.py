"""What the end-to-end tests and the benchmarks share: the built programs, a daemon, and real and made-up dumps."""
