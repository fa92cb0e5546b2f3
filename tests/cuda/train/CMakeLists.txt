# The GPU tests of this part.
