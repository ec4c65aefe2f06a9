"""The parts of `calfair audit`: its options, and from a raw table to scored rows."""
