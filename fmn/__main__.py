"""The entry point of `python -m fmn`."""

from fmn.cli import main

if __name__ == "__main__":
    main()
