"""Each paper's experiment. A paper's module exposes `reproduce(run: Run) -> Iterator[Table]`."""
