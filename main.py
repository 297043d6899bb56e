"""Starts the command line: `python main.py --help`."""

from flags.cli import start

if __name__ == "__main__":
    start()
