"""Compile policy, the compile cache, vector operations and the thread runner."""
