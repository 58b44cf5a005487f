"""The questions that `init` and `learn` ask on a terminal."""
