"""Slow, direct implementations of the equations, which the tests compare with."""
