"""The paper's method. It needs a class to look the same in every bag."""
