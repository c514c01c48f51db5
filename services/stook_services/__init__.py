"""The bus, the workers, stream supervision and the scheduler."""
