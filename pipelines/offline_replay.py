"""The offline replay step of a pipeline. It takes the arguments of `boostgate replay`."""

import sys

from boostgate.cli import main

if __name__ == "__main__":
    main(["replay", *sys.argv[1:]])
