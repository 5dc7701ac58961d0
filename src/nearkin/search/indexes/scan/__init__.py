"""The scan: an exact search that rules out most rows by bounds from 8-bit codes."""
