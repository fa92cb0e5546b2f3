"""`python -m gradwire` is the command `gradwire`."""

from gradwire._commands import gradwire

if __name__ == "__main__":
    gradwire()
